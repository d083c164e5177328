"""Joint diffusion: predict clean views, generate splats from them, and step from the splats' renders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from exporters.threads import run_concurrently
from toolkit.models.arrays import Array, downsample_maps, get_namespace
from toolkit.models.config import TIMESTEP_COUNT, ModelConfig
from toolkit.models.model import Model, Network
from toolkit.models.schedule import NoiseSchedule
from toolkit.pipeline.diffusion.conditions import Conditions
from toolkit.pipeline.diffusion.gaussians import GaussianDecoder
from toolkit.pipeline.diffusion.views import Views


@dataclass(frozen=True)
class TimestepRange:
    """Denoising starts at `start`. Steps with joint_above < t <= joint_until are joint steps (appendix A)."""

    start: int
    joint_above: int
    joint_until: int

    def list_timesteps(self, config: ModelConfig) -> list[int]:
        return [timestep for timestep in NoiseSchedule.from_config(config).timesteps if timestep <= self.start]


COARSE = TimestepRange(TIMESTEP_COUNT, 500, 900)
LOCAL = TimestepRange(500, 350, 500)  # SDEdit at strength 0.5


@dataclass(frozen=True)
class DenoisingTask:
    """One part of one photo. Tasks can share a batch if they have the same number of views."""

    views: Views
    decoder: GaussianDecoder
    noise: np.ndarray  # [K, C, h, w], for the target views
    initial_images: np.ndarray | None  # [K, 3, H, W] to edit, if the range starts below pure noise


class Sampler(Protocol):
    """Runs `denoise_views` with one model, which may be in another process."""

    @property
    def config(self) -> ModelConfig: ...

    @property
    def backend(self) -> str: ...

    def to_array(self, values: np.ndarray) -> Array:
        """Return `values` in the array type of the decoders that it takes and of the maps that it returns."""

    def denoise_views(
        self, tasks: Sequence[DenoisingTask], timestep_range: TimestepRange, on_step: Callable[[], object]
    ) -> Array: ...


class LocalSampler:
    def __init__(self, model: Model) -> None:
        self.config = model.config
        self.backend = model.backend
        self.to_array = model.to_array
        self._model = model

    def denoise_views(
        self, tasks: Sequence[DenoisingTask], timestep_range: TimestepRange, on_step: Callable[[], object]
    ) -> Array:
        """NumPy is single-threaded and fastest within the CPU's caches, so its tasks run apart and concurrently."""
        if self._model.torch_device is not None:
            return denoise_views(self._model, tasks, timestep_range, on_step)
        first, *others = (partial(denoise_views, self._model, [task], timestep_range) for task in tasks)
        return np.concatenate(run_concurrently(partial(first, on_step), *others))


def sample_noise(config: ModelConfig, views: Views, rng: np.random.Generator) -> np.ndarray:
    shape = len(views.target_cameras), config.latent_channels, config.latent_size, config.latent_size
    return rng.standard_normal(shape, np.float32)


def denoise_views(
    model: Model,
    tasks: Sequence[DenoisingTask],
    timestep_range: TimestepRange,
    on_step: Callable[[], object] = lambda: None,
) -> Array:
    """Run DDIM over the target views, and return the generator's maps [B, V, C, H, W] at the last step."""
    sampling = model.config.sampling
    schedule = NoiseSchedule.from_config(model.config)
    timesteps = timestep_range.list_timesteps(model.config)
    conditions = Conditions.from_views([task.views for task in tasks], model)
    photo = apply_per_view(model.encode, conditions.photo)
    xp = get_namespace(photo)
    noisy = sampling.temperature * model.to_array(np.array([task.noise for task in tasks]))
    if tasks[0].initial_images is not None:
        initial_images = model.to_array(np.array([task.initial_images for task in tasks], np.float32))
        noisy = schedule.add_noise(apply_per_view(model.encode, initial_images), noisy, timesteps[0])
    # With classifier-free guidance, the second half of the batch has no photo.
    branches = [photo] if sampling.guidance == 1 else [photo, xp.zeros_like(photo)]
    input_latents = xp.concat(branches)
    unet_conditions = xp.concat([conditions.unet] * 2) if len(branches) > 1 else conditions.unet
    joint_timesteps = [
        each for each in timesteps[:-1] if timestep_range.joint_above < each <= timestep_range.joint_until
    ]
    renderers = [task.decoder.create_renderer(task.views) for task in tasks if joint_timesteps]

    for timestep in timesteps:
        batch_timesteps = xp.full((len(input_latents),), timestep, dtype=xp.int64, device=photo.device)
        latents = xp.concat([input_latents, xp.concat([noisy] * len(branches))], axis=1)
        prediction = model.unet(latents, unet_conditions, batch_timesteps)[:, 1:]
        if len(branches) > 1:
            unconditional = prediction[len(tasks) :]
            prediction = unconditional + sampling.guidance * (prediction[: len(tasks)] - unconditional)
        clean = schedule.predict_clean(prediction, noisy, timestep)
        is_last = timestep == timesteps[-1]
        if is_last or timestep in joint_timesteps:
            maps = run_generator(model, conditions, clean, noisy, batch_timesteps[: len(tasks)])
            if not is_last:
                renders = [render(part_maps) for render, part_maps in zip(renderers, maps, strict=True)]
                clean = apply_per_view(model.encode, xp.stack(renders))
        if not is_last:
            noisy = schedule.step(clean, noisy, timestep)
        on_step()
    return maps


def run_generator(model: Model, conditions: Conditions, clean: Array, noisy: Array, timesteps: Array) -> Array:
    """Return the maps of equation 2, from the target views' latents [B, K, C, h, w]."""
    xp = get_namespace(clean)
    factor = model.config.view_size // model.config.generator.size
    targets = (apply_per_view(model.decode, latents).clip(0, 1) for latents in (clean, noisy))
    images = (downsample_maps(xp.concat([conditions.photo, each], axis=1), factor) for each in targets)
    return model.generator(*images, conditions.generator, timesteps)


def apply_per_view(network: Network, views: Array) -> Array:
    """Apply a network of single images to [B, V, ...]."""
    outputs = network(views.reshape(-1, *views.shape[2:]))
    return outputs.reshape(*views.shape[:2], *outputs.shape[1:])
