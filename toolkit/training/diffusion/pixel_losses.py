"""The compact generator's losses that need no rendering: its maps against ground-truth colour and depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.datasets.examples.example import Example
from toolkit.geometry.image import compute_distance_transform
from toolkit.models.arrays import ArrayConverter
from toolkit.models.config import BIAS, CANDIDATE_WEIGHTS, GAIN, OFFSET
from toolkit.pipeline.diffusion.features import decode_candidates
from toolkit.pipeline.diffusion.orbit import RADIUS
from toolkit.pipeline.diffusion.scene import ALPHA, CANDIDATES, COLOUR, NORMAL, VISIBILITY
from toolkit.pipeline.texture.candidates import BLACK_OFFSET, Candidate

_LOSS_WEIGHTS = {"colour": 10, "texture": 8, "contrast": 0.5, "offset": 50, "pixel_perceptual": 0.5}
_VISIBLE_WEIGHT = 0.15  # a build restores the photographed colours anyway
_MAX_DEPTH_ERROR = 0.07  # orbit units; a surface further along the ray is another limb
# Errors beyond these scales count for less than their square.
_COLOUR_SCALE = 0.06
_OFFSET_SCALE = 0.008  # orbit units
_TEXTURE_SCALE = 0.05
_TEXTURE_WINDOWS = 4, 8  # pixels
_CONTRAST_WINDOW = 32  # pixels
_FOLD_WINDOW = 7  # pixels; folds are the deviations from its mean
_MAX_FOLD_SHADING = 0.15  # log brightness; a larger change is a print or an edge
_MIN_CONTRAST = 0.005


@dataclass(frozen=True)
class PixelTargets:
    """Each [B * K, C, H, W], over the target views."""

    condition_maps: Tensor
    colours: Tensor
    occlusion_weights: Tensor  # high where no photo shows the draft, and off the draft
    colour_weights: Tensor
    offsets: Tensor
    offset_weights: Tensor

    @classmethod
    def from_examples(cls, examples: Sequence[Example], to_array: ArrayConverter) -> Self:
        columns = zip(*map(_compute_targets, examples), strict=True)
        return cls(*(to_array(np.concatenate(column, dtype=np.float32)) for column in columns))

    def compute_losses(self, maps: Tensor, perceptual: nn.Module | None) -> dict[str, Tensor]:
        """Return the weighted losses of residual maps [B * K, 8, H, W]."""
        truth = self.colours
        weights = self.colour_weights
        draft = self.condition_maps[:, COLOUR]
        candidates = (draft[:, None] + BLACK_OFFSET) * decode_candidates(self.condition_maps[:, CANDIDATES, None])
        changes = maps[:, CANDIDATE_WEIGHTS, None] * candidates
        # An exemplar's folds never coincide with the true ones, so local losses would only erase them.
        exemplar = (candidates + changes)[:, Candidate.EXEMPLAR]
        folds = _extract_folds(exemplar, self.condition_maps[:, ALPHA, None])
        colours = draft * (1 + maps[:, GAIN]) + maps[:, BIAS] + changes.sum(dim=1) - folds
        offset_errors = functional.smooth_l1_loss(maps[:, OFFSET], self.offsets, beta=_OFFSET_SCALE, reduction="none")
        # Cauchy's loss selects the likelier of two colours, where a convex loss would average them.
        colour_errors = _COLOUR_SCALE * ((colours - truth) / _COLOUR_SCALE).square().mean(dim=1, keepdim=True).log1p()
        texture_losses = [compute_texture_loss(colours, truth, weights, window) for window in _TEXTURE_WINDOWS]
        losses = {
            "colour": _average_errors(colour_errors, weights),
            "texture": torch.stack(texture_losses).sum(),
            "contrast": compute_contrast_loss(colours.detach() + folds, truth, weights),
            "offset": _average_errors(offset_errors, self.offset_weights),
        }
        if perceptual is not None:
            losses["pixel_perceptual"] = perceptual(truth.lerp(colours, (3 * weights).clamp(max=1)), truth)
        return {name: _LOSS_WEIGHTS[name] * loss for name, loss in losses.items()}


def compute_texture_loss(colours: Tensor, truth: Tensor, weights: Tensor, window: int) -> Tensor:
    """Compare the distribution of colours in each window, regardless of their positions.

    Without this loss, erasing folds or a misaligned pattern would reduce the other losses, and look worse.
    """
    window_weights = functional.pixel_unshuffle(weights, window).movedim(1, 3)  # [N, h, w, pixels]
    used = window_weights.mean(dim=3) > 0.05
    inside = (window_weights[used] > 0).float()[:, None]
    quantiles = []
    for images in (colours, truth):
        values = functional.pixel_unshuffle(images, window).movedim(1, 3)[used].unflatten(1, (3, -1))
        mean = (values * inside).sum(dim=2, keepdim=True) / inside.sum(dim=2, keepdim=True)
        quantiles.append(((values - mean) * inside).sort(dim=2).values)
    errors = _TEXTURE_SCALE * ((quantiles[0] - quantiles[1]).abs().mean(dim=(1, 2)) / _TEXTURE_SCALE).log1p()
    return (errors * window_weights[used].mean(dim=1)).sum() / window_weights.mean(dim=3).sum().clamp(min=1)


def compute_contrast_loss(colours: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """Compare the mean strength of the folds in windows so large that their positions do not matter."""
    window_weights = functional.avg_pool2d(weights, _CONTRAST_WINDOW)
    log_contrasts = []
    for images in (colours, truth):
        brightness = (images.mean(dim=1, keepdim=True).clamp(min=0) + BLACK_OFFSET).log()
        folds = _extract_folds(brightness, (weights > 0).float()).abs().clamp(max=_MAX_FOLD_SHADING)
        contrast = functional.avg_pool2d(folds * weights, _CONTRAST_WINDOW) / window_weights.clamp(min=1e-6)
        log_contrasts.append((contrast + _MIN_CONTRAST).log())
    return ((log_contrasts[0] - log_contrasts[1]).abs() * window_weights).sum() / window_weights.sum().clamp(min=1e-3)


def _extract_folds(images: Tensor, mask: Tensor) -> Tensor:
    """Return the deviations of `images` from their local mean within `mask`."""
    sums, counts = (functional.avg_pool2d(each, _FOLD_WINDOW, 1, _FOLD_WINDOW // 2) for each in (images * mask, mask))
    return images - sums / counts.clamp(min=1e-3)


def _compute_targets(example: Example) -> tuple[np.ndarray, ...]:
    """Return the fields of `PixelTargets` for one example."""
    views = example.views
    assert views.condition_maps is not None and views.depths is not None
    maps = np.moveaxis(views.condition_maps[1:], 3, 1) * np.float32(1 / 255)
    truth = np.moveaxis(example.images[: len(maps)], 3, 1) * np.float32(1 / 255)
    cosines = (1 - 2 * maps[:, NORMAL.stop - 1]).clip(0)
    facing_weights = cosines**2 * (maps[:, ALPHA] > 0.99)
    occlusion_weights = 1 - (1 - _VISIBLE_WEIGHT) * maps[:, VISIBILITY]
    is_same_surface = truth[:, 3] > 0.99
    has_offset = is_background = truth[:, 3] < 0.01
    offsets = np.zeros_like(facing_weights)
    if example.depths is not None:
        depth_errors = views.depths[1:].astype(np.float32) - example.depths
        is_same_surface &= abs(depth_errors) < _MAX_DEPTH_ERROR
        offsets = depth_errors * cosines
        has_offset = is_same_surface | is_background
    # Outside the true silhouette, the draft must move inwards by its distance from that silhouette.
    for view_offsets, outside, camera in zip(offsets, is_background, views.target_cameras, strict=True):
        distances = compute_distance_transform(~outside)[outside] * RADIUS / camera.focal_px
        view_offsets[outside] = -distances.clip(max=_MAX_DEPTH_ERROR / 2)
    colour_weights = facing_weights * occlusion_weights * is_same_surface
    planes = occlusion_weights, colour_weights, offsets, facing_weights * has_offset
    return maps, truth[:, :3], *(plane[:, None] for plane in planes)


def _average_errors(errors: Tensor, weights: Tensor) -> Tensor:
    return (errors.mean(dim=-3, keepdim=True) * weights).sum() / weights.sum().clamp(min=1)
