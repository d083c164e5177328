// Command buffers only record their calls; replay.py executes them on a Vulkan device.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;
using UnityEngine.Rendering;

namespace UnityEngine
{
    public enum CameraType { Game, Preview }
    public enum RenderingPath { Forward, DeferredShading }
    public enum DepthTextureMode { None, Depth }
    public enum FilterMode { Point }
    public enum MeshTopology { Triangles }
    public enum RenderTextureFormat { Depth, ARGBHalf, ARGBFloat }
    public enum RenderTextureReadWrite { Linear }

    public class Shader : Object
    {
        internal static readonly List<string> Properties = [];
        internal static readonly Dictionary<string, float[]> Globals = [];
        public static void SetGlobalVectorArray(string name, Vector4[] values) => Globals[name] = CommandBuffer.Floats(values);
        public static int PropertyToID(string name) { Properties.Add(name); return Properties.IndexOf(name); }
    }

    public class Light : Component
    {
        public bool isActiveAndEnabled = true, useColorTemperature;
        public Color color;
        public float intensity, colorTemperature;
    }

    public static class RenderSettings { public static Light sun; public static SphericalHarmonicsL2 ambientProbe; }
    public static class QualitySettings { public static float lodBias = 1; public static int maximumLODLevel; }
    public class RenderTexture : Object { public RenderTextureFormat format; }
    public class ComputeShader : Object { public int FindKernel(string name) => Shader.PropertyToID(name); }

    public static class SystemInfo
    {
        public static bool supportsComputeShaders => true;
        public static int maxComputeBufferInputsVertex => 8;
        public static int maxComputeWorkGroupSize => 1024;
        public static bool SupportsBlendingOnRenderTextureFormat(RenderTextureFormat format) => true;
    }

    public static class GeometryUtility
    {
        public static void CalculateFrustumPlanes(Camera camera, Plane[] planes) { }
        public static bool TestPlanesAABB(Plane[] planes, Bounds bounds) => true;
    }

    public static class GL
    {
        // As on Direct3D: depth runs from 1 to 0, and textures are flipped vertically.
        public static Matrix4x4 GetGPUProjectionMatrix(Matrix4x4 projection, bool renderIntoTexture) =>
            new Matrix4x4(new(1, 0, 0, 0), new(0, renderIntoTexture ? -1 : 1, 0, 0), new(0, 0, -0.5f, 0), new(0, 0, 0.5f, 1)) * projection;
    }

    public class Camera : Component
    {
        public delegate void CameraCallback(Camera camera);
        public static CameraCallback onPreCull, onPreRender, onPostRender;
        internal readonly List<CommandBuffer> Buffers = [];
        public CameraType cameraType;
        public RenderingPath actualRenderingPath;
        public DepthTextureMode depthTextureMode;
        public RenderTexture targetTexture;
        public bool stereoEnabled, orthographic;
        public int cullingMask = -1, scaledPixelWidth, scaledPixelHeight;
        public Matrix4x4 worldToCameraMatrix, projectionMatrix;
        public void AddCommandBuffer(CameraEvent when, CommandBuffer buffer) => Buffers.Add(buffer);
        public void RemoveCommandBuffer(CameraEvent when, CommandBuffer buffer) => Buffers.Remove(buffer);
    }

    public class GraphicsBuffer
    {
        public enum Target { Structured }
        internal static readonly List<GraphicsBuffer> All = [];
        internal readonly int Id = All.Count;
        internal readonly byte[] Bytes;
        internal bool Released;
        public int count { get; }
        public GraphicsBuffer(Target target, int count, int stride) { (this.count, Bytes) = (count, new byte[count * stride]); All.Add(this); }
        public void SetData(Array data) => Buffer.BlockCopy(data, 0, Bytes, 0, Buffer.ByteLength(data));
        public void Release() => Released = true;
    }

    public class MaterialPropertyBlock
    {
        internal readonly Dictionary<string, object> Values = [];
        public void SetBuffer(string name, GraphicsBuffer buffer) => Values[name] = new { buffer = buffer.Id };
        public void SetInteger(string name, int value) => Values[name] = value;
        public void SetVector(string name, Vector4 value) => Values[name] = CommandBuffer.Floats(value);
    }
}

namespace UnityEngine.Rendering
{
    public enum CameraEvent { BeforeForwardAlpha }
    public enum ShadowCastingMode { On, ShadowsOnly }
    public enum IndexFormat { UInt16, UInt32 }
    public enum BuiltinRenderTextureType { Depth, ResolvedDepth }
    public class RenderPipelineAsset : Object { }

    public record struct SphericalHarmonicsL2(Color Above, Color Below)
    {
        public void Evaluate(Vector3[] directions, Color[] results)
        {
            for (int index = 0; index < directions.Length; index++)
                results[index] = directions[index].y > 0 ? Above : Below;
        }
    }

    public static class GraphicsSettings
    {
        public static bool lightsUseLinearIntensity = true, lightsUseColorTemperature = true;
        public static RenderPipelineAsset currentRenderPipeline { get; internal set; }
        public static bool TryGetRenderPipelineSettings<T>(out T settings) where T : class, new() { settings = new(); return true; }
    }

    public record struct RenderTargetIdentifier(string Name)
    {
        public static implicit operator RenderTargetIdentifier(int nameID) => new(Shader.Properties[nameID]);
        public static implicit operator RenderTargetIdentifier(BuiltinRenderTextureType type) => new(type.ToString());
    }

    public class CommandBuffer
    {
        internal readonly List<object[]> Commands = [];
        public string name;
        internal static float[] Floats(params Vector4[] vectors) => MemoryMarshal.Cast<Vector4, float>(vectors).ToArray();
        void Add(params object[] command) => Commands.Add(command);

        public void Clear() => Commands.Clear();
        public void Release() => Clear();
        public void SetBufferData(GraphicsBuffer buffer, Array data) => Add("write_buffer", buffer.Id, (data as float[])?.ToArray() ?? Floats((Vector4[])data));
        public void SetComputeIntParam(ComputeShader shader, string name, int value) => Add("set_parameter", shader.name, name, value);
        public void SetComputeVectorParam(ComputeShader shader, string name, Vector4 value) => Add("set_parameter", shader.name, name, Floats(value));
        public void SetComputeVectorArrayParam(ComputeShader shader, string name, Vector4[] values) => Add("set_parameter", shader.name, name, Floats(values));
        public void SetGlobalTexture(string name, RenderTargetIdentifier value) => Add("set_parameter", "global", name, new { texture = value.Name });
        public void ReleaseTemporaryRT(int nameID) => Add("release_temporary", Shader.Properties[nameID]);
        public void ClearRenderTarget(bool clearDepth, bool clearColor, Color colour) => Add("clear_targets", clearColor);
        public void SetRenderTarget(RenderTargetIdentifier target) => SetRenderTarget(target, target);
        public void SetRenderTarget(RenderTargetIdentifier colour, RenderTargetIdentifier depth) => SetRenderTarget([colour], depth);
        public void SetRenderTarget(RenderTargetIdentifier[] colours, RenderTargetIdentifier depth) => Add("set_targets", colours.Select(c => c.Name).ToArray(), depth.Name);

        public void SetComputeBufferParam(ComputeShader shader, int kernel, string name, GraphicsBuffer buffer) =>
            Add("set_parameter", Shader.Properties[kernel], name, new { buffer = buffer.Id });

        public void DispatchCompute(ComputeShader shader, int kernel, int x, int y, int z) =>
            Add("dispatch_kernel", shader.name, Shader.Properties[kernel], x * y * z);

        public void GetTemporaryRT(int nameID, int width, int height, int depthBuffer, FilterMode filter, RenderTextureFormat format, RenderTextureReadWrite readWrite) =>
            Add("create_temporary", Shader.Properties[nameID], format.ToString(), width, height);

        public void DrawProcedural(Matrix4x4 matrix, Material material, int pass, MeshTopology topology, int vertices, int instances, MaterialPropertyBlock properties) =>
            Add("draw_procedural", material.shader.name, pass, vertices * instances, properties.Values.ToDictionary());
    }
}
