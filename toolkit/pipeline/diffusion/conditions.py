"""Views as the networks' inputs, which are computed once before the first step."""

import colorsys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from toolkit.body.skeleton import BODY_JOINT_COUNT
from toolkit.models.arrays import Array, downsample_maps, get_namespace
from toolkit.models.model import Model
from toolkit.pipeline.diffusion.features import compute_draft_features
from toolkit.pipeline.diffusion.rays import compute_plucker_map, compute_sinusoidal_map
from toolkit.pipeline.diffusion.views import Views

# The background is black. Golden-ratio hues separate adjacent bones, and left from right. Weights depend on these.
_BONE_COLOURS = np.array(
    [(0, 0, 0)]
    + [colorsys.hsv_to_rgb(n * 0.618034 % 1, 1 - n % 2 / 3, 1 - n % 3 / 5) for n in range(BODY_JOINT_COUNT)],
    np.float32,
)


@dataclass(frozen=True)
class Conditions:
    """For B sets of V views, with the input view first."""

    photo: Array  # [B, 1, 3, H, W] in [0, 1]
    unet: Array  # [B, V, C, h, w]
    generator: Array  # [B, V, C, g, g]

    @classmethod
    def from_views(cls, batch: Sequence[Views], model: Model) -> Self:
        config = model.config
        vectors = [[camera.as_vector() for camera in views.cameras] for views in batch]
        cameras = model.to_array(np.array(vectors, np.float32))
        xp = get_namespace(cameras)
        poses = xp.moveaxis(model.to_array(np.array([_BONE_COLOURS.take(v.bones, axis=0) for v in batch])), -1, 2)
        photo = convert_images(np.array([views.photo[None] for views in batch]), model)
        features: list[Array] = []
        if config.needs_condition_maps:
            planes = np.array([np.moveaxis(cast(np.ndarray, views.condition_maps), 3, 1) for views in batch])
            maps = convert_images(np.moveaxis(planes, 2, 4), model)  # in planar memory, which needs no further copy
            depths = xp.astype(model.to_array(np.array([views.depths for views in batch])), xp.float32)
            focal_in_heights = cameras[..., 16] / cameras[..., 20]
            features = compute_draft_features(maps, depths * focal_in_heights[..., None, None])
        height, width = photo.shape[-2:]

        def concatenate_maps(compute_ray_map: Callable[[Array, tuple[int, int]], Array], row_count: int) -> Array:
            ray_map = compute_ray_map(cameras, (row_count, row_count * width // height))
            input_view_mask = xp.zeros_like(ray_map[:, :, :1])
            input_view_mask[:, 0] = 1
            return xp.concat([*features, ray_map, downsample_maps(poses, height // row_count), input_view_mask], axis=2)

        unet_conditions = concatenate_maps(compute_sinusoidal_map, config.latent_size)
        return cls(photo, unet_conditions, concatenate_maps(compute_plucker_map, config.generator_condition_size))


def convert_images(pixels: np.ndarray, model: Model) -> Array:
    """Return uint8 [..., H, W, C] as the model's float32 [..., C, H, W] in [0, 1]."""
    planes = model.to_array(np.ascontiguousarray(np.moveaxis(pixels, -1, -3)))
    xp = get_namespace(planes)
    images = xp.astype(planes, xp.float32)
    images /= 255
    return images
