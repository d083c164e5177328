"""Turns the parser's and the estimator's coarse logits into labels that follow the photo's edges."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from scipy.special import softmax

from exporters.threads import run_concurrently
from toolkit.pipeline.preprocess.body_landmarks import compute_torso_length
from toolkit.pipeline.preprocess.estimator import Estimate
from toolkit.pipeline.preprocess.observation import MATERIAL_OF_LAYER, Landmarks, Layer, Limb, Material
from toolkit.pipeline.preprocess.parser import ParserLogits

_UPSAMPLING = 2  # labels are computed on a grid this many times finer than the parser's input
_SPATIAL_SIGMA = 14.0  # in that grid's pixels
_COLOUR_SIGMA = 45.0  # 8-bit levels
_FILTER_CHANNEL_COUNT = 4  # the most that OpenCV's filter takes
_SUPPRESSION_FACTOR = 1e-8
# The parser's probabilities weight the estimator's. It has finer edges, but is more often wrong about a whole region.
_PARSER_EXPONENT = 0.6
_PARSER_PROBABILITY_FLOOR = 0.05
_UNKNOWN_TO_PARSER = [Layer.HAT, Layer.HEAD_COVERING, Layer.GLASSES]  # it does not count against these
# A component of one of these labels with less than this fraction of the person is a false positive.
_MIN_LAYER_FRACTIONS: dict[int, float] = {
    Layer.OBJECT: 0.004,
    Layer.BEARD: 0.004,
    Layer.HAT: 0.006,
    Layer.HEAD_COVERING: 0.002,
    Layer.GLASSES: 0.0006,
    Layer.INNER_TOP: 0.004,
    Layer.OUTER_TOP: 0.015,
    Layer.COAT_TAIL: 0.02,
    Layer.TROUSERS: 0.01,
    Layer.SKIRT: 0.025,
}
_MIN_LIMB_FRACTIONS: dict[int, float] = {Limb.HEAD: 0.004, Limb.TORSO: 0.004}
_MIN_JACKET_FRACTION = 0.35  # of the tops' area
_MIN_JACKET_TORSO_FRACTION = 0.3  # of their area on the torso; sleeves alone are a blouse under a dress
_FINGER_WIDTH = 0.045  # torso lengths
_PALM_OUTLINE = [0, 2, 5, 9, 13, 17, 0]  # hand landmarks
_LIMBS_UNDER_HANDS = (Limb.HEAD, Limb.TORSO, Limb.LEFT_LEG, Limb.RIGHT_LEG)
_HISTOGRAM_BINS = (10, 20, 20)  # L, a and b
_MAX_COLOUR_OVERLAP = 0.55  # of the histograms of an open jacket and the top beneath it


def compute_label_maps(
    parsed: ParserLogits, estimate: Estimate, colour: np.ndarray, matte: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the layer and limb labels, uint8 [H, W], of the image `colour` [H, W, 3] with its `matte`."""
    fine_roi = replace(parsed.roi, width=parsed.roi.width * _UPSAMPLING, height=parsed.roi.height * _UPSAMPLING)
    coarse_roi = replace(parsed.roi, width=parsed.material.shape[1], height=parsed.material.shape[0])
    guide = fine_roi.crop_image(colour)
    coarse_size = coarse_roi.width, coarse_roi.height
    on_person = cv2.resize(parsed.foreground, coarse_size, interpolation=cv2.INTER_AREA) > 0

    def upsample_labels(probabilities: np.ndarray, min_fractions: dict[int, float]) -> np.ndarray:
        for _ in range(2):  # the runner-up can be a small component too
            probabilities = _suppress_small_components(probabilities, on_person, min_fractions)
        labels = np.unique(probabilities.argmax(axis=2)[on_person | ~on_person.any()]).astype(np.uint8)
        edge_filter = cv2.ximgproc.createDTFilter(guide, _SPATIAL_SIGMA, _COLOUR_SIGMA, cv2.ximgproc.DTF_RF, 2)
        groups = np.array_split(labels, -(-len(labels) // _FILTER_CHANNEL_COUNT))
        smooth = [edge_filter.filter(cv2.resize(probabilities[..., group], guide.shape[1::-1])) for group in groups]
        label = fine_roi.paste_labels(labels[np.dstack(smooth).argmax(axis=2)], matte.shape)
        return cv2.medianBlur(label, 5) * (matte >= 0.5)

    materials = softmax(parsed.material, axis=2)[..., MATERIAL_OF_LAYER - 1]
    materials[..., _UNKNOWN_TO_PARSER] = materials.max(axis=2, keepdims=True)
    layers = softmax(coarse_roi.resample_from(estimate.layer, estimate.roi), axis=2)
    layers *= (materials + _PARSER_PROBABILITY_FLOOR) ** _PARSER_EXPONENT
    layers /= layers.sum(axis=2, keepdims=True)
    limbs = np.insert(softmax(parsed.limb, axis=2), Limb.BACKGROUND, 0, axis=2)
    coarse_colour = cv2.resize(guide, coarse_size, interpolation=cv2.INTER_AREA)
    layers = _resolve_outerwear(layers, coarse_colour, limbs.argmax(axis=2) * on_person)
    layer, limb = run_concurrently(
        partial(upsample_labels, layers, _MIN_LAYER_FRACTIONS), partial(upsample_labels, limbs, _MIN_LIMB_FRACTIONS)
    )
    material = cv2.LUT(layer, np.resize(MATERIAL_OF_LAYER, 256))
    limb[material == Material.HAIR] = Limb.HEAD
    limb[material == Material.SKIRT] = Limb.TORSO
    limb[material == Material.CARRIED] = Limb.BACKGROUND
    return layer, limb


def label_hands(limb: np.ndarray, layer: np.ndarray, landmarks: Landmarks) -> np.ndarray:
    """Return `limb` [H, W] with the skin under each detected hand labelled so. The parser misses fingers on skin."""
    limb = limb.copy()
    for hand, label in ((landmarks.left_hand, Limb.LEFT_HAND), (landmarks.right_hand, Limb.RIGHT_HAND)):
        if hand is None:
            continue
        points = hand[:, :2].astype(np.int32)
        width_px = max(round(_FINGER_WIDTH * compute_torso_length(landmarks.body)), 1)
        mask = cv2.fillPoly(np.zeros_like(limb), [points[_PALM_OUTLINE]], 1)
        cv2.polylines(mask, [points[_PALM_OUTLINE], *points[1:].reshape(5, 4, 2)], False, 1, width_px)
        rows, columns = np.nonzero(mask)
        is_missed = (layer[rows, columns] == Layer.SKIN) & np.isin(limb[rows, columns], _LIMBS_UNDER_HANDS)
        limb[rows[is_missed], columns[is_missed]] = label
    return limb


def _resolve_outerwear(probabilities: np.ndarray, colour: np.ndarray, limb: np.ndarray) -> np.ndarray:
    """Return layer `probabilities` [h, w, 13] that agree everywhere on whether there is a jacket, and if it is open.

    A hoodie is labelled partly as each top, and the middle of a closed jacket as the top that it usually shows.
    """
    best = probabilities.argmax(axis=2)
    is_inner, is_outer = ((limb != Limb.BACKGROUND) & (best == layer) for layer in (Layer.INNER_TOP, Layer.OUTER_TOP))
    is_jacket = is_outer | ((limb != Limb.BACKGROUND) & (best == Layer.COAT_TAIL))
    is_top = is_inner | is_jacket
    has_jacket = all(
        is_jacket[region].sum() > fraction * region.sum()
        for region, fraction in (
            (is_top, _MIN_JACKET_FRACTION),
            (is_top & (limb == Limb.TORSO), _MIN_JACKET_TORSO_FRACTION),
        )
    )
    if not has_jacket:
        merges = {Layer.OUTER_TOP: Layer.INNER_TOP, Layer.COAT_TAIL: Layer.SKIRT}
    elif _compute_colour_overlap(colour, is_inner, is_outer) > _MAX_COLOUR_OVERLAP:
        merges = {Layer.INNER_TOP: Layer.OUTER_TOP}
    else:
        merges = {}
    probabilities = probabilities.copy()
    for source, target in merges.items():
        probabilities[..., target] += probabilities[..., source]
        probabilities[..., source] = 0
    return probabilities


def _compute_colour_overlap(colour: np.ndarray, *regions: np.ndarray) -> float:
    """Return the intersection, 0..1, of the histograms of uint8 sRGB `colour` [h, w, 3] in the boolean `regions`."""
    lab = cv2.cvtColor(colour, cv2.COLOR_RGB2LAB)
    histograms = (np.histogramdd(lab[region], _HISTOGRAM_BINS, [(0, 256)] * 3)[0] for region in regions)
    return float(np.minimum(*(each / max(each.sum(), 1) for each in histograms)).sum())


def _suppress_small_components(
    probabilities: np.ndarray, on_person: np.ndarray, min_fractions: dict[int, float]
) -> np.ndarray:
    """Return `probabilities` [h, w, C] with the labels of small components suppressed in favour of the runner-up."""
    best = probabilities.argmax(axis=2)
    probabilities = probabilities.copy()
    for label, fraction in min_fractions.items():
        _, component, statistics, _ = cv2.connectedComponentsWithStats(((best == label) & on_person).view(np.uint8))
        is_small = statistics[:, cv2.CC_STAT_AREA] < fraction * on_person.sum()
        probabilities[is_small[component.astype(int)], label] *= _SUPPRESSION_FACTOR
    return probabilities / probabilities.sum(axis=2, keepdims=True)
