using System;
using System.Collections.Generic;
using System.Linq;
using AvatarToolkit.Core;
using UnityEditor;
using UnityEditor.AssetImporters;
using UnityEngine;

namespace AvatarToolkit.Importing
{
    /// <summary>
    /// Adds meshes, materials and textures to an import. A suffix makes their identifiers unique, and must stay the
    /// same between imports.
    /// </summary>
    sealed class MeshBuilder
    {
        const string BodyShader = "Packages/org.avatar-toolkit.unity/Runtime/Body.shader";

        readonly AssetImportContext context;
        readonly Dictionary<(byte[] File, bool IsLinear), Texture2D> textures = new();

        public MeshBuilder(AssetImportContext context) => this.context = context;

        public void AddRigidRenderer(GameObject target, TexturedMesh source, string name, string suffix)
        {
            target.AddComponent<MeshFilter>().sharedMesh = AddMesh(source, name, suffix);
            target.AddComponent<MeshRenderer>().sharedMaterials = AddMaterials(source, name, suffix);
        }

        public SkinnedMeshRenderer AddSkinnedRenderer(
            GameObject target, TexturedMesh source, Rig rig, string name, string suffix)
        {
            int[] joints = source.Joints;
            float[] weights = source.Weights;
            Mesh mesh = AddMesh(source, name, suffix);
            mesh.bindposes = rig.InverseBinds;
            mesh.boneWeights = Enumerable.Range(0, source.Count).Select(n => new BoneWeight
            {
                boneIndex0 = joints[4 * n], weight0 = weights[4 * n],
                boneIndex1 = joints[4 * n + 1], weight1 = weights[4 * n + 1],
                boneIndex2 = joints[4 * n + 2], weight2 = weights[4 * n + 2],
                boneIndex3 = joints[4 * n + 3], weight3 = weights[4 * n + 3],
            }).ToArray();
            foreach (Blendshape shape in source.Blendshapes)
            {
                var positions = new Vector3[source.Count];
                var normals = new Vector3[source.Count];
                for (int row = 0; row < shape.Indices.Length; row++)
                {
                    positions[shape.Indices[row]] = shape.PositionOffsets[row].ToUnity();
                    normals[shape.Indices[row]] = shape.NormalOffsets[row].ToUnity();
                }
                mesh.AddBlendShapeFrame(shape.Name, SplatAvatar.FullBlendshapeWeight, positions, normals, null);
            }

            var renderer = target.AddComponent<SkinnedMeshRenderer>();
            renderer.sharedMesh = mesh;
            renderer.sharedMaterials = AddMaterials(source, name, suffix);
            renderer.bones = rig.Joints;
            renderer.rootBone = rig.Joints[0];
            // With fewer bones, as on a low quality level, the shadow would not match the splats.
            renderer.quality = SkinQuality.Bone4;
            renderer.updateWhenOffscreen = true;
            return renderer;
        }

        Mesh AddMesh(TexturedMesh source, string name, string suffix)
        {
            var mesh = new Mesh
            {
                name = name,
                indexFormat = source.Count > ushort.MaxValue
                    ? UnityEngine.Rendering.IndexFormat.UInt32
                    : UnityEngine.Rendering.IndexFormat.UInt16,
                vertices = Array.ConvertAll(source.Positions, Conversions.ToUnity),
                normals = Array.ConvertAll(source.Normals, Conversions.ToUnity),
                uv = Array.ConvertAll(source.Uvs, Conversions.ToUnity),
                subMeshCount = source.Submeshes.Length,
            };
            for (int index = 0; index < source.Submeshes.Length; index++)
                mesh.SetTriangles(source.Submeshes[index].Triangles, index);
            context.AddObjectToAsset("mesh" + suffix, mesh);
            return mesh;
        }

        Material[] AddMaterials(TexturedMesh mesh, string name, string suffix) =>
            mesh.Submeshes.Select((submesh, index) =>
                AddMaterial(submesh, name, index == 0 ? suffix : $"{suffix} {index}")).ToArray();

        Material AddMaterial(Submesh source, string name, string suffix)
        {
            context.DependsOnArtifact(BodyShader);
            var material = new Material(AssetDatabase.LoadAssetAtPath<Shader>(BodyShader))
            {
                name = name,
                color = new Color(source.BaseColour.X, source.BaseColour.Y, source.BaseColour.Z).gamma,
                mainTexture = AddTexture(source.Texture, false, name, "texture" + suffix),
                mainTextureScale = source.TextureScale.ToUnity(),
                mainTextureOffset = source.TextureOffset.ToUnity(),
            };
            material.SetTexture("_NormalMap", AddTexture(source.NormalMap, true, $"{name} Normal", "normal" + suffix));
            material.SetTexture(
                "_RoughnessMap", AddTexture(source.RoughnessMap, true, $"{name} Roughness", "roughness" + suffix));
            material.SetFloat("_NormalScale", source.NormalScale);
            material.SetFloat("_Roughness", source.Roughness);
            material.SetFloat("_Cutoff", source.AlphaCutoff);
            context.AddObjectToAsset("material" + suffix, material);
            return material;
        }

        Texture2D AddTexture(byte[] file, bool isLinear, string name, string identifier)
        {
            if (file == null)
                return null;
            if (textures.TryGetValue((file, isLinear), out Texture2D texture))
                return texture;
            texture = new Texture2D(1, 1, TextureFormat.RGBA32, mipChain: true, linear: isLinear) { name = name };
            if (!texture.LoadImage(file))
                context.LogImportWarning($"{context.assetPath}: the texture {name} cannot be decoded");
            context.AddObjectToAsset(identifier, texture);
            return textures[(file, isLinear)] = texture;
        }
    }
}
