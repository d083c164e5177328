"""Skin: one tone for the whole person, and the detail of a real skin where no photo shows it."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from toolkit.geometry.image import sample_linear
from toolkit.geometry.raster import interpolate_attributes
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.atlas import BODY_UV_SCALE
from toolkit.pipeline.geometry.projection import SurfaceSamples
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb
from toolkit.pipeline.texture.chart import compute_weighted_median
from toolkit.pipeline.texture.seams import extend_colours
from toolkit.pipeline.texture.texels import Texels

SKIN_DETAIL_RANGE = 1.2  # log colour from the middle of a stored byte to either end
_LIBRARY_FILE = Path(__file__).with_name("skin_library.npz")
_DARK_SKIN_EDGES = (0.55, 0.3)  # sRGB of the tone's red channel
_DETAIL_GAIN = 1.2
_STRIDE = 4  # texels
_MIN_CHEEK_VISIBILITY = 0.04  # mean
_LIMB_PRIOR_WEIGHT = 0.05  # mean visibility at which a limb's own tone counts as much as the person's
_FACE_TONE_WEIGHT = 0.4  # in the body's tone
_SHADED_FACE_BRIGHTNESS = 0.94  # of the sides and the neck, relative to the cheeks
_OWN_TONE_EDGES = (0.13, 0.25)  # spread of the channels' log gains, above which a limb wears tights or a glove
_TOLERATED_LOG_GAIN = 0.05
_MAX_LOG_GAIN = 0.5


def estimate_skin_colour(surface: Surface, texels: Texels, samples: SurfaceSamples, *, has_face: bool) -> np.ndarray:
    """Return sRGB [3] of the cheeks; without a face, which may be covered, of other skin; or else of the clothes."""
    masks = np.column_stack([surface.pad_body_values(get_region_masks().cheeks), surface.head_weights])
    indices = np.arange(0, len(texels.triangle), _STRIDE)
    on_cheeks, on_head = texels.interpolate_values(masks, indices).T > 0.5
    visibility = samples.visibility[indices]
    weights = visibility * (samples.layer[indices] == Layer.SKIN)
    if has_face and weights[on_cheeks].mean() > _MIN_CHEEK_VISIBILITY:
        weights = weights * on_cheeks
    else:
        weights = weights * np.where(on_head, 1e-2, 1) + 1e-6 * visibility
    return compute_weighted_median(samples.colour[indices[weights > 0]], weights[weights > 0, None])


def inpaint_skin(
    surface: Surface, texels: Texels, colours: np.ndarray, weights: np.ndarray, face_colour: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Predict the skin's `texels` from their sampled `colours` [N, 3] and those samples' `weights` [N].

    Returns:
        The predicted colours [N, 3], and the sampled ones with each limb corrected to the person's tone.
    """
    tones, log_gains = _estimate_limb_tones(surface, texels, colours, weights, face_colour)
    colours = colours * texels.interpolate_values(np.exp(surface.limb_weights @ log_gains))
    predicted = texels.interpolate_values(extend_colours(texels, surface.limb_weights @ tones, colours, weights))
    predicted *= sample_skin_detail(surface, texels, face_colour)
    return predicted, colours


def sample_skin_detail(surface: Surface, texels: Texels, skin_colour: np.ndarray) -> np.ndarray:
    """Return factors [N, 3] for the tone of `texels`: knuckles, nails, palms, knees, ears and lips."""
    uvs = interpolate_attributes(surface.uv_triangles, surface.uvs, texels.triangle, texels.barycentric)
    darkness = float(smoothstep(skin_colour[:1], *_DARK_SKIN_EDGES)[0])
    light, dark = load_skins()
    detail = sample_linear(cv2.addWeighted(light, 1 - darkness, dark, darkness, 0), uvs * len(light) / BODY_UV_SCALE)
    return cv2.LUT(detail, np.exp(_DETAIL_GAIN * SKIN_DETAIL_RANGE * (np.arange(256, dtype=np.float32) / 128 - 1)))


def _estimate_limb_tones(
    surface: Surface, texels: Texels, colours: np.ndarray, weights: np.ndarray, face_colour: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each `Limb`'s corrected tone [L, 3], and the log gains [L, 3] from its visible tone to that."""
    limbs = surface.limb_weights.argmax(axis=1)[texels.triangles[texels.triangle[::_STRIDE], 0]]
    colours = colours[::_STRIDE]
    weights = weights[::_STRIDE]

    def estimate_tone(mask: np.ndarray, prior: np.ndarray) -> np.ndarray:
        visible = np.flatnonzero(mask & (weights > 0))
        if not len(visible):
            return prior
        confidence = weights[visible].sum() / (weights[visible].sum() + _LIMB_PRIOR_WEIGHT * mask.sum())
        median = compute_weighted_median(colours[visible], weights[visible, None])
        return prior + min(1.25 * confidence, 1) * (median - prior)

    body_tone = estimate_tone(limbs != Limb.HEAD, face_colour)
    body_tone = body_tone + _FACE_TONE_WEIGHT * (face_colour - body_tone)
    tones = np.array([estimate_tone((limbs == limb) & (limb != Limb.HEAD), body_tone) for limb in Limb]).clip(0.02)
    log_gains = np.log(body_tone.clip(0.02) / tones)
    log_gains *= 1 - smoothstep(log_gains.std(axis=1, keepdims=True), *_OWN_TONE_EDGES)
    log_gains *= (1 - _TOLERATED_LOG_GAIN / (abs(log_gains).max(axis=1, keepdims=True) + 1e-6)).clip(0)
    log_gains = log_gains.clip(-_MAX_LOG_GAIN, _MAX_LOG_GAIN)
    tones *= np.exp(log_gains)
    tones[Limb.HEAD] = _SHADED_FACE_BRIGHTNESS * face_colour
    return tones, log_gains


@cache
def load_skins() -> tuple[np.ndarray, np.ndarray]:
    with np.load(_LIBRARY_FILE) as stored:
        return stored["light"], stored["dark"]
