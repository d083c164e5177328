"""Detail on the atlas: library exemplars at the photo's contrast, stitches, contact shadows and ambient light."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from exporters.threads import run_concurrently
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.garment import Edge
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.pipeline.texture.candidates import BLACK_OFFSET, Candidate
from toolkit.pipeline.texture.garment_texels import GarmentTexels
from toolkit.pipeline.texture.kernels import blend_colours
from toolkit.pipeline.texture.lighting import compute_ambient_shading
from toolkit.pipeline.texture.retrieval import retrieve_parts
from toolkit.pipeline.texture.texels import Texels

_STRIDE = 8  # texels
_BAND_SIGMAS = (0.0018, 0.008)  # atlas widths
_EDGE_MARGIN_M = 0.02  # nearer to a garment's edge, the photo's contrast is with its neighbour
_MAX_FOLD_SHADING = 0.2  # log brightness; a larger change is a print
_MAX_RELIEF_SHADING = 0.35  # likewise, for the normal map
_PHOTO_RELIEF_M = 0.006  # per unit of log brightness
_MIN_MEASURED_WEIGHT = 0.9
_HIGHLIGHT_GAIN = 0.8  # relative to the shadows'; equal highlights look like satin
_FINE_GAIN_RANGE = (0.7, 1.8)  # relative to the gain of the folds
# Standard deviation of log brightness
_BLACK_CONTRAST_RANGE = (0.17, 0.28)
_WHITE_CONTRAST_RANGE = (0.019, 0.04)
_SHOE_CONTRAST_RANGE = (0.22, 0.05)  # on black, and on white
# Edges
_STITCH_INSETS_M = {Edge.NECKLINE: 0.018, Edge.CUFF: 0.022, Edge.HEM: 0.022, Edge.WAIST: 0.038}
_STITCH_HALF_WIDTH_M = 0.004
_STITCH_SHADING = -0.1
_STITCH_DEPTH_M = 0.0006
_CONTACT_SHADOW_WIDTH_M = 0.02
_CONTACT_SHADOW_SHADING = -0.25


@dataclass(frozen=True)
class TexelDetail:
    candidates: np.ndarray  # float32 [3, N], by `Candidate`
    height: np.ndarray  # [N], metres of relief

    @property
    def shading(self) -> np.ndarray:
        """[N]: the change in log brightness that the colours lack. They have the fabric already."""
        return self.candidates[Candidate.EXEMPLAR] + self.candidates[Candidate.LIGHT]


def synthesise_detail(
    surface: Surface,
    joints: np.ndarray,
    texels: Texels,
    partition: Sequence[GarmentTexels],
    colours: np.ndarray,
    resolved: np.ndarray,
    is_plain: np.ndarray,
) -> TexelDetail:
    """Return the detail that the photos lack, with about the contrast and sharpness that they show on the same garment.

    Args:
        joints: [52, 3], in the A-pose.
        colours: sRGB [N, 3] of the texels.
        resolved: [N], in 0..1: 1 where a photo shows the detail, whose folds then give the relief.
        is_plain: bool [N], on cloth without a pattern.
    """
    log_brightness = compute_log_brightness(colours)
    photo_bands, (ambient, cavities) = run_concurrently(
        partial(_split_shading_bands, texels, log_brightness), partial(compute_ambient_shading, surface)
    )
    is_measured = is_plain & (resolved > _MIN_MEASURED_WEIGHT)
    garments = [region for region in partition if region.garment is not None]
    medians = [np.median(colours[region.indices[::64]], axis=0) for region in garments]
    candidates = np.zeros((len(Candidate), len(colours)), np.float32)
    fabric, shading, light = candidates
    height = np.zeros(len(colours), np.float32)
    photo_folds = np.where(is_measured, photo_bands[1], np.nan)

    def warp_exemplar(region: GarmentTexels, colour: np.ndarray) -> None:
        for part in retrieve_parts(surface, joints, region, partition, colour, photo_folds):
            indices, values = part.sample_chart(region.texels)
            shading[region.indices[indices]] += values[:, 0]
            height[region.indices[indices]] += values[:, 1]

    def add_light() -> None:
        for region in partition:
            occlusion = region.texels.interpolate_scalar(ambient + cavities * (region.garment is None))
            contact = np.square((1 - region.outer_distances / _CONTACT_SHADOW_WIDTH_M).clip(0))
            light[region.indices] = occlusion + _CONTACT_SHADOW_SHADING * contact

    run_concurrently(*(partial(warp_exemplar, *each) for each in zip(garments, medians, strict=True)))
    bands, _ = run_concurrently(partial(_split_shading_bands, texels, shading), add_light)
    for region, colour in zip(garments, medians, strict=True):
        indices = region.indices
        is_inside = np.minimum(region.distances, region.outer_distances) > _EDGE_MARGIN_M
        measured = photo_bands[:, indices[is_measured[indices] & is_inside][::_STRIDE]]
        fine_gain, gain = _estimate_gains(region.layer, measured, bands[:, indices[::_STRIDE]], colour.mean())
        stitches = _draw_stitches(surface, region)
        folds = gain * shading[indices] + (fine_gain - gain) * bands[0, indices]
        shading[indices] = np.minimum(folds, _HIGHLIGHT_GAIN * folds) + _STITCH_SHADING * stitches
        height[indices] -= _STITCH_DEPTH_M * stitches
        fabric[indices] = log_brightness[indices] - compute_log_brightness(colour)
    folds = photo_bands.sum(axis=0)
    photo_height = _PHOTO_RELIEF_M * folds * np.exp(-np.square(folds / _MAX_RELIEF_SHADING))
    return TexelDetail(
        np.subtract(1, resolved, dtype=np.float32) * candidates, height + resolved * is_plain * (photo_height - height)
    )


def compute_log_brightness(colours: np.ndarray) -> np.ndarray:
    """Return [N] from sRGB `colours` [N, 3], on the scale that `apply_shading` changes."""
    return np.log((colours @ np.full(3, 1 / 3, np.float32)).clip(0) + BLACK_OFFSET)


def _split_shading_bands(texels: Texels, shading: np.ndarray) -> np.ndarray:
    """Return two bands [2, N] of `shading` [N]: the weave and the seams, then the folds."""
    image = texels.as_image(shading)
    fine_sigma, coarse_sigma = (sigma * len(image) for sigma in _BAND_SIGMAS)
    box = (2 * round(np.sqrt(1.5) * coarse_sigma) + 1,) * 2  # applied twice, it approximates the Gaussian
    smooth = cv2.GaussianBlur(image, (2 * round(2.5 * fine_sigma) + 1,) * 2, fine_sigma)
    indices = np.flatnonzero(texels.covered)
    return np.array([shading - smooth.take(indices), (smooth - cv2.blur(cv2.blur(image, box), box)).take(indices)])


def apply_shading(colours: np.ndarray, shading: np.ndarray, indices: np.ndarray | None = None) -> None:
    """Change the log brightness of float32 `colours` [N, 3], or of their rows `indices`, by `shading`, in place."""
    blend_colours(colours, np.full(3, -BLACK_OFFSET), 1 - np.exp(shading), indices)


def _estimate_gains(layer: Layer, photo_bands: np.ndarray, bands: np.ndarray, brightness: float) -> tuple[float, float]:
    """Return the gains of an exemplar's fine band and of the rest, from samples [2, M] of the photo's bands and its."""
    if layer == Layer.SHOES:
        gain = float(np.interp(brightness, (0, 1), _SHOE_CONTRAST_RANGE))
        return gain, gain
    photo, exemplar = (
        np.minimum(abs(each), limit).sum(axis=1) / (each.shape[1] + 1)
        for each, limit in ((photo_bands, _MAX_FOLD_SHADING), (bands, np.inf))
    )
    fine_gain, gain = photo / exemplar.clip(1e-3)
    limits = np.power(_BLACK_CONTRAST_RANGE, 1 - brightness) * np.power(_WHITE_CONTRAST_RANGE, brightness)
    gain = float(np.clip(gain, *limits))
    return float(np.clip(fine_gain, *np.multiply(gain, _FINE_GAIN_RANGE))), gain


def _draw_stitches(surface: Surface, region: GarmentTexels) -> np.ndarray:
    """Return a mask [N] of the lines that hem a garment's edges."""
    offsets = np.column_stack([region.get_edge_distances(surface, e) - inset for e, inset in _STITCH_INSETS_M.items()])
    near = np.flatnonzero(region.distances < max(_STITCH_INSETS_M.values()) + _STITCH_HALF_WIDTH_M)
    mask = np.zeros(len(region.indices), np.float32)
    mask[near] = smoothstep(abs(region.texels.interpolate_values(offsets, near).min(axis=1)), _STITCH_HALF_WIDTH_M, 0)
    return mask
