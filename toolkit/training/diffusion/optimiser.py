"""AdamW, optionally with Muon (Jordan et al., 2024) for the hidden layers, which learns more in a short run.

torch's Muon rejects convolutions. It and timm's iterate in bfloat16, which is ten times slower on a CPU without it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import AdamW, Optimizer

_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_STEPS = 5
_MOMENTUM = 0.92
_ADAM_UPDATE_RMS = 0.2  # Muon's updates are scaled to this, so that both optimisers share one learning rate
_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 1.0  # per network
_ADAM_SUFFIXES = ("context", "conv.weight", "conv_out.weight", "time_emb_proj.weight")


def create_optimisers(networks: nn.Module, *, use_muon: bool) -> list[Optimizer]:
    """Return the optimisers of the trainable parameters. `step_optimisers` sets their learning rates."""
    adam_parameters: list[nn.Parameter] = []
    muon_parameters: list[nn.Parameter] = []
    for name, parameter in networks.named_parameters():
        if parameter.requires_grad:
            is_hidden = parameter.ndim > 1 and not name.endswith(_ADAM_SUFFIXES)
            (muon_parameters if use_muon and is_hidden else adam_parameters).append(parameter)
    adam = AdamW(adam_parameters, betas=(0.9, 0.99))
    return [adam, Muon(muon_parameters)] if muon_parameters else [adam]


def step_optimisers(networks: nn.Module, optimisers: Sequence[Optimizer], rate: float, scaler: GradScaler) -> None:
    """Unscale and clip the gradients, step at the learning rate `rate`, and clear the gradients.

    If float16 gradients overflow, every optimiser skips the step. Accelerate's wrappers would not do that, and would
    update the shared loss scale between two optimisers.
    """
    for optimiser in optimisers:
        scaler.unscale_(optimiser)
    norms = [
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, error_if_nonfinite=not scaler.is_enabled())
        for network in networks.children()
    ]
    is_finite = all(norm.isfinite() for norm in norms)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        if is_finite:
            optimiser.step()
        optimiser.zero_grad()
    scaler.update()


class Muon(Optimizer):
    def __init__(self, parameters: list[nn.Parameter]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            for parameter in (each for each in group["params"] if each.grad is not None):
                momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
                momentum.lerp_(parameter.grad, 1 - _MOMENTUM)
                update = _orthogonalise_matrix(parameter.grad.lerp(momentum, _MOMENTUM).flatten(1))
                step_size = group["lr"] * _ADAM_UPDATE_RMS * max(update.shape) ** 0.5
                parameter.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(update.reshape(parameter.shape), alpha=step_size)


def _orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Return the matrix with every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
