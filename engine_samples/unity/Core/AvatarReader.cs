using System;
using System.Linq;
using System.Numerics;
using static AvatarToolkit.Core.AvatarFileException;
using static AvatarToolkit.Core.GlbFile;

namespace AvatarToolkit.Core
{
    /// <summary>Reads the glb files that the toolkit writes. <c>toolkit export</c> converts any other.</summary>
    public static class AvatarReader
    {
        const int MaxFormatVersion = 2;
        static readonly string[] SupportedExtensions = { "EXT_meshopt_compression", "KHR_mesh_quantization" };
        internal const string SplatPrefix = "KHR_gaussian_splatting:";
        const float ShDegreeZeroBasis = 0.28209479f;

        public static bool IsToolkitFile(string path)
        {
            try
            {
                using var glb = new GlbFile(path);
                return glb.Document.Asset.Extras.AvatarToolkit != null;
            }
            catch (AvatarFileException)
            {
                return false;
            }
        }

        /// <exception cref="AvatarFileException">The file is invalid, or lacks the toolkit's layout.</exception>
        public static AvatarModel Read(string path)
        {
            using var glb = new GlbFile(path);
            Gltf document = glb.Document;
            var record = document.Asset.Extras.AvatarToolkit ?? throw UnsupportedLayout("another tool wrote it");
            if (record.FormatVersion > MaxFormatVersion)
                throw new AvatarFileException(
                    $"formatVersion is {record.FormatVersion}, expected at most {MaxFormatVersion}; update the package");
            if (document.ExtensionsRequired.Except(SupportedExtensions).ToArray() is { Length: > 0 } unsupported)
                throw UnsupportedLayout($"it requires {unsupported[0]}");

            int[] parents = RigReader.FindParents(document.Nodes);
            var model = new AvatarModel { Skeleton = RigReader.ReadSkeleton(glb, parents) };
            model.Clips = RigReader.ReadClips(glb, model.Skeleton);
            // Beside a mesh, format 2 has no node for the splats, so that other tools do not draw them.
            foreach (var meshes in Enumerate(document.Meshes).GroupBy(GetLevelIndex).OrderBy(group => group.Key))
            {
                Level level = meshes.Key == 0 ? model : ReadLowerLevel(glb, meshes.ToArray(), model);
                foreach (Gltf.Mesh mesh in meshes)
                {
                    foreach (var primitive in GetPrimitives(mesh).Where(IsSplats))
                    {
                        if (level.Splats != null)
                            throw UnsupportedLayout("it has several splat primitives, expected one");
                        level.Splats = ReadSplats(glb, mesh, primitive, model);
                    }
                }
            }
            ReadNodes(glb, parents, model);
            if (model.Splats == null && model.Mesh == null)
                throw InvalidFile("it has no splats and no mesh");
            if (model.LowerLevels.Any(level =>
                (level.Splats == null) != (model.Splats == null) || (level.Mesh == null) != (model.Mesh == null)))
                throw UnsupportedLayout("a level of detail does not have the parts of level 0");
            if (model.Mesh == null && model.Splats.Blendshapes.Length > 0)
                model.Warnings.Add("the splats' blendshapes stay at 0, because there is no mesh to hold their weights");
            return model;
        }

        static int GetLevelIndex(Gltf.Mesh mesh) => GetExtras(mesh).AvatarToolkit?.Lod ?? 0;

        /// <summary>Appends a level to <paramref name="model"/>, with its mesh but not yet its splats.</summary>
        static Level ReadLowerLevel(GlbFile glb, Gltf.Mesh[] meshes, AvatarModel model)
        {
            float height = GetExtras(meshes[0]).AvatarToolkit.ScreenHeight;
            float limit = model.LowerLevels.LastOrDefault()?.ScreenHeight ?? 1;
            if (!(height > 0 && height < limit))
                throw InvalidFile($"a level's screenHeight is {height}, expected between 0 and {limit}");
            Gltf.Mesh body = meshes.FirstOrDefault(mesh => !GetPrimitives(mesh).All(IsSplats));
            var level = new Level
            {
                ScreenHeight = height,
                Mesh = body == null ? null : ReadMesh(glb, body, GetPrimitives(body), model.Skeleton),
            };
            model.LowerLevels.Add(level);
            return level;
        }

        static void ReadNodes(GlbFile glb, int[] parents, AvatarModel model)
        {
            Gltf document = glb.Document;
            for (int index = model.Skeleton.Count; index < document.Nodes.Length; index++)
            {
                Gltf.Node node = document.Nodes[index];
                Gltf.Mesh mesh = node.Mesh < 0 ? new Gltf.Mesh() : GetItem(document.Meshes, node.Mesh);
                var primitives = GetPrimitives(mesh);
                bool atOrigin = parents[index] < 0
                    && (node.Translation ?? node.Rotation ?? node.Scale ?? node.Matrix) == null;
                if (node.Matrix != null || (!atOrigin && (node.Skin >= 0 || primitives.Any(IsSplats))))
                    throw UnsupportedLayout($"node {index} ({node.Name}) has an unsupported transform");
                if (primitives.Any(IsSplats) || GetLevelIndex(mesh) != 0)
                    continue;

                var meshes = primitives.GroupBy(primitive => GetAttribute(primitive, "POSITION"))
                    .Select(group => ReadMesh(glb, mesh, group.ToArray(), model.Skeleton)).ToArray();
                // The body precedes every prop, and need not be skinned.
                bool canBeBody = node.Skin >= 0 || (atOrigin && (model.Skeleton.Count == 0 || model.Splats == null));
                if (canBeBody && model.Mesh == null && meshes.Length == 1)
                    (model.Mesh, model.BodyNodeIndex) = (meshes[0], index);
                else
                    model.Nodes.Add(new SceneNode
                    {
                        Name = node.Name ?? $"Node{index}",
                        Index = index,
                        ParentIndex = parents[index],
                        Position = RigReader.ReadPosition(node),
                        Rotation = RigReader.ReadRotation(node),
                        Scale = GetVector3(GetVectorOrDefault(node.Scale, 1, 1, 1), 0),
                        Meshes = meshes,
                        IsSkinned = node.Skin >= 0,
                    });
                if (node.Camera >= 0 || node.Extensions.ContainsKey("KHR_lights_punctual"))
                    model.Warnings.Add($"the camera or light on node {node.Name} is not imported");
            }
        }

        static SplatCloud ReadSplats(GlbFile glb, Gltf.Mesh source, Gltf.Primitive primitive, AvatarModel model)
        {
            int count = glb.GetCount(GetAttribute(primitive, "POSITION"));
            if (count > SplatCloud.MaxCount)
                throw new AvatarFileException($"{count} splats exceed the limit of {SplatCloud.MaxCount}");
            float[] ReadAttribute(string name, int width) =>
                glb.ReadFloats(GetAttribute(primitive, SplatPrefix + name), width, count);
            float[] scales = ReadAttribute("SCALE", 3);
            if (scales.Min() < 0)
                throw UnsupportedLayout("its splats have negative scales");
            if (primitive.Attributes.ContainsKey(SplatPrefix + "SH_DEGREE_1_COEF_0"))
                model.Warnings.Add("spherical harmonics above degree 0 are ignored");
            var splats = new SplatCloud
            {
                Rotations = ConvertRows(ReadAttribute("ROTATION", 4), count, UnityAxes.ConvertRotation),
                Scales = ConvertRows(scales, count, GetVector3),
                Colours = ConvertRows(ReadAttribute("SH_DEGREE_0_COEF_0", 3), count,
                    (dc, row) => new Vector3(0.5f) + ShDegreeZeroBasis * GetVector3(dc, row)),
                Opacities = ReadAttribute("OPACITY", 1),
                HasNormals = glb.Document.Asset.Extras.AvatarToolkit.SplatNormals,
                Blendshapes = BlendshapeReader.Read(glb, source, primitive, count),
            };
            ReadPoints(glb, primitive, model.Skeleton, splats);
            return splats;
        }

        /// <summary>Reads <paramref name="primitives"/> that have the same vertices.</summary>
        static TexturedMesh ReadMesh(GlbFile glb, Gltf.Mesh source, Gltf.Primitive[] primitives, Skeleton skeleton)
        {
            var mesh = new TexturedMesh();
            ReadPoints(glb, primitives[0], skeleton, mesh);
            mesh.Submeshes = Array.ConvertAll(primitives, primitive => ReadSubmesh(glb, primitive, mesh.Count));
            float[] normals = glb.ReadFloats(GetAttribute(primitives[0], "NORMAL"), 3, mesh.Count);
            float[] uvs = glb.ReadFloats(GetAttribute(primitives[0], "TEXCOORD_0"), 2, mesh.Count);
            mesh.Normals = ConvertRows(normals, mesh.Count, UnityAxes.ConvertPosition);
            mesh.Uvs = ConvertRows(uvs, mesh.Count, UnityAxes.ConvertUv);
            mesh.Blendshapes = BlendshapeReader.Read(glb, source, primitives[0], mesh.Count);
            return mesh;
        }

        static Submesh ReadSubmesh(GlbFile glb, Gltf.Primitive primitive, int vertexCount)
        {
            if (primitive.Mode != Gltf.Primitive.Triangles)
                throw UnsupportedLayout($"a primitive has mode {primitive.Mode}, expected triangles or splats");
            int indexCount = glb.GetCount(primitive.Indices);
            if (indexCount % 3 != 0)
                throw InvalidFile($"a mesh has {indexCount} indices, expected a multiple of 3");
            var material = GetItem(glb.Document.Materials, primitive.Material);
            var texture = material.PbrMetallicRoughness.BaseColorTexture;
            float[] scale = GetVectorOrDefault(texture?.Extensions.KHR_texture_transform.Scale, 1, 1);
            float[] offset = GetVectorOrDefault(texture?.Extensions.KHR_texture_transform.Offset, 0, 0);
            float[] colour = GetVectorOrDefault(material.PbrMetallicRoughness.BaseColorFactor, 1, 1, 1, 1);
            return new Submesh
            {
                Triangles = UnityAxes.ReverseWinding(glb.ReadIndices(primitive.Indices, 1, indexCount, vertexCount)),
                Texture = glb.ReadImage(texture?.Index),
                BaseColour = GetVector3(colour, 0),
                TextureScale = new Vector2(scale[0], scale[1]),
                TextureOffset = new Vector2(offset[0], 1 - offset[1] - scale[1]), // Unity's v runs upwards
                AlphaCutoff = material.AlphaMode == "OPAQUE" ? 0 : material.AlphaCutoff,
                NormalMap = glb.ReadImage(material.NormalTexture?.Index),
                NormalScale = material.NormalTexture?.Scale ?? 0,
                RoughnessMap = glb.ReadImage(material.PbrMetallicRoughness.MetallicRoughnessTexture?.Index),
                Roughness = material.PbrMetallicRoughness.RoughnessFactor,
            };
        }

        static void ReadPoints(GlbFile glb, Gltf.Primitive primitive, Skeleton skeleton, SkinnedPoints points)
        {
            int positions = GetAttribute(primitive, "POSITION");
            int count = glb.GetCount(positions);
            points.Positions = ConvertRows(glb.ReadFloats(positions, 3, count), count, UnityAxes.ConvertPosition);
            if (primitive.Attributes.TryGetValue("JOINTS_0", out int joints))
            {
                points.Joints = glb.ReadIndices(joints, 4, count, skeleton.Count);
                points.Weights = glb.ReadFloats(GetAttribute(primitive, "WEIGHTS_0"), 4, count);
                return;
            }
            points.Joints = new int[4 * count];
            points.Weights = new float[4 * count];
            for (int slot = 0; slot < 4 * count; slot += 4)
            {
                points.Joints[slot] = skeleton.Count; // the avatar's root
                points.Weights[slot] = 1;
            }
        }

        static Gltf.Primitive[] GetPrimitives(Gltf.Mesh mesh) => Enumerate(mesh.Primitives).ToArray();

        static bool IsSplats(Gltf.Primitive primitive) => primitive.Mode == Gltf.Primitive.Points;

        static int GetAttribute(Gltf.Primitive primitive, string name) =>
            primitive.Attributes.TryGetValue(name, out int accessor)
                ? accessor
                : throw UnsupportedLayout($"a primitive has no {name} attribute");

        internal static Vector3 GetVector3(float[] values, int row) =>
            new(values[3 * row], values[3 * row + 1], values[3 * row + 2]);
    }
}
