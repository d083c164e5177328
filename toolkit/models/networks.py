"""The interface to a model's torch modules, for training and storage."""

from dataclasses import replace
from typing import Any

from diffusers import AutoencoderKL
from torch import Tensor, nn

from toolkit.models.config import ModelConfig
from toolkit.models.model import Model
from toolkit.models.vae import VaeDecoder, VaeEncoder


class AvatarNetworks(nn.Module):
    """The base of `CompactNetworks` and `PaperNetworks`. Each child module is one file of a checkpoint."""

    def __init__(self, config: ModelConfig, unet: nn.Module, generator: nn.Module) -> None:
        super().__init__()
        self.config = config
        self.unet = unet
        self.generator = generator
        self.vae: Any = None if config.vae is None else AutoencoderKL(**config.vae).requires_grad_(False)

    def as_model(self) -> Model:
        """Return the networks in eager torch, on the device of their weights."""
        model = Model(self.config, self.unet, self.generator, torch_device=str(next(self.parameters()).device))
        return model if self.vae is None else replace(model, encode=VaeEncoder(self.vae), decode=VaeDecoder(self.vae))

    def migrate_weights(self, name: str, weights: dict[str, Tensor], format_version: int) -> dict[str, Tensor]:
        """Return the stored weights of the child `name` in the current format."""
        return weights
