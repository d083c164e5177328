// Prints, as a JSON line for each glb named, the model that the engine-free core reads.
using System;
using System.Linq;
using System.Runtime.InteropServices;
using System.Text.Json;
using AvatarToolkit.Core;

foreach (string path in args)
{
    object report;
    try
    {
        report = DescribeModel(AvatarReader.Read(path));
    }
    catch (AvatarFileException error)
    {
        report = new { error = error.Message, isToolkitFile = AvatarReader.IsToolkitFile(path) };
    }
    Console.WriteLine(JsonSerializer.Serialize(report));
}

static object DescribeModel(AvatarModel model)
{
    Skeleton skeleton = model.Skeleton;
    Pose pose = model.Clips.FirstOrDefault()?.Poses[^1] ?? skeleton.BindPose;
    var humanoid = new Humanoid(skeleton);
    return new
    {
        warnings = model.Warnings,
        blendshapes = model.Mesh?.Blendshapes.Select(shape => shape.Name),
        clips = model.Clips.Select(clip => new { clip.Name, clip.FramesPerSecond, clip.Loops }),
        bones = humanoid.Joints,
        missing = humanoid.Missing,
        tPose = humanoid.Missing.Count > 0 ? null : ToBytes(skeleton.ComputeJointTransforms(TPose.Compute(model, humanoid))),
        splats = model.Splats == null ? null : ToBytes(skeleton.SkinPositions(model.Splats, pose)),
        packed = model.Splats?.PackBuffer(),
        texture = model.Mesh?.Submeshes[0].Texture,
        submeshes = model.Mesh?.Submeshes.Select(part => new { part.Triangles.Length, part.AlphaCutoff, transform = ToBytes(new[] { part.TextureScale, part.TextureOffset }), part.Texture }),
        baseColour = model.Mesh == null ? null : ToBytes(new[] { model.Mesh.Submeshes[0].BaseColour }),
        nodes = model.Nodes.Select(node => new { node.Name, node.Index, node.ParentIndex, textures = node.Meshes.Select(mesh => mesh.Submeshes[0].Texture) }),
        normals = model.Mesh == null ? null : ToBytes(model.Mesh.Normals),
        triangles = model.Mesh == null ? null : ToBytes(Array.ConvertAll(model.Mesh.Submeshes[0].Triangles, index => (float)index)),
        vertices = model.Mesh == null ? null : ToBytes(skeleton.SkinPositions(model.Mesh, pose)),
    };
}

static byte[] ToBytes<T>(T[] values) where T : struct => MemoryMarshal.AsBytes(values.AsSpan()).ToArray();
