"""The compact architecture: small networks that predict residuals on the draft, and are initialised to zero."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.models.codec import LATENT_RANGE
from toolkit.models.config import (
    BIAS,
    CANDIDATE_FEATURE_COUNT,
    CANDIDATE_WEIGHTS,
    GAIN,
    GENERATOR_CONDITION_CHANNELS,
    OFFSET,
    PATCH_FEATURE_COUNT,
    PATCH_SIZE,
    PIXEL_FEATURE_COUNT,
    UNET_CONDITION_CHANNELS,
    ModelConfig,
)
from toolkit.models.lgm import LgmUNet
from toolkit.models.networks import AvatarNetworks
from toolkit.models.schedule import NoiseSchedule
from toolkit.models.unet import MultiViewUNet

_DRAFT_FEATURE_CHANNELS = PIXEL_FEATURE_COUNT * PATCH_SIZE**2 + PATCH_FEATURE_COUNT
_LATENT_CHANNELS = 3 * PATCH_SIZE**2
# These scales bring typical residuals to the order of 1 inside the networks.
_UNET_OUTPUT_SCALE = 0.25
_GENERATOR_INPUT_SCALE = 8
# Gain, bias (3), offset, the weight of the U-Net's residual, and the candidates' weights (3).
_GENERATOR_OUTPUT_SCALES = (0.2, 0.1, 0.1, 0.1, 0.01, 0.5, 1.0, 1.0, 1.0)
_UPSCALE = 2  # of the generator's final pixel shuffle
_CANDIDATE_OUTPUT_COUNT = _UPSCALE**2 * (CANDIDATE_WEIGHTS.stop - CANDIDATE_WEIGHTS.start)


class CompactUNet(MultiViewUNet):
    """Predicts clean latents as a gain and a bias on the draft's, which are the first channels of `conditions`."""

    sqrt_alphas_cumprod: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, extra_inputs=_DRAFT_FEATURE_CHANNELS, extra_outputs=PATCH_SIZE**2)
        roots = torch.from_numpy(NoiseSchedule.from_config(config).alphas_cumprod ** 0.5).float()
        self.register_buffer("sqrt_alphas_cumprod", roots, persistent=False)
        for parameter in self.unet.conv_out.parameters():
            nn.init.zeros_(parameter)

    def forward(self, latents: Tensor, conditions: Tensor, timesteps: Tensor) -> Tensor:
        draft, conditions = conditions.tensor_split([_LATENT_CHANNELS], dim=2)
        input_view_mask = conditions[:, :, -1:]
        sqrt_alphas = torch.maximum(self.sqrt_alphas_cumprod[timesteps].view(-1, 1, 1, 1, 1), input_view_mask)
        # The noisy latents' difference from the draft, weighted by their signal level.
        outputs = super().forward(sqrt_alphas * (latents - sqrt_alphas * draft), conditions, timesteps)
        biases, gains = (_UNET_OUTPUT_SCALE * outputs).tensor_split([_LATENT_CHANNELS], dim=2)
        return draft + biases + gains.repeat(1, 1, 3, 1, 1) * (draft + LATENT_RANGE) / LATENT_RANGE


class CompactGenerator(nn.Module):
    """Returns residual maps [B, V, 8, S, S], with the channels that `toolkit.models.config` names."""

    output_scales: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        input_channels = _LATENT_CHANNELS + 3 + _DRAFT_FEATURE_CHANNELS + GENERATOR_CONDITION_CHANNELS
        output_channels = _UPSCALE**2 * len(_GENERATOR_OUTPUT_SCALES)
        self.unet = LgmUNet(input_channels, output_channels, config.generator, input_kernel_size=1)
        self.conv = nn.Conv2d(output_channels, output_channels, 1)
        scales = torch.tensor(_GENERATOR_OUTPUT_SCALES, device="cpu")[:, None, None]
        self.register_buffer("output_scales", scales, persistent=False)
        for parameter in self.conv.parameters():
            nn.init.zeros_(parameter)

    def forward(self, clean: Tensor, noisy: Tensor, conditions: Tensor, timesteps: Tensor) -> Tensor:
        batch_shape = clean.shape[:2]
        draft, conditions = conditions.tensor_split([_LATENT_CHANNELS], dim=2)
        draft_images = functional.pixel_shuffle(draft.flatten(0, 1), PATCH_SIZE) / (2 * LATENT_RANGE) + 0.5
        unet_residual = clean.flatten(0, 1) - draft_images
        patches = [
            functional.pixel_unshuffle(_GENERATOR_INPUT_SCALE * unet_residual, PATCH_SIZE),
            functional.avg_pool2d(noisy.flatten(0, 1) - 0.5, PATCH_SIZE),
        ]
        inputs = torch.cat([torch.cat(patches, dim=1).unflatten(0, batch_shape), conditions], dim=2)
        maps = functional.pixel_shuffle(self.conv(self.unet(inputs, timesteps)), _UPSCALE) * self.output_scales
        maps = functional.interpolate(maps, scale_factor=PATCH_SIZE / _UPSCALE, mode="bilinear")
        unet_weight, candidate_logits = maps[:, OFFSET.stop :].tensor_split([1], dim=1)
        biases = maps[:, BIAS] + unet_weight * unet_residual
        maps = torch.cat([maps[:, GAIN], biases, maps[:, OFFSET], candidate_logits.tanh()], dim=1)
        # The box filter removes the faint patch grid that would show on plain cloth.
        return functional.avg_pool2d(maps, 3, stride=1, padding=1).unflatten(0, batch_shape)


class CompactNetworks(AvatarNetworks):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, CompactUNet(config), CompactGenerator(config))

    def migrate_weights(self, name: str, weights: dict[str, Tensor], format_version: int) -> dict[str, Tensor]:
        trailing_inputs = UNET_CONDITION_CHANNELS if name == "unet" else GENERATOR_CONDITION_CHANNELS
        if format_version == 1:
            return _pad_version_1(weights, trailing_inputs)
        return _disconnect_candidates(weights, trailing_inputs) if format_version == 2 else weights


def _pad_version_1(weights: dict[str, Tensor], trailing_inputs: int) -> dict[str, Tensor]:
    """Add zero weights for the patch features and, in the generator, for the candidates' outputs."""
    migrated = dict(weights)
    for key, value in weights.items():
        if key == "unet.conv_in.weight":
            before, after = value.tensor_split([-trailing_inputs], dim=1)
            migrated[key] = torch.cat([functional.pad(before, (0, 0, 0, 0, 0, PATCH_FEATURE_COUNT)), after], dim=1)
        elif key == "conv.weight":
            migrated[key] = functional.pad(value, (0, 0, 0, 0, 0, _CANDIDATE_OUTPUT_COUNT, 0, _CANDIDATE_OUTPUT_COUNT))
        elif "conv.weight" in weights and key.startswith(("conv.", "unet.conv_out.")):
            migrated[key] = torch.cat([value, value.new_zeros(_CANDIDATE_OUTPUT_COUNT, *value.shape[1:])])
    return migrated


def _disconnect_candidates(weights: dict[str, Tensor], trailing_inputs: int) -> dict[str, Tensor]:
    """Zero the candidates' inputs and outputs, which had another meaning in version 2."""
    migrated = {key: value.clone() for key, value in weights.items()}
    for key, value in migrated.items():
        if key == "unet.conv_in.weight":
            value[:, -trailing_inputs - CANDIDATE_FEATURE_COUNT : -trailing_inputs] = 0
        elif key.startswith("conv."):
            value[-_CANDIDATE_OUTPUT_COUNT:] = 0
    return migrated
