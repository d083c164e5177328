"""Runs an existing ONNX file on batches of NumPy arrays. Only the TensorRT backend imports torch.

The first axis of each input and output is the batch. An axis named `PADDED_AXIS` may differ between the items of a
batch: the graph must ignore the zeros that extend it.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from trt.cache import Cache
from trt.errors import wrap_errors
from trt.sessions import CPU_PROVIDER, CUDA_PROVIDER, Providers, create_session

BATCH_AXIS = "batch_size"
PADDED_AXIS = "token_count"
_MAX_CUDA_SESSION_COUNT = 32  # for each file
# Copying a transformer's matrices takes as long as running it once, and saves little in later calls.
_CPU_SESSION_SETTINGS = {
    "session.disable_prepacking": "1",
    "optimization.constant_folding_max_output_size_in_bytes": "1700000",  # convolutions' weights are smaller
}
_CUDA_SETTINGS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # the default times every algorithm at each new shape
    "use_tf32": "0",  # so that results match the CPU's
    "arena_extend_strategy": "kSameAsRequested",  # each session has its own arena
}

Arrays = Mapping[str, np.ndarray]  # by input or output name
AxisRanges = Mapping[str, tuple[int, int, int]]  # the minimum, optimal and maximum size of each dynamic axis, by name


@dataclass(frozen=True)
class FileEngine:
    """Thread-safe."""

    name: str
    backend: str
    padded_names: frozenset[str]  # the inputs and outputs whose first axis after the batch is `PADDED_AXIS`
    run: Callable[[Arrays], Arrays]

    def get_batch_key(self, item: Arrays) -> Hashable:
        """Return a value that is equal for items that can share a batch."""
        return frozenset((name, array.shape[int(name in self.padded_names) :]) for name, array in item.items())

    def run_batch(self, items: Sequence[Arrays]) -> list[Arrays]:
        """Return each item's outputs. Neither has a batch axis. Raises BackendError."""
        with wrap_errors(self.name, self.backend):
            outputs = self.run({name: _stack_with_padding([item[name] for item in items]) for name in items[0]})
        results: list[Arrays] = []
        for index, item in enumerate(items):
            result = {name: array[index, ...] for name, array in outputs.items()}
            for name in self.padded_names.intersection(result):
                result[name] = result[name][: max(len(item[each]) for each in self.padded_names.intersection(item))]
            results.append(result)
        return results


def load_file_engine(path: Path, backend: str, device: str, axis_ranges: AxisRanges, cache: Cache) -> FileEngine:
    """Return a float32 engine.

    Args:
        path: The graph, with its weights.
        backend: `onnxruntime` or `tensorrt`.
        device: `cpu`, where a call uses one thread, or `cuda`.
        axis_ranges: TensorRT's shape profile.
        cache: Holds TensorRT's engine, which is built if necessary.

    Raises:
        BackendError: The backend cannot run the file. ONNX Runtime loads its CUDA provider at the first call.
    """
    with wrap_errors(path.stem, backend):
        session = create_session(path, {CPU_PROVIDER: {}}, 1, settings=_CPU_SESSION_SETTINGS)
        run = _create_session_runner(session)
        if backend == "tensorrt":
            from trt.tensorrt_files import load_tensorrt_runner

            run = load_tensorrt_runner(path, session, axis_ranges, cache)
    values = *session.get_inputs(), *session.get_outputs()
    padded_names = frozenset(value.name for value in values if value.shape[1:2] == [PADDED_AXIS])
    if (backend, device) == ("onnxruntime", "cuda"):
        run = create_per_shape_runner(path, {CUDA_PROVIDER: _CUDA_SETTINGS}, padded_names)
    return FileEngine(path.stem, backend, padded_names, run)


def create_per_shape_runner(
    path: Path, providers: Providers, padded_names: frozenset[str]
) -> Callable[[Arrays], Arrays]:
    """Use one session for each shape, since the CUDA provider plans every convolution again when its input changes.

    Batches are extended to a power of two, to limit the number of sessions.
    """

    @lru_cache(_MAX_CUDA_SESSION_COUNT)
    def get_runner(shapes: Hashable) -> Callable[[Arrays], Arrays]:
        return _create_session_runner(create_session(path, providers, 1))

    def run(inputs: Arrays) -> Arrays:
        item_count = len(next(iter(inputs.values())))
        if item_count.bit_count() > 1:
            indices = np.arange(1 << item_count.bit_length()) % item_count
            inputs = {name: array[indices] for name, array in inputs.items()}
        shapes = frozenset((name, len(a) if name in padded_names else a.shape) for name, a in inputs.items())
        return {name: array[:item_count] for name, array in get_runner(shapes)(inputs).items()}

    return run


def _create_session_runner(session: Any) -> Callable[[Arrays], Arrays]:
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def _stack_with_padding(arrays: Sequence[np.ndarray]) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0][None]
    batch = np.zeros((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[: len(array)] = array
    return batch
