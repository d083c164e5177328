"""Divides the photo's light out of its colours. Folds and features finer than about 3 cm stay."""

from dataclasses import replace

import cv2
import numpy as np

from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.preprocess.estimator import Estimate
from toolkit.pipeline.preprocess.observation import Layer, Limb

_UPSAMPLING = 4  # from the estimator's cells; a pixel is then about 6 mm
_WINDOW_SIGMA_PX = 9.0
_DETAIL_SIGMA_PX = 1.5
_BLACK_LEVEL = 0.04  # added before a logarithm, so that noise in dark cloth stays small
_HEAD_DETAIL_KEPT = 0.75  # of the shading within a window; a face without it looks tone-mapped
_EXPOSURE_STDS = 0.4  # the shading this far above its mean keeps its colour, since a photo is exposed for its lit side
_GAIN_RANGE = (0.7, 2.2)
# These are in units of log shading.
_LUMINANCE_NOISE = 0.05
_EVEN_LIGHT_STD_EDGES = (0.03, 0.12)  # weaker shading is as likely to be an error, and stays
_TINT_RIDGE = 0.06
_MAX_TINT = 0.3
_PLAIN_CHROMA_STD_EDGES = (0.3, 0.15)  # of log chroma; a garment of several colours gives no reliable tint
# Coloured fill light
_CLOTH_LAYERS = (Layer.INNER_TOP, Layer.OUTER_TOP, Layer.COAT_TAIL, Layer.TROUSERS, Layer.SKIRT)
_SHADOW_EDGES = (-0.05, -0.25)  # log shading
_MAX_FILL_CHROMA_EDGES = (0.6, 0.35)  # distance in log chroma from the garment's; a larger one is a print
_MEDIAN_CHROMA_EDGES = (0.25, 0.15)  # the median distance; a larger one means a garment of several colours
_FILL_SIGMA_PX = 2.5


def remove_shading(colour: np.ndarray, layer: np.ndarray, limb: np.ndarray, estimate: Estimate) -> np.ndarray:
    """Return uint8 sRGB `colour` [H, W, 3] as under even light. `layer` and `limb` [H, W] are its labels."""
    roi = replace(estimate.roi, width=estimate.roi.width * _UPSAMPLING, height=estimate.roi.height * _UPSAMPLING)
    log_colour = np.log(roi.crop_image(colour) / np.float32(255) + _BLACK_LEVEL)
    layer, limb = map(roi.crop_labels, (layer, limb))
    estimated = cv2.resize(estimate.log_shading.mean(axis=2), (roi.width, roi.height))
    log_shading = _refine_shading(estimated, log_colour.mean(axis=2), limb)
    tints = _fit_tints(log_shading, log_colour, layer)
    tints += _find_fill_light(log_shading, log_colour - tints, layer)
    gain = np.exp(-log_shading).clip(*_GAIN_RANGE)[..., None] * np.exp(-tints)
    return cv2.multiply(colour, roi.paste_image(gain, colour.shape, cv2.BORDER_REPLICATE), dtype=cv2.CV_8U)


def _refine_shading(log_shading: np.ndarray, log_luminance: np.ndarray, limb: np.ndarray) -> np.ndarray:
    """Return the part of `log_shading` [h, w] that the photo confirms, which is zero where the exposure is kept.

    A guided filter fits the shading locally to the photo's luminance. That moves a shadow's edge onto the photo's, and
    drops blotches that the photo lacks.
    """
    weights = (limb != Limb.BACKGROUND) + np.float32(1e-4)
    blurred_weights = {
        sigma: cv2.GaussianBlur(weights, (0, 0), sigma) for sigma in (_WINDOW_SIGMA_PX, _DETAIL_SIGMA_PX)
    }

    def blur_image(image: np.ndarray, sigma_px: float = _WINDOW_SIGMA_PX) -> np.ndarray:
        return cv2.GaussianBlur(image * weights, (0, 0), sigma_px) / blurred_weights[sigma_px]

    luminance = blur_image(log_luminance, _DETAIL_SIGMA_PX)
    mean_shading = blur_image(log_shading)
    mean_luminance = blur_image(luminance)
    covariance = blur_image(log_shading * luminance) - mean_shading * mean_luminance
    variance = blur_image(luminance**2) - mean_luminance**2
    slope = (covariance / (variance + _LUMINANCE_NOISE**2)).clip(0, 1)
    slope *= 1 - _HEAD_DETAIL_KEPT * (2 * blur_image(limb == Limb.HEAD)).clip(0, 1)
    refined = blur_image(slope) * luminance + blur_image(mean_shading - slope * mean_luminance)
    refined -= np.average(refined, None, weights)
    std = np.sqrt(np.average(refined**2, None, weights))
    return (refined - _EXPOSURE_STDS * std) * np.float32(smoothstep(std, *_EVEN_LIGHT_STD_EDGES))


def _fit_tints(log_shading: np.ndarray, log_colour: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Return the log chroma [h, w, 3] that goes with the shading in each layer.

    Shadows are blue under a sky, warm from bounced light and saturated by the camera. Brightened without this, they
    look like stains.
    """
    chroma = log_colour - log_colour.mean(axis=2, keepdims=True)
    tints = np.zeros_like(chroma)
    for region in (layer == label for label in np.unique(layer) if label != Layer.OBJECT):
        deviations = log_shading[region] - log_shading[region].mean()
        coefficients = deviations @ chroma[region] / (deviations @ deviations + len(deviations) * _TINT_RIDGE**2)
        spread = (chroma[region] - np.outer(deviations, coefficients)).std(axis=0).max()
        coefficients *= smoothstep(spread, *_PLAIN_CHROMA_STD_EDGES)
        tints[region] = np.outer(deviations - _EXPOSURE_STDS * deviations.std(), coefficients)
    return cv2.GaussianBlur(tints.clip(-_MAX_TINT, _MAX_TINT), (0, 0), _DETAIL_SIGMA_PX / 2)


def _find_fill_light(log_shading: np.ndarray, log_colour: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Return the log chroma [h, w, 3] by which the shadows on a plain garment depart smoothly from its colour.

    A shadow has the colour of whichever lamp, wall or floor still lights it, which one tint per garment cannot follow.
    """
    chroma = log_colour - log_colour.mean(axis=2, keepdims=True)
    sums = np.zeros((*layer.shape, 4), np.float32)
    shadows = np.zeros(layer.shape, np.float32)
    for label in np.intersect1d(layer, _CLOTH_LAYERS):
        region = layer == label
        shading = log_shading[region]
        deviations = chroma[region] - np.median(chroma[region][shading >= np.median(shading)], axis=0)
        distances = np.linalg.norm(deviations, axis=1)
        weights = smoothstep(distances, *_MAX_FILL_CHROMA_EDGES)
        sums[region] = np.column_stack([deviations, np.ones(len(weights))]) * weights[:, None]
        is_plain = smoothstep(np.median(distances), *_MEDIAN_CHROMA_EDGES)
        shadows[region] = is_plain * weights * smoothstep(shading, *_SHADOW_EDGES)
    means = cv2.GaussianBlur(sums, (0, 0), _FILL_SIGMA_PX)
    return means[..., :3] * (cv2.GaussianBlur(shadows, (0, 0), 1) / (means[..., 3] + 1e-3))[..., None]
