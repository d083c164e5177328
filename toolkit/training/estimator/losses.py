"""The estimator's losses. Builds do not use the normals, but shading depends on them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from toolkit.pipeline.preprocess.observation import Layer
from toolkit.training.estimator.decoder import MAP_CHANNELS, Decoder
from toolkit.training.estimator.examples import RARE_LAYERS, Example

_WEIGHTS = {"layer": 2.0, "shading": 10.0, "normal": 2.0}
_POINT_COUNT = 3000
_RARE_LAYER_BITS = sum(1 << layer for layer in RARE_LAYERS)
_RARE_LAYER_WEIGHT = 4.0
_BAKED_SHADING_WEIGHT = 0.4  # a photographic texture holds shading that the target lacks


def compute_losses(decoder: Decoder, example: Example) -> dict[str, Tensor]:
    """Return the weighted losses by name, on a random subset of the example's points."""
    indices = example.patch_indices[None]
    prediction = decoder(example.features[None].float(), example.patches[None] / 255, indices, indices >= 0)
    subset = torch.randint(len(example.points), (_POINT_COUNT,), device=example.points.device)
    maps = torch.cat(prediction, dim=1)
    values = F.grid_sample(maps, example.points[subset][None, None], align_corners=False)[0, :, 0].T
    layer, log_shading, normal = values.split(MAP_CHANNELS, dim=1)
    true_normal, true_log_shading = example.surface[subset].float().split(3, dim=1)
    is_on_person = example.is_on_person[subset].float()

    def average_on_person(errors: Tensor) -> Tensor:
        return (errors * is_on_person).sum(dim=0) / is_on_person.sum().clamp(min=1)

    shading_errors = log_shading - true_log_shading  # shading is defined up to a gain for each channel
    shading_loss = average_on_person((shading_errors - average_on_person(shading_errors)).abs()).mean()
    losses = {
        "layer": _compute_layer_loss(layer, example.layer_bits[subset].long()),
        "shading": shading_loss * torch.where(example.is_photographic, _BAKED_SHADING_WEIGHT, 1),
        "normal": average_on_person((F.normalize(normal, dim=1, eps=1e-3) - true_normal).abs()).mean(),
    }
    return {name: _WEIGHTS[name] * loss for name, loss in losses.items()}


def _compute_layer_loss(logits: Tensor, bits: Tensor) -> Tensor:
    """Return the cross-entropy of the event that each point's layer is any whose bit is set in `bits` [P, 1]."""
    is_excluded = (bits >> torch.arange(len(Layer), device=bits.device)) & 1 == 0
    losses = logits.logsumexp(dim=1) - logits.masked_fill(is_excluded, -1e4).logsumexp(dim=1)
    return (losses * torch.where(bits[:, 0] & ~_RARE_LAYER_BITS == 0, _RARE_LAYER_WEIGHT, 1)).mean()
