using System;
using System.Collections.Generic;
using System.Linq;
using N = System.Numerics;

namespace UnityEngine
{
    public class SerializeField : Attribute { }
    public class HideInInspector : Attribute { }
    public class PreferBinarySerialization : Attribute { }
    public class ExecuteAlways : Attribute { }
    public class DisallowMultipleComponent : Attribute { }
    public class RequireComponent : Attribute { public RequireComponent(Type type) { } }
    public class TooltipAttribute : Attribute { public TooltipAttribute(string text) { } }
    public class RuntimeInitializeOnLoadMethodAttribute : Attribute { public RuntimeInitializeOnLoadMethodAttribute(RuntimeInitializeLoadType type) { } }
    public enum RuntimeInitializeLoadType { BeforeSceneLoad }
    public enum TextureFormat { RGBA32 }
    public enum HideFlags { None, HideAndDontSave }
    public enum SkinQuality { Auto, Bone4 }

    public class Object
    {
        public virtual string name { get; set; }
        public HideFlags hideFlags;
        public static void Destroy(Object target) { }
        public static void DestroyImmediate(Object target) { }
    }

    public class ScriptableObject : Object { public static T CreateInstance<T>() where T : ScriptableObject, new() => new(); }
    public class MonoBehaviour : Component { public bool enabled = true; }
    public static class Application { public static bool isPlaying => true; }

    public static class Debug
    {
        internal static readonly List<object> Warnings = [];
        public static void LogWarning(object message, Object context) => Warnings.Add(message);
    }

    public class Component : Object
    {
        public GameObject gameObject { get; internal set; }
        public Transform transform => gameObject.transform;
        public override string name => gameObject.name;
        public T GetComponent<T>() => gameObject.Components.OfType<T>().FirstOrDefault();
    }

    public class GameObject : Object
    {
        internal readonly List<Component> Components = [];
        public int layer;
        public Transform transform { get; }
        public GameObject(string name) => (this.name, transform) = (name, AddComponent<Transform>());

        public T AddComponent<T>() where T : Component, new()
        {
            Components.Add(new T { gameObject = this });
            return (T)Components[^1];
        }
    }

    public class Transform : Component
    {
        internal readonly List<Transform> Children = [];
        public Transform parent { get; private set; }
        public Vector3 localPosition, localScale = Vector3.one;
        public Quaternion localRotation = new(0, 0, 0, 1);
        public Vector3 position => localToWorldMatrix.Transposed.Translation;
        public Vector3 forward => N.Vector3.Transform(N.Vector3.UnitZ, localRotation.Value);
        public Vector3 TransformPoint(Vector3 point) => N.Vector3.Transform(point, localToWorldMatrix.Transposed);
        public Vector3 lossyScale => (N.Vector3)localScale * (parent?.lossyScale ?? Vector3.one);

        public Matrix4x4 localToWorldMatrix => (parent?.localToWorldMatrix ?? Matrix4x4.identity) * new Matrix4x4
        {
            Transposed = N.Matrix4x4.CreateScale(localScale)
                * N.Matrix4x4.CreateFromQuaternion(N.Quaternion.Normalize(localRotation.Value))
                * N.Matrix4x4.CreateTranslation(localPosition),
        };

        public void SetParent(Transform parent, bool worldPositionStays) => (this.parent = parent).Children.Add(this);
        public void SetLocalPositionAndRotation(Vector3 position, Quaternion rotation) => (localPosition, localRotation) = (position, rotation);
        public Transform Find(string path) => path.Split('/').Aggregate(this, (at, part) => at?.Children.Find(child => child.name == part));
    }

    public struct BoneWeight
    {
        public int boneIndex0, boneIndex1, boneIndex2, boneIndex3;
        public float weight0, weight1, weight2, weight3;
    }

    public class Mesh : Object
    {
        public Rendering.IndexFormat indexFormat;
        public Vector3[] vertices, normals;
        public Vector2[] uv;
        public int subMeshCount;
        public int[] triangles = [];
        public void SetTriangles(int[] indices, int submesh) => triangles = [.. triangles, .. indices];
        public Matrix4x4[] bindposes;
        public BoneWeight[] boneWeights;
        internal readonly List<(string Name, float Weight, Vector3[] Offsets)> Frames = [];
        public void AddBlendShapeFrame(string name, float weight, Vector3[] positions, Vector3[] normals, Vector3[] tangents) => Frames.Add((name, weight, positions));
        public int GetBlendShapeIndex(string name) => Frames.FindIndex(frame => frame.Name == name);
    }

    public class Renderer : Component
    {
        public Material[] sharedMaterials;
        public Rendering.ShadowCastingMode shadowCastingMode;
    }

    public record struct LOD(float screenRelativeTransitionHeight, Renderer[] renderers);

    public class LODGroup : Component
    {
        LOD[] lods;
        public bool enabled = true;
        public Vector3 localReferencePoint;
        public float size;
        public LOD[] GetLODs() => lods;
        public void SetLODs(LOD[] lods) => this.lods = lods;
    }

    public class SkinnedMeshRenderer : Renderer
    {
        internal readonly Dictionary<int, float> Weights = [];
        public float GetBlendShapeWeight(int index) => Weights.GetValueOrDefault(index);
        public Mesh sharedMesh;
        public Transform[] bones;
        public Transform rootBone;
        public SkinQuality quality;
        public bool updateWhenOffscreen;
    }

    public class MeshFilter : Component { public Mesh sharedMesh; }
    public class MeshRenderer : Renderer { }
    public class Texture2D : Object
    {
        internal readonly bool IsLinear;
        public Texture2D(int width, int height, TextureFormat textureFormat, bool mipChain, bool linear) => IsLinear = linear;
    }

    public static class ImageConversion { public static bool LoadImage(this Texture2D texture, byte[] data) => data is [0xff, 0xd8, ..] or [0x89, 0x50, ..]; }

    public class Material(Shader shader) : Object
    {
        internal readonly Dictionary<string, object> Values = [];
        public Shader shader = shader;
        public Texture2D mainTexture;
        public Color color;
        public Vector2 mainTextureScale, mainTextureOffset;
        public void SetFloat(string name, float value) => Values[name] = value;
        public void SetTexture(string name, Texture2D value) => Values[name] = value == null ? null : new { value.name, value.IsLinear };
    }

    public static class Resources { public static T Load<T>(string path) where T : Object, new() => new() { name = path }; }
}
