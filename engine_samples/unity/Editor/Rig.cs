using System;
using System.Linq;
using AvatarToolkit.Core;
using UnityEngine;
using Pose = AvatarToolkit.Core.Pose;

namespace AvatarToolkit.Importing
{
    /// <summary>A skeleton as game objects.</summary>
    sealed class Rig
    {
        public const string BodyName = "Body";

        public readonly GameObject Root = new("Avatar");

        /// <summary>The joints and then the root, in the order of <see cref="Skeleton.InverseBinds"/>.</summary>
        public readonly Transform[] Joints;
        public readonly Matrix4x4[] InverseBinds;

        public Rig(Skeleton skeleton)
        {
            InverseBinds = Array.ConvertAll(skeleton.InverseBinds, Conversions.ToUnity);
            // Clips find joints by path, so a slash cannot stay in a name.
            Joints = skeleton.Names
                .Select(name => new GameObject(name.Replace('/', '_')).transform)
                .Append(Root.transform).ToArray();
            for (int joint = 0; joint < skeleton.Count; joint++)
            {
                int parent = skeleton.Parents[joint];
                Joints[joint].SetParent(parent < 0 ? Root.transform : Joints[parent], false);
            }
        }

        public void ApplyPose(Pose pose)
        {
            for (int joint = 0; joint < pose.Positions.Length; joint++)
                Joints[joint].SetLocalPositionAndRotation(
                    pose.Positions[joint].ToUnity(), pose.Rotations[joint].ToUnity());
        }

        /// <summary>Null, with a warning in the model, if Mecanim cannot use the skeleton.</summary>
        public Avatar BuildHumanoid(AvatarModel model)
        {
            var humanoid = new Humanoid(model.Skeleton);
            if (humanoid.Missing.Count > 0)
            {
                model.Warnings.Add(
                    $"imported as Generic, because no joint matches {string.Join(", ", humanoid.Missing)}");
                return null;
            }
            ApplyPose(TPose.Compute(model, humanoid));
            Avatar avatar = AvatarBuilder.BuildHumanAvatar(Root, new HumanDescription
            {
                human = humanoid.Joints.Select(bone => new HumanBone
                {
                    humanName = bone.Key,
                    boneName = Joints[bone.Value].name,
                    limit = new HumanLimit { useDefaultValues = true },
                }).ToArray(),
                // The root goes first.
                skeleton = Joints.OrderBy(joint => joint != Root.transform).Select(joint => new SkeletonBone
                {
                    name = joint.name,
                    position = joint.localPosition,
                    rotation = joint.localRotation,
                    scale = Vector3.one,
                }).ToArray(),
                // The model importer's defaults.
                upperArmTwist = 0.5f,
                lowerArmTwist = 0.5f,
                upperLegTwist = 0.5f,
                lowerLegTwist = 0.5f,
                armStretch = 0.05f,
                legStretch = 0.05f,
            });
            if (avatar.isValid && avatar.isHuman)
                return avatar;
            UnityEngine.Object.DestroyImmediate(avatar);
            model.Warnings.Add("imported as Generic, because Unity rejected the skeleton as a Humanoid");
            return null;
        }
    }
}
