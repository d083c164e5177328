"""The interface to a model for inference."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from toolkit.models.arrays import Array
from toolkit.models.codec import decode_patches, encode_patches
from toolkit.models.config import ModelConfig

Network = Callable[..., Array]


@dataclass(frozen=True)
class Model:
    """What the sampler calls. Each network takes and returns float32 arrays of the type that `to_array` returns."""

    config: ModelConfig
    # (latents [B, V, C, h, w], conditions [B, V, Cc, h, w], int64 timesteps [B]) -> prediction [B, V, C, h, w].
    # The input view comes first, and its latents are clean.
    unet: Network
    # (clean images [B, V, 3, S, S], noisy images, conditions [B, V, Cc, g, g], timesteps [B]) -> maps [B, V, C, H, W].
    # Images are in [0, 1] over white, with the photo first.
    generator: Network
    encode: Network = encode_patches  # images [N, 3, H, W] -> latents [N, C, h, w]
    decode: Network = decode_patches
    torch_device: str | None = None  # None for NumPy arrays
    backend: str = "torch"

    def to_array(self, values: np.ndarray) -> Array:
        if self.torch_device is None:
            return values
        import torch

        return torch.from_numpy(values).to(self.torch_device)
