"""The compact networks' input features. Their factors equalise the channels' scales, and weights depend on them."""

import numpy as np

from toolkit.models.arrays import Array, create_array_like, downsample_maps, get_namespace, unshuffle_pixels
from toolkit.models.codec import encode_patches
from toolkit.models.config import PATCH_SIZE
from toolkit.pipeline.diffusion import scene
from toolkit.pipeline.diffusion.scene import ALPHA, COLOUR
from toolkit.pipeline.texture.candidates import LEVELS_PER_UNIT, ZERO_LEVEL

# The positional encoding of the rest position. Height says most about clothes, so it has the most frequencies.
_ENCODING_AXES = [0, 0, 0, 1, 1, 1, 1, 2]
_ENCODING_FREQUENCIES = (0.75, 2, 4, 0.75, 2, 4, 8, 1.5)
_CANDIDATE_SCALE = 10


def compute_draft_features(condition_maps: Array, depths: Array) -> list[Array]:
    """Return the draft's latents, pixel features and patch features, as blocks of channels [B, V, C, h, w].

    `condition_maps` is [B, V, C, H, W] in [0, 1], and `depths` is [B, V, H, W]. Features are zero off the draft.
    """
    colour = condition_maps[:, :, COLOUR]
    alpha = condition_maps[:, :, ALPHA, None]
    pixel_features = [
        3 * (colour - 1 + 0.6 * alpha),
        alpha,
        2 * condition_maps[:, :, scene.VISIBILITY, None] - alpha,
        2 * condition_maps[:, :, scene.GARMENT_OFFSET, None] - alpha,
        4 * (condition_maps[:, :, scene.NORMAL] - 0.5),
        2 * (condition_maps[:, :, scene.PROJECTED_PHOTO] - colour + 1 - alpha),
        4 * depths[:, :, None],
    ]
    patches = [unshuffle_pixels(feature, PATCH_SIZE) for feature in pixel_features]
    return [encode_patches(colour), *patches, *_compute_patch_features(condition_maps)]


def decode_candidates(channels: Array) -> Array:
    """Return log brightness from a condition map's candidate channels in [0, 1]."""
    return (channels - ZERO_LEVEL / 255) * (255 / LEVELS_PER_UNIT)


def _compute_patch_features(condition_maps: Array) -> list[Array]:
    xp = get_namespace(condition_maps)
    alpha, positions, materials = (
        downsample_maps(condition_maps[:, :, channels], PATCH_SIZE)
        for channels in (slice(ALPHA, ALPHA + 1), scene.REST_POSITION, scene.MATERIAL)
    )
    frequencies = create_array_like(_ENCODING_FREQUENCIES, alpha)[:, None, None]
    angles = 2 * np.pi * (positions / alpha.clip(min=0.01))[:, :, _ENCODING_AXES] * frequencies
    encoding = alpha * xp.sin(angles), alpha * xp.cos(angles), 2 * positions[:, :, 2:] - alpha
    candidates = _CANDIDATE_SCALE * decode_candidates(condition_maps[:, :, scene.CANDIDATES])
    statistics = candidates, abs(candidates), abs(xp.sum(candidates, axis=2, keepdims=True))
    return [*encoding, 2 * materials, *(downsample_maps(each, PATCH_SIZE) for each in statistics)]
