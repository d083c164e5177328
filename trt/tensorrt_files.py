"""TensorRT engines for existing ONNX files. ONNX Runtime's TensorRT provider links version 10, so it is not used."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from safeio import hash_file
from trt import cuda, tensorrt_backend
from trt.cache import Cache, Metadata
from trt.engines import get_unavailable_reason, hash_package_source
from trt.errors import BackendError, MismatchError
from trt.file_engines import Arrays, AxisRanges
from trt.metrics import compute_snr_db
from trt.sessions import fold_constants
from trt.source import Target

MIN_SNR_DB = 55  # against ONNX Runtime on the CPU
_TARGET = Target("tensorrt", "cuda", "float32")


def load_tensorrt_runner(
    path: Path, reference: Any, axis_ranges: AxisRanges, cache: Cache
) -> Callable[[Arrays], Arrays]:
    """Return a function of whole batches. A new engine is validated against `reference`, the file's CPU session."""
    if reason := get_unavailable_reason(_TARGET):
        raise BackendError(f"the tensorrt backend cannot run: {reason}")
    output_names = [output.name for output in reference.get_outputs()]
    profile = {
        value.name: tuple(zip(*(axis_ranges.get(size, (size,) * 3) for size in value.shape), strict=True))
        for value in reference.get_inputs()
    }

    def build_entry(directory: Path) -> Metadata:
        with tempfile.TemporaryDirectory(dir=directory) as graph_directory:
            # TensorRT accepts 8-bit weights only as the input of a DequantizeLinear.
            fold_constants(path, Path(graph_directory, path.name))
            tensorrt_backend.build_plan(Path(graph_directory, path.name), profile, directory, cache, allow_tf32=False)
        inputs = {value.name: _create_sample(value.type, profile[value.name][1]) for value in reference.get_inputs()}
        outputs = _load_runner(directory, output_names)(inputs).values()
        actual, expected = (torch.from_numpy(np.concat(list(a), None)) for a in (outputs, reference.run(None, inputs)))
        return {"snr_db": compute_snr_db(actual, expected)}

    versions = tensorrt_backend.get_version(), hash_package_source()
    key = {"graph": hash_file(path), "profile": profile, "versions": versions, "gpu": cuda.describe_gpu()}
    entry = cache.get_entry_path(f"{path.stem}-tensorrt-float32", key)
    if not (snr_db := cache.fetch_entry(entry, build_entry)["snr_db"]) >= MIN_SNR_DB:
        raise MismatchError(
            f"the tensorrt backend's {path.stem} has an SNR of {snr_db:.0f} dB; expected {MIN_SNR_DB} dB"
        )
    return _load_runner(entry, output_names)


def _load_runner(directory: Path, output_names: list[str]) -> Callable[[Arrays], Arrays]:
    """One context serves every shape, and there are too many shapes for CUDA graphs."""
    engine = tensorrt_backend.load_plan(directory)
    context = tensorrt_backend.create_context(engine)

    def run(inputs: Arrays) -> Arrays:
        with cuda.lock_side_stream():
            device = cuda.get_side_stream().device
            buffers = {name: torch.tensor(np.ascontiguousarray(array), device=device) for name, array in inputs.items()}
            outputs = tensorrt_backend.bind_tensors(engine, context, buffers, output_names)()
            return {name: output.cpu().numpy() for name, output in zip(output_names, outputs, strict=True)}

    return run


def _create_sample(onnx_type: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return true flags, distinct indices or values from 0 to 1."""
    if onnx_type == "tensor(bool)":
        return np.ones(shape, bool)
    if onnx_type == "tensor(int64)":
        return np.arange(math.prod(shape)).reshape(shape)
    return np.random.default_rng(0).random(shape, np.float32)
