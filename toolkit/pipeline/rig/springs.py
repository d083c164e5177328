"""Spring chains for hanging cloth and long hair, and the body's colliders. Lengths are in metres."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Asset, Collider, Skin, SpringChain
from toolkit.body.rigs.convert import replace_skins
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.surface import SubmeshId
from toolkit.pipeline.rig.skin_edits import append_joints, replace_rows


@dataclass(frozen=True)
class _ChainRing:
    """Chains at equal azimuths around a vertical axis. They start at the mean position of `root_joints`."""

    name: str
    submesh_ids: tuple[SubmeshId, ...]
    root_joints: tuple[str, str]  # the parents of the left and the right chains
    chain_count: int
    segment_length: float
    blend_length: float  # below the roots, over which the chains take over from the body's joints
    stiffness: float
    drag: float
    gravity: float
    radius: float
    rests_on_body: bool  # its colliders shrink to clear the bind pose, or an engine would push it off the body
    capsules: tuple[tuple[str, str, float, float], ...]  # joint, end joint, and the range of the bone that it covers


_LEG_CAPSULES = (
    ("UpLeg", "Leg", 0.2, 0.6),
    ("UpLeg", "Leg", 0.7, 1),
    ("Leg", "Foot", 0, 1),
    ("Foot", "ToeBase", -0.1, 1.5),
)
_SKIRT = _ChainRing(
    name="Skirt",
    submesh_ids=(SubmeshId.SKIRT, SubmeshId.COAT_TAIL),
    root_joints=("LeftUpLeg", "RightUpLeg"),  # so that the cloth follows the legs in an engine without springs
    chain_count=12,
    segment_length=0.2,
    blend_length=0.1,
    stiffness=0.5,
    drag=0.25,
    gravity=0.3,
    radius=0.025,
    rests_on_body=False,
    capsules=tuple(
        (side + joint, side + end, start, stop) for side in SIDES for joint, end, start, stop in _LEG_CAPSULES
    ),
)
_HAIR = _ChainRing(
    name="Hair",
    submesh_ids=(SubmeshId.LONG_HAIR,),
    root_joints=("Head", "Head"),
    chain_count=8,
    segment_length=0.11,
    blend_length=0.05,
    stiffness=0.35,
    drag=0.25,
    gravity=0.15,
    radius=0.01,
    rests_on_body=True,
    capsules=(
        ("Neck", "Head", 0, 1),
        ("Spine2", "Neck", 0, 0.5),
        ("Spine1", "Spine2", 0, 1),
        *((f"{side}Shoulder", f"{side}Arm", 0, 1) for side in SIDES),
    ),
)
_MAX_SEGMENT_COUNT = 4
_MIN_COLLIDER_RADIUS = 0.01
_NEIGHBOUR_COUNT = 8
_RADIUS_PERCENTILE = 60  # of the distances from a capsule's axis to the surface around it
_FOOT_RADIUS_PERCENTILE = 95  # to include the heel


def add_spring_chains(asset: Asset, submesh_ids: np.ndarray) -> Asset:
    """Add chains for the skirt, coat tail and long hair of an A-pose `asset`, given its mesh's `submesh_ids` [V]."""
    for ring in (_SKIRT, _HAIR):
        asset = _add_ring(asset, submesh_ids, ring)
    return asset


def _add_ring(asset: Asset, submesh_ids: np.ndarray, ring: _ChainRing) -> Asset:
    assert asset.skeleton is not None and asset.mesh is not None and asset.mesh.skin is not None
    centre = asset.skeleton.joint_to_world[[JOINT_INDEX[name] for name in ring.root_joints], :3, 3].mean(axis=0)
    is_member = np.isin(submesh_ids, ring.submesh_ids)

    def to_cylindrical(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the azimuth in units of chains, the depth below the roots, and the radius."""
        x, y, z = (points - centre).T
        return (np.arctan2(x, z) / (2 * np.pi) * ring.chain_count - 0.5) % ring.chain_count, -y, np.hypot(x, z)

    azimuths, depths, radii = to_cylindrical(asset.mesh.positions[is_member])
    if depths.max(initial=0) < ring.segment_length / 2:
        return asset
    segment_count = min(int(np.ceil(depths.max() / ring.segment_length)), _MAX_SEGMENT_COUNT)
    segment_depth = depths.max() / segment_count
    # An open coat, or hair that hangs only at the back, has no chain where it has no surface.
    sectors = np.unique(np.round(azimuths[depths > segment_depth / 2]).astype(int) % ring.chain_count)
    angles = (sectors + 0.5) * 2 * np.pi / ring.chain_count
    levels = np.arange(segment_count + 1)
    tree = KDTree(np.column_stack([azimuths, depths / segment_depth + 1e3]), boxsize=(ring.chain_count, 0))
    neighbours = tree.query(np.stack(np.broadcast_arrays(sectors[:, None], levels + 1e3), axis=-1), _NEIGHBOUR_COUNT)[1]
    chain_radii = np.median(radii[neighbours], axis=-1)  # [C, L]

    surface_indices = np.flatnonzero(submesh_ids != SubmeshId.HAIR_CARDS)  # cards follow what lies beneath them
    surface_tree = KDTree(asset.mesh.positions[surface_indices])
    first_joint = len(asset.skeleton.names)
    heights = np.broadcast_to(-levels * segment_depth, chain_radii.shape)
    points = centre + np.stack(
        [chain_radii * np.sin(angles)[:, None], heights, chain_radii * np.cos(angles)[:, None]], -1
    )
    colliders = [_fit_capsule(asset, submesh_ids, *capsule) for capsule in ring.capsules]
    if ring.rests_on_body:
        colliders = [
            _shrink_capsule(asset, capsule, points[:, 1:].reshape(-1, 3), ring.radius) for capsule in colliders
        ]
    collider_indices = tuple(range(len(asset.colliders), len(asset.colliders) + len(colliders)))
    chains = []
    for index, (angle, positions) in enumerate(zip(angles, points, strict=True)):
        names = [f"{ring.name}{index}_{level}" for level in levels]
        parents = [ring.root_joints[int(angle > np.pi)], *names[:-1]]
        asset = append_joints(asset, list(zip(names, parents, positions, strict=True)))
        parameters = ring.stiffness, ring.drag, ring.gravity, ring.radius
        chains.append(SpringChain(f"{ring.name}{index}", tuple(names), *parameters, collider_indices))

    def bind_to_chains(positions: np.ndarray, skin: Skin) -> Skin:
        """Weights are bilinear between two chains and the midpoints of two segments."""
        rows = np.flatnonzero(positions[:, 1] < centre[1])
        rows = rows[is_member[surface_indices[surface_tree.query(positions[rows])[1]]]]
        azimuths, depths, _ = to_cylindrical(positions[rows])
        offsets = (azimuths[:, None] - sectors + ring.chain_count / 2) % ring.chain_count - ring.chain_count / 2
        chain_weights = (1 - abs(offsets)).clip(0) + 1e-6 * (abs(offsets) == abs(offsets).min(axis=1, keepdims=True))
        level = (depths / segment_depth - 0.5).clip(0, segment_count - 1)
        weights = (chain_weights[:, :, None] * (1 - abs(level[:, None, None] - levels)).clip(0)).reshape(len(rows), -1)
        blend = smoothstep(depths, 0, ring.blend_length)[:, None]
        weights = np.hstack([(1 - blend) * skin.weights[rows], blend * weights / weights.sum(axis=1, keepdims=True)])
        chain_joints = np.broadcast_to(first_joint + np.arange(chain_radii.size), (len(rows), chain_radii.size))
        return replace_rows(skin, rows, np.hstack([skin.joints[rows], chain_joints]), weights)

    asset = replace_skins(asset, bind_to_chains)
    return replace(asset, spring_chains=(*asset.spring_chains, *chains), colliders=(*asset.colliders, *colliders))


def _fit_capsule(
    asset: Asset, submesh_ids: np.ndarray, joint: str, end_joint: str, start: float, stop: float
) -> Collider:
    """Return the capsule between the fractions `start` and `stop` of a bone, as thick as the surface that it skins."""
    assert asset.skeleton is not None and asset.mesh is not None and asset.mesh.skin is not None
    world_to_joint = np.linalg.inv(asset.skeleton.joint_to_world[JOINT_INDEX[joint]])
    bone = (world_to_joint @ asset.skeleton.joint_to_world[JOINT_INDEX[end_joint]])[:3, 3]
    is_skinned = (submesh_ids == SubmeshId.BODY) & (asset.mesh.skin.joints[:, :2] == JOINT_INDEX[joint]).any(axis=1)
    points = asset.mesh.positions[is_skinned] @ world_to_joint[:3, :3].T + world_to_joint[:3, 3]
    fractions = points @ bone / (bone @ bone)
    distances = np.linalg.norm(points - np.outer(fractions, bone), axis=1)
    is_beside = (start <= fractions) & (fractions <= stop)
    percentile = _FOOT_RADIUS_PERCENTILE if joint.endswith("Foot") else _RADIUS_PERCENTILE
    radius = float(np.percentile(distances[is_beside] if is_beside.any() else distances, percentile))
    return Collider(joint, radius, tuple((start * bone).tolist()), tuple((stop * bone).tolist()))


def _shrink_capsule(asset: Asset, capsule: Collider, points: np.ndarray, clearance: float) -> Collider:
    """Return `capsule`, thin enough to stay `clearance` from the world `points` [N, 3]."""
    assert asset.skeleton is not None
    joint_to_world = asset.skeleton.joint_to_world[JOINT_INDEX[capsule.joint]]
    axis = np.linspace(capsule.start, capsule.end, 16) @ joint_to_world[:3, :3].T + joint_to_world[:3, 3]
    free_radius = KDTree(points).query(axis)[0].min() - clearance
    return replace(capsule, radius=float(np.clip(free_radius, _MIN_COLLIDER_RADIUS, capsule.radius)))
