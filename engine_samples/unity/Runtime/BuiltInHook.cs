using System;
using UnityEngine;
using UnityEngine.Rendering;

namespace AvatarToolkit
{
    /// <summary>Draws splats in the built-in pipeline, after the sky and before transparent objects.</summary>
    sealed class BuiltInHook : IDisposable
    {
        const CameraEvent InjectionPoint = CameraEvent.BeforeForwardAlpha;

        readonly SplatRenderer renderer;

        // Two buffers, because Unity restores the camera's target after each. The composite therefore binds no
        // target, and is correct for the back buffer, HDR, MSAA and split screens.
        readonly CommandBuffer offscreenCommands = new() { name = "Splats" };
        readonly CommandBuffer compositeCommands = new() { name = "Composite splats" };

        public BuiltInHook(SplatRenderer renderer)
        {
            this.renderer = renderer;
            Camera.onPreCull += AttachCommandBuffers;
            Camera.onPreRender += RecordCommands;
            Camera.onPostRender += DetachCommandBuffers;
        }

        public void Dispose()
        {
            Camera.onPreCull -= AttachCommandBuffers;
            Camera.onPreRender -= RecordCommands;
            Camera.onPostRender -= DetachCommandBuffers;
            offscreenCommands.Release();
            compositeCommands.Release();
        }

        void AttachCommandBuffers(Camera camera)
        {
            DetachCommandBuffers(camera); // in case its last render stopped early
            SplatScene.SelectRepresentation(camera);
            if (SplatScene.GetVisibleAvatars(camera).Count == 0)
                return;
            camera.depthTextureMode |= DepthTextureMode.Depth;
            camera.AddCommandBuffer(InjectionPoint, offscreenCommands);
            camera.AddCommandBuffer(InjectionPoint, compositeCommands);
        }

        // After culling, during which mirrors render their own cameras and effects jitter the projection.
        void RecordCommands(Camera camera)
        {
            offscreenCommands.Clear();
            compositeCommands.Clear();
            var avatars = SplatScene.GetVisibleAvatars(camera);
            if (avatars.Count == 0)
                return;
            bool deferred = camera.actualRenderingPath == RenderingPath.DeferredShading;
            renderer.DrawOffscreen(offscreenCommands, avatars, new SplatView
            {
                WorldToCamera = camera.worldToCameraMatrix,
                Projection = camera.projectionMatrix,
                Width = camera.scaledPixelWidth,
                Height = camera.scaledPixelHeight,
                DepthTexture = deferred ? BuiltinRenderTextureType.ResolvedDepth : BuiltinRenderTextureType.Depth,
            });
            renderer.DrawComposite(compositeCommands);
        }

        void DetachCommandBuffers(Camera camera)
        {
            camera.RemoveCommandBuffer(InjectionPoint, offscreenCommands);
            camera.RemoveCommandBuffer(InjectionPoint, compositeCommands);
        }
    }
}
