using System;
using System.Collections.Generic;
using System.Linq;
using AvatarToolkit.Core;
using UnityEditor;
using UnityEngine;

namespace AvatarToolkit.Importing
{
    /// <summary>Converts per-frame poses to an animation clip.</summary>
    sealed class ClipBuilder
    {
        readonly Clip source;
        readonly List<EditorCurveBinding> bindings = new();
        readonly List<AnimationCurve> curves = new();

        ClipBuilder(Clip source) => this.source = source;

        /// <summary>A Generic clip, which sets each joint as the file does.</summary>
        public static AnimationClip BuildGenericClip(Clip source, AvatarModel model, Rig rig)
        {
            var builder = new ClipBuilder(source);
            builder.AddJointCurves(rig, Enumerable.Range(0, model.Skeleton.Count));
            builder.AddBlendshapeCurves(model);
            return builder.Build();
        }

        /// <summary>
        /// A Humanoid clip. Mecanim ignores transform curves on human bones, so each frame is measured as muscles.
        /// </summary>
        public static AnimationClip BuildHumanoidClip(Clip source, AvatarModel model, Rig rig, Avatar avatar)
        {
            var poses = new HumanPose[source.Poses.Length];
            using (var handler = new HumanPoseHandler(avatar, rig.Root.transform))
            {
                for (int frame = 0; frame < poses.Length; frame++)
                {
                    rig.ApplyPose(source.Poses[frame]);
                    handler.GetHumanPose(ref poses[frame]);
                }
            }
            var builder = new ClipBuilder(source);
            builder.AddCurves("", typeof(Animator), "RootT", Array.ConvertAll(poses, pose => pose.bodyPosition));
            builder.AddCurves("", typeof(Animator), "RootQ", Array.ConvertAll(poses, pose => pose.bodyRotation));
            string[] muscles = HumanTrait.MuscleName;
            for (int muscle = 0; muscle < muscles.Length; muscle++)
            {
                float[] values = Array.ConvertAll(poses, pose => pose.muscles[muscle]);
                builder.AddCurves("", typeof(Animator), Humanoid.GetMuscleCurveName(muscles[muscle]), values);
            }
            // Mecanim drives the human bones and their ancestors. Twist joints, skirts and hair keep their own curves.
            var driven = new HashSet<int>(new Humanoid(model.Skeleton).Joints.Values);
            for (int joint = model.Skeleton.Count - 1; joint >= 0; joint--)
                if (driven.Contains(joint))
                    driven.Add(model.Skeleton.Parents[joint]);
            builder.AddJointCurves(rig, Enumerable.Range(0, model.Skeleton.Count).Except(driven));
            builder.AddBlendshapeCurves(model);
            return builder.Build();
        }

        void AddJointCurves(Rig rig, IEnumerable<int> joints)
        {
            foreach (int joint in joints)
            {
                string path = AnimationUtility.CalculateTransformPath(rig.Joints[joint], rig.Root.transform);
                var positions = Array.ConvertAll(source.Poses, pose => pose.Positions[joint].ToUnity());
                var rotations = Array.ConvertAll(source.Poses, pose => pose.Rotations[joint].ToUnity());
                AddCurves(path, typeof(Transform), "m_LocalPosition", positions);
                AddCurves(path, typeof(Transform), "m_LocalRotation", rotations);
            }
        }

        // The splats read their weights from the body's renderer.
        void AddBlendshapeCurves(AvatarModel model)
        {
            foreach (var ((node, name), weights) in source.BlendshapeWeights)
            {
                float[] values = Array.ConvertAll(weights, weight => SplatAvatar.FullBlendshapeWeight * weight);
                IEnumerable<string> paths = model.Nodes.Where(other => other.Index == node && other.IsSkinned)
                    .SelectMany(accessory => accessory.Meshes.Select((_, index) => $"{accessory.Name}/Mesh{index}"));
                foreach (string path in node == model.BodyNodeIndex ? new[] { Rig.BodyName } : paths)
                    AddCurves(path, typeof(SkinnedMeshRenderer), $"blendShape.{name}", values);
            }
        }

        void AddCurves(string path, Type type, string property, Vector3[] values)
        {
            for (int axis = 0; axis < 3; axis++)
                AddCurves(path, type, $"{property}.{"xyz"[axis]}", Array.ConvertAll(values, value => value[axis]));
        }

        void AddCurves(string path, Type type, string property, Quaternion[] values)
        {
            // Curves blend components, so a quaternion must not jump to its negative.
            var signs = Enumerable.Repeat(1f, values.Length).ToArray();
            for (int frame = 1; frame < values.Length; frame++)
                signs[frame] = signs[frame - 1] * (Quaternion.Dot(values[frame - 1], values[frame]) < 0 ? -1 : 1);
            for (int axis = 0; axis < 4; axis++)
                AddCurves(path, type, $"{property}.{"xyzw"[axis]}",
                    values.Zip(signs, (value, sign) => sign * value[axis]).ToArray());
        }

        // Tangents along the chords reproduce glTF's linear interpolation. Keys inside a constant run are dropped.
        void AddCurves(string path, Type type, string property, float[] values)
        {
            float[] times = source.Times;
            int last = times.Length - 1;
            float GetSlope(int frame) =>
                frame < 0 || frame == last
                    ? 0
                    : (values[frame + 1] - values[frame]) / (times[frame + 1] - times[frame]);
            var keys = Enumerable.Range(0, times.Length)
                .Where(frame => frame == 0 || frame == last || GetSlope(frame - 1) != 0 || GetSlope(frame) != 0)
                .Select(frame => new Keyframe(times[frame], values[frame], GetSlope(frame - 1), GetSlope(frame)));
            bindings.Add(EditorCurveBinding.FloatCurve(path, type, property));
            curves.Add(new AnimationCurve(keys.ToArray()));
        }

        AnimationClip Build()
        {
            float frameRate = Mathf.Max(1, Mathf.Round(source.FramesPerSecond));
            var clip = new AnimationClip { name = source.Name, frameRate = frameRate };
            AnimationUtility.SetEditorCurves(clip, bindings.ToArray(), curves.ToArray());
            AnimationClipSettings settings = AnimationUtility.GetAnimationClipSettings(clip);
            settings.loopTime = source.Loops;
            // Horizontal translation becomes root motion; height and heading are baked into the pose.
            settings.loopBlendOrientation = settings.loopBlendPositionY = true;
            settings.keepOriginalOrientation = settings.keepOriginalPositionY = settings.keepOriginalPositionXZ = true;
            AnimationUtility.SetAnimationClipSettings(clip, settings);
            return clip;
        }
    }
}
