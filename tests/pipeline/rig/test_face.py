from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from exporters import read_asset, write_asset
from exporters.blendshapes import apply_blendshapes
from exporters.lod.mouth import remove_mouth_interior
from exporters.skinning import pose_asset
from toolkit.geometry.camera import Camera
from toolkit.geometry.raster import rasterise_mesh
from toolkit.geometry.rotations import euler_to_matrix
from toolkit.motion import add_motions
from toolkit.pipeline.geometry.atlas import EYES_AND_MOUTH

CAMERA = Camera.from_orbit((0, 1.56, 0.1), 1, 0, focal_px=1500, width=200, height=240)


def count_visible_pixels(mesh, **weights):
    """Return how many pixels show the left eyeball, the right eyeball and the mouth interior."""
    mesh = apply_blendshapes(mesh, weights)
    fragments = rasterise_mesh(mesh.positions, mesh.triangles, CAMERA)
    u, v = fragments.interpolate_values(mesh.triangles, mesh.uvs).transpose(2, 0, 1)
    is_interior = (u > EYES_AND_MOUTH.u0) & (v > EYES_AND_MOUTH.v0)
    tiles = ((u - EYES_AND_MOUTH.u0) / (EYES_AND_MOUTH.u1 - EYES_AND_MOUTH.u0) * 4).astype(int)
    is_mouth = is_interior & (np.arange(CAMERA.height)[:, None] > CAMERA.height / 2)
    return (is_interior & (tiles == 0)).sum(), (is_interior & (tiles == 1)).sum(), is_mouth.sum()


def test_mesh_and_splats_have_the_arkit_shapes_and_visemes(full_asset):
    names = [shape.name for shape in full_asset.mesh.blendshapes]
    assert names == [shape.name for shape in full_asset.splats.blendshapes]
    assert len([name for name in names if not name.startswith("viseme_")]) == 52
    assert {"eyeBlinkLeft", "jawOpen", "tongueOut", "viseme_aa", "viseme_ou"} <= set(names)
    assert all(len(shape.indices) for shape in full_asset.mesh.blendshapes + full_asset.splats.blendshapes)


def test_blink_covers_one_eye_and_jaw_open_reveals_the_mouth(full_asset):
    left, right, mouth = count_visible_pixels(full_asset.mesh)
    assert min(left, right) > 200
    blink_left, blink_right, _ = count_visible_pixels(full_asset.mesh, eyeBlinkLeft=1)
    assert blink_left < 0.02 * left
    assert blink_right == right
    assert count_visible_pixels(full_asset.mesh, jawOpen=1)[2] > max(1000, 10 * mouth)


@pytest.mark.parametrize("name", ["eyeBlinkRight", "jawOpen", "mouthSmileLeft"])
def test_splats_move_with_the_mesh(full_asset, name):
    distances, nearest = KDTree(full_asset.mesh.positions).query(full_asset.splats.positions)
    splat_offsets, mesh_offsets = (
        apply_blendshapes(part, {name: 1}).positions - part.positions for part in (full_asset.splats, full_asset.mesh)
    )
    is_on_vertex = distances < 1e-6
    assert np.abs(splat_offsets[is_on_vertex]).max() > 0.001
    np.testing.assert_allclose(splat_offsets[is_on_vertex], mesh_offsets[nearest[is_on_vertex]], atol=4e-4)


def test_jaw_joint_opens_the_mouth_and_eye_joint_moves_only_its_eyeball(full_asset):
    def rotate_joint(name):
        transforms = full_asset.skeleton.joint_to_world.copy()
        transforms[full_asset.skeleton.names.index(name), :3, :3] = euler_to_matrix("x", 15)
        return pose_asset(replace(full_asset, splats=None), transforms).mesh

    assert count_visible_pixels(rotate_joint("Jaw"))[2] > 1000
    is_moved = np.abs(rotate_joint("LeftEye").positions - full_asset.mesh.positions).max(axis=1) > 1e-5
    centre = full_asset.skeleton.joint_to_world[full_asset.skeleton.names.index("LeftEye"), :3, 3]
    radii = np.linalg.norm(full_asset.mesh.positions[is_moved] - centre, axis=1)
    assert centre[0] > 0
    assert np.ptp(radii) < 1e-5


def test_idle_blinks_after_a_glb_round_trip(full_asset, tmp_path):
    write_asset(full_asset, tmp_path / "avatar.glb")
    idle, walk = add_motions(read_asset(tmp_path / "avatar.glb"), ["idle", "walk"]).clips
    weights = idle.blendshape_weights["eyeBlinkLeft"]
    assert (weights.max(), weights[0], weights[-1]) == (1, 0, 0)
    assert not walk.blendshape_weights


def test_levels_without_blendshapes_have_eyes_but_no_mouth_interior(full_asset):
    reduced = remove_mouth_interior(full_asset)
    left, right, mouth = count_visible_pixels(reduced.mesh, jawOpen=1)
    assert (left, right, mouth) == (*count_visible_pixels(full_asset.mesh, jawOpen=1)[:2], 0)
    assert 100 < len(full_asset.splats) - len(reduced.splats) < 1000
