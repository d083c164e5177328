"""The noise schedule, and deterministic DDIM (Song et al., 2021) on NumPy arrays or torch tensors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from toolkit.models.arrays import Array, create_array_like
from toolkit.models.config import TIMESTEP_COUNT, ModelConfig


@dataclass(frozen=True)
class NoiseSchedule:
    alphas_cumprod: np.ndarray  # [TIMESTEP_COUNT]
    timesteps: list[int]  # for sampling, in descending order
    prediction_type: str

    @classmethod
    def from_config(cls, config: ModelConfig) -> Self:
        """`config.scheduler` has the meaning of diffusers' DDIMScheduler arguments."""
        settings = config.scheduler
        betas = np.linspace(settings["beta_start"] ** 0.5, settings["beta_end"] ** 0.5, TIMESTEP_COUNT) ** 2
        roots = np.cumprod(1 - betas) ** 0.5
        if settings.get("rescale_betas_zero_snr"):
            roots = (roots - roots[-1]) * roots[0] / (roots[0] - roots[-1])
        steps = config.sampling.steps
        if settings.get("timestep_spacing") == "trailing":
            timesteps = np.rint(TIMESTEP_COUNT - np.arange(steps) * (TIMESTEP_COUNT / steps)).astype(int) - 1
        else:
            timesteps = np.arange(steps)[::-1] * (TIMESTEP_COUNT // steps) + settings.get("steps_offset", 0)
        return cls(roots**2, timesteps.tolist(), config.prediction_type)

    def add_noise(self, clean: Array, noise: Array, timesteps: int | np.ndarray) -> Array:
        """Return the noisy latents [B, ...] at one timestep, or at one for each item."""
        signal_scale, noise_scale = self._get_scales(timesteps, clean)
        return signal_scale * clean + noise_scale * noise

    def predict_clean(self, prediction: Array, noisy: Array, timesteps: int | np.ndarray) -> Array:
        """Return the clean latents that the U-Net's `prediction` implies."""
        if self.prediction_type == "sample":
            return prediction
        signal_scale, noise_scale = self._get_scales(timesteps, noisy)
        return (noisy - noise_scale * prediction) / signal_scale

    def step(self, clean: Array, noisy: Array, timestep: int) -> Array:
        """Return the noisy latents one step later (DDIM's equation 12). `timestep` must not be the last."""
        signal_scale, noise_scale = self._get_scales(timestep, noisy)
        noise = (noisy - signal_scale * clean) / noise_scale
        return self.add_noise(clean, noise, timestep - TIMESTEP_COUNT // len(self.timesteps))

    def _get_scales(self, timesteps: int | np.ndarray, reference: Array) -> list[Array]:
        alphas = self.alphas_cumprod[timesteps]
        scales = alphas**0.5, (1 - alphas) ** 0.5
        if isinstance(timesteps, int):  # Python floats need no copy to a GPU
            return [float(scale) for scale in scales]
        return [create_array_like(scale.reshape(-1, *[1] * (reference.ndim - 1)), reference) for scale in scales]
