"""The lossless codec between images [..., 3, H, W] in [0, 1] and latents [..., 48, H / 4, W / 4]."""

from toolkit.models.arrays import Array, shuffle_pixels, unshuffle_pixels
from toolkit.models.config import PATCH_SIZE

LATENT_RANGE = 2.0  # the value of white; above 1, because the draft's errors are small relative to the noise


def encode_patches(images: Array) -> Array:
    return unshuffle_pixels((2 * images - 1) * LATENT_RANGE, PATCH_SIZE)


def decode_patches(latents: Array) -> Array:
    return shuffle_pixels(latents, PATCH_SIZE) / (2 * LATENT_RANGE) + 0.5
