"""Refines the parser's foreground probabilities on the photo's edges."""

import cv2
import numpy as np
from scipy.special import logit

from toolkit.pipeline.preprocess.parser_inputs import PERSON_SIZE
from toolkit.pipeline.preprocess.push_pull import fill_push_pull

_EDGE_TOLERANCE = 2.0  # parser pixels between the predicted edge and the true one
_FOREGROUND_EROSION = 0.7  # of the background's, so that thin parts keep a colour model
_UNCERTAIN_PROBABILITY_RANGE = (0.05, 0.95)
_COLOUR_NOISE = 5.0  # 8-bit levels
_MIXING_VARIANCE = 0.1  # of the squared contrast between foreground and background
_COLOUR_LOGIT_WEIGHT = 2.5
_PARSER_LOGIT_WEIGHT = 0.8
_MAX_LOGIT = np.float32(3)
_SMOOTHING_SIGMA = 0.35  # parser pixels
_MAX_PINHOLE_SIZE = 0.016  # of the image's longer side
_ANTIALIASING_WIDTH_PX = 1.5


def refine_matte(rgb: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return a sharp float32 matte [H, W] for uint8 `rgb` [H, W, 3], from the parser's `probabilities` [H, W]."""
    parser_pixel_size = max(probabilities.shape) / PERSON_SIZE
    half_rgb = cv2.pyrDown(rgb)
    half_probabilities = cv2.pyrDown(probabilities)
    radius = _EDGE_TOLERANCE * parser_pixel_size / 2
    foreground = erode_region(half_probabilities > 0.5, radius * _FOREGROUND_EROSION)
    background = erode_region(half_probabilities < 0.5, radius)
    is_near_edge = cv2.resize((~(foreground | background)).astype(np.uint8), rgb.shape[1::-1]) > 0
    low, high = _UNCERTAIN_PROBABILITY_RANGE
    rows, columns = np.nonzero(is_near_edge | ((probabilities > low) & (probabilities < high)))

    means, variances = zip(*(_fit_colour_model(half_rgb, region) for region in (foreground, background)), strict=True)
    cells = rows // 2, columns // 2
    colour_logits = _compute_colour_logits(
        rgb[rows, columns], np.array([mean[cells] for mean in means]), np.array([each[cells] for each in variances])
    )
    parser_logits = _PARSER_LOGIT_WEIGHT * logit(probabilities[rows, columns].clip(1e-3, 1 - 1e-3))
    logits = np.where(probabilities > 0.5, _MAX_LOGIT, -_MAX_LOGIT)
    logits[rows, columns] = (parser_logits + colour_logits).clip(-_MAX_LOGIT, _MAX_LOGIT)
    return _threshold_with_antialiasing(cv2.GaussianBlur(logits, (0, 0), _SMOOTHING_SIGMA * parser_pixel_size))


def fill_pinholes(matte: np.ndarray) -> np.ndarray:
    """Fill holes too small to be gaps between limbs, such as buttons and earrings in the background's colour."""
    _, holes, statistics, _ = cv2.connectedComponentsWithStats((matte < 0.99).view(np.uint8), connectivity=4)
    is_small = statistics[:, cv2.CC_STAT_AREA] < (_MAX_PINHOLE_SIZE * max(matte.shape)) ** 2
    return np.where(is_small[holes], np.float32(1), matte)


def erode_region(region: np.ndarray, radius_px: float) -> np.ndarray:
    """Return the pixels of the boolean `region` [H, W] that are further than `radius_px` from its outside."""
    return cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, 3) > radius_px


def _fit_colour_model(rgb: np.ndarray, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean [H, W, 3] and variance [H, W] of the colours in the part of `region` nearest to each pixel."""
    mean = fill_push_pull(rgb, region)
    deviation = cv2.absdiff(rgb.astype(np.float32), cv2.blur(mean, (9, 9)))
    variance = fill_push_pull(cv2.blur(deviation * deviation * region[..., None], (3, 3)), region)
    return mean, cv2.transform(variance, np.full((1, 3), 1 / 3)) + _COLOUR_NOISE**2


def _compute_colour_logits(colours: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the log-likelihood ratio [N] of `colours` [N, 3] under the foreground and background models [2, N, ...].

    A mixed colour goes to the nearer model, and one unlike both to the model with the larger variance.
    """
    variances = variances + _MIXING_VARIANCE * ((means[0] - means[1]) ** 2).mean(axis=1)
    foreground_error, background_error = 1 + ((colours - means) ** 2).mean(axis=2) / variances
    return (_COLOUR_LOGIT_WEIGHT * np.log(background_error / foreground_error)).clip(-_MAX_LOGIT, _MAX_LOGIT)


def _threshold_with_antialiasing(logits: np.ndarray) -> np.ndarray:
    gradients = (cv2.Sobel(logits, -1, *order, scale=_ANTIALIASING_WIDTH_PX / 8) for order in ((1, 0), (0, 1)))
    return (0.5 + logits / (np.hypot(*gradients) + 1e-6)).clip(0, 1)
