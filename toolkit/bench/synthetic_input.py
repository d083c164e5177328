"""A build's two sampling loops on a textured ellipsoid, so that timing them needs no photo."""

from collections.abc import Callable, Sequence

import numpy as np

from exporters.asset import Splats
from exporters.vectors import normalise_vectors
from toolkit.geometry.camera import Camera
from toolkit.models.arrays import Array, ArrayConverter
from toolkit.models.config import ModelConfig
from toolkit.models.model import Model
from toolkit.options import LOCAL_PARTS
from toolkit.pipeline.diffusion import scene
from toolkit.pipeline.diffusion.gaussians import create_decoder
from toolkit.pipeline.diffusion.orbit import AZIMUTHS, FOCAL_IN_WIDTHS, PARTS, RADIUS
from toolkit.pipeline.diffusion.rendering import render_rgba_views
from toolkit.pipeline.diffusion.sampler import COARSE, LOCAL, DenoisingTask, denoise_views, sample_noise
from toolkit.pipeline.diffusion.views import Views
from toolkit.splats import render
from toolkit.splats.packed import pack_gaussians

_RADII = np.array([0.2, 0.59, 0.12], np.float32)  # about a person's size in orbit space


def make_sampling_loop(model: Model, splat_count: int) -> Callable[[], list[Array]]:
    """Prepare the views, and return a function that gives the model's maps of the full body and of the local parts."""
    coarse_tasks = create_tasks(model.config, ["full"], splat_count, model.to_array)
    local_tasks = create_tasks(model.config, LOCAL_PARTS, splat_count, model.to_array)
    return lambda: [denoise_views(model, coarse_tasks, COARSE), denoise_views(model, local_tasks, LOCAL)]


def create_tasks(
    config: ModelConfig, parts: Sequence[str], splat_count: int, to_array: ArrayConverter
) -> list[DenoisingTask]:
    splats, normals = create_ellipsoid(splat_count)
    rng = np.random.default_rng(0)
    tasks = []
    for part in parts:
        views = create_views(splats, part, config)
        images = None if part == "full" else render_rgba_views(pack_gaussians(splats), views.target_cameras)[:, :3]
        decoder = create_decoder(views, splats, normals, to_array)
        tasks.append(DenoisingTask(views, decoder, sample_noise(config, views, rng), images))
    return tasks


def create_ellipsoid(splat_count: int) -> tuple[Splats, np.ndarray]:
    """Return splats and their normals [N, 3]."""
    directions = normalise_vectors(np.random.default_rng(0).standard_normal((splat_count, 3), np.float32))
    ones = np.ones((splat_count, 4), np.float32)
    scales = 0.8 / splat_count**0.5 * ones[:, :3]
    splats = Splats(directions * _RADII, ones / 2, scales, 0.9 * ones[:, 0], 0.4 + 0.25 * np.sin(14 * directions))
    return splats, normalise_vectors(directions / _RADII)


def create_views(splats: Splats, part: str, config: ModelConfig) -> Views:
    size = config.view_size
    focal_px = FOCAL_IN_WIDTHS * size / PARTS[part].scale
    cameras = tuple(
        Camera.from_orbit((0, 0, 0), RADIUS, azimuth, focal_px=focal_px, width=size, height=size)
        for azimuth in (AZIMUTHS[0], *AZIMUTHS)
    )
    maps = np.full((len(cameras), size, size, scene.CONDITION_MAP_CHANNELS), 0.5, np.float32)
    depths = np.zeros(maps.shape[:3], np.float16)
    for index, camera in enumerate(cameras):
        rendering = render(splats, camera, device="cpu")
        for channels in (scene.COLOUR, scene.PROJECTED_PHOTO):
            maps[index, ..., channels] = rendering.colour + 1 - rendering.alpha[..., None]
        maps[index, ..., scene.ALPHA] = rendering.alpha
        depths[index] = (rendering.depth - RADIUS) * rendering.alpha
    pixels = (255 * maps.clip(0, 1)).astype(np.uint8)
    optional_maps = (pixels, depths) if config.needs_condition_maps else (None, None)
    return Views(cameras, pixels[0, ..., scene.COLOUR], pixels[..., scene.ALPHA] // 128, *optional_maps)
