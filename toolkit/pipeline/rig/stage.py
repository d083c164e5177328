"""Runs the steps of the full rig."""

import numpy as np

from exporters.asset import Asset
from exporters.skinning import pose_asset
from toolkit.body.rigs.clips import get_native_indices
from toolkit.pipeline.geometry.surface import SubmeshId
from toolkit.pipeline.postprocess.stage import RiggedAvatar
from toolkit.pipeline.rig.face import add_face
from toolkit.pipeline.rig.limbs import add_sockets, add_twist_joints
from toolkit.pipeline.rig.springs import add_spring_chains

_FACE_SPLAT_FRACTION = 0.09
_RIGID_SUBMESHES = (SubmeshId.GLASSES, SubmeshId.LENSES, SubmeshId.HAT_BRIM)


def count_reserved_splats(max_splat_count: int) -> int:
    """Return how many of an avatar's splats the face, the eyes and the mouth interior take."""
    return round(_FACE_SPLAT_FRACTION * max_splat_count)


def build_full_rig(avatar: RiggedAvatar, added_splat_count: int) -> Asset:
    """Return the asset of `avatar`, which is in the A-pose, with the full rig's joints appended to its 52."""
    body_indices = np.where(avatar.submesh_ids == SubmeshId.BODY, avatar.body_indices, -1)
    is_rigid = np.isin(avatar.submesh_ids, _RIGID_SUBMESHES)
    asset = add_twist_joints(add_face(add_sockets(avatar.asset), body_indices, is_rigid, added_splat_count))
    assert asset.mesh is not None
    added_vertex_count = len(asset.mesh.positions) - len(body_indices)
    return add_spring_chains(asset, np.append(avatar.submesh_ids, [SubmeshId.BODY] * added_vertex_count))


def pose_full_rig(asset: Asset, joint_to_world: np.ndarray) -> Asset:
    """Rebind at the native joints' transforms [52, 4, 4]. The appended joints follow their parents."""
    assert asset.skeleton is not None
    bind_pose = asset.skeleton.joint_to_world
    matrices = joint_to_world @ np.linalg.inv(bind_pose[: len(joint_to_world)])
    return pose_asset(asset, matrices[get_native_indices(asset.skeleton)] @ bind_pose)
