using System;
using System.Collections.Generic;
using UnityEngine;
using UnityEngine.Rendering;

namespace AvatarToolkit
{
    /// <summary>
    /// Records the compute steps of the shader core: skin and project each avatar, then sort them all.
    /// </summary>
    sealed class SplatSorter : IDisposable
    {
        public const int GroupSize = 256;
        const int TileSize = 1024, DigitBits = 8, Digits = 1 << DigitBits, EllipseBytes = 48, EntryBytes = 8;
        const int ThirdAxis = 2, ShortestAxis = 3;

        // Builds always keep what is under Resources, so these cannot be stripped.
        readonly ComputeShader project = Resources.Load<ComputeShader>("AvatarToolkit/Project");
        readonly ComputeShader sort = Resources.Load<ComputeShader>("AvatarToolkit/Sort");
        readonly Vector4[] worldToClipRows = new Vector4[4];
        GraphicsBuffer scratchOrder, digitCounts;

        public int SlotCount { get; private set; }
        public GraphicsBuffer Ellipses { get; private set; }
        public GraphicsBuffer Order { get; private set; }

        public void RecordCommands(CommandBuffer commands, List<SplatAvatar> avatars, SplatView view)
        {
            SlotCount = 0;
            foreach (SplatAvatar avatar in avatars)
                SlotCount += avatar.Level.Count;
            ReserveBuffers();
            RecordProjection(commands, avatars, view);
            commands.SetComputeIntParam(sort, "SplatSlotCount", SlotCount);
            for (int shift = 0; shift < 32; shift += DigitBits)
            {
                RecordSortPass(commands, shift);
                (Order, scratchOrder) = (scratchOrder, Order);
            }
        }

        public void Dispose()
        {
            Ellipses?.Release();
            Order?.Release();
            scratchOrder?.Release();
            digitCounts?.Release();
        }

        void RecordProjection(CommandBuffer commands, List<SplatAvatar> avatars, SplatView view)
        {
            // The offscreen targets are textures, whatever the camera draws into.
            Matrix4x4 worldToClip = GL.GetGPUProjectionMatrix(view.Projection, true) * view.WorldToCamera;
            for (int row = 0; row < 4; row++)
                worldToClipRows[row] = worldToClip.GetRow(row);
            int kernel = project.FindKernel("ProjectSplats");
            int firstSlot = 0;
            commands.SetComputeVectorArrayParam(project, "SplatPoseToClip", worldToClipRows);
            commands.SetComputeVectorParam(project, "SplatPoseToDepth", -view.WorldToCamera.GetRow(2));
            commands.SetComputeVectorParam(project, "SplatViewportSize", view.Size);
            commands.SetComputeVectorArrayParam(project, "SplatLightRows", SceneLight.GetRows());
            commands.SetComputeBufferParam(project, kernel, "SplatEllipsesOut", Ellipses);
            commands.SetComputeBufferParam(project, kernel, "SplatOrderOut", Order);
            foreach (SplatAvatar avatar in avatars)
            {
                SplatAsset splats = avatar.Level;
                GraphicsBuffer weights = avatar.UploadBlendshapeWeights(commands);
                commands.SetComputeBufferParam(project, kernel, "SplatBindPose", splats.Buffer);
                commands.SetComputeBufferParam(project, kernel, "SplatJointRows", avatar.UploadPose(commands));
                commands.SetComputeBufferParam(project, kernel, "SplatBlendshapes", splats.BlendshapeBuffer);
                commands.SetComputeBufferParam(project, kernel, "SplatBlendshapeWeights", weights);
                commands.SetComputeIntParam(project, "SplatBlendshapeCount", splats.blendshapeNames.Length);
                commands.SetComputeIntParam(project, "SplatNormalAxis", splats.hasNormals ? ThirdAxis : ShortestAxis);
                commands.SetComputeIntParam(project, "SplatIsLit", avatar.lit ? 1 : 0);
                commands.SetComputeIntParam(project, "SplatCount", splats.Count);
                commands.SetComputeIntParam(project, "SplatFirstSlot", firstSlot);
                commands.DispatchCompute(project, kernel, CountGroups(splats.Count, GroupSize), 1, 1);
                firstSlot += splats.Count;
            }
        }

        void RecordSortPass(CommandBuffer commands, int shift)
        {
            int countKernel = sort.FindKernel("CountDigits");
            int scanKernel = sort.FindKernel("ScanDigits");
            int scatterKernel = sort.FindKernel("ScatterDigits");
            int tileCount = CountGroups(SlotCount, TileSize);
            commands.SetComputeIntParam(sort, "SplatSortShift", shift);
            commands.SetComputeBufferParam(sort, countKernel, "SplatOrder", Order);
            commands.SetComputeBufferParam(sort, countKernel, "SplatDigitCounts", digitCounts);
            commands.DispatchCompute(sort, countKernel, tileCount, 1, 1);
            commands.SetComputeBufferParam(sort, scanKernel, "SplatDigitCounts", digitCounts);
            commands.DispatchCompute(sort, scanKernel, Digits, 1, 1);
            commands.SetComputeBufferParam(sort, scatterKernel, "SplatOrder", Order);
            commands.SetComputeBufferParam(sort, scatterKernel, "SplatOrderOut", scratchOrder);
            commands.SetComputeBufferParam(sort, scatterKernel, "SplatDigitCounts", digitCounts);
            commands.DispatchCompute(sort, scatterKernel, tileCount, 1, 1);
        }

        // Grows in powers of two, so a crowd walking into view reallocates only a few times.
        void ReserveBuffers()
        {
            if (Order != null && Order.count >= SlotCount)
                return;
            Dispose();
            int capacity = Mathf.NextPowerOfTwo(SlotCount);
            const GraphicsBuffer.Target structured = GraphicsBuffer.Target.Structured;
            Ellipses = new GraphicsBuffer(structured, capacity, EllipseBytes);
            Order = new GraphicsBuffer(structured, capacity, EntryBytes);
            scratchOrder = new GraphicsBuffer(structured, capacity, EntryBytes);
            digitCounts = new GraphicsBuffer(structured, Digits * (CountGroups(capacity, TileSize) + 1), sizeof(uint));
        }

        static int CountGroups(int count, int size) => (count + size - 1) / size;
    }
}
