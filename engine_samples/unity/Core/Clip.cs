using System;
using System.Collections.Generic;
using System.Linq;
using System.Numerics;

namespace AvatarToolkit.Core
{
    /// <summary>A pose for each frame, at a constant frame rate.</summary>
    public sealed class Clip
    {
        // Cosine of half of 2 degrees.
        const float MinLoopCosine = 0.99985f;

        public string Name;
        public float[] Times;
        public Pose[] Poses;

        /// <summary>A weight for each frame, where 1 is the full shape, by glTF node and blendshape name.</summary>
        public readonly Dictionary<(int Node, string Name), float[]> BlendshapeWeights = new();

        public float FramesPerSecond => Times.Length > 1 ? (Times.Length - 1) / (Times.Last() - Times[0]) : 30;

        /// <summary>Whether the first and last rotations match, whatever the root translation.</summary>
        public bool Loops =>
            Poses[0].Rotations.Zip(Poses.Last().Rotations, Quaternion.Dot).All(dot => Math.Abs(dot) > MinLoopCosine);
    }
}
