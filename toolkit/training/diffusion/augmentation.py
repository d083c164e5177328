"""Data augmentation."""

from dataclasses import replace

import cv2
import numpy as np

from toolkit.body.skeleton import BODY_JOINT_COUNT, MIRRORED_JOINT_INDICES
from toolkit.datasets.examples.example import Example
from toolkit.datasets.sampling import RandomSampler
from toolkit.geometry.camera import Camera
from toolkit.pipeline.diffusion import scene
from toolkit.pipeline.diffusion.scene import COLOUR, NORMAL
from toolkit.pipeline.diffusion.views import Views

_MIRRORED_BONE_LABELS = np.append(0, MIRRORED_JOINT_INDICES[:BODY_JOINT_COUNT] + 1).astype(np.uint8)
_VIEW_WEIGHTS = (0.5, 1.0, 2.5, 1.0)  # front, side, back, side
_FLIP_X = np.array([-1, 1, 1], np.float32)
_LOG_GAMMA_STD = 0.2
_CHANNEL_LOG_GAMMA_STD = 0.06
_SATURATION_RANGE = (0.5, 1.25)
_COLOUR_CHANNELS = COLOUR, scene.PROJECTED_PHOTO


def mirror_example(example: Example) -> Example:
    """Return the example reflected in the plane x = 0."""
    views = example.views
    bones = _MIRRORED_BONE_LABELS[views.bones[:, :, ::-1]]
    views = replace(views, cameras=tuple(map(_mirror_camera, views.cameras)), photo=views.photo[:, ::-1], bones=bones)
    if views.condition_maps is not None and views.depths is not None:
        maps = views.condition_maps[:, :, ::-1].copy(order="K")
        maps[..., NORMAL.start] = (256 - maps[..., NORMAL.start].astype(int)).clip(max=255)
        views = replace(views, condition_maps=maps, depths=views.depths[:, :, ::-1])
    if example.splats is not None and example.normals is not None:
        rotations_wxyz = example.splats.rotations_wxyz * np.array([1, 1, -1, -1], np.float32)
        splats = replace(example.splats, positions=example.splats.positions * _FLIP_X, rotations_wxyz=rotations_wxyz)
        example = replace(example, splats=splats, normals=example.normals * _FLIP_X)
    depths = None if example.depths is None else example.depths[:, :, ::-1]
    references = tuple(map(_mirror_camera, example.references))
    return replace(example, views=views, references=references, images=example.images[:, :, ::-1], depths=depths)


def crop_example(example: Example, rng: RandomSampler) -> Example:
    """Return a half-width strip of two target views, most often the back and a side, which costs 30% as much."""
    views = example.views
    weights = np.array(_VIEW_WEIGHTS[-len(views.target_cameras) :])
    targets = np.sort(rng.choice(len(weights), 2, replace=False, p=weights / weights.sum()))
    indices = np.append(0, targets + 1)
    size = len(views.photo)
    left = int(np.clip(rng.normal(size / 4, size / 12), 0, size / 2))
    strip = slice(left, left + size // 2)
    cameras = tuple(views.cameras[index].crop_image(left, 0, size // 2, size) for index in indices)
    maps, depths = (None if a is None else a[:, :, strip][indices] for a in (views.condition_maps, views.depths))
    views = Views(cameras, views.photo[:, strip], views.bones[indices, :, strip], maps, depths)
    true_depths = None if example.depths is None else example.depths[targets, :, strip]
    return Example(views, (), example.images[targets, :, strip], true_depths, None, None)


def jitter_colours(example: Example, rng: RandomSampler) -> Example:
    """Return the example with a random gamma and saturation. White is unchanged."""
    gammas = np.exp(rng.normal(0, _LOG_GAMMA_STD) + rng.normal(0, _CHANNEL_LOG_GAMMA_STD, 3))
    curves = (255 * np.linspace(0, 1, 256)[:, None] ** gammas + 0.5).astype(np.uint8)[None]
    saturation = rng.log_uniform(*_SATURATION_RANGE)
    matrix = saturation * np.eye(3) + (1 - saturation) / 3

    def transform_pixels(pixels: np.ndarray, *channels: slice) -> np.ndarray:
        pixels = pixels.copy(order="K")
        for rgb in channels:
            rows = np.ascontiguousarray(pixels[..., rgb]).reshape(-1, pixels.shape[-2], 3)
            pixels[..., rgb] = cv2.transform(cv2.LUT(rows, curves), matrix).reshape(*pixels.shape[:-1], 3)
        return pixels

    views = example.views
    maps = None if views.condition_maps is None else transform_pixels(views.condition_maps, *_COLOUR_CHANNELS)
    views = replace(views, photo=transform_pixels(views.photo, COLOUR), condition_maps=maps)
    if (splats := example.splats) is not None:
        splats = replace(splats, colours=(splats.colours**gammas @ matrix).clip(0, 1).astype(np.float32))
    return replace(example, views=views, images=transform_pixels(example.images, COLOUR), splats=splats)


def _mirror_camera(camera: Camera) -> Camera:
    flip = np.diag([-1.0, 1, 1, 1])
    principal_xy = camera.width - camera.principal_xy[0], camera.principal_xy[1]
    return replace(camera, world_to_camera=flip @ camera.world_to_camera @ flip, principal_xy=principal_xy)
