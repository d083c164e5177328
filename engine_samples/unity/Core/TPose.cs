using System;
using System.Linq;
using System.Numerics;

namespace AvatarToolkit.Core
{
    /// <summary>Mecanim's reference pose, computed from any bind pose.</summary>
    public static class TPose
    {
        // Cosine of 35 degrees.
        const float MinAlignmentCosine = 0.82f;

        /// <summary>
        /// Standing on the origin, facing +Z, with straight arms and fingers along X and the palms down.
        /// </summary>
        public static Pose Compute(AvatarModel model, Humanoid humanoid)
        {
            Skeleton skeleton = model.Skeleton;
            Pose pose = GetRigRestPose(skeleton, humanoid);
            if (!HasTPoseLimbs(skeleton, humanoid, pose))
                pose = skeleton.BindPose.Copy(); // another tool's joint axes

            foreach (string side in Humanoid.Sides)
            {
                void AimBone(string bone, string child, Vector3 direction)
                {
                    var joints = humanoid.Joints;
                    if (joints.TryGetValue(side + bone, out int joint) && joints.TryGetValue(side + child, out int end))
                        RotateTowards(skeleton, pose, joint, end, direction);
                }

                AimBone("UpperArm", "LowerArm", GetOutwardAxis(side));
                AimBone("LowerArm", "Hand", GetOutwardAxis(side));
                AimBone("Hand", " Middle Proximal", GetOutwardAxis(side));
                foreach (string finger in Humanoid.Fingers)
                {
                    Vector3 direction = finger == "Thumb" ? GetOutwardAxis(side) + Vector3.UnitZ : GetOutwardAxis(side);
                    AimBone($" {finger} Proximal", $" {finger} Intermediate", direction);
                    AimBone($" {finger} Intermediate", $" {finger} Distal", direction);
                }
            }

            // Mecanim scales root motion by the body's height above the floor.
            int hips = humanoid.Joints["Hips"];
            Matrix4x4[] transforms = skeleton.ComputeJointTransforms(pose);
            float minY = skeleton.SkinPositions((SkinnedPoints)model.Mesh ?? model.Splats, pose).Min(point => point.Y);
            var offset = new Vector3(transforms[hips].M41, minY, transforms[hips].M43);
            pose.Positions[hips] -= Vector3.Transform(offset, GetAvatarToParent(skeleton, transforms, hips));
            return pose;
        }

        static Vector3 GetOutwardAxis(string side) => side == "Left" ? -Vector3.UnitX : Vector3.UnitX;

        // Bone directions alone cannot undo a rotated head or wrist, so start from the rig's known joint axes.
        static Pose GetRigRestPose(Skeleton skeleton, Humanoid humanoid)
        {
            var toAvatar = Enumerable.Repeat(Quaternion.Identity, skeleton.Count).ToArray();
            if (skeleton.Names[humanoid.Joints["LeftHand"]] == "hand_l")
                foreach (var bone in humanoid.Joints)
                    toAvatar[bone.Value] = GetUnrealJointAxes(bone.Key);
            Pose pose = skeleton.BindPose.Copy();
            for (int joint = 0; joint < skeleton.Count; joint++)
            {
                int parent = skeleton.Parents[joint];
                pose.Rotations[joint] =
                    parent < 0 ? toAvatar[joint] : Quaternion.Inverse(toAvatar[parent]) * toAvatar[joint];
            }
            return pose;
        }

        // The unreal rig's joint frames in the T-pose. The other rigs' frames lie on the world's axes.
        static Quaternion GetUnrealJointAxes(string bone)
        {
            Vector3 x = Vector3.UnitX, y = Vector3.UnitY, z = Vector3.UnitZ;
            var (boneAxis, hingeAxis) =
                bone.EndsWith("Toes", StringComparison.Ordinal) ? (z, x)
                : bone.Contains("Hand") || bone.Contains(" ") ? (x, z)
                : bone.Contains("Arm") || bone.Contains("Shoulder") ? (x, y)
                : (-y, x);
            Vector3 thirdAxis = Vector3.Cross(boneAxis, hingeAxis);
            var axes = Quaternion.CreateFromRotationMatrix(new Matrix4x4(
                boneAxis.X, boneAxis.Y, boneAxis.Z, 0,
                hingeAxis.X, hingeAxis.Y, hingeAxis.Z, 0,
                thirdAxis.X, thirdAxis.Y, thirdAxis.Z, 0,
                0, 0, 0, 1));
            return bone.StartsWith("Right", StringComparison.Ordinal) ? new Quaternion(x, 0) * axes : axes;
        }

        static bool HasTPoseLimbs(Skeleton skeleton, Humanoid humanoid, Pose pose)
        {
            Matrix4x4[] transforms = skeleton.ComputeJointTransforms(pose);
            bool IsAligned(string bone, string child, Vector3 direction) =>
                Vector3.Dot(GetBoneDirection(transforms, humanoid.Joints[bone], humanoid.Joints[child]), direction)
                    > MinAlignmentCosine;
            return Humanoid.Sides.All(side =>
                IsAligned(side + "UpperArm", side + "LowerArm", GetOutwardAxis(side))
                && IsAligned(side + "UpperLeg", side + "LowerLeg", -Vector3.UnitY));
        }

        // By the shortest arc, which adds no twist.
        static void RotateTowards(Skeleton skeleton, Pose pose, int joint, int end, Vector3 direction)
        {
            Matrix4x4[] transforms = skeleton.ComputeJointTransforms(pose);
            Quaternion avatarToParent = GetAvatarToParent(skeleton, transforms, joint);
            Vector3 from = Vector3.Transform(GetBoneDirection(transforms, joint, end), avatarToParent);
            Vector3 to = Vector3.Transform(Vector3.Normalize(direction), avatarToParent);
            var rotation = new Quaternion(Vector3.Cross(from, to), 1 + Vector3.Dot(from, to));
            // A bone of no length, or one that points the opposite way, has no shortest arc.
            if (rotation.Length() > 1e-4f)
                pose.Rotations[joint] = Quaternion.Normalize(rotation * pose.Rotations[joint]);
        }

        static Vector3 GetBoneDirection(Matrix4x4[] transforms, int joint, int end) =>
            Vector3.Normalize(transforms[end].Translation - transforms[joint].Translation);

        static Quaternion GetAvatarToParent(Skeleton skeleton, Matrix4x4[] transforms, int joint) =>
            skeleton.Parents[joint] < 0
                ? Quaternion.Identity
                : Quaternion.Inverse(Quaternion.CreateFromRotationMatrix(transforms[skeleton.Parents[joint]]));
    }
}
