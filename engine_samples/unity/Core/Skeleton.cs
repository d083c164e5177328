using System.Numerics;

namespace AvatarToolkit.Core
{
    /// <summary>Each joint's transform in its parent's frame.</summary>
    public sealed class Pose
    {
        public readonly Vector3[] Positions;
        public readonly Quaternion[] Rotations;

        public Pose(Vector3[] positions, Quaternion[] rotations) => (Positions, Rotations) = (positions, rotations);

        public Pose Copy() => new((Vector3[])Positions.Clone(), (Quaternion[])Rotations.Clone());
    }

    /// <summary>The joint tree, which may be empty. Parents come before their children.</summary>
    public sealed class Skeleton
    {
        public string[] Names;
        public int[] Parents;
        public Pose BindPose;

        /// <summary>
        /// One for each joint, then the identity for the avatar's root, which carries unskinned parts.
        /// </summary>
        public Matrix4x4[] InverseBinds;

        public int Count => Names.Length;

        /// <summary>Joint-to-avatar transforms, indexed like <see cref="InverseBinds"/>.</summary>
        public Matrix4x4[] ComputeJointTransforms(Pose pose)
        {
            var transforms = new Matrix4x4[Count + 1];
            transforms[Count] = Matrix4x4.Identity;
            for (int joint = 0; joint < Count; joint++)
            {
                var local = Matrix4x4.CreateFromQuaternion(pose.Rotations[joint]);
                local.Translation = pose.Positions[joint];
                transforms[joint] = Parents[joint] < 0 ? local : local * transforms[Parents[joint]];
            }
            return transforms;
        }

        public Vector3[] SkinPositions(SkinnedPoints points, Pose pose)
        {
            Matrix4x4[] bindToPose = ComputeJointTransforms(pose);
            for (int joint = 0; joint < bindToPose.Length; joint++)
                bindToPose[joint] = InverseBinds[joint] * bindToPose[joint];
            var posed = new Vector3[points.Count];
            for (int slot = 0; slot < points.Joints.Length; slot++)
            {
                Vector3 transformed = Vector3.Transform(points.Positions[slot / 4], bindToPose[points.Joints[slot]]);
                posed[slot / 4] += points.Weights[slot] * transformed;
            }
            return posed;
        }
    }
}
