using System.Collections.Generic;
using AvatarToolkit.Core;
using UnityEngine;
using UnityEngine.Rendering;

namespace AvatarToolkit
{
    /// <summary>The enabled avatars. The pipeline hooks and GPU buffers exist only while there is one.</summary>
    static class SplatScene
    {
        static readonly List<SplatAvatar> Avatars = new();
        static readonly List<SplatAvatar> Visible = new();
        static readonly Plane[] Frustum = new Plane[6];
        static BuiltInHook builtInHook;
#if AVATAR_TOOLKIT_URP
        static UniversalHook universalHook;
#endif
        static SplatRenderer renderer;

        /// <summary>Why the graphics device cannot draw splats, or null.</summary>
        public static string GetDeviceError()
        {
            if (!SystemInfo.supportsComputeShaders || SystemInfo.maxComputeBufferInputsVertex < 2)
                return "this device cannot run compute shaders or read their buffers in a vertex shader";
            if (SystemInfo.maxComputeWorkGroupSize < SplatSorter.GroupSize)
                return $"this device's compute groups are smaller than {SplatSorter.GroupSize}";
            if (!SystemInfo.SupportsBlendingOnRenderTextureFormat(RenderTextureFormat.ARGBFloat))
                return "this device cannot blend into 32-bit float targets";
            return null;
        }

        /// <summary>Why the current render pipeline cannot draw splats, or null. This can change at run time.</summary>
        public static string GetPipelineError()
        {
#if AVATAR_TOOLKIT_URP
            if (UniversalHook.IsActive)
                return UniversalHook.IsCompatibilityMode
                    ? "URP is in Compatibility Mode; turn that off in Project Settings > Graphics > Render Graph"
                    : null;
#endif
            return GraphicsSettings.currentRenderPipeline == null
                ? null
                : "splats need the built-in pipeline or URP 17";
        }

        public static void Add(SplatAvatar avatar)
        {
            Avatars.Add(avatar);
            if (Avatars.Count > 1)
                return;
            renderer = new SplatRenderer();
            builtInHook = new BuiltInHook(renderer);
#if AVATAR_TOOLKIT_URP
            universalHook = new UniversalHook(renderer);
#endif
        }

        public static void Remove(SplatAvatar avatar)
        {
            if (!Avatars.Remove(avatar) || Avatars.Count > 0)
                return;
            Visible.Clear();
            builtInHook.Dispose();
#if AVATAR_TOOLKIT_URP
            universalHook.Dispose();
#endif
            renderer.Dispose();
        }

        /// <summary>Call before a camera culls. A camera that cannot draw splats draws the meshes instead.</summary>
        public static void SelectRepresentation(Camera camera)
        {
            bool showMesh = !CanDrawSplats(camera);
            foreach (SplatAvatar avatar in Avatars)
                avatar.SetMeshVisible(showMesh || !avatar.IsBound);
        }

        /// <summary>The avatars whose splats the camera draws. The next call reuses the list.</summary>
        public static List<SplatAvatar> GetVisibleAvatars(Camera camera)
        {
            Visible.Clear();
            if (!CanDrawSplats(camera))
                return Visible;
            GeometryUtility.CalculateFrustumPlanes(camera, Frustum);
            int splatCount = 0;
            foreach (SplatAvatar avatar in Avatars)
            {
                if (!avatar.IsBound || (camera.cullingMask & (1 << avatar.gameObject.layer)) == 0)
                    continue;
#if UNITY_EDITOR
                // Separates prefab mode from the open scenes.
                if (!UnityEditor.SceneManagement.StageUtility.IsGameObjectRenderedByCamera(avatar.gameObject, camera))
                    continue;
#endif
                if (!GeometryUtility.TestPlanesAABB(Frustum, avatar.Bounds))
                    continue;
                avatar.SelectLevel(camera);
                splatCount += avatar.Level.Count;
                if (splatCount > SplatCloud.MaxCount)
                {
                    Debug.LogWarning(
                        $"{camera.name} exceeds {SplatCloud.MaxCount} visible splats; avatars are skipped.", camera);
                    break;
                }
                Visible.Add(avatar);
            }
            return Visible;
        }

        // A depth-only camera has no colour target, and URP creates no depth texture for it.
        static bool CanDrawSplats(Camera camera) =>
            camera.cameraType != CameraType.Preview
                && !camera.stereoEnabled
                && (camera.targetTexture == null || camera.targetTexture.format != RenderTextureFormat.Depth)
                && GetPipelineError() == null;
    }
}
