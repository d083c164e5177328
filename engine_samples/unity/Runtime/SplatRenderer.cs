using System;
using System.Collections.Generic;
using UnityEngine;
using UnityEngine.Rendering;

namespace AvatarToolkit
{
    /// <summary>The parameters of the camera that a pipeline is rendering.</summary>
    struct SplatView
    {
        public Matrix4x4 WorldToCamera, Projection;
        public int Width, Height;
        public RenderTargetIdentifier DepthTexture;

        public Vector4 Size => new(Width, Height, 0, 0);
    }

    /// <summary>Records the draw commands that both pipelines share.</summary>
    sealed class SplatRenderer : IDisposable
    {
        // The order of the passes in Splats.shader.
        enum Pass { Splats, Colour, DepthBuffer, DepthTexture }

        static readonly int ColourTarget = Shader.PropertyToID("SplatColourTarget");
        static readonly int SurfaceTarget = Shader.PropertyToID("SplatSurfaceTarget");
        static readonly RenderTargetIdentifier[] OffscreenTargets = { ColourTarget, SurfaceTarget };

        readonly SplatSorter sorter = new();
        readonly MaterialPropertyBlock properties = new();
        readonly Material material =
            new(Resources.Load<Shader>("AvatarToolkit/Splats")) { hideFlags = HideFlags.HideAndDontSave };

        /// <summary>
        /// Blends the splats into the offscreen targets, and adds their depth to the camera's depth texture.
        /// </summary>
        public void DrawOffscreen(CommandBuffer commands, List<SplatAvatar> avatars, SplatView view)
        {
            sorter.RecordCommands(commands, avatars, view);
            properties.SetBuffer("SplatEllipses", sorter.Ellipses);
            properties.SetBuffer("SplatOrder", sorter.Order);
            properties.SetInteger("SplatSlotCount", sorter.SlotCount);
            properties.SetVector("SplatViewportSize", view.Size);

            // Linear here means no conversion: the splats blend as sRGB values, as in the toolkit's renderer.
            const RenderTextureReadWrite raw = RenderTextureReadWrite.Linear;
            commands.GetTemporaryRT(
                ColourTarget, view.Width, view.Height, 0, FilterMode.Point, RenderTextureFormat.ARGBHalf, raw);
            commands.GetTemporaryRT(
                SurfaceTarget, view.Width, view.Height, 0, FilterMode.Point, RenderTextureFormat.ARGBFloat, raw);
            commands.SetGlobalTexture("SplatSceneDepth", view.DepthTexture);
            commands.SetRenderTarget(OffscreenTargets, OffscreenTargets[0]);
            commands.ClearRenderTarget(false, true, Color.clear);
            DrawPass(commands, Pass.Splats, 6 * sorter.SlotCount);

            commands.SetRenderTarget(view.DepthTexture);
            DrawPass(commands, Pass.DepthTexture, 3);
        }

        /// <summary>Follows <see cref="DrawOffscreen"/>, with the camera's own colour and depth bound.</summary>
        public void DrawComposite(CommandBuffer commands)
        {
            DrawPass(commands, Pass.Colour, 3);
            DrawPass(commands, Pass.DepthBuffer, 3);
            commands.ReleaseTemporaryRT(ColourTarget);
            commands.ReleaseTemporaryRT(SurfaceTarget);
        }

        public void Dispose()
        {
            sorter.Dispose();
            if (Application.isPlaying)
                UnityEngine.Object.Destroy(material);
            else
                UnityEngine.Object.DestroyImmediate(material);
        }

        void DrawPass(CommandBuffer commands, Pass pass, int vertexCount) =>
            commands.DrawProcedural(
                Matrix4x4.identity, material, (int)pass, MeshTopology.Triangles, vertexCount, 1, properties);
    }
}
