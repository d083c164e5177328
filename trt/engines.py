"""Engines, which are built once, validated against torch and cached."""

from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from safeio import hash_files
from trt import cuda, onnx_backend, tensorrt_backend, torch_backend
from trt.cache import Cache, Metadata
from trt.errors import BackendError, MismatchError, wrap_errors
from trt.metrics import compute_snr_db, measure_seconds
from trt.source import Network, PrecisionWrapper, Source, Target, tile_inputs


class Backend(Protocol):
    """What each backend module defines."""

    def get_unavailable_reason(self, target: Target) -> str | None: ...
    def get_version(self) -> str: ...
    def build_network(self, source: Source, target: Target, directory: Path, cache: Cache) -> None: ...
    def load_network(self, source: Source, target: Target, directory: Path) -> Network: ...


BACKENDS: dict[str, Backend] = {
    "torch": torch_backend,
    "torch.compile": torch_backend,
    "onnxruntime": onnx_backend,
    "tensorrt": tensorrt_backend,
}
# Against torch in float32. A GPU's float32 is TF32, which has float16's mantissa.
MIN_SNR_DB = {("cpu", "float32"): 55, ("cpu", "int8"): 15, ("cuda", "float32"): 30, ("cuda", "float16"): 30}
_TIMED_CALL_COUNT = 3
_CPU_TIMING_BUDGET_SECONDS = 0.1


@dataclass(frozen=True)
class ValidationResult:
    snr_db: float
    milliseconds: float  # for one call with every axis at its usual size
    accepted: bool


@dataclass(frozen=True)
class Engine:
    """Has its module's call signature, with tensors on the target's device. Thread-safe."""

    name: str
    target: Target
    validation: ValidationResult
    run: Network
    max_batch_size: int

    def __call__(self, *inputs: Tensor) -> Tensor:
        with wrap_errors(self.name, self.target.backend):
            return _run_in_chunks(self.run, self.max_batch_size, *inputs)


def get_unavailable_reason(target: Target) -> str | None:
    """Return why this machine cannot run `target`, or None if it can."""
    if target.backend not in BACKENDS:
        return f"the backends are {', '.join(BACKENDS)}"
    is_unsupported_int8 = target.precision == "int8" and target.backend != "onnxruntime"
    if (target.device, target.precision) not in MIN_SNR_DB or is_unsupported_int8:
        return f"it has no {target.precision} on {target.device}"
    device_reason = cuda.get_unavailable_reason() if target.device == "cuda" else None
    return device_reason or BACKENDS[target.backend].get_unavailable_reason(target)


def find_validation_result(source: Source, target: Target, cache: Cache) -> ValidationResult | None:
    """Return a cached engine's result without loading the engine, or None if there is none that can run here."""
    metadata = None if get_unavailable_reason(target) else cache.read_metadata(_get_entry_path(source, target, cache))
    return None if metadata is None else ValidationResult(**metadata)


def load_engine(source: Source, target: Target, cache: Cache) -> Engine:
    """Return the engine from `cache`, after building and validating it if necessary.

    Raises:
        MismatchError: The engine's SNR is below `MIN_SNR_DB`. That result is cached too.
        BackendError: The target is unavailable, or its backend failed.
    """
    if reason := get_unavailable_reason(target):
        raise BackendError(f"the {target.backend} backend cannot run: {reason}")
    backend = BACKENDS[target.backend]
    entry = _get_entry_path(source, target, cache)

    def build_entry(directory: Path) -> Metadata:
        if target.precision == "int8":  # its own threshold is too low to detect a wrong graph
            load_engine(source, replace(target, precision="float32"), cache)
        backend.build_network(source, target, directory, cache)
        validation = _validate_network(backend.load_network(source, target, directory), source, target)
        if not validation.accepted:
            for path in list(directory.iterdir()):
                path.unlink()
        return asdict(validation)

    with wrap_errors(source.name, target.backend):
        validation = ValidationResult(**cache.fetch_entry(entry, build_entry))
        if not validation.accepted:
            raise MismatchError(
                f"the {target.backend} backend's {target.precision} {source.name} has an SNR of "
                f"{validation.snr_db:.0f} dB against torch; expected {MIN_SNR_DB[target.device, target.precision]} dB"
            )
        network = backend.load_network(source, target, entry)
    return Engine(source.name, target, validation, network, source.max_batch_size)


def _get_entry_path(source: Source, target: Target, cache: Cache) -> Path:
    key = asdict(target) | {
        "network": source.identity,
        "axes": source.axes,
        "versions": [BACKENDS[target.backend].get_version(), torch_backend.get_version(), hash_package_source()],
        "gpu": target.device == "cuda" and cuda.describe_gpu(),
    }
    return cache.get_entry_path(f"{source.name}-{target.backend}-{target.precision}", key)


@lru_cache
def hash_package_source() -> str:
    return hash_files(sorted(Path(__file__).parent.glob("*.py")))


@torch.no_grad()
def _run_in_chunks(network: Network, max_batch_size: int, *inputs: Tensor) -> Tensor:
    chunks = zip(*(tensor.split(max_batch_size) for tensor in inputs), strict=True)
    outputs = [network(*chunk) for chunk in chunks]
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs)


@torch.no_grad()
def _validate_network(network: Network, source: Source, target: Target) -> ValidationResult:
    """Compare with torch at the usual sizes and, to detect an axis that was traced as static, at the minimum sizes."""
    optimal_sizes = tuple(tuple(axis.usual for axis in axes) for axes in source.axes)
    min_sizes = tuple(tuple(axis.least for axis in axes) for axes in source.axes)
    cases = {
        sizes: [tensor.to(target.device) for tensor in tile_inputs(source.samples()[0], sizes)]
        for sizes in (optimal_sizes, min_sizes)
    }
    reference = PrecisionWrapper(source.module(), "float32", target.device)
    snr_db = min(compute_snr_db(network(*inputs), reference(*inputs)) for inputs in cases.values())
    seconds: list[float] = []
    while len(seconds) < _TIMED_CALL_COUNT and (target.device == "cuda" or sum(seconds) < _CPU_TIMING_BUDGET_SECONDS):
        seconds.append(measure_seconds(partial(network, *cases[optimal_sizes]), target.device))
    return ValidationResult(snr_db, 1000 * min(seconds), snr_db >= MIN_SNR_DB[target.device, target.precision])
