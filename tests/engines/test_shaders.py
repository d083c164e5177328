"""The shared HLSL, driven as its README says, against `toolkit.splats.render`."""

from dataclasses import replace

import numpy as np
import pytest

from exporters.blendshapes import apply_blendshapes
from exporters.skinning import Ellipsoids, pose_asset
from tests.engines.frames import (
    CAMERA,
    EXPRESSIONS,
    SKINNED_SPLAT,
    compute_psnr,
    create_face_camera,
    get_camera_to_clip,
    get_key_light,
    get_last_pose,
    render_lit,
    to_device_depth,
    to_metres,
)
from toolkit.geometry.camera import Camera
from toolkit.splats import render


def pack_splats(splats):
    records = np.empty(len(splats), SKINNED_SPLAT)
    joints = splats.skin.joints
    fields = splats.positions, splats.opacities, np.roll(splats.rotations_wxyz, -1, axis=1), splats.scales
    fields += joints[:, :2], splats.colours, joints[:, 2:], splats.skin.weights
    for name, field in zip(SKINNED_SPLAT.names, fields, strict=True):
        records[name] = field
    return records


def pack_blendshapes(splats):
    rows = [np.zeros((0, 8))]
    for index, shape in enumerate(splats.blendshapes):
        scale_offsets = 0 * shape.position_offsets if shape.scale_offsets is None else shape.scale_offsets
        offsets = np.hstack([shape.position_offsets, scale_offsets]).astype("<f4").view("<u4")
        rows.append(np.c_[shape.indices, np.full(len(offsets), index), offsets])
    entries = np.vstack(rows).astype("<u4")
    entries = entries[np.argsort(entries[:, 0], kind="stable")]
    starts = len(splats) + 1 + 7 * np.searchsorted(entries[:, 0], np.arange(len(splats) + 1))
    return np.r_[starts, entries[:, 1:].ravel()].astype("<u4")


def count_groups(count, size):
    return -(-count // size)


@pytest.fixture(scope="module")
def sort_pairs(device, engine_samples):
    """Sorts a buffer of (key, slot) pairs in place."""
    source = engine_samples / "shaders" / "SplatSort.ush"
    count, scan, scatter = (
        device.compile_shader(source, "comp", f"{step}Digits") for step in ("Count", "Scan", "Scatter")
    )

    def sort_pairs(order, slot_count):
        tile_count = count_groups(slot_count, 1024)
        scratch_order = device.create_buffer(8 * slot_count)
        values = {"SplatSlotCount": slot_count, "SplatDigitCounts": device.create_buffer(4 * 256 * (tile_count + 1))}
        for shift in (0, 8, 16, 24):
            values |= {"SplatSortShift": shift, "SplatOrder": order, "SplatOrderOut": scratch_order}
            for kernel, group_count in ((count, tile_count), (scan, 256), (scatter, tile_count)):
                device.dispatch_kernel(kernel, group_count, values)
            order, scratch_order = scratch_order, order

    return sort_pairs


@pytest.fixture(scope="module")
def render_targets(device, engine_samples, sort_pairs):
    """The colour and surface targets of one avatar, which was in its bind pose a frame ago."""
    from tests.engines.vulkan import PREMULTIPLIED

    directory = engine_samples / "shaders"
    project = device.compile_shader(directory / "SplatProject.ush", "comp", "ProjectSplats", "-DSPLAT_MOTION")
    stages = [
        device.compile_shader(directory / "SplatDraw.ush", *e)
        for e in (("vert", "SplatVertex"), ("frag", "SplatPixel"))
    ]

    def render_targets(asset, joint_to_world, camera, world_to_clip=None, weights=(), light_scale=None):
        """Unlit unless `light_scale` is given, which multiplies the key light and the ambient light."""
        count = len(asset.splats)
        if world_to_clip is None:
            world_to_clip = get_camera_to_clip(camera) @ camera.world_to_camera
        rows = (joint_to_world @ np.linalg.inv(asset.skeleton.joint_to_world))[:, :3].astype(np.float32)
        shape_weights = [dict(weights).get(shape.name, 0) for shape in asset.splats.blendshapes]
        direction, *levels = get_key_light(camera)
        colour, above, below = np.outer(levels, [light_scale or 0] * 4)
        ellipses = device.create_buffer(48 * count)
        order = device.create_buffer(8 * count)
        values = {
            "SplatBindPose": device.create_buffer(pack_splats(asset.splats)),
            "SplatJointRows": device.create_buffer(rows),
            "SplatPreviousJointRows": device.create_buffer(np.tile(np.eye(3, 4, dtype=np.float32), (len(rows), 1))),
            "SplatEllipsesOut": ellipses,
            "SplatOrderOut": order,
            "SplatPoseToClip": world_to_clip,
            "SplatPreviousPoseToClip": world_to_clip,
            "SplatPoseToDepth": camera.world_to_camera[2],
            "SplatViewportSize": (camera.width, camera.height, 0, 0),
            "SplatCount": count,
            "SplatFirstSlot": 0,
            "SplatBlendshapes": device.create_buffer(pack_blendshapes(asset.splats)),
            "SplatBlendshapeWeights": device.create_buffer(np.float32(shape_weights or [np.nan])),
            "SplatBlendshapeCount": len(shape_weights),
            "SplatNormalAxis": 2 if asset.splats.has_normals else 3,
            "SplatIsLit": int(light_scale is not None),
            "SplatLightRows": [(*direction, 0), colour, (0, 1, 0, 0), above, below],
        }
        device.dispatch_kernel(project, count_groups(count, 256), values)
        sort_pairs(order, count)
        targets = [device.create_texture(kind, camera.width, camera.height) for kind in ("rgba16float", "rgba32float")]
        values = {"SplatEllipses": ellipses, "SplatOrder": order, "SplatSlotCount": count}
        device.draw_triangles(stages, 6 * count, values, targets, {"blend": PREMULTIPLIED})
        return [device.read_texture(target) for target in targets]

    return render_targets


def compare_to_rendering(colour, expected):
    return compute_psnr(
        colour, np.dstack([expected.colour, expected.alpha]), (expected.alpha > 0) | (colour[..., 3] > 0)
    )


# 263,000 exceeds 256 tiles, so each thread of the scan handles several.
@pytest.mark.parametrize(("slot_count", "distinct_count"), [(1, 1), (1023, 1), (1025, 7), (263_000, 200_000)])
def test_sort_is_exact_and_stable(device, sort_pairs, slot_count, distinct_count):
    rng = np.random.default_rng(slot_count)
    keys = rng.choice(rng.integers(0, 2**32, distinct_count, dtype=np.uint32), slot_count)
    entries = np.stack([keys, np.arange(slot_count, dtype=np.uint32)], axis=1)
    order = device.create_buffer(entries)
    sort_pairs(order, slot_count)
    assert np.array_equal(device.read_buffer(order, "<u4").reshape(-1, 2), entries[np.argsort(keys, kind="stable")])


@pytest.mark.parametrize(
    "camera",
    [CAMERA, Camera.from_look_at((0.5, 1.1, 0.55), (0.2, 1.3, 0.2), focal_px=150, width=192, height=128)],
    ids=["whole", "with splats beside and behind the camera"],
)
def test_posed_frame_matches_the_toolkit_renderer(render_targets, exported_asset, camera):
    pose = get_last_pose(exported_asset)
    colour, surface = render_targets(exported_asset, pose, camera)
    splats = pose_asset(exported_asset, pose).splats
    assert compare_to_rendering(colour, render(splats, camera, device="cpu")) > 45

    # The shaders blend device depths and the toolkit blends metres, so it gets the device depths as colours.
    depths = to_device_depth(camera.project(splats.positions)[1])
    expected = render(replace(splats, colours=np.tile(depths[:, None], 3)), camera, device="cpu")
    opaque = expected.alpha > 0.5
    errors = to_metres(surface[opaque, 0] / surface[opaque, 3]) - to_metres(
        expected.colour[opaque, 0] / expected.alpha[opaque]
    )
    assert np.quantile(np.abs(errors), 0.95) < 5e-4


def test_skinning_stretches_shears_and_mirrors_covariances(render_targets, exported_asset):
    """Splats that are large and anisotropic, because the avatar's own are too small to show a wrong covariance."""
    scales = np.random.default_rng(1).uniform(0.001, 0.02, exported_asset.splats.scales.shape).astype(np.float32)
    opacities = np.where(np.arange(len(scales)) % 20, 0, 0.6).astype(np.float32)
    asset = replace(exported_asset, splats=replace(exported_asset.splats, scales=scales, opacities=opacities))
    pose = np.array([[-1.4, 0.3, 0, 0.2], [0, 0.8, 0.2, 0], [0, 0, 1, 0], [0, 0, 0, 1]]) @ get_last_pose(asset)
    colour, _ = render_targets(asset, pose, CAMERA)
    assert compare_to_rendering(colour, render(pose_asset(asset, pose).splats, CAMERA, device="cpu")) > 45


@pytest.mark.parametrize("weights", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_expression_matches_the_toolkit_renderer(render_targets, full_asset, weights):
    """Measured only over the pixels that the expression changes, where ignoring it scores below 25 dB."""
    camera = create_face_camera(full_asset)
    colour, _ = render_targets(full_asset, full_asset.skeleton.joint_to_world, camera, weights=weights)
    neutral, expected = (render(apply_blendshapes(full_asset.splats, w), camera, device="cpu") for w in ({}, weights))
    changed = np.abs(expected.colour - neutral.colour).max(axis=2) > 0.02
    assert compute_psnr(neutral.colour, expected.colour, changed) < 25
    assert compute_psnr(colour[..., :3], expected.colour, changed) > 45


@pytest.mark.parametrize("has_normals", [True, False], ids=["stored normals", "shortest axes"])
@pytest.mark.usefixtures("no_rim_light")
def test_lighting_matches_the_toolkit_renderer(render_targets, exported_asset, has_normals):
    # Darkened, because the toolkit clips at white and the engines keep HDR values.
    splats = replace(exported_asset.splats, colours=0.8 * exported_asset.splats.colours)
    asset = replace(exported_asset, splats=replace(splats, has_normals=has_normals))
    pose = get_last_pose(asset)
    posed = Ellipsoids.from_splats(asset.splats).apply_skinning(pose @ np.linalg.inv(asset.skeleton.joint_to_world))
    colour, _ = render_targets(asset, pose, CAMERA, light_scale=1)
    assert compare_to_rendering(colour, render_lit(posed, CAMERA)) > 45


def test_splats_are_black_without_light(render_targets, exported_asset):
    colour, _ = render_targets(exported_asset, get_last_pose(exported_asset), CAMERA, light_scale=0)
    assert colour[..., 3].max() > 0.99 and not colour[..., :3].any()


def test_orthographic_view_sorts_depths_of_either_sign(render_targets, exported_asset):
    pose = get_last_pose(exported_asset)
    target = (0.2, 0.9, 0.3)
    distant = Camera.from_orbit(target, 500, 25, focal_px=500 * 128, width=256, height=256)
    inside = Camera.from_orbit(target, 0.01, 25, focal_px=1, width=256, height=256)
    to_clip = np.array([[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -0.1, 0.5], [0, 0, 0, 1]]) @ inside.world_to_camera
    colour, _ = render_targets(exported_asset, pose, inside, to_clip)
    assert compare_to_rendering(colour, render(pose_asset(exported_asset, pose).splats, distant, device="cpu")) > 35


def test_motion_is_the_change_in_ndc(render_targets, exported_asset):
    shift = np.eye(4)
    shift[:3, 3] = np.array([0.03, -0.02, 0]) @ CAMERA.world_to_camera[:3, :3]
    _, surface = render_targets(exported_asset, shift @ exported_asset.skeleton.joint_to_world, CAMERA)
    opaque = surface[surface[..., 3] > 0.99]
    depth, motion = to_metres(opaque[:, 0] / opaque[:, 3]), opaque[:, 1:3] / opaque[:, 3:]
    pixels = CAMERA.focal_px * np.array([0.03, 0.02]) / depth[:, None]
    assert len(opaque) > 1000
    np.testing.assert_allclose(motion, 2 * pixels / (CAMERA.width, CAMERA.height), rtol=5e-3)
