"""Operations on NumPy arrays and torch tensors alike, through the array API standard."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # a NumPy array or a torch tensor
ArrayConverter = Callable[[np.ndarray], Array]  # to a model's array type and device


def get_namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def create_array_like(values: Any, reference: Array) -> Array:
    """Return `values` with the array type, dtype and device of `reference`."""
    return get_namespace(reference).asarray(values, dtype=reference.dtype, device=reference.device)


def normalise_array(vectors: Array, axis: int) -> Array:
    return vectors / get_namespace(vectors).linalg.vector_norm(vectors, axis=axis, keepdims=True).clip(min=1e-12)


def downsample_maps(maps: Array, factor: int) -> Array:
    """Average-pool [..., H, W] by `factor`, which must divide H and W."""
    if factor == 1:
        return maps
    # Strided sums are several times faster than NumPy's mean over short axes.
    rows = sum((maps[..., index::factor, :] for index in range(1, factor)), maps[..., ::factor, :])
    return sum((rows[..., index::factor] for index in range(1, factor)), rows[..., ::factor]) / factor**2


def unshuffle_pixels(maps: Array, factor: int) -> Array:
    """Return [..., C * factor**2, H / factor, W / factor], as `torch.nn.functional.pixel_unshuffle` does."""
    *batch_shape, _, height, width = maps.shape
    patches = maps.reshape(-1, height // factor, factor, width // factor, factor)
    patches = get_namespace(maps).permute_dims(patches, (0, 2, 4, 1, 3))
    return patches.reshape(*batch_shape, -1, height // factor, width // factor)


def shuffle_pixels(maps: Array, factor: int) -> Array:
    """Invert `unshuffle_pixels`."""
    *batch_shape, _, height, width = maps.shape
    patches = get_namespace(maps).permute_dims(maps.reshape(-1, factor, factor, height, width), (0, 3, 1, 4, 2))
    return patches.reshape(*batch_shape, -1, height * factor, width * factor)
