"""The description of a network that a backend compiles."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

Inputs = tuple[Tensor, ...]
Network = Callable[..., Tensor]
OUTPUT_NAME = "output"


class Axis(NamedTuple):
    """The minimum, optimal and maximum size of a dynamic axis."""

    least: int
    usual: int
    most: int


@dataclass(frozen=True, kw_only=True)
class Source:
    """A module that maps positional tensors to one tensor. Items along the first axis must be independent.

    `module` and `samples` are called only to build an engine, or when torch is the backend.
    """

    name: str
    identity: str  # must change with the module's code, settings and weights
    module: Callable[[], nn.Module]  # in float32 on the CPU; it is never modified
    samples: Callable[[], Sequence[Inputs]]  # typical inputs: the first validates an engine, the rest calibrate int8
    axes: tuple[tuple[Axis, ...], ...]  # each input's leading axes; the rest are static

    @property
    def max_batch_size(self) -> int:
        """A larger batch runs in chunks."""
        return self.axes[0][0].most


@dataclass(frozen=True)
class Target:
    backend: str  # torch, torch.compile, onnxruntime or tensorrt
    device: str  # cpu or cuda
    precision: str  # float32, float16 or, for onnxruntime on the CPU, int8


class PrecisionWrapper(nn.Module):
    """A copy of `module` that computes in `precision`, with float32 inputs and output."""

    def __init__(self, module: nn.Module, precision: str, device: str = "cpu") -> None:
        super().__init__()
        self.dtype = getattr(torch, precision)
        # Converting parameters in deepcopy's memo avoids a second float32 copy. Unconverted ones share storage.
        memo = {id(each): nn.Parameter(each.detach().to(device, self.dtype), False) for each in module.parameters()}
        self.module = deepcopy(module, memo).to(device, self.dtype)
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.module(*(each.to(self.dtype) if each.is_floating_point() else each for each in inputs)).float()


def get_input_names(inputs: Sequence[object]) -> list[str]:
    return [f"input{index}" for index in range(len(inputs))]


def tile_inputs(inputs: Inputs, sizes: Sequence[Sequence[int]]) -> Inputs:
    """Return each input repeated or truncated along its leading axes, to its entry in `sizes`."""
    results = []
    for tensor, leading_sizes in zip(inputs, sizes, strict=True):
        for axis, size in enumerate(leading_sizes):
            tensor = tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])
        results.append(tensor)
    return tuple(results)
