"""Synthetic inputs with the networks' shapes and approximate statistics, for tracing, validation and timing."""

import torch
from torch import Tensor
from torch.nn import functional

from toolkit.models.codec import encode_patches
from toolkit.models.config import (
    GENERATOR_CONDITION_CHANNELS,
    PATCH_FEATURE_COUNT,
    PATCH_SIZE,
    PIXEL_FEATURE_COUNT,
    UNET_CONDITION_CHANNELS,
    ModelConfig,
)

_TIMESTEP = 499
_SQRT_ALPHA = 0.5
_COVERAGE = 0.3  # of the frame, by the person


def create_sample_inputs(config: ModelConfig, network: str, view_count: int, seed: int = 0) -> tuple[Tensor, ...]:
    """Return one set of views for `unet` or `generator`, or `view_count` images for `encode` or `decode`."""
    rng = torch.Generator().manual_seed(seed)
    size = config.view_size

    def sample_noise(channels: int, side: int) -> Tensor:
        return torch.randn(view_count, channels, side, side, generator=rng)

    def sample_field(channels: int, side: int, cell_count: int) -> Tensor:
        return functional.interpolate(sample_noise(channels, cell_count), side, mode="bilinear")

    field = sample_field(1, size, 6)
    mask = (field > field.quantile(1 - _COVERAGE)).float()
    cloth = 0.4 + 0.3 * sample_field(1, size, 10) + 0.1 * sample_field(3, size, 10) + 0.04 * sample_noise(1, size)
    cloth = cloth.clamp(0, 1)
    draft = 1 + mask * (cloth - 1)
    images = (draft + mask * (0.04 * sample_field(1, size, 16) + 0.02 * sample_noise(3, size))).clamp(0, 1)
    latents = encode_patches(images) if config.vae is None else sample_noise(config.latent_channels, config.latent_size)
    if network in ("encode", "decode"):
        return (images if network == "encode" else latents,)

    def sample_conditions(channels: int, side: int) -> Tensor:
        rays = (sample_field(channels - 4, side, 3) * torch.linspace(1, 4, channels - 4)[:, None, None]).sin()
        poses = functional.interpolate(mask, side) * sample_field(3, side, 8).sigmoid()
        maps = [rays, poses, torch.eye(view_count, 1)[:, :, None, None].expand(-1, -1, side, side)]
        if config.needs_condition_maps:
            details = 0.7 * sample_field(PIXEL_FEATURE_COUNT - 4, size, 16)
            pixel_features = torch.cat([3 * (cloth - 0.4), mask, details], dim=1) * mask
            patch_mask = functional.avg_pool2d(mask, PATCH_SIZE)
            patch_features = (2 * sample_field(PATCH_FEATURE_COUNT, side, 8)).sin() * patch_mask
            maps = [
                encode_patches(draft),
                functional.pixel_unshuffle(pixel_features, PATCH_SIZE),
                patch_features,
                *maps,
            ]
        return torch.cat(maps, dim=1)

    def add_noise(clean: Tensor, std: float) -> Tensor:
        noisy = _SQRT_ALPHA * clean + std * (1 - _SQRT_ALPHA**2) ** 0.5 * sample_noise(*clean.shape[1:3])
        return torch.cat([clean[:1], noisy[1:]])

    if network == "unet":
        tensors = [add_noise(latents, 1), sample_conditions(UNET_CONDITION_CHANNELS, config.latent_size)]
    else:
        clean = functional.interpolate(images, config.generator.size)
        noisy = (add_noise(clean - 0.5, 0.25) + 0.5).clamp(0, 1)
        tensors = [clean, noisy, sample_conditions(GENERATOR_CONDITION_CHANNELS, config.generator_condition_size)]
    return (*(tensor[None] for tensor in tensors), torch.tensor([_TIMESTEP]))
