using UnityEngine;
using UnityEngine.Rendering;

namespace AvatarToolkit
{
    /// <summary>The scene's sun and ambient light, which both the splats and the mesh take.</summary>
    static class SceneLight
    {
        static readonly Vector3[] AmbientDirections = { Vector3.up, Vector3.down };
        static readonly Color[] AmbientColours = new Color[2];
        static readonly Vector4[] Rows = new Vector4[5];

        /// <summary>The shaders' <c>SplatLightRows</c>, in world space. The next call reuses the array.</summary>
        public static Vector4[] GetRows()
        {
            Light sun = RenderSettings.sun;
            bool hasSun = sun != null && sun.isActiveAndEnabled;
            RenderSettings.ambientProbe.Evaluate(AmbientDirections, AmbientColours);
            if (!HasRelativeIntensities)
                (hasSun, AmbientColours[0], AmbientColours[1]) = (false, Color.white, Color.white);
            Rows[0] = hasSun ? -sun.transform.forward : Vector3.up;
            Rows[1] = hasSun ? GetLinearColour(sun) : Color.clear;
            Rows[2] = Vector3.up;
            Rows[3] = AmbientColours[0];
            Rows[4] = AmbientColours[1];
            return Rows;
        }

        // HDRP's lights are in physical units, which need its exposure. There the mesh shows its albedo.
        static bool HasRelativeIntensities =>
#if AVATAR_TOOLKIT_URP
            UniversalHook.IsActive ||
#endif
            GraphicsSettings.currentRenderPipeline == null;

        static Color GetLinearColour(Light light)
        {
            if (!GraphicsSettings.lightsUseLinearIntensity)
                return (light.color * light.intensity).linear;
            Color colour = light.color.linear * light.intensity;
            return light.useColorTemperature && GraphicsSettings.lightsUseColorTemperature
                ? colour * Mathf.CorrelatedColorTemperatureToRGB(light.colorTemperature)
                : colour;
        }

        // The mesh's material needs the light even where no avatar draws splats.
#if UNITY_EDITOR
        [UnityEditor.InitializeOnLoadMethod]
#else
        [RuntimeInitializeOnLoadMethod(RuntimeInitializeLoadType.BeforeSceneLoad)]
#endif
        static void SubscribeToCameras()
        {
            Camera.onPreCull += _ => SetGlobalRows();
            RenderPipelineManager.beginCameraRendering += (_, _) => SetGlobalRows();
        }

        static void SetGlobalRows() => Shader.SetGlobalVectorArray("SplatLightRows", GetRows());
    }
}
