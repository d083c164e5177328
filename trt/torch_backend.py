"""The torch backend: eager or compiled and, on a GPU, with channels-last weights and CUDA graphs."""

import importlib.util
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trt.cache import Cache
from trt.cuda import CudaGraphRunner
from trt.source import Network, PrecisionWrapper, Source, Target


def get_unavailable_reason(target: Target) -> str | None:
    if target.backend == "torch.compile" and target.device == "cuda" and importlib.util.find_spec("triton") is None:
        return "triton is not installed"
    return None


def get_version() -> str:
    return str(torch.__version__)


def build_network(source: Source, target: Target, directory: Path, cache: Cache) -> None:
    """Store nothing: torch.compile has its own cache."""


def load_network(source: Source, target: Target, directory: Path) -> Network:
    wrapper: Any = PrecisionWrapper(source.module(), target.precision, target.device)
    if target.device == "cuda":
        nn.utils.convert_conv2d_weight_memory_format(wrapper, torch.channels_last)
    if target.backend == "torch.compile":
        wrapper.module = torch.compile(wrapper.module, dynamic=False)
    return CudaGraphRunner(lambda buffers: partial(wrapper, *buffers)) if target.device == "cuda" else wrapper
