// Drives the package as Unity would: imports a glb, poses instances of it, and renders them in both pipelines.
using System;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Text.Json;
using AvatarToolkit;
using AvatarToolkit.Importing;
using UnityEditor;
using UnityEditor.AssetImporters;
using UnityEngine;
using UnityEngine.Rendering;
using UnityEngine.Rendering.RenderGraphModule;
using UnityEngine.Rendering.Universal;

var json = new JsonSerializerOptions { IncludeFields = true };
var job = JsonSerializer.Deserialize<Job>(File.ReadAllText(args[0]), json);

var selector = (AssetPostprocessor)Activator.CreateInstance(typeof(AvatarImporter).Assembly.GetType("AvatarToolkit.Importing.ImporterSelector"));
foreach (string path in job.Others.Append(job.Glb))
{
    selector.assetPath = path;
    SendMessage(selector, "OnPreprocessAsset");
}

AssetImportContext human = ImportGlb(job.Glb, AvatarImporter.AnimationType.Humanoid);
SplatAvatar[] avatars = job.Instances.Select(instance =>
{
    var root = ((GameObject)ImportGlb(job.Glb, AvatarImporter.AnimationType.Generic).mainObject).transform;
    (root.localPosition, root.localRotation, root.localScale) = (instance.Position, instance.Rotation, instance.Scale);
    root.GetComponent<ClipPlayer>().clip.SampleAnimation(root.gameObject, instance.Seconds);
    SendMessage(root.GetComponent<SplatAvatar>(), "OnEnable");
    return root.GetComponent<SplatAvatar>();
}).ToArray();
foreach (SplatAvatar avatar in avatars)
    avatar.lit = false;
var body = avatars[0].transform.Find("Body").GetComponent<SkinnedMeshRenderer>();
string shadows = body.shadowCastingMode.ToString();

var camera = new GameObject("Camera").AddComponent<Camera>();
(camera.worldToCameraMatrix, camera.projectionMatrix) = (ToMatrix(job.ViewColumns), ToMatrix(job.ProjectionColumns));
(camera.scaledPixelWidth, camera.scaledPixelHeight) = (job.Width, job.Height);
object[][][] builtIn = RenderBuiltIn();
camera.cullingMask = ~1;
int maskedBuffers = RenderBuiltIn().Length;
camera.cullingMask = 1;

GraphicsSettings.currentRenderPipeline = new UniversalRenderPipelineAsset();
camera.targetTexture = new RenderTexture { format = RenderTextureFormat.Depth };
object depthOnly = BeginUniversalCamera();
camera.targetTexture = null;
camera.stereoEnabled = true;
object stereo = BeginUniversalCamera();
camera.stereoEnabled = false;
RenderGraphSettings.CompatibilityMode = true;
SendMessage(avatars[0], "OnDisable");
SendMessage(avatars[0], "OnEnable");
object compatibilityMode = BeginUniversalCamera();
RenderGraphSettings.CompatibilityMode = false;
object normal = BeginUniversalCamera();
object[][] universal = RecordUniversalPass(new UniversalResourceData());
int commandsWithoutDepthTexture = RecordUniversalPass(new UniversalResourceData { cameraDepthTexture = default }).Length;

Transform prop = FindProp(((GameObject)ImportGlb(job.PropsGlb, AvatarImporter.AnimationType.Humanoid).mainObject).transform);

GraphicsSettings.currentRenderPipeline = null;
Array.ForEach(avatars, DisableAvatar);
object fullRig = DescribeFullRig(job.Face);

Console.WriteLine(JsonSerializer.Serialize(new
{
    overridden = job.Others.Append(job.Glb).Where(path => AssetDatabase.GetImporterOverride(path) == typeof(AvatarImporter)),
    otherMessages = job.Others.Select(path => ImportGlb(path, AvatarImporter.AnimationType.Humanoid).Messages),
    messages = human.Messages,
    description = ((Avatar)human.Objects["avatar"]).Description,
    muscleCurves = human.Objects.Values.OfType<AnimationClip>().Single().Curves.ToDictionary(c => c.Key.propertyName, c => c.Value.Evaluate(1)),
    prefabJoints = ((Transform[])GetField(((GameObject)human.mainObject).transform.GetComponent<SplatAvatar>(), "joints")).Select(joint => joint.position),
    shader = body.sharedMaterials[0].shader.name,
    mesh = new { body.sharedMesh.vertices, body.sharedMesh.normals, body.sharedMesh.uv, body.sharedMesh.triangles, body.sharedMesh.boneWeights },
    boneRows = body.bones.Zip(body.sharedMesh.bindposes, (bone, bind) => Enumerable.Range(0, 4).Select((bone.localToWorldMatrix * bind).GetRow)),
    bounds = avatars.Select(avatar => avatar.Bounds),
    shadows = new[] { shadows, body.shadowCastingMode.ToString() },
    maskedBuffers,
    leakedResources = GraphicsBuffer.All.Count(buffer => !buffer.Released) + camera.Buffers.Count + (Camera.onPreCull?.GetInvocationList().Length ?? 0),
    buffers = GraphicsBuffer.All.Select(buffer => buffer.Bytes),
    builtIn,
    universal = new[] { universal },
    urpCameras = new { depthOnly, stereo, compatibilityMode, normal },
    commandsWithoutDepthTexture,
    warnings = Debug.Warnings,
    fullRig,
    propRows = Enumerable.Range(0, 4).Select(prop.localToWorldMatrix.GetRow),
    propParents = new[] { prop.parent.name, prop.parent.parent.name, prop.parent.parent.parent.name },
}, json));

// A lit close-up at the end of the clip, then the same avatar from far away.
object DescribeFullRig(FaceShot shot)
{
    AssetImportContext context = ImportGlb(shot.Glb, AvatarImporter.AnimationType.Humanoid);
    var root = ((GameObject)context.mainObject).transform;
    AnimationClip clip = root.GetComponent<ClipPlayer>().clip;
    clip.SampleAnimation(root.gameObject, 1);
    RenderSettings.sun = new GameObject("Sun").AddComponent<Light>();
    (RenderSettings.sun.color, RenderSettings.sun.intensity) = (Color.white, shot.SunIntensity);
    RenderSettings.sun.transform.localRotation = shot.SunRotation;
    RenderSettings.ambientProbe = new(Color.white * shot.AmbientAbove, Color.white * shot.AmbientBelow);
    (camera.worldToCameraMatrix, camera.projectionMatrix) = (ToMatrix(shot.ViewColumns), ToMatrix(shot.ProjectionColumns));
    (camera.scaledPixelWidth, camera.scaledPixelHeight) = (shot.Width, shot.Height);
    SendMessage(root.GetComponent<SplatAvatar>(), "OnEnable");
    object[][][] near = RenderBuiltIn();
    camera.transform.localPosition = new(0, 1, 40);
    object[][][] far = RenderBuiltIn();
    LOD[] lods = root.GetComponent<LODGroup>().GetLODs();
    string[] shadows = lods.Select(lod => lod.renderers.Single().shadowCastingMode.ToString()).ToArray();
    DisableAvatar(root.GetComponent<SplatAvatar>());

    var body = root.Find("Body").GetComponent<SkinnedMeshRenderer>();
    var offsets = new System.Numerics.Vector3[body.sharedMesh.vertices.Length];
    foreach (var (index, weight) in body.Weights)
        for (int vertex = 0; vertex < offsets.Length; vertex++)
            offsets[vertex] += body.sharedMesh.Frames[index].Offsets[vertex] * (weight / body.sharedMesh.Frames[index].Weight);
    return new
    {
        near,
        far,
        shadows,
        offsets,
        messages = context.Messages,
        lods = lods.Select(lod => new object[] { lod.renderers.Single().name, lod.screenRelativeTransitionHeight }),
        material = body.sharedMaterials[0].Values,
        accessoryBoneCount = root.Find("Accessory/Mesh0").GetComponent<SkinnedMeshRenderer>().bones.Length,
        curveJoints = clip.Curves.Keys.Where(key => key.type == typeof(Transform)).Select(key => key.path.Split('/')[^1]).Distinct(),
    };
}

static void DisableAvatar(SplatAvatar avatar)
{
    SendMessage(avatar, "OnDisable");
    foreach (object splats in ((SplatAsset[])GetField(avatar, "lowerSplats")).Append(GetField(avatar, "splats")))
        SendMessage(splats, "OnDisable");
}

object[][][] RenderBuiltIn()
{
    Camera.onPreCull(camera);
    Camera.onPreRender(camera);
    object[][][] buffers = camera.Buffers.Select(buffer => buffer.Commands.ToArray()).ToArray();
    Camera.onPostRender(camera);
    return buffers;
}

object BeginUniversalCamera()
{
    ScriptableRenderer.Queue.Clear();
    RenderPipelineManager.Begin(camera);
    return new { passCount = ScriptableRenderer.Queue.Count, shadowCastingMode = body.shadowCastingMode.ToString() };
}

object[][] RecordUniversalPass(UniversalResourceData resources)
{
    var graph = new RenderGraph();
    ScriptableRenderer.Queue.Single().RecordRenderGraph(graph, new(new UniversalCameraData { camera = camera }, resources));
    return graph.Context.cmd.Native.Commands.ToArray();
}

static Transform FindProp(Transform node) =>
    node.GetComponent<MeshFilter>() != null ? node : node.Children.Select(FindProp).FirstOrDefault(prop => prop != null);

static AssetImportContext ImportGlb(string path, AvatarImporter.AnimationType type)
{
    var context = new AssetImportContext { assetPath = path };
    new AvatarImporter { animationType = type }.OnImportAsset(context);
    return context;
}

static Matrix4x4 ToMatrix(Vector4[] columns) => new(columns[0], columns[1], columns[2], columns[3]);
static void SendMessage(object target, string message) => target.GetType().GetMethod(message, BindingFlags.Instance | BindingFlags.NonPublic).Invoke(target, null);
static object GetField(object target, string name) => target.GetType().GetField(name, BindingFlags.Instance | BindingFlags.NonPublic).GetValue(target);

record Instance(Vector3 Position, Quaternion Rotation, Vector3 Scale, float Seconds);
record FaceShot(string Glb, Quaternion SunRotation, float SunIntensity, float AmbientAbove, float AmbientBelow, Vector4[] ViewColumns, Vector4[] ProjectionColumns, int Width, int Height);
record Job(FaceShot Face, string Glb, string PropsGlb, string[] Others, Instance[] Instances, Vector4[] ViewColumns, Vector4[] ProjectionColumns, int Width, int Height);
