"""Calibrated multi-view frames as subjects. docs/training.md describes the layout."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import PARENTS, pose_joints
from toolkit.datasets.examples.subject import GroundTruthRenderer, GroundTruthView
from toolkit.datasets.sampling import RandomSampler
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import resample_to_camera
from toolkit.pipeline.diffusion.scene import Scene
from toolkit.pipeline.fit import BodyFit, fit_body, orient_front_view
from toolkit.pipeline.preprocess import Observation, preprocess_photo

CAMERAS_FILE = "cameras.json"
_MIN_CAMERA_COUNT = 4
_FOCAL_TOLERANCE = 0.002  # relative difference between the x and y focal lengths


@dataclass(frozen=True)
class CaptureSubject:
    """One frame of a take. Another frame, if there is one, gives the second pose."""

    frame: Path
    other_frames: tuple[Path, ...]
    cameras: dict[str, Camera]
    front: str  # the name of the camera that gives the photo

    @property
    def photo(self) -> bytes:
        return _find_image(self.frame, self.front).read_bytes()

    def iterate_poses(self, source: Scene, rng: RandomSampler) -> Iterator[tuple[Scene, GroundTruthRenderer]]:
        fit_to_stage = self._compute_fit_to_stage(self.frame, source.observation, source.fit)
        yield source, partial(self._resample_view, self.frame, source, fit_to_stage)
        if not self.other_frames:
            return
        frame = rng.sample_item(self.other_frames)
        observation = orient_front_view(preprocess_photo(_find_image(frame, self.front)))
        fit = fit_body(observation)
        rotations = fit.joint_to_world[:, :3, :3]
        pose = np.concatenate([rotations[:1], rotations[PARENTS[1:]].mT @ rotations[1:]])
        joint_to_world = pose_joints(source.fit.bind_to_world, pose)
        joint_to_world[:, :3, 3] += fit.joint_to_world[0, :3, 3] - joint_to_world[0, :3, 3]
        target = Scene(source.draft, source.fit, source.observation, joint_to_world)
        yield target, partial(self._resample_view, frame, target, self._compute_fit_to_stage(frame, observation, fit))

    def _compute_fit_to_stage(self, frame: Path, observation: Observation, fit: BodyFit) -> np.ndarray:
        """Return the similarity [4, 4] that keeps the front view, with the body at its triangulated depth."""
        front = self.cameras[self.front]
        rays = np.array([_compute_centroid_ray(frame, name, camera) for name, camera in self.cameras.items()])
        eyes = np.array([camera.position for camera in self.cameras.values()])
        projections = np.eye(3) - rays[:, :, None] * rays[:, None]
        centre = np.linalg.solve(projections.sum(axis=0), np.einsum("nij,nj->i", projections, eyes))
        pelvis = fit.joint_to_world[0, :3, 3]
        pixel = fit.camera.project(pelvis)[0] / observation.crop_scale + observation.crop_origin_xy
        depth = front.project(centre)[1]
        scale = fit.px_per_metre / observation.crop_scale * depth / front.focal_px
        transform = np.eye(4)
        transform[:3, :3] = scale * front.world_to_camera[:3, :3].T @ fit.camera.world_to_camera[:3, :3]
        transform[:3, 3] = front.unproject(pixel, depth) - transform[:3, :3] @ pelvis
        return transform

    def _resample_view(
        self, frame: Path, scene: Scene, fit_to_stage: np.ndarray, part: str, target: Camera
    ) -> GroundTruthView:
        cameras = {n: scene.orbit.camera_from_world(c.change_frame(fit_to_stage)) for n, c in self.cameras.items()}
        name = max(cameras, key=lambda name: normalise_vectors(cameras[name].position) @ target.position)
        rgba = _read_rgba(frame, name, cameras[name]).astype(np.float32)
        rgba[..., :3] = (255 - rgba[..., :3]) * rgba[..., 3:] / 255
        crop = scene.orbit.crop_camera(cameras[name], part, target.width)
        image = (resample_to_camera(crop, rgba, cameras[name]) + 0.5).astype(np.uint8)
        image[..., :3] = 255 - image[..., :3]
        return GroundTruthView(crop, image, None)


def load_capture_subject(frame: Path) -> CaptureSubject:
    cameras, front = read_cameras(frame.parent / CAMERAS_FILE)
    return CaptureSubject(frame, tuple(other for other in list_frames(frame.parent) if other != frame), cameras, front)


def list_frames(take: Path) -> list[Path]:
    return [path for path in sorted(take.iterdir()) if path.is_dir() and not path.name.startswith(".")]


@cache
def read_cameras(path: Path) -> tuple[dict[str, Camera], str]:
    """Return a take's cameras by name, and the front camera's name. Raises ToolkitError if the file is invalid."""
    try:
        values = json.loads(path.read_bytes())
        cameras = {name: _parse_camera(entry) for name, entry in values["cameras"].items()}
        if len(cameras) < _MIN_CAMERA_COUNT:
            raise ValueError(f"it has {len(cameras)} cameras; expected at least {_MIN_CAMERA_COUNT}")
        if values["front"] not in cameras:
            raise ValueError(f"front is {values['front']!r}; expected one of {', '.join(cameras)}")
        return cameras, values["front"]
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ToolkitError(f"cannot use {path}: {'it lacks ' * isinstance(error, KeyError)}{error}") from error


def _parse_camera(entry: dict[str, list[float]]) -> Camera:
    intrinsics = np.array(entry["K"], float)
    world_to_camera = np.array(entry["world_to_camera"], float)
    if (shapes := (intrinsics.shape, world_to_camera.shape)) != ((3, 3), (4, 4)):
        raise ValueError(f"K and world_to_camera have shapes {shapes}; expected ((3, 3), (4, 4))")
    focal_x, focal_y = intrinsics.diagonal()[:2]
    if not abs(focal_y / focal_x - 1) < _FOCAL_TOLERANCE:
        raise ValueError(f"K has focal lengths {focal_x:g} and {focal_y:g}; undistort the images with one focal length")
    principal_xy = intrinsics[0, 2] + 0.5, intrinsics[1, 2] + 0.5  # OpenCV puts the first pixel's centre at 0
    width, height = entry["size"]
    return Camera(world_to_camera, focal_x, principal_xy, int(width), int(height))


def _find_image(frame: Path, camera_name: str) -> Path:
    for path in frame.iterdir():
        if path.stem == camera_name:
            return path
    raise ToolkitError(f"{frame} has no image from the camera {camera_name}")


def _read_rgba(frame: Path, camera_name: str, camera: Camera) -> np.ndarray:
    with Image.open(path := _find_image(frame, camera_name)) as image:
        if not image.has_transparency_data or image.size != (camera.width, camera.height):
            raise ToolkitError(f"{path} must be {camera.width} x {camera.height}, with the person's matte as its alpha")
        return np.asarray(image.convert("RGBA"))


def _compute_centroid_ray(frame: Path, camera_name: str, camera: Camera) -> np.ndarray:
    rows, columns = np.nonzero(_read_rgba(frame, camera_name, camera)[..., 3] > 127)
    if not len(rows):
        raise ToolkitError(f"the matte of the camera {camera_name} in {frame} is empty")
    centroid = np.array([columns.mean(), rows.mean()]) + 0.5
    return normalise_vectors(camera.unproject(centroid, np.array(1.0)) - camera.position)
