"""A generated avatar, asymmetric in shape, colour and rig, so that a reflection or an axis swap is detected."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exporters.asset import Asset, Clip, Collider, Mesh, Skeleton, Splats, SpringChain
from exporters.blendshapes import create_blendshape
from exporters.gaussians import decompose_factors
from exporters.skinning import get_local_bind_transforms, select_top_influences

NAMES = ("Hips", "Spine", "LeftArm", "LeftHand", "RightArm")
PARENTS = np.array([-1, 0, 1, 2, 1])
JOINTS = np.array([[0, 0.5, 0], [0, 1.0, 0.02], [0.2, 1.3, 0], [0.5, 1.2, 0.1], [-0.2, 1.25, 0]])
# Open tubes: start, end, radius, and the joints that carry the two ends. The right arm almost touches the torso.
TUBES = (
    ((0, 0.2, 0), (0, 1.5, 0), 0.15, 0, 1),
    ((0.2, 1.3, 0), (0.8, 1.1, 0.2), 0.06, 2, 3),
    ((-0.202, 1.25, 0), (-0.202, 0.85, 0), 0.05, 4, 4),
)


def compute_colours(uvs):
    u, v = uvs[..., 0], uvs[..., 1]
    return np.stack([0.1 + 0.8 * u, 0.1 + 0.8 * v, 0.5 + 0.4 * np.sin(9 * u + 5 * v)], axis=-1)


def sample_tubes(along, around):
    """Return positions, frames (along, around, normal), UVs and skin, at the same parameters [N] on each tube."""
    positions, frames, uvs, weights = [], [], [], []
    for index, (start, end, radius, first, last) in enumerate(TUBES):
        axis = np.subtract(end, start)
        side = np.cross(axis, (0, 0, 1))
        side /= np.linalg.norm(side)
        angles = 2 * np.pi * (around % 1)[:, None]
        normals = np.cos(angles) * side + np.sin(angles) * np.cross(side, axis) / np.linalg.norm(axis)
        positions.append(start + along[:, None] * axis + radius * normals)
        sideways = 2 * np.pi * radius * np.cross(normals, axis) / np.linalg.norm(axis)
        frames.append(np.stack([np.broadcast_to(axis, normals.shape), sideways, normals], axis=2))
        uvs.append(np.stack([(index + 0.05 + 0.9 * around) / len(TUBES), 0.05 + 0.9 * along], axis=1))
        dense = np.zeros((len(along), len(NAMES)))
        dense[:, last] = np.clip(3 * along - 1, 0, 1)
        dense[:, first] += 1 - dense[:, last]
        weights.append(dense)
    positions, frames, uvs = (np.concatenate(part).astype(np.float32) for part in (positions, frames, uvs))
    return positions, frames, uvs, select_top_influences(np.concatenate(weights))


def build_avatar(splat_side=40, mesh_side=16, texture_size=(64, 96)):
    steps = (np.arange(splat_side) + 0.5) / splat_side
    positions, frames, uvs, skin = sample_tubes(np.repeat(steps, splat_side), np.tile(steps, splat_side))
    rotations, scales = decompose_factors(frames * (0.65 / splat_side, 0.65 / splat_side, 2e-4))
    opacities = np.random.default_rng(0).uniform(0.9, 1, len(positions)).astype(np.float32)
    splats = Splats(positions, rotations, scales, opacities, compute_colours(uvs), skin)

    side = mesh_side + 1
    steps = np.linspace(0, 1, side)
    positions, frames, uvs, skin = sample_tubes(np.repeat(steps, side), np.tile(steps, side))
    corners = np.arange(len(positions)).reshape(len(TUBES), side, side)[:, :-1, :-1].reshape(-1, 1, 1)
    triangles = (corners + np.array([[0, side, 1], [1, side, side + 1]])).reshape(-1, 3).astype(np.int32)
    texels = np.stack(np.meshgrid(*((np.arange(size) + 0.5) / size for size in texture_size[::-1])), axis=-1)
    mesh = Mesh(
        positions, frames[:, :, 2].copy(), uvs, triangles, (compute_colours(texels) * 255).astype(np.uint8), skin
    )

    joint_to_world = np.tile(np.eye(4), (len(NAMES), 1, 1))
    joint_to_world[:, :3, :3] = Rotation.random(len(NAMES), rng=1).as_matrix()
    joint_to_world[:, :3, 3] = JOINTS
    metadata = {"photo": 'Zoë\'s "best" @shot@.jpg', "height": 1.5, "notes": [], "fit": {"mask": None}}
    return Asset(splats, mesh, Skeleton(NAMES, PARENTS, joint_to_world), metadata)


def create_random_clip(skeleton, name, frames_per_second, frame_count):
    bind = get_local_bind_transforms(skeleton)
    rng = np.random.default_rng(frame_count)
    vectors = rng.normal(0, 0.3, (frame_count, len(bind), 3)).cumsum(axis=0).reshape(-1, 3)
    rotations = Rotation.from_matrix(np.tile(bind[:, :3, :3], (frame_count, 1, 1))) * Rotation.from_rotvec(vectors)
    translations = np.tile(bind[:, :3, 3], (frame_count, 1, 1))
    translations[:, 0] += rng.normal(0, 0.1, (frame_count, 3))
    wxyz = rotations.as_quat(scalar_first=True).reshape(frame_count, -1, 4)
    return Clip(name, frames_per_second, wxyz.astype(np.float32), translations.astype(np.float32))


@pytest.fixture(scope="session")
def animated_avatar(avatar):
    settings = (('Zoë\'s "jig"/2', 24, 7), ("rest", 29.97, 12), ("still", 30, 1))
    return replace(avatar, clips=tuple(create_random_clip(avatar.skeleton, *values) for values in settings))


@pytest.fixture(scope="session")
def avatar():
    return build_avatar()


@pytest.fixture(scope="session")
def dense_avatar():
    return build_avatar(splat_side=110, mesh_side=32)


@pytest.fixture(scope="session")
def pose(avatar):
    """Joint-to-world transforms [J, 4, 4] with every joint rotated differently."""
    frames = get_local_bind_transforms(avatar.skeleton)
    frames[:, :3, :3] @= Rotation.from_rotvec(np.random.default_rng(2).normal(0, 0.5, (len(NAMES), 3))).as_matrix()
    for joint, parent in enumerate(PARENTS[1:], start=1):
        frames[joint] = frames[parent] @ frames[joint]
    return frames


@pytest.fixture(scope="session")
def run_reader():
    """A function that runs a tool installed by .ci/install-readers and returns its standard output."""
    directory = Path(os.environ.get("TOOLKIT_READERS") or Path.home() / ".cache" / "avatar-toolkit-readers") / "bin"

    def run_tool(name, *arguments):
        if not (directory / name).exists():
            skip_or_fail = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            skip_or_fail(f"needs {name}: run .ci/install-readers")
        process = subprocess.run([directory / name, *map(str, arguments)], capture_output=True, text=True, timeout=300)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_tool


@pytest.fixture(scope="session")
def sh_avatar(avatar):
    """With SH of degree 3."""
    harmonics = np.random.default_rng(3).normal(0, 0.1, (len(avatar.splats), 15, 3)).astype(np.float32)
    return replace(avatar, splats=replace(avatar.splats, harmonics=harmonics))


@pytest.fixture(scope="session")
def full_avatar(animated_avatar):
    """With every map, alpha on the last tube, blendshapes that the first clip plays, and a spring chain."""
    asset = animated_avatar
    rng = np.random.default_rng(5)

    def create_shapes(part, field):
        is_high = part.positions[:, 1:2] > 1.3
        return (
            create_blendshape(
                "jawOpen", position_offsets=is_high * part.positions / 10, **{field: is_high * [0, 0.01, 0]}
            ),
            create_blendshape("empty", position_offsets=0 * part.positions),
            create_blendshape("größe 2", position_offsets=part.positions * (0.1, 0, 0) + 0.01),
        )

    alpha_map = np.full(asset.mesh.texture.shape[:2], 255, np.uint8)
    alpha_map[20:40, 70:90] = rng.integers(0, 256, (20, 20))
    mesh = replace(
        asset.mesh,
        alpha_map=alpha_map,
        normal_map=asset.mesh.texture[::2, ::2] // 4 + np.uint8([96, 96, 190]),
        roughness_map=asset.mesh.texture[::4, ::4, 0].copy(),
        id_map=rng.integers(0, 13, (32, 48), np.uint8),
        blendshapes=create_shapes(asset.mesh, "normal_offsets"),
    )
    splats = replace(asset.splats, has_normals=True, blendshapes=create_shapes(asset.splats, "scale_offsets"))
    weights = {name: rng.random(len(asset.clips[0]), np.float32) for name in ("jawOpen", "größe 2")}
    return replace(
        asset,
        splats=splats,
        mesh=mesh,
        clips=(replace(asset.clips[0], blendshape_weights=weights), *asset.clips[1:]),
        spring_chains=(SpringChain("arm", ("LeftArm", "LeftHand"), 1.5, 0.4, 0.1, 0.02, (0,)),),
        colliders=(Collider("Spine", 0.1, (0, 0, 0), (0, 0.2, 0)),),
    )
