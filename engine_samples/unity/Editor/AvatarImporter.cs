using System;
using System.Linq;
using AvatarToolkit.Core;
using UnityEditor;
using UnityEditor.AssetImporters;
using UnityEngine;

namespace AvatarToolkit.Importing
{
    /// <summary>Imports a toolkit glb as a prefab: joints, splats, mesh, Animator, clips, sockets and props.</summary>
    // An override only. If two importers claim glb by default, Unity drops both, and glTFast claims it.
    [ScriptedImporter(4, null, overrideExts: new[] { "glb" })]
    public sealed class AvatarImporter : ScriptedImporter
    {
        public enum AnimationType { Humanoid, Generic }

        [Tooltip("Humanoid plays any Mecanim clip. Generic plays only this file's clips, but exactly.")]
        public AnimationType animationType = AnimationType.Humanoid;

        public override void OnImportAsset(AssetImportContext context)
        {
            AvatarModel model;
            try
            {
                model = AvatarReader.Read(FileUtil.GetPhysicalPath(context.assetPath));
            }
            catch (AvatarFileException error)
            {
                context.LogImportError($"Cannot import {context.assetPath}: {error.Message}");
                return;
            }

            var rig = new Rig(model.Skeleton);
            context.AddObjectToAsset("prefab", rig.Root);
            context.SetMainObject(rig.Root);
            if (model.Skeleton.Count > 0)
                AddAnimation(context, model, rig);
            rig.ApplyPose(model.Skeleton.BindPose);
            var meshes = new MeshBuilder(context);
            AddLevels(context, meshes, model, rig);
            AddNodes(meshes, model, rig);
            foreach (string warning in model.Warnings)
                context.LogImportWarning($"{context.assetPath}: {warning}");
        }

        void AddAnimation(AssetImportContext context, AvatarModel model, Rig rig)
        {
            Avatar avatar = animationType == AnimationType.Humanoid ? rig.BuildHumanoid(model) : null;
            if (avatar == null)
                avatar = AvatarBuilder.BuildGenericAvatar(rig.Root, "");
            avatar.name = "Avatar";
            context.AddObjectToAsset("avatar", avatar);

            AnimationClip[] clips = model.Clips
                .Select(clip => avatar.isHuman
                    ? ClipBuilder.BuildHumanoidClip(clip, model, rig, avatar)
                    : ClipBuilder.BuildGenericClip(clip, model, rig))
                .ToArray();
            // By name, so that controllers keep their clips when the file is exported again with others.
            foreach (AnimationClip clip in clips)
                context.AddObjectToAsset($"clip {clip.name}", clip);

            var animator = rig.Root.AddComponent<Animator>();
            animator.avatar = avatar;
            animator.applyRootMotion = avatar.isHuman;
            // Animator culling considers only renderers, which excludes the splats.
            animator.cullingMode = AnimatorCullingMode.AlwaysAnimate;
            rig.Root.AddComponent<ClipPlayer>().clip = clips.FirstOrDefault();
        }

        static void AddNodes(MeshBuilder meshes, AvatarModel model, Rig rig)
        {
            var transforms = Enumerable.Range(0, model.Skeleton.Count).ToDictionary(n => n, n => rig.Joints[n]);
            foreach (SceneNode node in model.Nodes)
            {
                bool hasParent = transforms.TryGetValue(node.ParentIndex, out Transform parent);
                Transform transform = AddChild(hasParent ? parent : rig.Root.transform, node.Name).transform;
                transforms[node.Index] = transform;
                transform.SetLocalPositionAndRotation(node.Position.ToUnity(), node.Rotation.ToUnity());
                transform.localScale = node.Scale.ToUnity();
                for (int index = 0; index < node.Meshes.Length; index++)
                {
                    GameObject target = AddChild(transform, $"Mesh{index}");
                    string suffix = $" {node.Index}.{index}";
                    if (node.IsSkinned)
                        meshes.AddSkinnedRenderer(target, node.Meshes[index], rig, node.Name, suffix);
                    else
                        meshes.AddRigidRenderer(target, node.Meshes[index], node.Name, suffix);
                }
            }
        }

        static void AddLevels(AssetImportContext context, MeshBuilder meshes, AvatarModel model, Rig rig)
        {
            Level[] levels = model.LowerLevels.Prepend(model).ToArray();
            string GetSuffix(int index) => index == 0 ? "" : $"_LOD{index}";
            SkinnedMeshRenderer[] bodies = levels.Where(level => level.Mesh != null).Select((level, index) =>
            {
                string name = Rig.BodyName + GetSuffix(index);
                GameObject target = AddChild(rig.Root.transform, name);
                return meshes.AddSkinnedRenderer(target, level.Mesh, rig, name, GetSuffix(index));
            }).ToArray();
            LODGroup group = levels.Length > 1 ? AddLodGroup(rig.Root, levels, bodies) : null;
            if (model.Splats == null)
                return;

            SplatAsset[] splats = levels.Select((level, index) =>
            {
                var asset = ScriptableObject.CreateInstance<SplatAsset>();
                asset.name = "Splats" + GetSuffix(index);
                asset.packed = level.Splats.PackBuffer();
                asset.blendshapes = level.Splats.PackBlendshapes();
                asset.blendshapeNames = Array.ConvertAll(level.Splats.Blendshapes, shape => shape.Name);
                asset.hasNormals = level.Splats.HasNormals;
                asset.inverseBinds = rig.InverseBinds;
                asset.reaches = level.Splats.ComputeBoundingRadii(model.Skeleton);
                context.AddObjectToAsset("splats" + GetSuffix(index), asset);
                return asset;
            }).ToArray();
            var avatar = rig.Root.AddComponent<SplatAvatar>();
            avatar.splats = splats[0];
            avatar.lowerSplats = splats.Skip(1).ToArray();
            avatar.joints = rig.Joints;
            avatar.body = bodies.FirstOrDefault();
            avatar.lowerBodies = bodies.Skip(1).ToArray();
            avatar.lodGroup = group;
        }

        static LODGroup AddLodGroup(GameObject root, Level[] levels, SkinnedMeshRenderer[] bodies)
        {
            var group = root.AddComponent<LODGroup>();
            // Unity stores the height at which a level ends. The last is never culled.
            group.SetLODs(levels.Select((_, index) => new LOD(
                levels.ElementAtOrDefault(index + 1)?.ScreenHeight ?? 0,
                bodies.Skip(index).Take(1).ToArray<Renderer>())).ToArray());
            // Unity measures renderers only, and an avatar may have only splats.
            var positions = ((SkinnedPoints)levels[0].Mesh ?? levels[0].Splats).Positions;
            var min = positions.Aggregate(System.Numerics.Vector3.Min);
            var max = positions.Aggregate(System.Numerics.Vector3.Max);
            group.localReferencePoint = ((min + max) / 2).ToUnity();
            group.size = Mathf.Max(max.X - min.X, Mathf.Max(max.Y - min.Y, max.Z - min.Z));
            return group;
        }

        static GameObject AddChild(Transform parent, string name)
        {
            var child = new GameObject(name);
            child.transform.SetParent(parent, false);
            return child;
        }
    }
}
