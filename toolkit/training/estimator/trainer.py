"""Trains the estimator's decoder on examples whose backbone features are computed once."""

import logging

import torch
from torch import nn

from toolkit.training.diffusion.optimiser import Muon
from toolkit.training.estimator.decoder import Decoder
from toolkit.training.estimator.examples import Example
from toolkit.training.estimator.losses import compute_losses

_LOGGER = logging.getLogger(__name__)
_BATCH_SIZE = 6
_LEARNING_RATE = 3e-3
_WARMUP_STEPS = 30
_DECAY_FRACTION = 0.7  # the rate falls linearly over this last part of the run
_MAX_GRADIENT_NORM = 2.0
_STATISTICS_EXAMPLE_COUNT = 100
_LOG_INTERVAL_STEPS = 100
_HIDDEN_PREFIXES = ("feature_projection", "colour_projection", "blocks", "to_cells", "cell_mixer")


def train_decoder(examples: list[Example], step_count: int) -> Decoder:
    """Return a decoder trained on the examples' device. Random numbers come from torch's global generator."""
    features = torch.cat([example.features for example in examples[:_STATISTICS_EXAMPLE_COUNT]]).float()
    decoder = Decoder().to(features.device)
    decoder.feature_mean.copy_(features.mean(dim=0))
    decoder.feature_std.copy_(features.std(dim=0))
    optimisers = _create_optimisers(decoder)
    order: list[int] = []
    for step in range(step_count):
        for _ in range(_BATCH_SIZE):  # one at a time, since their patch counts differ
            order = order or torch.randperm(len(examples)).tolist()
            losses = compute_losses(decoder, examples[order.pop()])
            (torch.stack(list(losses.values())).sum() / _BATCH_SIZE).backward()
        nn.utils.clip_grad_norm_(decoder.parameters(), _MAX_GRADIENT_NORM)
        schedule = min((step + 1) / _WARMUP_STEPS, 1, (step_count - step) / (_DECAY_FRACTION * step_count))
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * schedule
            optimiser.step()
            optimiser.zero_grad()
        if step % _LOG_INTERVAL_STEPS == 0:
            _LOGGER.info("step %d: %s", step, " ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items()))
    return decoder.eval()


def _create_optimisers(decoder: Decoder) -> list[torch.optim.Optimizer]:
    hidden: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in decoder.named_parameters():
        (hidden if parameter.ndim > 1 and name.startswith(_HIDDEN_PREFIXES) else others).append(parameter)
    return [Muon(hidden), torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0)]
