using System.Linq;
using System.Numerics;
using static AvatarToolkit.Core.AvatarFileException;
using static AvatarToolkit.Core.GlbFile;

namespace AvatarToolkit.Core
{
    /// <summary>Reads the skeleton and clips of a toolkit glb, whose joints are its first nodes, in order.</summary>
    static class RigReader
    {
        const int MaxJoints = 1024;
        const long MaxKeys = 4_000_000;

        /// <summary>Each node's parent, or -1. Parents must precede their children.</summary>
        public static int[] FindParents(Gltf.Node[] nodes)
        {
            int[] parents = Enumerable.Repeat(-1, nodes.Length).ToArray();
            for (int node = 0; node < nodes.Length; node++)
            {
                foreach (int child in GetItem(nodes, node).Children)
                {
                    if (child <= node || child >= nodes.Length)
                        throw UnsupportedLayout($"node {node} has the child {child}, expected a later node");
                    parents[child] = node;
                }
            }
            return parents;
        }

        public static Skeleton ReadSkeleton(GlbFile glb, int[] nodeParents)
        {
            Gltf document = glb.Document;
            var skin = document.Skins.Length > 0 ? GetItem(document.Skins, 0) : new Gltf.Skin();
            int count = skin.Joints.Length;
            if (count > MaxJoints)
                throw new AvatarFileException($"{count} joints exceed the limit of {MaxJoints}");
            if (document.Skins.Length > 1 || !skin.Joints.SequenceEqual(Enumerable.Range(0, count)))
                throw UnsupportedLayout("its joints are not the first nodes, in the order of one skin");

            Gltf.Node[] nodes = skin.Joints.Select(joint => GetItem(document.Nodes, joint)).ToArray();
            if (nodes.Any(node => (node.Scale ?? node.Matrix) != null || node.Mesh >= 0))
                throw UnsupportedLayout("a joint has a scale, a matrix or a mesh");
            float[] inverseBinds = count > 0 ? glb.ReadFloats(skin.InverseBindMatrices, 16, count) : null;
            return new Skeleton
            {
                Names = nodes.Select((node, joint) => node.Name ?? $"Joint{joint}").ToArray(),
                Parents = nodeParents.Take(count).ToArray(),
                BindPose = new Pose(nodes.Select(ReadPosition).ToArray(), nodes.Select(ReadRotation).ToArray()),
                InverseBinds =
                    ConvertRows(inverseBinds, count, UnityAxes.ConvertMatrix).Append(Matrix4x4.Identity).ToArray(),
            };
        }

        public static Vector3 ReadPosition(Gltf.Node node) =>
            UnityAxes.ConvertPosition(GetVectorOrDefault(node.Translation, 0, 0, 0), 0);

        public static Quaternion ReadRotation(Gltf.Node node) =>
            UnityAxes.ConvertRotation(GetVectorOrDefault(node.Rotation, 0, 0, 0, 1), 0);

        public static Clip[] ReadClips(GlbFile glb, Skeleton skeleton)
        {
            Gltf.Animation[] animations = Enumerate(glb.Document.Animations).ToArray();
            long frameCount = animations.Sum(animation => (long)glb.GetCount(GetItem(animation.Samplers, 0).Input));
            long keyCount = frameCount * skeleton.Count;
            if (keyCount > MaxKeys)
                throw new AvatarFileException($"{keyCount} keys (frames times joints) exceed the limit of {MaxKeys}");
            return animations.Select(animation => ReadClip(glb, animation, skeleton)).ToArray();
        }

        static Clip ReadClip(GlbFile glb, Gltf.Animation animation, Skeleton skeleton)
        {
            int input = animation.Samplers[0].Input;
            int frameCount = glb.GetCount(input);
            float[] times = glb.ReadFloats(input, 1, frameCount);
            if (times.Zip(times.Skip(1), (time, next) => next <= time).Contains(true))
                throw InvalidFile($"the key times of clip {animation.Name} do not increase");
            Pose[] poses = times.Select(_ => skeleton.BindPose.Copy()).ToArray();
            var clip = new Clip { Name = animation.Name ?? "clip", Times = times, Poses = poses };
            foreach (var channel in Enumerate(animation.Channels))
            {
                var sampler = GetItem(animation.Samplers, channel.Sampler);
                if (channel.Target.Path == "weights" && sampler.Input == input && sampler.Interpolation == "LINEAR")
                {
                    ReadBlendshapeWeights(glb, channel.Target.Node, sampler.Output, clip);
                    continue;
                }
                int joint = channel.Target.Node;
                bool isRotation = channel.Target.Path == "rotation";
                bool targetsJoint = joint >= 0 && joint < skeleton.Count
                    && (isRotation || channel.Target.Path == "translation");
                if (!targetsJoint || sampler.Input != input || sampler.Interpolation != "LINEAR")
                    throw UnsupportedLayout($"clip {animation.Name} is not linear joint channels on shared key times");
                float[] values = glb.ReadFloats(sampler.Output, isRotation ? 4 : 3, frameCount);
                for (int frame = 0; frame < frameCount; frame++)
                {
                    if (isRotation)
                        poses[frame].Rotations[joint] = UnityAxes.ConvertRotation(values, frame);
                    else
                        poses[frame].Positions[joint] = UnityAxes.ConvertPosition(values, frame);
                }
            }
            return clip;
        }

        // A shape that stays at 0 gets no curve, so that scripts and other layers can drive it.
        static void ReadBlendshapeWeights(GlbFile glb, int node, int accessor, Clip clip)
        {
            Gltf.Mesh mesh = GetItem(glb.Document.Meshes, GetItem(glb.Document.Nodes, node).Mesh);
            string[] names = BlendshapeReader.GetNames(mesh);
            float[] values = glb.ReadFloats(accessor, 1, names.Length * clip.Times.Length);
            for (int shape = 0; shape < names.Length; shape++)
            {
                float[] weights = clip.Times.Select((_, frame) => values[frame * names.Length + shape]).ToArray();
                if (weights.Any(weight => weight != 0))
                    clip.BlendshapeWeights[(node, names[shape])] = weights;
            }
        }
    }
}
