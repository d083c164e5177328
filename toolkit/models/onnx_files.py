"""Runs the networks that ship as ONNX files, with NumPy arrays and without torch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from toolkit.models.engine_cache import convert_backend_errors, get_engine_cache
from trt.file_engines import BATCH_AXIS, PADDED_AXIS, Arrays, FileEngine, load_file_engine
from trt.sessions import CUDA_PROVIDER, has_provider

SHIPPED_DIRECTORY = Path(__file__).parents[1] / "pipeline" / "preprocess"
MAX_BATCH_SIZE = 8
# The minimum, optimal and maximum sizes: the estimator's patches, and the parser's three inputs.
AXIS_RANGES = {BATCH_AXIS: (1, 1, MAX_BATCH_SIZE), PADDED_AXIS: (1, 400, 38**2)} | {
    f"{name}_{side}": (64 // stride, optimal_size // stride, 448 // stride)
    for name, stride in (("image", 1), ("cues", 2), ("skeleton", 4))
    for side, optimal_size in (("height", 448), ("width", 256))
}

FileRunner = Callable[[Path, Arrays], Arrays]

_runner = ContextVar[FileRunner | None]("runner", default=None)
_locks: dict[Path, threading.Lock] = {}  # one per file, so that different files load concurrently


def run_onnx_file(path: Path, inputs: Arrays) -> Arrays:
    """Return the outputs for one item, without a batch axis. Thread-safe. The default runner is this process's CPU."""
    return (_runner.get() or run_local_file)(path, inputs)


@contextmanager
def use_file_runner(runner: FileRunner) -> Iterator[None]:
    """Send this context's calls of `run_onnx_file` to `runner`."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def select_file_target(backend: str, device: str) -> tuple[str, str]:
    """Return the files' backend and device in a build with these. They stay on the CPU without onnxruntime-gpu.

    TensorRT takes minutes to build its engines, so it is used only if `backend` names it.
    """
    if device == "cuda" and backend == "tensorrt":
        return backend, device
    return "onnxruntime", device if device == "cuda" and has_provider(CUDA_PROVIDER) else "cpu"


@convert_backend_errors()
def run_local_file(path: Path, inputs: Arrays, backend: str = "onnxruntime", device: str = "cpu") -> Arrays:
    return load_onnx_file(path, backend, device).run_batch([inputs])[0]


@convert_backend_errors()
def load_onnx_file(path: Path, backend: str, device: str) -> FileEngine:
    """Return the file's engine, which a process creates once. Raises ToolkitError."""
    with _locks.setdefault(path, threading.Lock()):
        return _load_cached_engine(path, backend, device)


def load_shipped_files(backend: str = "onnxruntime", device: str = "cpu") -> None:
    """Load the preprocess stage's networks, the smallest first, without importing that stage. Thread-safe."""
    for path in sorted(SHIPPED_DIRECTORY.rglob("*.onnx"), key=lambda path: path.stat().st_size):
        load_onnx_file(path, backend, device)


@cache
def _load_cached_engine(path: Path, backend: str, device: str) -> FileEngine:
    return load_file_engine(path, backend, device, AXIS_RANGES, get_engine_cache())
