using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.RegularExpressions;

namespace AvatarToolkit.Core
{
    /// <summary>Maps joints to Mecanim's bones, for the mixamo, smpl and unreal rigs.</summary>
    public sealed class Humanoid
    {
        public static readonly string[] Sides = { "Left", "Right" };
        public static readonly string[] Fingers = { "Thumb", "Index", "Middle", "Ring", "Little" };
        public static readonly string[] Phalanges = { "Proximal", "Intermediate", "Distal" };

        // Mecanim's name, then the mixamo, smpl and unreal rigs'.
        static readonly string[][] TorsoBones =
        {
            new[] { "Hips", "Hips", "pelvis", "pelvis" },
            new[] { "Spine", "Spine", "spine1", "spine_01" },
            new[] { "Chest", "Spine1", "spine2", "spine_02" },
            new[] { "UpperChest", "Spine2", "spine3", "spine_03" },
            new[] { "Neck", "Neck", "neck", "neck_01" },
            new[] { "Head", "Head", "head", "head" },
        };

        static readonly string[][] LimbBones =
        {
            new[] { "UpperLeg", "UpLeg", "hip", "thigh" },
            new[] { "LowerLeg", "Leg", "knee", "calf" },
            new[] { "Foot", "Foot", "ankle", "foot" },
            new[] { "Toes", "ToeBase", "foot", "ball" },
            new[] { "Shoulder", "Shoulder", "collar", "clavicle" },
            new[] { "UpperArm", "Arm", "shoulder", "upperarm" },
            new[] { "LowerArm", "ForeArm", "elbow", "lowerarm" },
            new[] { "Hand", "Hand", "wrist", "hand" },
        };

        static readonly Regex OptionalBone = new("Chest|Neck|Toes|Shoulder| ");
        static readonly Regex FingerMuscle = new($"^(Left|Right) ({string.Join("|", Fingers)}) ");

        /// <summary>Joint indices by the names in <c>HumanTrait.BoneName</c>.</summary>
        public readonly Dictionary<string, int> Joints = new();

        /// <summary>The required bones that no joint matches. Mecanim needs this to be empty.</summary>
        public readonly List<string> Missing = new();

        public Humanoid(Skeleton skeleton)
        {
            foreach (string[] names in EnumerateBoneNames())
            {
                int joint = Array.FindIndex(skeleton.Names, name => names.Skip(1).Contains(name));
                if (joint >= 0)
                    Joints[names[0]] = joint;
                else if (!OptionalBone.IsMatch(names[0]))
                    Missing.Add(names[0]);
            }
        }

        /// <summary>Clips spell the finger muscles differently from <c>HumanTrait.MuscleName</c>.</summary>
        public static string GetMuscleCurveName(string muscle) => FingerMuscle.Replace(muscle, "$1Hand.$2.");

        static IEnumerable<string[]> EnumerateBoneNames()
        {
            foreach (string[] names in TorsoBones)
                yield return names;
            foreach (string side in Sides)
            {
                string prefix = side.ToLowerInvariant() + "_", suffix = "_" + prefix[0];
                foreach (string[] names in LimbBones)
                    yield return new[] { side + names[0], side + names[1], prefix + names[2], names[3] + suffix };
                foreach (string finger in Fingers)
                {
                    string toolkitName = finger == "Little" ? "Pinky" : finger;
                    string lowerName = toolkitName.ToLowerInvariant();
                    for (int n = 1; n <= Phalanges.Length; n++)
                    {
                        string bone = $"{side} {finger} {Phalanges[n - 1]}";
                        string mixamo = $"{side}Hand{toolkitName}{n}";
                        yield return new[] { bone, mixamo, $"{prefix}{lowerName}{n}", $"{lowerName}_0{n}{suffix}" };
                    }
                }
            }
        }
    }
}
