"""Assembles the asset: sharpened splats, the mesh and the skeleton, at the requested height and in a bind pose."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Asset, Mesh, Skeleton, Splats
from exporters.skinning import compute_skinning_matrices, pose_asset, transform_points
from exporters.threads import run_concurrently
from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_NAMES, PARENTS, pose_joints
from toolkit.geometry.camera import Camera
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.postprocess.garment_edges import GarmentRelief
from toolkit.pipeline.postprocess.matte_alignment import align_splats_to_matte
from toolkit.pipeline.postprocess.sharpening import sharpen_splats
from toolkit.pipeline.preprocess.observation import Observation
from toolkit.pipeline.texture import CoarseAvatar


@dataclass(frozen=True)
class RiggedAvatar:
    asset: Asset  # on the native skeleton
    body_vertices: np.ndarray  # [V, 3], the unclothed body inside it
    submesh_ids: np.ndarray  # [mesh vertices] of SubmeshId
    body_indices: np.ndarray  # [mesh vertices], the nearest vertex of the surface, whose first are the body's

    def bind_in_pose(self, pose: np.ndarray) -> Self:
        """Rebind with the local rotations `pose` [52, 3, 3], and the lowest vertex on y = 0."""
        assert self.asset.skeleton is not None
        return self.bind_on_ground(pose_joints(self.asset.skeleton.joint_to_world, pose))

    def bind_on_ground(self, joint_to_world: np.ndarray) -> Self:
        """Rebind at `joint_to_world` [52, 4, 4], translated vertically to put the lowest vertex on y = 0."""
        mesh = self.asset.mesh
        assert mesh is not None and mesh.skin is not None and self.asset.skeleton is not None
        world_to_bind = np.linalg.inv(self.asset.skeleton.joint_to_world)
        posed = transform_points(compute_skinning_matrices(mesh.skin, joint_to_world @ world_to_bind), mesh.positions)
        grounded = joint_to_world.copy()
        grounded[:, 1, 3] -= posed[:, 1].min()
        body_matrices = compute_skinning_matrices(load_body().skin, grounded @ world_to_bind)
        body_vertices = transform_points(body_matrices, self.body_vertices)
        return replace(self, asset=pose_asset(self.asset, grounded), body_vertices=body_vertices)


@dataclass(frozen=True)
class PostprocessResult:
    at_rest: RiggedAvatar  # in the A-pose
    build_matched: Callable[[], RiggedAvatar]  # deferred, since an avatar in the A-pose does not need it
    photo_joint_to_world: np.ndarray  # [52, 4, 4], the photo's pose
    camera: Camera  # the photo's, in the space of `photo_joint_to_world`

    @cached_property
    def matched(self) -> RiggedAvatar:
        """Also in the A-pose, with the clothes shaped as in the photo."""
        return self.build_matched()

    @cached_property
    def in_photo_pose(self) -> RiggedAvatar:
        return self.matched.bind_on_ground(self.photo_joint_to_world)

    @property
    def photo_camera(self) -> Camera:
        """The photo's camera, in the space of `in_photo_pose`."""
        skeleton = self.in_photo_pose.asset.skeleton
        assert skeleton is not None
        grounded_to_photo = self.photo_joint_to_world[0] @ np.linalg.inv(skeleton.joint_to_world[0])
        return replace(self.camera, world_to_camera=self.camera.world_to_camera @ grounded_to_photo)


def postprocess_avatar(
    avatar: CoarseAvatar,
    observation: Observation,
    fit: BodyFit,
    *,
    height: float | None,
) -> PostprocessResult:
    """Sharpen the splats against the photo, and rig the avatar with its soles on y = 0.

    Args:
        height: Metres from the soles to the top of the hair. None keeps the fitted body's scale.
    """
    matched_relief = GarmentRelief.from_garments(avatar.matched_surface, avatar.garments)

    def sharpen_matched_splats() -> Splats:
        displaced = matched_relief.displace_splats(avatar.matched_splats, avatar.splat_points)
        return sharpen_splats(displaced, avatar.splat_visibility, observation, fit)

    def build_rest_avatar() -> tuple[_Rigger, RiggedAvatar]:
        relief = GarmentRelief.from_garments(avatar.surface, avatar.garments)
        mesh = relief.build_mesh(avatar.texture)
        heights = mesh.positions[:, 1]
        scale = np.float32(1 if height is None else height / np.ptp(heights))
        rigger = _Rigger(avatar, fit, np.array([0, heights.min(), 0], np.float32), scale)
        return rigger, rigger.rig_avatar(
            avatar.surface, mesh, relief.displace_splats(avatar.splats, avatar.splat_points)
        )

    sharpened, (rigger, at_rest) = run_concurrently(sharpen_matched_splats, build_rest_avatar)
    asset = replace(at_rest.asset, splats=replace(at_rest.asset.splats, colours=sharpened.colours))
    camera_to_world = rigger.rescale_transforms(np.linalg.inv(fit.camera.world_to_camera))
    return PostprocessResult(
        at_rest=replace(at_rest, asset=asset),
        build_matched=partial(rigger.rig_matched_avatar, matched_relief, sharpened, observation),
        photo_joint_to_world=rigger.rescale_transforms(fit.joint_to_world),
        camera=replace(fit.camera, world_to_camera=np.linalg.inv(camera_to_world)),
    )


@dataclass(frozen=True)
class _Rigger:
    """Assembles assets in the output's space, which is the fit's, translated by -`origin` and then scaled."""

    avatar: CoarseAvatar
    fit: BodyFit
    origin: np.ndarray  # [3]
    scale: np.float32

    def rescale_points(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) * self.scale

    def rescale_transforms(self, transforms: np.ndarray) -> np.ndarray:
        transforms = transforms.copy()
        transforms[..., :3, 3] = self.rescale_points(transforms[..., :3, 3])
        return transforms

    def rig_avatar(self, surface: Surface, mesh: Mesh, splats: Splats) -> RiggedAvatar:
        positions = self.rescale_points(splats.positions)
        asset = Asset(
            replace(splats, positions=positions, scales=splats.scales * self.scale, is_quantised=True),
            replace(mesh, positions=self.rescale_points(mesh.positions), **vars(self.avatar.maps)),
            Skeleton(JOINT_NAMES, PARENTS, self.rescale_transforms(self.fit.bind_to_world)),
        )
        uv_to_vertex = np.zeros(len(surface.uvs), int)
        uv_to_vertex[surface.uv_triangles] = surface.triangles
        vertex_indices = uv_to_vertex[KDTree(surface.uvs).query(mesh.uvs)[1]]  # the relief moves positions, not UVs
        body_vertices = self.rescale_points(load_body().compute_vertices(self.fit.shape))
        return RiggedAvatar(asset, body_vertices, surface.submesh_ids[vertex_indices], vertex_indices)

    def rig_matched_avatar(self, relief: GarmentRelief, splats: Splats, observation: Observation) -> RiggedAvatar:
        aligned, mesh = run_concurrently(
            partial(align_splats_to_matte, splats, observation, self.fit),
            partial(relief.build_mesh, self.avatar.texture),
        )
        return self.rig_avatar(relief.surface, mesh, aligned)
