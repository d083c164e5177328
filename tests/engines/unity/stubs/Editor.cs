using System;
using System.Collections.Generic;
using System.Linq;
using UnityEngine;
using Object = UnityEngine.Object;

namespace UnityEditor
{
    public class MenuItem : Attribute { public MenuItem(string path) { } }
    public class InitializeOnLoadMethodAttribute : Attribute { }
    public enum SelectionMode { DeepAssets }
    public static class Selection { public static T[] GetFiltered<T>(SelectionMode mode) => []; }
    public static class FileUtil { public static string GetPhysicalPath(string logicalPath) => logicalPath; }
    public class AssetImporter : Object { public bool importSettingsMissing => true; }
    public class AssetPostprocessor { public string assetPath; public AssetImporter assetImporter => new(); }

    public static class AssetDatabase
    {
        static readonly Dictionary<string, Type> Overrides = [];
        public static void SetImporterOverride<T>(string path) where T : AssetImporter => Overrides[path] = typeof(T);
        public static Type GetImporterOverride(string path) => Overrides.GetValueOrDefault(path);
        public static bool IsValidFolder(string path) => System.IO.Directory.Exists(path);
        public static string GetAssetPath(Object asset) => asset.name;
        public static T LoadAssetAtPath<T>(string path) where T : Object, new() => new() { name = path };
    }

    public record struct EditorCurveBinding(string path, Type type, string propertyName)
    {
        public static EditorCurveBinding FloatCurve(string path, Type type, string property) => new(path, type, property);
    }

    public class AnimationClipSettings
    {
        public bool loopTime, loopBlendOrientation, loopBlendPositionY;
        public bool keepOriginalOrientation, keepOriginalPositionY, keepOriginalPositionXZ;
    }

    public static class AnimationUtility
    {
        public static AnimationClipSettings GetAnimationClipSettings(AnimationClip clip) => clip.Settings;
        public static void SetAnimationClipSettings(AnimationClip clip, AnimationClipSettings settings) => clip.Settings = settings;

        public static void SetEditorCurves(AnimationClip clip, EditorCurveBinding[] bindings, AnimationCurve[] curves) =>
            clip.Curves = bindings.Zip(curves).ToDictionary();

        public static string CalculateTransformPath(Transform target, Transform root) =>
            target.parent == root ? target.name : $"{CalculateTransformPath(target.parent, root)}/{target.name}";
    }
}

namespace UnityEditor.SceneManagement
{
    public static class StageUtility { public static bool IsGameObjectRenderedByCamera(GameObject target, Camera camera) => true; }
}

namespace UnityEditor.AssetImporters
{
    public class ScriptedImporterAttribute : Attribute { public ScriptedImporterAttribute(int version, string[] exts, string[] overrideExts) { } }
    public abstract class ScriptedImporter : AssetImporter { public abstract void OnImportAsset(AssetImportContext context); }

    public class AssetImportContext
    {
        internal readonly Dictionary<string, Object> Objects = [];
        internal readonly List<string> Messages = [];
        public string assetPath { get; internal set; }
        public Object mainObject { get; private set; }
        public void AddObjectToAsset(string identifier, Object target) => Objects.Add(identifier, target);
        public void SetMainObject(Object target) => mainObject = target;
        public void DependsOnArtifact(string path) { }
        public void LogImportError(string message) => Messages.Add(message);
        public void LogImportWarning(string message) => Messages.Add(message);
    }
}
