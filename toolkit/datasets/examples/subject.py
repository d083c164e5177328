"""A subject: a photo, and ground-truth views of the same person from other cameras."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import cv2
import numpy as np

from toolkit.body.skeleton import get_a_pose, get_t_pose, pose_joints
from toolkit.datasets.character import Character
from toolkit.datasets.examples.alignment import align_to_fitted_skeleton, remove_occluded_hair, repose_character
from toolkit.datasets.people import poses
from toolkit.datasets.rendering import VisibleSurface, rasterise_character
from toolkit.datasets.sampling import RandomSampler
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import downsample_image
from toolkit.pipeline.diffusion.scene import SUPERSAMPLING, Scene

_TARGET_POSE_WEIGHTS = {"a": 7, "t": 1, "stand": 1, "walk": 1}
_EXPOSURE_STRIDE = 6  # pixels
_BLACK_OFFSET = 0.02


@dataclass(frozen=True)
class GroundTruthView:
    camera: Camera  # in orbit space
    image: np.ndarray  # uint8 [H, W, 4]: colour over white, and alpha
    depth: np.ndarray | None  # [H, W], relative to the origin


# Returns the available view that is nearest to a part's camera in orbit space.
GroundTruthRenderer = Callable[[str, Camera], GroundTruthView]


class Subject(Protocol):
    @property
    def photo(self) -> bytes:
        """The contents of an image file."""

    def iterate_poses(self, source: Scene, rng: RandomSampler) -> Iterator[tuple[Scene, GroundTruthRenderer]]:
        """Yield the photo's pose, then a second pose if the subject has one."""


@dataclass(frozen=True)
class MeshSubject:
    photo: bytes
    character: Character  # as photographed
    camera: Camera
    shader: Callable[[VisibleSurface], np.ndarray] = VisibleSurface.sample_albedo  # returns sRGB [N, 3]
    hair_parts: tuple[int, ...] = ()  # indices into the character's parts

    def iterate_poses(self, source: Scene, rng: RandomSampler) -> Iterator[tuple[Scene, GroundTruthRenderer]]:
        aligned = align_to_fitted_skeleton(self.character, self.camera, source)
        aligned = remove_occluded_hair(aligned, self.hair_parts, source)
        gains = self._match_exposure(aligned, source)
        yield source, partial(self._render_view, aligned, gains, source)
        if self.character.joint_to_world is not None:
            bind_to_world = source.fit.bind_to_world
            frames = pose_joints(bind_to_world, _sample_target_pose(bind_to_world, rng))
            target = Scene(source.draft, source.fit, source.observation, frames)
            yield target, partial(self._render_view, repose_character(aligned, source, target), gains, target)

    def _match_exposure(self, aligned: Character, source: Scene) -> np.ndarray:
        """Return the gains [3] that give the shaded character the observation's exposure and white balance."""
        camera = source.fit.camera.scale_image(1 / _EXPOSURE_STRIDE)
        visible = rasterise_character(aligned, camera)
        observed = cv2.resize(source.observation.colour, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
        ratios = (observed.reshape(-1, 3)[visible.pixel] / 255 + _BLACK_OFFSET) / (self.shader(visible) + _BLACK_OFFSET)
        return np.median(ratios, axis=0)

    def _render_view(
        self, character: Character, gains: np.ndarray, scene: Scene, part: str, camera: Camera
    ) -> GroundTruthView:
        visible = rasterise_character(character, scene.orbit.camera_to_world(camera).scale_image(SUPERSAMPLING))
        depths = visible.depth * scene.orbit.scale - camera.world_to_camera[2, 3]
        colours = (gains * (self.shader(visible) + _BLACK_OFFSET) - _BLACK_OFFSET).clip(0, 1)
        samples = np.column_stack([colours - 1, np.ones_like(depths), depths]).astype(np.float32)
        image, depth = np.split(downsample_image(visible.scatter_to_image(samples), SUPERSAMPLING), [4], axis=2)
        pixels = ((image + np.array([1, 1, 1, 0])).clip(0, 1) * 255 + 0.5).astype(np.uint8)
        return GroundTruthView(camera, pixels, depth[..., 0] / image[..., 3].clip(1e-6))


def sample_activity_pose(bind_to_world: np.ndarray, activity: str, rng: RandomSampler) -> np.ndarray:
    return poses.sample_pose(poses.BodyProportions(pose_joints(bind_to_world, get_t_pose())[:, :3, 3]), activity, rng)


def _sample_target_pose(bind_to_world: np.ndarray, rng: RandomSampler) -> np.ndarray:
    name = rng.sample_weighted(_TARGET_POSE_WEIGHTS)
    if name in ("a", "t"):
        return get_a_pose() if name == "a" else get_t_pose()
    return sample_activity_pose(bind_to_world, name, rng)
