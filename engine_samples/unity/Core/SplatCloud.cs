using System;
using System.Numerics;
using System.Runtime.InteropServices;

namespace AvatarToolkit.Core
{
    public sealed class SplatCloud : SkinnedPoints
    {
        public const int MaxCount = 16_000_000;
        public const int Stride = 80;

        const int BlendshapeEntryWords = 7;

        // Where an opaque splat's alpha falls below 1/255.
        const float VisibleSigmas = 3.33f;

        // A smaller weight moves a splat by at most 2 mm, but from a distant joint it would double the bounds.
        const float MinBoundsWeight = 1e-3f;

        public Quaternion[] Rotations;
        public Vector3[] Scales;
        public Vector3[] Colours;
        public float[] Opacities;

        /// <summary>Whether each splat's third axis is its outward normal.</summary>
        public bool HasNormals;

        /// <summary>The shaders' <c>SplatBindPose</c> buffer.</summary>
        public byte[] PackBuffer()
        {
            var bytes = new byte[Count * Stride];
            Span<SkinnedSplat> splats = MemoryMarshal.Cast<byte, SkinnedSplat>(bytes.AsSpan());
            for (int n = 0, slot = 0; n < Count; n++, slot += 4)
            {
                splats[n] = new SkinnedSplat
                {
                    Centre = Positions[n],
                    Opacity = Opacities[n],
                    Rotation = Rotations[n],
                    Scale = Scales[n],
                    Joints01 = Joints[slot] | Joints[slot + 1] << 16,
                    Colour = Colours[n],
                    Joints23 = Joints[slot + 2] | Joints[slot + 3] << 16,
                    Weights = new Vector4(Weights[slot], Weights[slot + 1], Weights[slot + 2], Weights[slot + 3]),
                };
            }
            return bytes;
        }

        /// <summary>The shaders' <c>SplatBlendshapes</c> buffer: each splat's first word, then the entries.</summary>
        public int[] PackBlendshapes()
        {
            if (Blendshapes.Length == 0)
                return Array.Empty<int>();
            // Each holds the end of its splat's entries, and moves to their start as they are written.
            var words = new int[Count + 1];
            words[0] = Count + 1;
            foreach (Blendshape shape in Blendshapes)
                foreach (int splat in shape.Indices)
                    words[splat] += BlendshapeEntryWords;
            for (int splat = 1; splat <= Count; splat++)
                words[splat] += words[splat - 1];
            Array.Resize(ref words, words[Count]);
            for (int index = 0; index < Blendshapes.Length; index++)
            {
                Blendshape shape = Blendshapes[index];
                for (int row = 0; row < shape.Indices.Length; row++)
                {
                    int first = words[shape.Indices[row]] -= BlendshapeEntryWords;
                    words[first] = index;
                    Span<Vector3> offsets = MemoryMarshal.Cast<int, Vector3>(words.AsSpan(first + 1, 6));
                    offsets[0] = shape.PositionOffsets[row];
                    offsets[1] = shape.ScaleOffsets[row];
                }
            }
            return words;
        }

        /// <summary>
        /// For each joint, the radius that contains every splat it influences, or 0. A skinned point is an average
        /// of points in these spheres, so the box around them bounds the avatar in any pose.
        /// </summary>
        public float[] ComputeBoundingRadii(Skeleton skeleton)
        {
            var radii = new float[skeleton.InverseBinds.Length];
            for (int slot = 0; slot < Joints.Length; slot++)
            {
                if (Weights[slot] < MinBoundsWeight)
                    continue;
                int joint = Joints[slot];
                Vector3 scale = Scales[slot / 4];
                float radius = VisibleSigmas * Math.Max(scale.X, Math.Max(scale.Y, scale.Z));
                float distance = Vector3.Transform(Positions[slot / 4], skeleton.InverseBinds[joint]).Length();
                radii[joint] = Math.Max(radii[joint], distance + radius);
            }
            return radii;
        }

        [StructLayout(LayoutKind.Sequential, Pack = 4)]
        struct SkinnedSplat
        {
            public Vector3 Centre;
            public float Opacity;
            public Quaternion Rotation;
            public Vector3 Scale;
            public int Joints01;
            public Vector3 Colour;
            public int Joints23;
            public Vector4 Weights;
        }
    }
}
