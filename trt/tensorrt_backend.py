"""The TensorRT backend. Networks are strongly typed: an engine computes in the types that its graph states."""

import importlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from safeio import write_atomically
from trt import cuda
from trt.cache import Cache
from trt.errors import BackendError, summarise_error
from trt.source import OUTPUT_NAME, Inputs, Network, Source, Target, get_input_names

PLAN_FILE = "engine.plan"
MIN_VERSION = 11
Profile = Mapping[str, Sequence[tuple[int, ...]]]  # each input's minimum, optimal and maximum shape

_scratch = torch.empty(0, dtype=torch.uint8)  # engines run one at a time, so they share one block


def get_unavailable_reason(target: Target) -> str | None:
    if target.device != "cuda":
        return "it needs an NVIDIA GPU, and the device is the CPU"
    try:
        version = get_version()
    except (ImportError, OSError) as error:
        return f"tensorrt does not import ({summarise_error(error)}); install the cuda extra"
    return None if int(version.partition(".")[0]) >= MIN_VERSION else f"tensorrt {version} is older than {MIN_VERSION}"


def get_version() -> str:
    return importlib.import_module("tensorrt").__version__


def build_network(source: Source, target: Target, directory: Path, cache: Cache) -> None:
    from trt.export import build_graph
    from trt.rewrites import rewrite_group_norm, upcast_normalisation

    editor = build_graph(source, target.precision)
    editor.replace_nodes("GroupNormalization", rewrite_group_norm)
    for operator in ("InstanceNormalization", "LayerNormalization"):
        editor.replace_nodes(operator, upcast_normalisation)
    sample = source.samples()[0]
    profile = {
        name: [(*sizes, *tensor.shape[len(axes) :]) for sizes in zip(*axes, strict=True)]
        for name, tensor, axes in zip(get_input_names(sample), sample, source.axes, strict=True)
    }
    with tempfile.TemporaryDirectory(dir=directory) as graph_directory:
        build_plan(editor.save(Path(graph_directory, "model.onnx")), profile, directory, cache)


def load_network(source: Source, target: Target, directory: Path) -> Network:
    engine = load_plan(directory)

    def prepare_launch(buffers: Inputs) -> cuda.Launch:
        """Create a context for these shapes only, since modifying a context invalidates its captured CUDA graphs."""
        inputs = dict(zip(get_input_names(buffers), buffers, strict=True))
        launch_engine = bind_tensors(engine, create_context(engine), inputs, [OUTPUT_NAME])
        return lambda: launch_engine()[0]

    return cuda.CudaGraphRunner(prepare_launch)


def build_plan(graph_path: Path, profile: Profile, directory: Path, cache: Cache, *, allow_tf32: bool = True) -> None:
    """Write the engine of an ONNX file to `directory`, and update the kernel timings in `cache`."""
    import tensorrt

    timings_path = cache.get_entry_path("tensorrt-timings", {"version": get_version(), "gpu": cuda.describe_gpu()})
    with cuda.lock_side_stream():  # the builder synchronises the device while it times kernels
        builder = tensorrt.Builder(_get_logger())
        network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = tensorrt.OnnxParser(network, _get_logger())
        config = builder.create_builder_config()
        if not allow_tf32:
            config.clear_flag(tensorrt.BuilderFlag.TF32)
        optimisation_profile = builder.create_optimization_profile()
        for name, shapes in profile.items():
            optimisation_profile.set_shape(name, *shapes)
        _check_status(config.add_optimization_profile(optimisation_profile) >= 0, "add the shape profile")
        timings = _attach_timing_cache(config, timings_path)
        if not parser.parse_from_file(str(graph_path)):
            errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
            raise BackendError(f"TensorRT's parser rejected the graph: {errors}")
        plan = builder.build_serialized_network(network, config)
        del parser  # it owns the weights until now, and may hold their file open
    _check_status(plan is not None, "build an engine")
    (directory / PLAN_FILE).write_bytes(plan)
    with write_atomically(timings_path) as staged_path:
        staged_path.write_bytes(timings.serialize())


def load_plan(directory: Path) -> Any:
    """Return the `ICudaEngine` that `build_plan` wrote."""
    with cuda.lock_side_stream():
        engine = _get_runtime().deserialize_cuda_engine((directory / PLAN_FILE).read_bytes())
    _check_status(engine is not None, "load the engine")
    return engine


def create_context(engine: Any) -> Any:
    import tensorrt

    context = engine.create_execution_context(tensorrt.ExecutionContextAllocationStrategy.USER_MANAGED)
    _check_status(context is not None, "create an execution context")
    return context


def bind_tensors(
    engine: Any, context: Any, inputs: Mapping[str, Tensor], output_names: Sequence[str]
) -> Callable[[], list[Tensor]]:
    """Return a function that enqueues the engine on the side stream, and returns its float32 output buffers."""
    for name, buffer in inputs.items():
        _check_status(context.set_input_shape(name, tuple(buffer.shape)), f"set the shape {list(buffer.shape)}")
    device = buffer.device
    shapes = (tuple(context.get_tensor_shape(name)) for name in output_names)
    outputs = [torch.empty(shape, dtype=torch.float32, device=device) for shape in shapes]
    for name, buffer in (*inputs.items(), *zip(output_names, outputs, strict=True)):
        _check_status(context.set_tensor_address(name, buffer.data_ptr()), f"bind {name}")
    scratch = _reserve_scratch(engine.device_memory_size_v2, device)
    context.set_device_memory(scratch.data_ptr(), len(scratch))
    bound_tensors = outputs, scratch, inputs  # the closure keeps them alive

    def launch_engine() -> list[Tensor]:
        _check_status(context.execute_async_v3(cuda.get_side_stream().cuda_stream), "run the engine")
        return bound_tensors[0]

    return launch_engine


def _reserve_scratch(byte_count: int, device: torch.device) -> Tensor:
    global _scratch
    if len(_scratch) < byte_count:
        _scratch = torch.empty(byte_count, dtype=torch.uint8, device=device)
    return _scratch


def _attach_timing_cache(config: Any, path: Path) -> Any:
    """Attach the kernel timings of earlier builds or, if TensorRT rejects them, an empty cache."""
    for serialised in (path.read_bytes() if path.is_file() else b"", b""):
        timings = config.create_timing_cache(serialised)
        if timings is not None and config.set_timing_cache(timings, ignore_mismatch=False):
            return timings
    raise BackendError("TensorRT could not create a timing cache")


def _check_status(succeeded: bool, action: str) -> None:
    """TensorRT reports a failure by its return value, and logs the cause."""
    if not succeeded:
        raise BackendError(f"TensorRT could not {action}; its own message is above")


@lru_cache
def _get_logger() -> Any:
    import tensorrt

    return tensorrt.Logger(tensorrt.Logger.ERROR)


@lru_cache
def _get_runtime() -> Any:
    """The runtime must outlive every engine."""
    import tensorrt

    return tensorrt.Runtime(_get_logger())
