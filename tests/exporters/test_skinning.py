from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from exporters.asset import AssetError
from exporters.blendshapes import apply_blendshapes
from exporters.clips import compose_transforms, decompose_transform
from exporters.gaussians import decompose_factors, get_splat_normals, matrix_to_quaternion_wxyz, orient_splats
from exporters.harmonics import evaluate_sh_basis, rotate_harmonics
from exporters.meshes import compute_vertex_normals
from exporters.skinning import pose_asset
from tests.exporters.helpers import compute_covariances


def compute_reference_covariances(rotations_wxyz, scales):
    factors = Rotation.from_quat(rotations_wxyz, scalar_first=True).as_matrix() * scales[:, None]
    return factors @ factors.mT


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
def test_decomposition_preserves_covariance(rank):
    rng = np.random.default_rng(rank)
    factors = rng.normal(size=(3000, 3, rank)) @ rng.normal(size=(3000, rank, 3))
    factors[::2] *= rng.integers(0, 2, (1500, 1, 3))
    rotations, scales = decompose_factors(factors)
    np.testing.assert_allclose(np.linalg.norm(rotations, axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(compute_reference_covariances(rotations, scales), factors @ factors.mT, atol=2e-4)


def test_a_disc_keeps_its_normal_and_thickness():
    frames = Rotation.random(500, rng=0).as_matrix()
    rotations, scales = decompose_factors(frames @ np.array([[1e-3, 2e-3, 0], [0, 3e-3, 0], [0, 0, 1e-7]]))
    np.testing.assert_allclose(scales[:, 2], 1e-7, rtol=1e-3)
    normals = Rotation.from_quat(rotations, scalar_first=True).apply((0, 0, 1))
    np.testing.assert_allclose(normals, frames[:, :, 2], atol=1e-4)


def test_posing_follows_the_documented_rule(avatar, pose):
    splats, posed = avatar.splats, pose_asset(avatar, pose)
    bind_to_posed = pose @ np.linalg.inv(avatar.skeleton.joint_to_world)
    matrices = (splats.skin.weights[:, :, None, None] * bind_to_posed[splats.skin.joints]).sum(axis=1)
    linear = matrices[:, :3, :3]
    centres = (linear @ splats.positions[:, :, None])[:, :, 0] + matrices[:, :3, 3]
    np.testing.assert_allclose(posed.splats.positions, centres, atol=1e-5)
    expected = linear @ compute_reference_covariances(splats.rotations_wxyz, splats.scales) @ linear.mT
    np.testing.assert_allclose(
        compute_reference_covariances(posed.splats.rotations_wxyz, posed.splats.scales), expected, atol=1e-8
    )
    np.testing.assert_array_equal(posed.skeleton.joint_to_world, pose)


def test_rigid_pose_rotates_normals(avatar):
    rotation = np.eye(4)
    rotation[:3, :3] = Rotation.random(rng=4).as_matrix()
    posed = pose_asset(avatar, rotation @ avatar.skeleton.joint_to_world)
    np.testing.assert_allclose(posed.mesh.normals, avatar.mesh.normals @ rotation[:3, :3].T, atol=1e-5)


def test_pose_requires_matching_skeleton(avatar, pose):
    with pytest.raises(AssetError, match="shape"):
        pose_asset(avatar, pose[:2])
    with pytest.raises(AssetError, match="no skeleton"):
        pose_asset(replace(avatar, skeleton=None), pose)


def test_the_basis_is_real_harmonics_with_condon_shortley_signs():
    directions = Rotation.random(20, rng=5).apply((0, 0, 1))
    polar, azimuth = np.arccos(directions[:, 2]), np.arctan2(directions[:, 1], directions[:, 0])
    expected = [
        (np.imag if m < 0 else np.real)(sph_harm_y(band, abs(m), polar, azimuth)) * (np.sqrt(2) if m else 1)
        for band in (1, 2, 3)
        for m in range(-band, band + 1)
    ]
    np.testing.assert_allclose(evaluate_sh_basis(directions), np.transpose(expected), atol=1e-8)


def test_rotated_harmonics_are_equivariant(sh_avatar):
    harmonics, rotation = sh_avatar.splats.harmonics[:50], Rotation.random(rng=6)
    views = Rotation.random(9, rng=7).apply((0, 0, 1))
    rotated = rotate_harmonics(harmonics, 2 * rotation.as_matrix()[None])
    np.testing.assert_allclose(
        evaluate_sh_basis(rotation.apply(views)) @ rotated, evaluate_sh_basis(views) @ harmonics, atol=1e-4
    )


def test_matrix_to_quaternion_matches_scipy():
    rotations = Rotation.concatenate([Rotation.random(200, rng=8), Rotation.from_rotvec(np.pi * np.eye(3))])
    actual = Rotation.from_quat(matrix_to_quaternion_wxyz(rotations.as_matrix()), scalar_first=True)
    assert actual.approx_equal(rotations, atol=1e-9).all()


@pytest.mark.parametrize("scale", [(1, 1, 1), (2, 0.5, 3), (1, -2, 1), (0, 1, 2), (0, 0, 0)])
def test_decomposed_transform_composes_to_itself(scale):
    wxyz = Rotation.random(rng=9).as_quat(scalar_first=True)
    transform = compose_transforms(wxyz, np.array([1.0, 2, 3]), np.array(scale))
    np.testing.assert_allclose(compose_transforms(*decompose_transform(transform)), transform, atol=1e-9)


def test_vertex_normals_approximate_the_surface_normals(dense_avatar):
    mesh = dense_avatar.mesh
    assert (compute_vertex_normals(mesh.positions, mesh.triangles) * mesh.normals).sum(axis=1).min() > 0.99


def test_blendshapes_commute_with_posing(full_avatar, pose):
    weights = {"jawOpen": 0.7, "größe 2": 0.2}
    posed = pose_asset(full_avatar, pose)
    for name in ("splats", "mesh"):
        morphed = replace(full_avatar, **{name: apply_blendshapes(getattr(full_avatar, name), weights)})
        expected = getattr(pose_asset(morphed, pose), name).positions
        np.testing.assert_allclose(apply_blendshapes(getattr(posed, name), weights).positions, expected, atol=1e-5)


def test_orienting_flips_normals_and_preserves_covariance(avatar):
    normals = get_splat_normals(avatar.splats) * np.random.default_rng(0).choice([-1, 1], (len(avatar.splats), 1))
    oriented = orient_splats(avatar.splats, normals)
    np.testing.assert_allclose(get_splat_normals(oriented), normals, atol=1e-5)
    np.testing.assert_allclose(compute_covariances(oriented), compute_covariances(avatar.splats), atol=1e-9)
