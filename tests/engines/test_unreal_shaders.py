"""The Unreal plugin's C++ core and .usf files, with Unreal's camera conventions, against the toolkit's renderer.

The engine's shader headers are stubs, and Python issues the passes that AvatarSplatPasses.cpp would.
"""

import re
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exporters.harmonics import linear_from_srgb, srgb_from_linear
from exporters.skinning import pose_asset
from tests.engines.frames import (
    ALL_EXPRESSIONS,
    CAMERA,
    compute_psnr,
    create_face_camera,
    get_key_light,
    get_last_pose,
    render_lit_expression,
)
from tests.engines.unreal_core import GLTF_TO_UNREAL, PLUGIN, FrameTransforms, UnrealCore, convert_like_interchange
from toolkit.splats import render

ENGINE_HEADERS = {
    "Public/Platform.ush": "",
    "Private/Common.ush": """
        float4 EncodeVelocityToTexture(float3 V) { return float4(V, 1.0); }
        float4 StubLight[3];
        struct FView { float3 DirectionalLightDirection, DirectionalLightColor, SkyLightColor; float PreExposure; };
        FView GetView() { FView Result = {StubLight[0].xyz, StubLight[1].xxx, (float3)0.5, 0.25}; return Result; }
        #define View GetView()""",
    "Private/ReflectionEnvironmentShared.ush": """
        float3 GetSkySHDiffuse(float3 Normal) { return Normal.z > 0.0 ? StubLight[2].xxx : StubLight[2].yyy; }""",
    "Private/TonemapCommon.ush": "float3 FilmToneMapInverse(float3 Colour) { return Colour; }",
}
STAGES = {"Compute": "comp", "Vertex": "vert", "Pixel": "frag"}
NEAR_CENTIMETRES = 10.0
PRE_EXPOSURE = 0.25  # as in the stub of Common.ush
SKY_LIGHT_COLOUR = 0.5
BACKGROUND = (0.9, 0.8, 0.7)


@pytest.fixture(scope="module")
def shaders(device, engine_samples, tmp_path_factory):
    """Each shader that the plugin registers, by entry point, with the parameter names that its C++ can set."""
    root = tmp_path_factory.mktemp("usf")
    shutil.copytree(PLUGIN / "Shaders" / "Private", root / "Plugin" / "AvatarSplats" / "Private")
    shutil.copytree(engine_samples / "shaders", root / "Plugin" / "AvatarSplats" / "Core")
    for name, text in ENGINE_HEADERS.items():
        (root / "Engine" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "Engine" / name).write_text(text + "\n")
    sources = PLUGIN / "Source" / "AvatarSplatsShaders" / "Private"
    header, module = ((sources / f"AvatarSplatShaders.{suffix}").read_text() for suffix in ("h", "cpp"))
    structs = dict(re.findall(r"BEGIN_SHADER_PARAMETER_STRUCT\((\w+), \)(.*?)END_", header, re.DOTALL))
    struct_of = dict(re.findall(r"^DECLARE_SPLAT_SHADER\((\w+), (\w+)\)", header, re.MULTILINE))
    return {
        entry: (
            device.compile_shader(root / path, STAGES[stage], entry, f"-I{root}"),
            re.findall(r", (Splat\w+)", structs[struct_of[name]]),
        )
        for name, path, entry, stage in re.findall(r'GLOBAL_SHADER\((\w+), "/(.+)", "(\w+)", SF_(\w+)\)', module)
    }


def create_frame_transforms(jitter, avatar_offset=(0, 0, 0), camera=CAMERA):
    """The camera's view, with the avatar rotated and 20 km from the world's origin."""
    component_to_world = np.eye(4)
    component_to_world[:3, :3] = Rotation.from_euler("z", 70, degrees=True).as_matrix()
    component_to_world[:3, 3] = 2e6, -3e5, 1e4
    gltf_to_world = component_to_world[:3, :3] @ GLTF_TO_UNREAL
    eye = gltf_to_world @ camera.position + component_to_world[:3, 3]
    forward = gltf_to_world @ camera.world_to_camera[2, :3] / 100
    # Right and up follow from Unreal's own rule for a camera's yaw, not from the camera, so a mirror would show.
    yaw = np.arctan2(forward[1], forward[0])
    right = np.array([-np.sin(yaw), np.cos(yaw), 0])
    world_to_view = np.eye(4)
    world_to_view[:3, :3] = right, np.cross(forward, right), forward
    assert world_to_view[1, 2] > 0
    world_to_view[:3, 3] = -world_to_view[:3, :3] @ eye
    centre_x, centre_y = camera.principal_xy
    width, height = camera.width, camera.height
    view_to_clip = np.array(
        [
            [2 * camera.focal_px / width, 0, 2 * centre_x / width - 1 + jitter[0], 0],
            [0, 2 * camera.focal_px / height, 1 - 2 * centre_y / height + jitter[1], 0],
            [0, 0, 0, NEAR_CENTIMETRES],
            [0, 0, 1, 0],
        ]
    )
    component_to_world[:3, 3] += gltf_to_world @ avatar_offset
    return FrameTransforms(component_to_world, world_to_view, view_to_clip, jitter)


@pytest.fixture(scope="module")
def render_frame(device, shaders, run_tool, report_missing_tool, tmp_path_factory, avatar_glb, exported_asset):
    """Scene colour, depth in metres and velocity in NDC, over a wall at some distance."""
    from tests.engines.vulkan import PREMULTIPLIED

    core = UnrealCore(run_tool, report_missing_tool, tmp_path_factory)

    def render_frame(current, previous, wall_metres, glb=avatar_glb, asset=exported_asset, camera=CAMERA, is_lit=False):
        skeleton = asset.skeleton
        size = camera.width, camera.height
        bones = [convert_like_interchange(p, skeleton.parents) for p in (skeleton.joint_to_world, get_last_pose(asset))]
        posed = core.bind_and_pose(glb, skeleton.names, *bones, (current, previous))
        count = len(posed.splats)
        tile_count = -(-count // 1024)
        values = {f"Splat{name}": rows for name, rows in posed.rows.items()}
        joint_rows = device.create_buffer(values["SplatJointRows"].astype(np.float32))
        ellipses, order, scratch_order = (device.create_buffer(stride * count) for stride in (48, 8, 8))
        colour, surface, scene, velocity = (
            device.create_texture(f"rgba{bits}float", *size) for bits in (16, 32, 16, 32)
        )
        device.clear_texture(scene, (*linear_from_srgb(np.array(BACKGROUND)), 1))
        depth = device.create_texture("depth32float", *size, [NEAR_CENTIMETRES / (100 * wall_metres)])
        values |= {"SplatBindPose": device.create_buffer(posed.splats), "SplatViewportSize": (*size, 0, 0)}
        values |= {"SplatCount": count, "SplatSlotCount": count, "SplatFirstSlot": 0, "SplatToneCurveAmount": 0.0}
        values |= {"SplatJointRows": joint_rows, "SplatPreviousJointRows": joint_rows, "SplatOrderOut": order}
        values |= {"SplatEllipses": ellipses, "SplatEllipsesOut": ellipses}
        values |= {"SplatColourTexture": colour, "SplatSurfaceTexture": surface}
        weights = [ALL_EXPRESSIONS.get(name, 0) for name in posed.blendshape_names]
        values |= {
            "SplatBlendshapeCount": len(weights),
            "SplatNormalAxis": posed.normal_axis,
            "SplatIsLit": int(is_lit),
        }
        values["SplatBlendshapes"] = device.create_buffer(posed.blendshapes if weights else 4)
        values["SplatBlendshapeWeights"] = device.create_buffer(np.float32(weights) if weights else 4)
        direction, intensity, *ambient = get_key_light(camera)
        direction = current.component_to_world[:3, :3] @ GLTF_TO_UNREAL @ direction / 100
        sky = np.array([*ambient, 0, 0]) / (SKY_LIGHT_COLOUR * PRE_EXPOSURE)
        stub_light = {"StubLight": [(*direction, 0), [intensity / PRE_EXPOSURE] * 4, sky]}
        values["SplatDigitCounts"] = device.create_buffer(4 * 256 * (tile_count + 1))

        def get_parameters(entry):
            return {name: values[name] for name in shaders[entry][1]} | stub_light

        def draw_pass(vertex, pixel, vertices, *targets):
            device.draw_triangles([shaders[vertex][0], shaders[pixel][0]], vertices, get_parameters(pixel), *targets)

        device.dispatch_kernel(shaders["ProjectSplats"][0], -(-count // 256), get_parameters("ProjectSplats"))
        for shift in range(0, 32, 8):
            values |= {"SplatSortShift": shift, "SplatOrder": order, "SplatOrderOut": scratch_order}
            for entry, group_count in (("CountDigits", tile_count), ("ScanDigits", 256), ("ScatterDigits", tile_count)):
                device.dispatch_kernel(shaders[entry][0], group_count, get_parameters(entry))
            order, scratch_order = scratch_order, order
        values["SplatOrder"] = order
        blended = {"blend": PREMULTIPLIED}
        tested = {"depth_compare": "greater-equal", "depth_write_enabled": False}
        draw_pass("SplatVertex", "SplatPixel", 6 * count, [colour, surface], blended, depth, tested)
        draw_pass("FullScreenVertex", "CompositeColour", 3, [scene], blended)
        draw_pass(
            "FullScreenVertex", "CompositeSurface", 3, [velocity], {}, depth, tested | {"depth_write_enabled": True}
        )
        depths_m = NEAR_CENTIMETRES / 100 / device.read_texture(depth)[..., 0]
        return srgb_from_linear(device.read_texture(scene)[..., :3]), depths_m, device.read_texture(velocity)[..., :2]

    return render_frame


@pytest.fixture(scope="module")
def expected(exported_asset):
    return render(pose_asset(exported_asset, get_last_pose(exported_asset)).splats, CAMERA, device="cpu")


def test_colour_and_depth_match_the_toolkit_renderer(render_frame, expected):
    image, depths_m, _ = render_frame(create_frame_transforms((0, 0)), create_frame_transforms((0, 0)), wall_metres=10)
    alpha = expected.alpha[..., None]
    straight = linear_from_srgb((expected.colour / np.maximum(alpha, 1e-6)).clip(0, 1))
    expected_values = srgb_from_linear(alpha * straight + (1 - alpha) * linear_from_srgb(np.array(BACKGROUND)))
    assert compute_psnr(image, expected_values, expected.alpha > 0) > 45
    opaque = expected.alpha > 0.55
    assert np.percentile(np.abs(depths_m - expected.depth)[opaque], 99) < 0.01
    np.testing.assert_allclose(depths_m[expected.alpha < 0.45], 10, rtol=1e-5)


@pytest.mark.usefixtures("no_rim_light")
def test_lit_expression_matches_the_toolkit_renderer(render_frame, full_glb, full_asset):
    camera = create_face_camera(full_asset)
    frame = create_frame_transforms((0, 0), camera=camera)
    image, _, _ = render_frame(frame, frame, 10, full_glb, full_asset, camera, is_lit=True)
    expected = render_lit_expression(full_asset.splats, camera)
    assert compute_psnr(image, expected.colour, expected.alpha > 0.999) > 45


def test_scene_depth_occludes_splats(render_frame, expected):
    wall = float(np.median(expected.depth[expected.alpha > 0.9]))
    image, depths_m, _ = render_frame(create_frame_transforms((0, 0)), create_frame_transforms((0, 0)), wall)
    behind = (expected.alpha > 0.9) & (expected.depth > wall + 0.1)
    in_front = expected.depth < wall - 0.05
    assert behind.sum() > 100 and np.median(np.abs(image[behind] - BACKGROUND)) < 0.005
    assert depths_m.max() < wall + 1e-4 and np.median(depths_m[in_front & (expected.alpha > 0.9)]) < wall - 0.05


def test_velocity_is_the_avatars_motion_without_the_jitter(render_frame):
    step = 0.02 * CAMERA.world_to_camera[0, :3]  # the avatar has moved 2 cm to the camera's right
    previous = create_frame_transforms((-0.003, 0.002), avatar_offset=-step)
    _, depths_m, velocity = render_frame(create_frame_transforms((0.003, -0.002)), previous, wall_metres=10)
    opaque = depths_m < 9
    assert opaque.mean() > 0.02 and not velocity[~opaque].any()
    np.testing.assert_allclose(
        velocity[opaque, 0], 0.02 / depths_m[opaque] * 2 * CAMERA.focal_px / CAMERA.width, rtol=0.01
    )
    np.testing.assert_allclose(velocity[opaque, 1], 0, atol=1e-5)
