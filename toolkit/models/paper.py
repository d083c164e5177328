"""The paper's architecture: a U-Net from Stable Diffusion 1.5, and a generator from LGM-big that outputs new splats."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.models.config import GENERATOR_CONDITION_CHANNELS, IMAGENET_MEAN, IMAGENET_STD, ModelConfig
from toolkit.models.lgm import LgmUNet
from toolkit.models.networks import AvatarNetworks
from toolkit.models.tensor_files import check_tensors, read_tensors
from toolkit.models.unet import MultiViewUNet

_GAUSSIAN_CHANNELS = 14
_LGM_INPUT_CHANNELS = 9  # colour and Plücker map
_DIFFUSERS_FILE = "diffusion_pytorch_model.safetensors"
# SD 1.5's VAE was saved before diffusers renamed its attention layers.
_VAE_RENAMES = {".query.": ".to_q.", ".key.": ".to_k.", ".value.": ".to_v.", ".proj_attn.": ".to_out.0."}


class PaperGenerator(nn.Module):
    """Returns LGM's Gaussian maps [B, V, 14, S/2, S/2], before their activations."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.unet = LgmUNet(3 + GENERATOR_CONDITION_CHANNELS + 3, _GAUSSIAN_CHANNELS, config.generator)
        self.conv = nn.Conv2d(_GAUSSIAN_CHANNELS, _GAUSSIAN_CHANNELS, 1)
        for name, values in {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}.items():
            self.register_buffer(name, torch.tensor(values, device="cpu")[:, None, None], persistent=False)

    def forward(self, clean: Tensor, noisy: Tensor, conditions: Tensor, timesteps: Tensor) -> Tensor:
        # LGM's own channels come first.
        inputs = torch.cat([(clean - self.mean) / self.std, conditions, (noisy - self.mean) / self.std], dim=2)
        return self.conv(self.unet(inputs, timesteps)).unflatten(0, clean.shape[:2])

    def load_lgm(self, path: Path) -> None:
        """Load LGM's model_fp16_fixrot.safetensors. The new inputs and the timestep start with no effect."""
        weights = {key: value for key, value in read_tensors(path).items() if not key.startswith("lpips_loss.")}
        new_weights = {key: value for key, value in self.state_dict().items() if "time_emb" in key}
        _load_padded_weights(self, weights | new_weights, path, "unet.conv_in.weight", _LGM_INPUT_CHANNELS)
        for name, parameter in self.named_parameters():
            if "time_emb_proj" in name:
                nn.init.zeros_(parameter)


class PaperNetworks(AvatarNetworks):
    unet: MultiViewUNet
    generator: PaperGenerator

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, MultiViewUNet(config), PaperGenerator(config))

    def load_stable_diffusion(self, directory: Path) -> None:
        """Load unet/ and vae/ in diffusers' layout. The new inputs start with no effect."""
        path = directory / "unet" / _DIFFUSERS_FILE
        _load_padded_weights(self.unet.unet, read_tensors(path), path, "conv_in.weight", self.config.latent_channels)
        path = directory / "vae" / _DIFFUSERS_FILE
        weights = read_tensors(path)
        for old, new in _VAE_RENAMES.items():
            weights = {key.replace(old, new): value for key, value in weights.items()}
        check_tensors(self.vae.state_dict(), weights, path)
        self.vae.load_state_dict(weights)


def _load_padded_weights(network: nn.Module, weights: dict[str, Tensor], path: Path, key: str, channels: int) -> None:
    """Load `weights`, whose input convolution `key` has only `channels` inputs, and set the other inputs to zero."""
    expected = network.state_dict()
    check_tensors(expected | {key: expected[key][:, :channels]}, weights, path)
    padded = functional.pad(weights[key], (0, 0, 0, 0, 0, expected[key].shape[1] - channels))
    network.load_state_dict(weights | {key: padded})
