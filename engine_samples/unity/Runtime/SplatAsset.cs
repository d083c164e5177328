using System;
using AvatarToolkit.Core;
using UnityEngine;

namespace AvatarToolkit
{
    /// <summary>An avatar's splats in the bind pose. Its instances share its GPU buffers.</summary>
    [PreferBinarySerialization]
    public sealed class SplatAsset : ScriptableObject
    {
        [SerializeField, HideInInspector] internal byte[] packed;
        [SerializeField, HideInInspector] internal Matrix4x4[] inverseBinds;
        [SerializeField, HideInInspector] internal float[] reaches; // each joint's bounding radius
        [SerializeField, HideInInspector] internal int[] blendshapes;
        [SerializeField, HideInInspector] internal string[] blendshapeNames;
        [SerializeField, HideInInspector] internal bool hasNormals;

        GraphicsBuffer buffer, blendshapeBuffer;

        public int Count => packed.Length / SplatCloud.Stride;

        internal GraphicsBuffer Buffer => buffer ??= CreateBuffer(packed, Count, SplatCloud.Stride);

        internal GraphicsBuffer BlendshapeBuffer =>
            blendshapeBuffer ??= CreateBuffer(blendshapes, blendshapes.Length, sizeof(int));

        static GraphicsBuffer CreateBuffer(Array data, int count, int stride)
        {
            // A kernel needs every buffer bound, and a buffer cannot be empty.
            var created = new GraphicsBuffer(GraphicsBuffer.Target.Structured, Math.Max(count, 1), stride);
            if (count > 0)
                created.SetData(data);
            return created;
        }

        // The editor calls this when the file has been imported again.
        void OnValidate() => OnDisable();

        void OnDisable()
        {
            buffer?.Release();
            blendshapeBuffer?.Release();
            buffer = blendshapeBuffer = null;
        }
    }
}
