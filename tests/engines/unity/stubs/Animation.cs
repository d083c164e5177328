using System;
using System.Collections.Generic;
using System.Linq;

namespace UnityEngine
{
    public enum AnimatorCullingMode { AlwaysAnimate }
    public class RuntimeAnimatorController : Object { }
    public struct HumanLimit { public bool useDefaultValues; }
    public struct HumanBone { public string humanName, boneName; public HumanLimit limit; }
    public struct SkeletonBone { public string name; public Vector3 position, scale; public Quaternion rotation; }
    public struct HumanPose { public Vector3 bodyPosition; public Quaternion bodyRotation; public float[] muscles; }
    public static class HumanTrait { public static string[] MuscleName => ["Left Arm Down-Up", "Left Thumb 1 Stretched", "Right Little Spread"]; }
    public record struct Keyframe(float time, float value, float inTangent, float outTangent);

    public class Animator : Component
    {
        public Avatar avatar;
        public bool applyRootMotion;
        public AnimatorCullingMode cullingMode;
        public RuntimeAnimatorController runtimeAnimatorController;
    }

    public struct HumanDescription
    {
        public HumanBone[] human;
        public SkeletonBone[] skeleton;
        public float upperArmTwist, lowerArmTwist, upperLegTwist, lowerLegTwist, armStretch, legStretch;
    }

    public class Avatar : Object
    {
        internal HumanDescription Description;
        public bool isValid => true;
        public bool isHuman => Description.human != null;
    }

    public static class AvatarBuilder
    {
        public static Avatar BuildHumanAvatar(GameObject root, HumanDescription description) => new() { Description = description };
        public static Avatar BuildGenericAvatar(GameObject root, string rootMotionTransformName) => new();
    }

    // Mecanim's muscle space is not modelled: the hips represent the body.
    public class HumanPoseHandler(Avatar avatar, Transform root) : IDisposable
    {
        public void Dispose() { }

        public void GetHumanPose(ref HumanPose pose)
        {
            Transform hips = root.Find(avatar.Description.human.Single(bone => bone.humanName == "Hips").boneName);
            pose = new() { bodyPosition = hips.position, bodyRotation = hips.localRotation, muscles = new float[HumanTrait.MuscleName.Length] };
        }
    }

    public class AnimationCurve(params Keyframe[] keys)
    {
        public float Evaluate(float time)
        {
            Keyframe a = keys.Last(key => key.time <= time), b = keys.FirstOrDefault(key => key.time > time, a);
            float span = b.time - a.time, t = span > 0 ? (time - a.time) / span : 0, eased = t * t * (3 - 2 * t);
            return a.value + eased * (b.value - a.value) + span * t * (1 - t) * ((1 - t) * a.outTangent - t * b.inTangent);
        }
    }

    public class AnimationClip : Object
    {
        internal Dictionary<UnityEditor.EditorCurveBinding, AnimationCurve> Curves;
        internal UnityEditor.AnimationClipSettings Settings = new();
        public float frameRate;

        public void SampleAnimation(GameObject root, float time)
        {
            foreach (var (binding, curve) in Curves.Where(pair => pair.Key.type == typeof(SkinnedMeshRenderer)))
            {
                var renderer = root.transform.Find(binding.path).GetComponent<SkinnedMeshRenderer>();
                renderer.Weights[renderer.sharedMesh.GetBlendShapeIndex(binding.propertyName["blendShape.".Length..])] = curve.Evaluate(time);
            }
            foreach (string path in Curves.Keys.Where(key => key.type == typeof(Transform)).Select(key => key.path).Distinct())
            {
                float At(string property) => Curves[new(path, typeof(Transform), "m_Local" + property)].Evaluate(time);
                root.transform.Find(path).SetLocalPositionAndRotation(
                    new(At("Position.x"), At("Position.y"), At("Position.z")),
                    new(At("Rotation.x"), At("Rotation.y"), At("Rotation.z"), At("Rotation.w")));
            }
        }
    }
}

namespace UnityEngine.Animations
{
    public struct AnimationClipPlayable { public void SetApplyFootIK(bool value) { } }
}

namespace UnityEngine.Playables
{
    public struct PlayableGraph { public bool IsValid() => false; public void Destroy() { } }

    public static class AnimationPlayableUtilities
    {
        public static Animations.AnimationClipPlayable PlayClip(Animator animator, AnimationClip clip, out PlayableGraph graph) =>
            throw new NotSupportedException();
    }
}
