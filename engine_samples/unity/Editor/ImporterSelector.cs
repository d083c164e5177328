using System;
using AvatarToolkit.Core;
using UnityEditor;

namespace AvatarToolkit.Importing
{
    /// <summary>
    /// Selects <see cref="AvatarImporter"/> for the toolkit's glb files, and for no other glb.
    /// </summary>
    sealed class ImporterSelector : AssetPostprocessor
    {
        const string Menu = "Assets/Import as Splat Avatar";

        // Only on a file's first import, so that a later selection in the Inspector is kept.
        void OnPreprocessAsset()
        {
            if (assetImporter.importSettingsMissing && NeedsOverride(assetPath))
                AssetDatabase.SetImporterOverride<AvatarImporter>(assetPath);
        }

        // For files that were in the project before this package.
        [MenuItem(Menu)]
        static void OverrideSelection()
        {
            foreach (var asset in Selection.GetFiltered<UnityEngine.Object>(SelectionMode.DeepAssets))
            {
                string path = AssetDatabase.GetAssetPath(asset);
                if (NeedsOverride(path))
                    AssetDatabase.SetImporterOverride<AvatarImporter>(path);
            }
        }

        static bool NeedsOverride(string path) =>
            path.EndsWith(".glb", StringComparison.OrdinalIgnoreCase)
            && !AssetDatabase.IsValidFolder(path)
            && AssetDatabase.GetImporterOverride(path) == null
            && AvatarReader.IsToolkitFile(FileUtil.GetPhysicalPath(path));
    }
}
