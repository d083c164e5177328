from dataclasses import replace

import numpy as np
import pytest

from exporters.asset import Mesh
from exporters.meshes import compute_vertex_normals
from exporters.skinning import select_top_influences
from tests.body.fixtures import create_avatar
from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX, get_a_pose
from toolkit.pipeline.geometry.atlas import BODY_UV_SCALE
from toolkit.pipeline.geometry.surface import SubmeshId
from toolkit.pipeline.postprocess.stage import RiggedAvatar
from toolkit.pipeline.rig import build_full_rig


def create_sheet(heights, radii, angles):
    """A grid around the vertical axis: vertices [V, 3] and triangles [F, 3]."""
    x, z = np.outer(radii, np.sin(angles)), np.outer(radii, np.cos(angles))
    grid = np.arange(x.size).reshape(x.shape)
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    vertices = np.stack(np.broadcast_arrays(x, heights[:, None], z), axis=-1)
    return vertices.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


@pytest.fixture(scope="session")
def body_avatar():
    """The mean body in an ankle-length skirt, with long hair behind. There is a splat on every vertex."""
    body = load_body()
    body_indices = np.zeros(len(body.uvs), int)
    body_indices[body.uv_triangles] = body.triangles
    skirt = create_sheet(np.linspace(0.98, 0.15, 30), np.linspace(0.19, 0.25, 30), np.linspace(0, 2 * np.pi, 49))
    hair = create_sheet(np.linspace(1.62, 1.25, 12), np.linspace(0.11, 0.17, 12), np.linspace(2.4, 3.9, 9))
    counts = [len(body_indices), len(skirt[0]), len(hair[0])]
    positions = np.vstack([body.vertices[body_indices], skirt[0], hair[0]]).astype(np.float32)
    triangles = np.vstack([body.uv_triangles, skirt[1] + counts[0], hair[1] + sum(counts[:2])]).astype(np.int32)
    rigid_weights = np.eye(52)[[JOINT_INDEX["Hips"], JOINT_INDEX["Head"]]].repeat(counts[1:], axis=0)
    skin = select_top_influences(np.vstack([body.skin.to_dense(52)[body_indices], rigid_weights]))
    uvs = np.pad(body.uvs * BODY_UV_SCALE, ((0, sum(counts[1:])), (0, 0))).astype(np.float32)
    normals = compute_vertex_normals(positions, triangles).astype(np.float32)
    mesh = Mesh(positions, normals, uvs, triangles, np.full((256, 256, 3), (200, 150, 120), np.uint8), skin)
    asset = create_avatar(get_a_pose(), points=positions, skin=skin)
    asset = replace(asset, mesh=mesh, splats=replace(asset.splats, scales=asset.splats.scales / 4))
    submesh_ids = np.repeat([SubmeshId.BODY, SubmeshId.SKIRT, SubmeshId.LONG_HAIR], counts)
    return RiggedAvatar(asset, body.vertices, submesh_ids, np.pad(body_indices, (0, sum(counts[1:]))))


@pytest.fixture(scope="session")
def full_asset(body_avatar):
    return build_full_rig(body_avatar, 2000)
