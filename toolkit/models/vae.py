"""The two halves of diffusers' AutoencoderKL, between images [N, 3, H, W] in [0, 1] and scaled latents."""

from typing import Any

from torch import Tensor, nn


class VaeEncoder(nn.Module):
    """Returns the posterior's mean, so that it is deterministic."""

    def __init__(self, vae: Any) -> None:
        super().__init__()
        self.encoder = vae.encoder
        self.quant_conv = vae.quant_conv
        self.scale = vae.config.scaling_factor

    def forward(self, images: Tensor) -> Tensor:
        return self.quant_conv(self.encoder(2 * images - 1)).chunk(2, dim=1)[0] * self.scale


class VaeDecoder(nn.Module):
    def __init__(self, vae: Any) -> None:
        super().__init__()
        self.decoder = vae.decoder
        self.post_quant_conv = vae.post_quant_conv
        self.scale = vae.config.scaling_factor

    def forward(self, latents: Tensor) -> Tensor:
        return self.decoder(self.post_quant_conv(latents / self.scale)) / 2 + 0.5
