using System;
using UnityEngine;
using UnityEngine.Rendering;

namespace AvatarToolkit
{
    /// <summary>
    /// Draws splats on a skeleton, however its transforms are moved. While it is enabled the mesh only casts shadows;
    /// disable it to show the mesh, for example at a distance.
    /// </summary>
    [ExecuteAlways, DisallowMultipleComponent]
    public sealed class SplatAvatar : MonoBehaviour
    {
        internal const float FullBlendshapeWeight = 100;

        [Tooltip("Whether the splats take the scene's sun and ambient light. Otherwise they keep the photo's colours.")]
        public bool lit = true;

        [SerializeField] internal SplatAsset splats;
        [SerializeField] internal Transform[] joints;
        [SerializeField] internal SkinnedMeshRenderer body;
        [SerializeField] internal LODGroup lodGroup;
        [SerializeField] internal SplatAsset[] lowerSplats = { };
        [SerializeField] internal SkinnedMeshRenderer[] lowerBodies = { };

        LOD[] lods = { };
        Vector4[] jointRows;
        float[] blendshapeWeights;
        GraphicsBuffer jointBuffer, weightBuffer;

        /// <summary>The splats that <see cref="SelectLevel"/> last selected.</summary>
        internal SplatAsset Level { get; private set; }

        /// <summary>World-space bounds of the splats in their current pose.</summary>
        public Bounds Bounds
        {
            get
            {
                var bounds = new Bounds(joints[0].position, Vector3.zero);
                for (int joint = 0; joint < joints.Length; joint++)
                {
                    if (splats.reaches[joint] == 0)
                        continue;
                    Vector3 size = Vector3.one * (2 * GetMaxScale(joints[joint]) * splats.reaches[joint]);
                    bounds.Encapsulate(new Bounds(joints[joint].position, size));
                }
                return bounds;
            }
        }

        /// <summary>False for a component added by hand, or once a joint has been deleted.</summary>
        internal bool IsBound =>
            splats != null
                && joints?.Length == splats.inverseBinds.Length
                && Array.TrueForAll(joints, joint => joint != null);

        /// <summary>Selects the level that the LOD group selects for the mesh, which Unity does not expose.</summary>
        internal void SelectLevel(Camera camera)
        {
            Level = splats;
            if (lodGroup == null || !lodGroup.enabled)
                return;
            Vector3 centre = transform.TransformPoint(lodGroup.localReferencePoint);
            float distance = camera.orthographic ? 1 : Vector3.Distance(centre, camera.transform.position);
            float size = lodGroup.size * GetMaxScale(transform) * QualitySettings.lodBias;
            float screenHeight = size * Mathf.Abs(camera.projectionMatrix.m11) / (2 * distance);
            for (int index = 0; index < Math.Min(lods.Length, lowerSplats.Length); index++)
                if (screenHeight < lods[index].screenRelativeTransitionHeight
                    || index < QualitySettings.maximumLODLevel)
                    Level = lowerSplats[index];
        }

        /// <summary>The weights of the body's blendshapes, in the order of the selected level's.</summary>
        internal GraphicsBuffer UploadBlendshapeWeights(CommandBuffer commands)
        {
            string[] names = Level.blendshapeNames;
            if (weightBuffer == null || weightBuffer.count < names.Length)
            {
                weightBuffer?.Release();
                blendshapeWeights = new float[Math.Max(names.Length, 1)];
                weightBuffer =
                    new GraphicsBuffer(GraphicsBuffer.Target.Structured, blendshapeWeights.Length, sizeof(float));
            }
            Mesh mesh = body != null ? body.sharedMesh : null;
            for (int shape = 0; shape < names.Length; shape++)
            {
                int index = mesh != null ? mesh.GetBlendShapeIndex(names[shape]) : -1;
                blendshapeWeights[shape] = index < 0 ? 0 : body.GetBlendShapeWeight(index) / FullBlendshapeWeight;
            }
            commands.SetBufferData(weightBuffer, blendshapeWeights);
            return weightBuffer;
        }

        /// <summary>Called as a camera renders, after animation, IK and physics have updated.</summary>
        internal GraphicsBuffer UploadPose(CommandBuffer commands)
        {
            if (jointBuffer?.count != 3 * joints.Length)
            {
                jointBuffer?.Release();
                jointRows = new Vector4[3 * joints.Length];
                jointBuffer = new GraphicsBuffer(GraphicsBuffer.Target.Structured, jointRows.Length, 4 * sizeof(float));
            }
            for (int joint = 0; joint < joints.Length; joint++)
            {
                Matrix4x4 bindToWorld = joints[joint].localToWorldMatrix * splats.inverseBinds[joint];
                for (int row = 0; row < 3; row++)
                    jointRows[3 * joint + row] = bindToWorld.GetRow(row);
            }
            commands.SetBufferData(jointBuffer, jointRows);
            return jointBuffer;
        }

        void OnEnable()
        {
            if (!IsBound)
                return;
            if (lodGroup != null)
                lods = lodGroup.GetLODs();
            string deviceError = SplatScene.GetDeviceError();
            if (deviceError == null)
                SplatScene.Add(this);
            string error = deviceError ?? SplatScene.GetPipelineError();
            SetMeshVisible(error != null);
            if (error != null)
                Debug.LogWarning($"{name} shows its mesh, not its splats: {error}.", this);
        }

        void OnDisable()
        {
            SplatScene.Remove(this);
            jointBuffer?.Release();
            weightBuffer?.Release();
            jointBuffer = weightBuffer = null;
            SetMeshVisible(true);
        }

        /// <summary>A hidden mesh still casts shadows.</summary>
        internal void SetMeshVisible(bool visible)
        {
            ShadowCastingMode mode = visible ? ShadowCastingMode.On : ShadowCastingMode.ShadowsOnly;
            SetShadowCastingMode(body, mode);
            foreach (SkinnedMeshRenderer lowerBody in lowerBodies)
                SetShadowCastingMode(lowerBody, mode);
        }

        static void SetShadowCastingMode(Renderer target, ShadowCastingMode mode)
        {
            if (target != null && target.shadowCastingMode != mode)
                target.shadowCastingMode = mode;
        }

        static float GetMaxScale(Transform target)
        {
            Vector3 scale = target.lossyScale;
            return Mathf.Max(Mathf.Abs(scale.x), Mathf.Max(Mathf.Abs(scale.y), Mathf.Abs(scale.z)));
        }
    }
}
