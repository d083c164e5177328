using System.Collections.Generic;
using System.Numerics;

namespace AvatarToolkit.Core
{
    /// <summary>One level of detail. One of <see cref="Splats"/> and <see cref="Mesh"/> may be null.</summary>
    public class Level
    {
        public SplatCloud Splats;
        public TexturedMesh Mesh;

        /// <summary>A lower level is drawn while the avatar spans less than this fraction of the screen.</summary>
        public float ScreenHeight;
    }

    /// <summary>An avatar in Unity's axes, which is its own level 0.</summary>
    public sealed class AvatarModel : Level
    {
        public Skeleton Skeleton;
        public Clip[] Clips;
        public int BodyNodeIndex = -1;
        public readonly List<Level> LowerLevels = new();
        public readonly List<SceneNode> Nodes = new();
        public readonly List<string> Warnings = new();
    }

    /// <summary>Points in the bind pose, with four joints and four weights each.</summary>
    public abstract class SkinnedPoints
    {
        public Vector3[] Positions;
        public int[] Joints;
        public float[] Weights;
        public Blendshape[] Blendshapes;

        public int Count => Positions.Length;
    }

    /// <summary>Bind-pose offsets of the points at <see cref="Indices"/>. Absent offsets are zero.</summary>
    public sealed class Blendshape
    {
        public string Name;
        public int[] Indices;
        public Vector3[] PositionOffsets, NormalOffsets, ScaleOffsets;
    }

    public sealed class TexturedMesh : SkinnedPoints
    {
        public Vector3[] Normals;
        public Vector2[] Uvs;
        public Submesh[] Submeshes;
    }

    /// <summary>Triangles with one material. A body has a second submesh for its triangles with alpha.</summary>
    public sealed class Submesh
    {
        public int[] Triangles;

        /// <summary>A JPEG or PNG file, or null for a solid colour.</summary>
        public byte[] Texture;

        /// <summary>Linear RGB, which multiplies the texture.</summary>
        public Vector3 BaseColour;

        /// <summary>The texture is sampled at <c>uv * TextureScale + TextureOffset</c>.</summary>
        public Vector2 TextureScale, TextureOffset;

        /// <summary>Texels with less alpha are not drawn.</summary>
        public float AlphaCutoff;

        /// <summary>Image files or null, sampled at the untransformed uv. Roughness is in green.</summary>
        public byte[] NormalMap, RoughnessMap;

        /// <summary>Factors of the maps.</summary>
        public float NormalScale, Roughness;
    }

    /// <summary>A node that is not a joint: a socket, a rigid prop or a skinned accessory.</summary>
    public sealed class SceneNode
    {
        public string Name;

        /// <summary>Indices of glTF nodes, of which the joints come first. A root's parent is -1.</summary>
        public int Index, ParentIndex;

        public Vector3 Position, Scale;
        public Quaternion Rotation;
        public TexturedMesh[] Meshes;
        public bool IsSkinned;
    }
}
