"""Scan conversion, alpha, lighting and blendshapes."""

from dataclasses import replace

import numpy as np
import pytest

from exporters.asset import Asset, Mesh
from exporters.blendshapes import create_blendshape
from tests.exporters.conftest import build_avatar
from tests.viewer.conftest import create_clip
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats.lattice import list_lattice_points
from toolkit.splats.meshes import render_mesh, render_meshes
from toolkit.splats.playback import Playback

CAMERA = Camera.from_orbit((0, 0, 0), 4, 0, focal_px=64, width=32, height=32)


def create_square(colour, z=0, **fields):
    """Return a square that faces CAMERA and, at z = 0, fills its image."""
    positions = np.float32([[-1, 1, z], [1, 1, z], [1, -1, z], [-1, -1, z]])
    uvs = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    triangles = np.int32([[0, 2, 1], [0, 3, 2]])
    return Mesh(positions, np.float32([[0, 0, 1]] * 4), uvs, triangles, np.full((64, 64, 3), colour, "u1"), **fields)


def test_lattice_lists_each_cell_of_a_tiling_once():
    square = np.array([[-3.5, -2], [6.5, -2], [6.5, 8], [-3.5, 8]])
    for centre in ([1.5, 3.5], *np.random.default_rng(0).uniform(-1, 6, (10, 2))):
        corners = np.stack([square, np.roll(square, 1, axis=0), np.tile(centre, (4, 1))], axis=1)
        triangle, barycentric, cells = list_lattice_points(corners)
        assert len(np.unique(cells, axis=0)) == len(cells) == 100
        assert barycentric.min() > -1e-6
        np.testing.assert_allclose(np.einsum("nc,nci->ni", barycentric, corners[triangle]), cells + 0.5, atol=1e-5)
    assert len(list_lattice_points(corners, (4, 5))[0]) == 20


def test_masked_and_blended_layers_composite_in_depth_order():
    alpha_map = np.zeros((64, 64), np.uint8)
    alpha_map[:, :32] = 200
    hair = create_square((255, 0, 0), 0.2, alpha_map=alpha_map)
    material = {"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, 0.25]}}
    glass = create_square((0, 255, 0), 0.4, material=material)
    hidden = create_square((255, 255, 255), -0.2, material=material)
    rendering = render_meshes([hair, glass, create_square((0, 0, 255)), hidden], CAMERA)
    np.testing.assert_allclose(rendering.colour[16, [8, 24]], [(0.75, 0.25, 0), (0, 0.25, 0.75)], atol=2e-3)
    np.testing.assert_allclose(rendering.depth[16, [8, 24]], [3.75, 3.9], atol=2e-3)
    np.testing.assert_allclose(render_mesh(hair, CAMERA).alpha[16, [8, 24]], [1, 0], atol=2e-3)


@pytest.mark.parametrize("normal", [(0.6, 0, 0.8), (0, 0.6, 0.8), (-0.48, -0.36, 0.8)])
def test_normal_map_shades_as_the_same_vertex_normal(normal):
    normal_map = np.full((4, 4, 3), np.round(127.5 * np.add(normal, 1)), np.uint8)
    actual = render_meshes([create_square(150, normal_map=normal_map)], CAMERA, "studio").colour
    tilted = replace(create_square(150), normals=np.float32([normal] * 4))
    np.testing.assert_allclose(actual, render_meshes([tilted], CAMERA, "studio").colour, atol=3e-3)
    assert abs(actual - render_meshes([create_square(150)], CAMERA, "studio").colour).mean() > 0.02


def test_clip_weights_and_expression_move_mesh_and_splats():
    avatar = build_avatar()

    def add_shift(part):
        offsets = np.tile(np.float32([0.3, 0, 0]), (len(part.positions), 1))
        return replace(part, blendshapes=(create_blendshape("shift", position_offsets=offsets),))

    def shift_positions(part):
        return replace(part, positions=part.positions + np.float32([0.15, 0, 0]))

    clip = create_clip("a", avatar.skeleton, frames=3, metres=0, seed=0)
    shifted = Asset(shift_positions(avatar.splats), shift_positions(avatar.mesh), avatar.skeleton, clips=(clip,))
    clip = replace(clip, blendshape_weights={"shift": np.float32([0, 1, 0])})
    asset = Asset(add_shift(avatar.splats), add_shift(avatar.mesh), avatar.skeleton, clips=(clip,))
    camera = Camera.from_orbit((0, 1, 0), 4, 0, focal_px=100, width=64, height=64)
    for content in ("splats", "mesh"):
        expected = Playback(shifted, ["a"], content).draw(0.05, camera, "cpu").colour
        assert abs(Playback(asset, ["a"], content).draw(0.05, camera, "cpu").colour - expected).mean() < 1e-4
        overridden = Playback(asset, ["a"], content, expression={"shift": 0}).draw(0.05, camera, "cpu").colour
        assert abs(overridden - expected).mean() > 0.01
    with pytest.raises(ToolkitError, match="unknown blendshape 'smile'; expected one of shift"):
        Playback(asset, expression={"smile": 1})
