using System;
using System.Linq;
using System.Numerics;
using static AvatarToolkit.Core.AvatarFileException;
using static AvatarToolkit.Core.GlbFile;

namespace AvatarToolkit.Core
{
    /// <summary>Reads sparse morph targets, whose attributes share their indices.</summary>
    static class BlendshapeReader
    {
        const int MaxBlendshapes = 1024, MaxOffsets = 16_000_000;

        public static string[] GetNames(Gltf.Mesh mesh)
        {
            int count = GetItem(mesh.Primitives, 0).Targets.Length;
            if (count > MaxBlendshapes)
                throw new AvatarFileException($"{count} blendshapes exceed the limit of {MaxBlendshapes}");
            string[] names = GetExtras(mesh).TargetNames ?? Array.Empty<string>();
            if (names.Length != count || names.Contains(null) || names.Distinct().Count() != count)
                throw UnsupportedLayout($"a mesh has {count} morph targets, but not {count} distinct targetNames");
            return names;
        }

        public static Blendshape[] Read(GlbFile glb, Gltf.Mesh mesh, Gltf.Primitive primitive, int pointCount)
        {
            long offsetCount = 0;
            return GetNames(mesh).Select((name, index) =>
            {
                var target = GetItem(primitive.Targets, index);
                int[] indices = null;
                Vector3[] ReadOffsets(string attribute, Func<float[], int, Vector3> convertRow)
                {
                    if (!target.TryGetValue(attribute, out int accessor))
                        return indices == null
                            ? throw UnsupportedLayout($"blendshape {name} has no {attribute}")
                            : new Vector3[indices.Length];
                    var (rows, values) = glb.ReadSparseVectors(accessor, pointCount);
                    if (!rows.SequenceEqual(indices ??= rows))
                        throw UnsupportedLayout($"the {attribute} and POSITION of blendshape {name} differ in indices");
                    return ConvertRows(values, rows.Length, convertRow);
                }
                var shape = new Blendshape
                {
                    Name = name,
                    PositionOffsets = ReadOffsets("POSITION", UnityAxes.ConvertPosition),
                    NormalOffsets = ReadOffsets("NORMAL", UnityAxes.ConvertPosition),
                    ScaleOffsets = ReadOffsets(AvatarReader.SplatPrefix + "SCALE", AvatarReader.GetVector3),
                    Indices = indices,
                };
                offsetCount += indices.Length;
                return offsetCount <= MaxOffsets
                    ? shape
                    : throw new AvatarFileException($"its blendshapes exceed the limit of {MaxOffsets} offsets");
            }).ToArray();
        }
    }
}
