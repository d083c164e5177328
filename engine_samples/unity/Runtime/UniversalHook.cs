#if AVATAR_TOOLKIT_URP
using System;
using UnityEngine;
using UnityEngine.Rendering;
using UnityEngine.Rendering.RenderGraphModule;
using UnityEngine.Rendering.Universal;

namespace AvatarToolkit
{
    /// <summary>
    /// Draws splats in URP's render graph. It enqueues itself, so it needs no renderer feature.
    /// </summary>
    sealed class UniversalHook : ScriptableRenderPass, IDisposable
    {
        sealed class PassData
        {
            public SplatRenderer Renderer;
            public Camera Camera;
            public SplatView View;
            public TextureHandle Colour, Depth, DepthTexture;
        }

        readonly SplatRenderer renderer;

        public static bool IsActive => GraphicsSettings.currentRenderPipeline is UniversalRenderPipelineAsset;

        /// <summary>In this mode, which Unity 6.4 removed, URP never calls <see cref="RecordRenderGraph"/>.</summary>
        public static bool IsCompatibilityMode =>
#if UNITY_6000_4_OR_NEWER
            false;
#else
            GraphicsSettings.TryGetRenderPipelineSettings(out RenderGraphSettings settings)
                && settings.enableRenderCompatibilityMode;
#endif

        public UniversalHook(SplatRenderer renderer)
        {
            this.renderer = renderer;
            renderPassEvent = RenderPassEvent.BeforeRenderingTransparents;
            requiresIntermediateTexture = true;
            ConfigureInput(ScriptableRenderPassInput.Depth);
            RenderPipelineManager.beginCameraRendering += EnqueueForCamera;
        }

        public void Dispose() => RenderPipelineManager.beginCameraRendering -= EnqueueForCamera;

        public override void RecordRenderGraph(RenderGraph renderGraph, ContextContainer frameData)
        {
            var camera = frameData.Get<UniversalCameraData>();
            var resources = frameData.Get<UniversalResourceData>();
            if (!resources.cameraDepthTexture.IsValid()) // a custom renderer may ignore ConfigureInput
                return;
            using var builder = renderGraph.AddUnsafePass("Splats", out PassData data);
            data.Renderer = renderer;
            data.Camera = camera.camera;
            data.View = new SplatView
            {
                WorldToCamera = camera.GetViewMatrix(),
                Projection = camera.GetProjectionMatrix(),
                Width = camera.cameraTargetDescriptor.width,
                Height = camera.cameraTargetDescriptor.height,
            };
            data.Colour = resources.activeColorTexture;
            data.Depth = resources.activeDepthTexture;
            data.DepthTexture = resources.cameraDepthTexture;
            builder.UseTexture(data.Colour, AccessFlags.ReadWrite);
            builder.UseTexture(data.Depth, AccessFlags.ReadWrite);
            builder.UseTexture(data.DepthTexture, AccessFlags.ReadWrite);
            builder.AllowGlobalStateModification(true);
            builder.SetRenderFunc(static (PassData pass, UnsafeGraphContext context) => DrawPass(pass, context));
        }

        static void DrawPass(PassData data, UnsafeGraphContext context)
        {
            var avatars = SplatScene.GetVisibleAvatars(data.Camera);
            if (avatars.Count == 0)
                return;
            CommandBuffer commands = CommandBufferHelpers.GetNativeCommandBuffer(context.cmd);
            data.View.DepthTexture = data.DepthTexture; // a handle resolves to a texture only while its pass runs
            data.Renderer.DrawOffscreen(commands, avatars, data.View);
            RenderTargetIdentifier colour = data.Colour, depth = data.Depth;
            commands.SetRenderTarget(colour, depth);
            data.Renderer.DrawComposite(commands);
        }

        void EnqueueForCamera(ScriptableRenderContext context, Camera camera)
        {
            SplatScene.SelectRepresentation(camera);
            if (IsActive && SplatScene.GetVisibleAvatars(camera).Count > 0)
                camera.GetUniversalAdditionalCameraData().scriptableRenderer?.EnqueuePass(this);
        }
    }
}
#endif
