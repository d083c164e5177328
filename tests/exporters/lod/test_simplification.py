from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

from exporters.asset import AssetError
from exporters.blendshapes import apply_blendshapes
from exporters.checks import find_errors, find_warnings
from exporters.gaussians import get_splat_normals, orient_splats
from exporters.lod.merge_splats import merge_splats
from exporters.lod.simplify_mesh import simplify_mesh
from exporters.meshes import weld_vertices
from exporters.skinning import pose_asset
from toolkit.geometry.camera import Camera
from toolkit.splats import render


@pytest.mark.parametrize("count", [20_000, 3000])
def test_merged_splats_leave_no_holes_at_rest_or_posed(dense_avatar, pose, count):
    reduced = replace(dense_avatar, splats=merge_splats(dense_avatar.splats, count))
    assert len(reduced.splats) == count
    assert not list(find_errors(reduced))
    camera = Camera.from_orbit((0, 0.9, 0), 3, 30, focal_px=600, width=400, height=400)
    # Skinning spreads centres outside a bend without widening the splats, so any level thins there.
    for frames, min_alpha in ((dense_avatar.skeleton.joint_to_world, 0.9), (pose, 0.7)):
        full_render, reduced_render = (
            render(pose_asset(asset, frames).splats, camera) for asset in (dense_avatar, reduced)
        )
        inside = binary_erosion(full_render.alpha > 0.95, iterations=3)
        assert reduced_render.alpha[inside].min() > min_alpha
        assert reduced_render.alpha.sum() < 1.2 * full_render.alpha.sum()
        assert np.abs(reduced_render.colour - full_render.colour)[inside].mean() < 0.03


def test_merging_keeps_density_ratios_and_limbs_apart(dense_avatar):
    splats = dense_avatar.splats
    merged = merge_splats(splats, 3000)
    on_right_arm = (merged.skin.weights * (merged.skin.joints == 4)).sum(axis=1)
    assert set(on_right_arm) == {0, 1}
    assert on_right_arm.mean() == pytest.approx(1 / 3, abs=0.01)  # with a tenth of the torso's area

    unskinned = merge_splats(replace(splats, skin=None), 3000)
    assert (unskinned.positions[:, 0] > 0.17).mean() == pytest.approx(1 / 3, abs=0.03)


def test_merging_keeps_the_antialiased_flag(avatar):
    assert merge_splats(replace(avatar.splats, antialiased=True), 100).antialiased


def test_merging_averages_higher_bands(sh_avatar):
    splats = replace(sh_avatar.splats, harmonics=np.ones_like(sh_avatar.splats.harmonics))
    np.testing.assert_allclose(merge_splats(splats, 100).harmonics, np.ones((100, 15, 3)), atol=1e-6)


def find_border_points(mesh):
    vertices, point_indices = weld_vertices(mesh)
    points = point_indices[mesh.triangles]
    edges = np.sort(np.stack([points, np.roll(points, 1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    edges, edge_counts = np.unique(edges, axis=0, return_counts=True)
    assert edge_counts.max() == 2
    return {tuple(position) for position in mesh.positions[vertices[edges[edge_counts == 1].ravel()]]}


def compute_area(points, triangles):
    sides = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))[triangles]
    return np.linalg.norm(np.cross(sides[:, 1] - sides[:, 0], sides[:, 2] - sides[:, 0]), axis=1).sum()


def test_simplified_mesh_keeps_seams_shape_and_uvs(dense_avatar):
    mesh = dense_avatar.mesh
    simplified = simplify_mesh(mesh, 500)
    assert 498 <= len(simplified.triangles) <= 500
    asset = replace(dense_avatar, mesh=simplified)
    assert [*find_errors(asset), *find_warnings(asset)] == []
    assert find_border_points(simplified) <= find_border_points(mesh)  # a crack along a seam would be a new border
    assert compute_area(simplified.positions, simplified.triangles) == pytest.approx(
        compute_area(mesh.positions, mesh.triangles), rel=0.02
    )
    assert compute_area(simplified.uvs, simplified.triangles) == pytest.approx(
        compute_area(mesh.uvs, mesh.triangles), rel=1e-4
    )


def test_counts_above_the_input_and_below_the_minimum(avatar):
    assert merge_splats(avatar.splats, 10**6) is avatar.splats
    assert simplify_mesh(avatar.mesh, 10**6) is avatar.mesh
    with pytest.raises(AssetError, match="at least 5"):
        merge_splats(avatar.splats, 4)
    with pytest.raises(AssetError, match="seams and borders need"):
        simplify_mesh(avatar.mesh, 4)


def test_blendshapes_and_normals_survive_simplification(full_avatar):
    splats = orient_splats(full_avatar.splats, full_avatar.splats.positions * (1, 0, 1))
    merged = merge_splats(splats, 1000)
    nearest = KDTree(splats.positions).query(merged.positions)[1]
    assert np.median(np.einsum("ni,ni->n", get_splat_normals(merged), get_splat_normals(splats)[nearest])) > 0.95
    for part in (merged, simplify_mesh(full_avatar.mesh, 400)):
        offsets = apply_blendshapes(part, {"größe 2": 1}).positions - part.positions
        np.testing.assert_allclose(offsets, part.positions * (0.1, 0, 0) + 0.01, atol=1e-5)


def test_merged_splats_are_widened_for_the_given_poses(dense_avatar):
    pose = dense_avatar.skeleton.joint_to_world.copy()
    pose[1:, 1, 3] += 0.6  # stretches the middle of the torso 2.4 times
    matrices = pose @ np.linalg.inv(dense_avatar.skeleton.joint_to_world)
    camera = Camera.from_orbit((0, 1.15, 0), 3, 0, focal_px=1500, width=60, height=300)
    plain, widened = (
        render(
            pose_asset(replace(dense_avatar, splats=merge_splats(dense_avatar.splats, 3000, poses)), pose).splats,
            camera,
        )
        for poses in ((), [matrices])
    )
    assert plain.alpha.min() < 0.8
    assert widened.alpha.min() > 0.9
