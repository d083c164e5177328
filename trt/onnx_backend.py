"""The ONNX Runtime backend, on the CPU or CUDA. Loading a cached engine needs neither onnx nor the torch module."""

import importlib.util
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trt.cache import Cache
from trt.cuda import get_side_stream, lock_side_stream
from trt.errors import BackendError
from trt.sessions import CPU_PROVIDER, CUDA_PROVIDER, create_session, has_provider
from trt.source import OUTPUT_NAME, Inputs, Network, Source, Target, get_input_names

GRAPH_FILE = "model.onnx"
_NUMPY_TYPES = {torch.float32: np.float32, torch.int64: np.int64, torch.int32: np.int32, torch.bool: np.bool_}


def get_unavailable_reason(target: Target) -> str | None:
    if importlib.util.find_spec("onnxruntime") is None:
        return "onnxruntime is not installed"
    if target.device == "cuda" and not has_provider(CUDA_PROVIDER):
        return 'this onnxruntime has no CUDA provider; uninstall it and install "onnxruntime-gpu[cuda,cudnn]"'
    return None


def get_version() -> str:
    return importlib.import_module("onnxruntime").__version__


def build_network(source: Source, target: Target, directory: Path, cache: Cache) -> None:
    from trt.export import build_graph
    from trt.rewrites import fuse_attention, rewrite_group_norm

    editor = build_graph(source, "float32" if target.precision == "int8" else target.precision)
    if target.device == "cuda":
        editor.replace_nodes("MatMul", fuse_attention)
    editor.replace_nodes("GroupNormalization", rewrite_group_norm)
    if target.precision == "int8":
        with tempfile.TemporaryDirectory(dir=directory) as float32_directory:
            _quantise_graph(editor.save(Path(float32_directory, GRAPH_FILE)), directory / GRAPH_FILE, source)
    else:
        editor.save(directory / GRAPH_FILE)


def load_network(source: Source, target: Target, directory: Path) -> Network:
    if target.device == "cuda":
        with lock_side_stream():  # the session uploads its weights on that stream
            return _IoBindingRunner(_create_session(directory / GRAPH_FILE, "cuda"))
    session = _create_session(directory / GRAPH_FILE, "cpu")
    return lambda *inputs: torch.from_numpy(session.run([OUTPUT_NAME], _create_feeds(inputs))[0])


def _create_session(path: Path, device: str) -> Any:
    if device == "cpu":
        return create_session(path, {CPU_PROVIDER: {}}, torch.get_num_threads())
    stream = get_side_stream()
    settings = {"device_id": str(stream.device.index), "user_compute_stream": str(stream.cuda_stream)}
    return create_session(path, {CUDA_PROVIDER: settings}, torch.get_num_threads())


def _create_feeds(inputs: Inputs) -> dict[str, np.ndarray]:
    return dict(zip(get_input_names(inputs), (tensor.detach().contiguous().numpy() for tensor in inputs), strict=True))


def _quantise_graph(input_path: Path, output_path: Path, source: Source) -> None:
    """Quantise the convolutions. Weights use 7 bits, which CPUs without VNNI need to avoid overflow."""
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    if len(samples := source.samples()) < 2:
        raise BackendError(f"the source has {len(samples)} sample; int8 needs one to validate and one to calibrate")
    feeds = map(_create_feeds, samples[1:])

    class SampleReader(CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    quantize_static(
        input_path,
        output_path,
        SampleReader(),
        op_types_to_quantize=["Conv"],
        per_channel=True,
        reduce_range=True,
        activation_type=QuantType.QUInt8,
    )


class _IoBindingRunner:
    """Runs a session directly on torch's buffers, on the side stream."""

    def __init__(self, session: Any) -> None:
        import onnxruntime

        self._session = session
        self._options = onnxruntime.RunOptions()
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        self._output_shapes: dict[tuple[torch.Size, ...], list[int]] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        device = inputs[0].device
        with lock_side_stream() as caller_stream:
            inputs = tuple(tensor.contiguous() for tensor in inputs)
            binding = self._session.io_binding()
            for name, tensor in zip(get_input_names(inputs), inputs, strict=True):
                binding.bind_input(name, *_describe_buffer(tensor))
            if shapes not in self._output_shapes:  # the output shape is known only after a run
                binding.bind_output(OUTPUT_NAME, device.type, device.index or 0)
                self._session.run_with_iobinding(binding)
                self._output_shapes[shapes] = binding.get_outputs()[0].shape()
            output = torch.empty(self._output_shapes[shapes], dtype=torch.float32, device=device)
            binding.bind_output(OUTPUT_NAME, *_describe_buffer(output))
            self._session.run_with_iobinding(binding, self._options)
            output.record_stream(caller_stream)
        return output


def _describe_buffer(tensor: Tensor) -> tuple[str, int, type, list[int], int]:
    device = tensor.device
    return device.type, device.index or 0, _NUMPY_TYPES[tensor.dtype], list(tensor.shape), tensor.data_ptr()
