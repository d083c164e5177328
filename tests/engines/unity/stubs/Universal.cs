using System;
using System.Collections.Generic;
using System.Linq;
using UnityEngine.Rendering.RenderGraphModule;

namespace UnityEngine
{
    public record struct RenderTextureDescriptor(int width, int height);
}

namespace UnityEngine.Rendering
{
    public struct ScriptableRenderContext { }
    public class UnsafeCommandBuffer { internal readonly CommandBuffer Native = new(); }
    public static class CommandBufferHelpers { public static CommandBuffer GetNativeCommandBuffer(UnsafeCommandBuffer buffer) => buffer.Native; }
    public class ContextContainer(params object[] items) { public T Get<T>() => items.OfType<T>().Single(); }

    public static class RenderPipelineManager
    {
        public static event Action<ScriptableRenderContext, Camera> beginCameraRendering;
        internal static void Begin(Camera camera) => beginCameraRendering?.Invoke(default, camera);
    }
}

namespace UnityEngine.Rendering.RenderGraphModule
{
    public enum AccessFlags { Read, ReadWrite }
    public class UnsafeGraphContext { public UnsafeCommandBuffer cmd { get; } = new(); }
    public delegate void BaseRenderFunc<TData, TContext>(TData data, TContext context) where TData : class, new();

    public record struct TextureHandle(string Name)
    {
        public bool IsValid() => Name != null;
        public static implicit operator RenderTargetIdentifier(TextureHandle handle) =>
            RenderGraph.Usable.Contains(handle) ? new(handle.Name) : throw new InvalidOperationException($"{handle.Name} is not in use");
    }

    public interface IUnsafeRenderGraphBuilder : IDisposable
    {
        void UseTexture(in TextureHandle input, AccessFlags flags);
        void AllowGlobalStateModification(bool value);
        void SetRenderFunc<TData>(BaseRenderFunc<TData, UnsafeGraphContext> function) where TData : class, new();
    }

    // One pass, which runs when its builder is disposed. Only then do the handles that it declared resolve to textures.
    public class RenderGraph : IUnsafeRenderGraphBuilder
    {
        internal static List<TextureHandle> Usable = [];
        internal readonly UnsafeGraphContext Context = new();
        readonly List<TextureHandle> declared = [];
        object passData;
        Action run;

        public IUnsafeRenderGraphBuilder AddUnsafePass<TData>(string name, out TData data) where TData : class, new() { passData = data = new(); return this; }
        void IUnsafeRenderGraphBuilder.UseTexture(in TextureHandle input, AccessFlags flags) => declared.Add(input);
        void IUnsafeRenderGraphBuilder.AllowGlobalStateModification(bool value) { }
        void IUnsafeRenderGraphBuilder.SetRenderFunc<TData>(BaseRenderFunc<TData, UnsafeGraphContext> function) => run = () => function((TData)passData, Context);
        void IDisposable.Dispose() { Usable = declared; run(); Usable = []; }
    }
}

namespace UnityEngine.Rendering.Universal
{
    public enum RenderPassEvent { BeforeRenderingTransparents }
    public enum ScriptableRenderPassInput { None, Depth }
    public class UniversalRenderPipelineAsset : RenderPipelineAsset { }
    public class RenderGraphSettings { internal static bool CompatibilityMode; public bool enableRenderCompatibilityMode => CompatibilityMode; }
    public class ScriptableRenderer { internal static readonly List<ScriptableRenderPass> Queue = []; public void EnqueuePass(ScriptableRenderPass pass) => Queue.Add(pass); }
    public class UniversalAdditionalCameraData { public ScriptableRenderer scriptableRenderer => new(); }
    public static class CameraExtensions { public static UniversalAdditionalCameraData GetUniversalAdditionalCameraData(this Camera camera) => new(); }

    public abstract class ScriptableRenderPass
    {
        public RenderPassEvent renderPassEvent { get; set; }
        public bool requiresIntermediateTexture { get; set; }
        public void ConfigureInput(ScriptableRenderPassInput input) { }
        public virtual void RecordRenderGraph(RenderGraph renderGraph, ContextContainer frameData) { }
    }

    public class UniversalCameraData
    {
        public Camera camera;
        public RenderTextureDescriptor cameraTargetDescriptor => new(camera.scaledPixelWidth, camera.scaledPixelHeight);
        public Matrix4x4 GetViewMatrix(int viewIndex = 0) => camera.worldToCameraMatrix;
        public Matrix4x4 GetProjectionMatrix(int viewIndex = 0) => camera.projectionMatrix;
    }

    public class UniversalResourceData
    {
        public TextureHandle activeColorTexture => new("CameraColour");
        public TextureHandle activeDepthTexture => new("CameraDepth");
        public TextureHandle cameraDepthTexture { get; internal set; } = new("Depth");
    }
}
