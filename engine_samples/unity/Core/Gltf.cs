using System.Collections.Generic;

namespace AvatarToolkit.Core
{
    /// <summary>The parts of glTF's JSON that the toolkit writes. An index of -1 means absent.</summary>
    public sealed class Gltf
    {
        public AssetInfo Asset = new();
        public string[] ExtensionsRequired = { };
        public Accessor[] Accessors = { };
        public BufferView[] BufferViews = { };
        public Node[] Nodes = { };
        public Skin[] Skins = { };
        public Mesh[] Meshes = { };
        public Material[] Materials = { };
        public Texture[] Textures = { };
        public Image[] Images = { };
        public Animation[] Animations = { };

        public sealed class AssetInfo { public AssetExtras Extras = new(); }
        public sealed class AssetExtras { public Record AvatarToolkit; }
        public sealed class Record { public int FormatVersion; public bool SplatNormals; }
        public sealed class ViewExtensions { public Meshopt EXT_meshopt_compression; }
        public sealed class Meshopt : BufferView { public int Count; public string Mode, Filter = "NONE"; }
        public sealed class Image { public int BufferView = -1; }
        public sealed class Texture { public int Source = -1; }
        public sealed class TextureInfo { public int Index = -1; public TextureExtensions Extensions = new(); }
        public sealed class TextureExtensions { public TextureTransform KHR_texture_transform = new(); }
        public sealed class TextureTransform { public float[] Offset, Scale; }
        public sealed class NormalTextureInfo { public int Index = -1; public float Scale = 1; }
        public sealed class Mesh { public Primitive[] Primitives = { }; public object Extras; }
        public sealed class MeshExtras { public string[] TargetNames; public LodRecord AvatarToolkit; }
        public sealed class LodRecord { public int Lod; public float ScreenHeight; }
        public sealed class Sparse { public int Count; public SparseArray Indices = new(), Values = new(); }
        public sealed class SparseArray { public int BufferView = -1, ByteOffset, ComponentType; }
        public sealed class Target { public int Node = -1; public string Path; }
        public sealed class Channel { public int Sampler = -1; public Target Target = new(); }
        public sealed class Sampler { public int Input = -1, Output = -1; public string Interpolation = "LINEAR"; }
        public sealed class Skin { public int[] Joints = { }; public int InverseBindMatrices = -1; }

        public class BufferView
        {
            public int Buffer, ByteOffset, ByteLength, ByteStride;
            public ViewExtensions Extensions = new();
        }

        public sealed class Surface
        {
            public TextureInfo BaseColorTexture, MetallicRoughnessTexture;
            public float[] BaseColorFactor;
            public float RoughnessFactor = 1;
        }

        public sealed class Material
        {
            public Surface PbrMetallicRoughness = new();
            public NormalTextureInfo NormalTexture;
            public string AlphaMode = "OPAQUE";
            public float AlphaCutoff = 0.5f;
        }

        public sealed class Accessor
        {
            public int BufferView = -1, ByteOffset, ComponentType, Count;
            public string Type;
            public bool Normalized;
            public Sparse Sparse;
        }

        public sealed class Node
        {
            public string Name;
            public int Mesh = -1, Skin = -1, Camera = -1;
            public int[] Children = { };
            public float[] Translation, Rotation, Scale, Matrix;
            public Dictionary<string, object> Extensions = new();
        }

        public sealed class Primitive
        {
            public const int Points = 0, Triangles = 4;
            public int Mode = Triangles, Indices = -1, Material = -1;
            public Dictionary<string, int> Attributes = new();
            public Dictionary<string, int>[] Targets = { };
        }

        public sealed class Animation
        {
            public string Name;
            public Channel[] Channels = { };
            public Sampler[] Samplers = { };
        }
    }
}
