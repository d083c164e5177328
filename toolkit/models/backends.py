"""Runs a checkpoint's torch modules through `trt`, on one backend and device.

There are two fallbacks. A network that fails validation in float16 runs in float32 on the same backend
(`_load_network`). If the backend is `auto`, one that fails to load is skipped (`_load_fastest_backend`).
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from toolkit.errors import ToolkitError
from toolkit.models.config import ModelConfig
from toolkit.models.engine_cache import convert_backend_errors, get_engine_cache
from toolkit.models.engine_sources import load_eager_model, load_sources
from toolkit.models.files import read_config
from toolkit.models.model import Model
from trt import (
    BackendError,
    Engine,
    MismatchError,
    Source,
    Target,
    find_validation_result,
    get_unavailable_reason,
    load_engine,
)

BACKENDS = ("tensorrt", "onnxruntime", "torch")
Sources = Mapping[str, Source]

_log = logging.getLogger(__name__)


@convert_backend_errors()
def load_torch_model(directory: Path, backend: str, device: str) -> Model:
    """Return a model of torch tensors. `toolkit.models.loading.load_model` describes the arguments."""
    if (backend, device) == ("torch", "cpu"):
        return load_eager_model(directory)
    config = read_config(directory)
    sources = load_sources(directory, device)
    if backend == "auto":
        return _load_fastest_backend(config, sources, device) or load_torch_model(directory, "torch", device)
    if backend == "torch":
        backend = next(iter(_rank_compiled_backends(sources, ["torch.compile", "torch"], device)), backend)
    return _load_backend(config, sources, backend, device)


@convert_backend_errors()
def compile_model(
    directory: Path, backend: str, device: str, *, progress: Callable[[str], None] = lambda _: None
) -> list[Engine]:
    """Build and validate the engines of `backend`, or of every available backend for `auto`. Raises ToolkitError.

    Only `torch` on a GPU also builds torch.compile's, since each process that uses those must trace the networks.
    """
    sources = load_sources(directory, device)
    backends = [backend, "torch.compile"] if (backend, device) == ("torch", "cuda") else [backend]
    if backend == "auto":
        backends = [name for name in BACKENDS if is_backend_available(name, device)]
    engines = []
    for name in backends:
        for source in sources.values():
            progress(f"{source.name} for {name}")
            engines.append(_load_network(source, name, device))
    return engines


def is_backend_available(backend: str, device: str) -> bool:
    return get_unavailable_reason(Target(backend, device, "float32")) is None


def list_targets(backend: str, device: str) -> list[Target]:
    """Return the precisions to try, fastest first."""
    return [Target(backend, device, precision) for precision in ["float16"] * (device == "cuda") + ["float32"]]


def create_model(config: ModelConfig, engines: Sequence[Engine]) -> Model:
    """Return a model that calls `engines`. Its `backend` is a label such as `tensorrt float16 and float32`."""
    networks: dict[str, Any] = {engine.name: convert_backend_errors()(engine) for engine in engines}
    target = engines[0].target
    precisions = " and ".join(sorted({engine.target.precision for engine in engines}))
    return Model(config, **networks, torch_device=target.device, backend=f"{target.backend} {precisions}")


def _load_fastest_backend(config: ModelConfig, sources: Sources, device: str) -> Model | None:
    """Return None if no backend that is faster than torch is compiled and loads."""
    backends = _rank_compiled_backends(sources, ["torch.compile", *BACKENDS], device)
    for backend in takewhile(lambda name: name != "torch", backends):
        try:
            return _load_backend(config, sources, backend, device)
        except BackendError as error:
            if isinstance(error.__cause__, ToolkitError):  # no backend can load an invalid checkpoint
                raise
            _log.warning("warning: %s; trying the next backend", error)
    return None


def _load_backend(config: ModelConfig, sources: Sources, backend: str, device: str) -> Model:
    return create_model(config, [_load_network(source, backend, device) for source in sources.values()])


def _load_network(source: Source, backend: str, device: str) -> Engine:
    *reduced_targets, float32_target = list_targets(backend, device)
    for target in reduced_targets:
        with suppress(MismatchError):
            return load_engine(source, target, get_engine_cache())
    return load_engine(source, float32_target, get_engine_cache())


def _rank_compiled_backends(sources: Sources, backends: Sequence[str], device: str) -> list[str]:
    """Return those of `backends` that have a cached engine for every network, fastest first."""

    def get_milliseconds(source: Source, backend: str) -> float:
        targets = list_targets(backend, device)
        results = (find_validation_result(source, target, get_engine_cache()) for target in targets)
        return next((result.milliseconds for result in results if result and result.accepted), math.inf)

    totals = {name: sum(get_milliseconds(source, name) for source in sources.values()) for name in backends}
    return sorted((name for name in backends if totals[name] < math.inf), key=totals.__getitem__)
