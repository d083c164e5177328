"""The side stream on which all engines run, and CUDA graphs. Only a graph capture blocks the host."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from weakref import WeakSet

import torch
from torch import Tensor

from trt.source import Inputs

Launch = Callable[[], Tensor]  # enqueues work on the current stream, and returns the output tensor

_STREAM_LOCK = threading.RLock()
_GRAPHS: WeakSet[torch.cuda.CUDAGraph] = WeakSet()  # they share one memory pool, which is freed with the last of them


def get_unavailable_reason() -> str | None:
    return None if torch.cuda.is_available() else f"torch {torch.__version__} finds no CUDA device"


def describe_gpu() -> str:
    return "{} (compute {}.{})".format(torch.cuda.get_device_name(), *torch.cuda.get_device_capability())


@cache
def get_side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextmanager
def lock_side_stream() -> Iterator[torch.cuda.Stream]:
    """Run the block on the side stream, ordered against the caller's stream, which is yielded.

    Engines run one at a time, so they can share scratch memory. Anything that synchronises the whole device must hold
    this lock too, since it would invalidate another thread's graph capture.
    """
    with _STREAM_LOCK:
        caller_stream = torch.cuda.current_stream()
        side_stream = get_side_stream()
        side_stream.wait_stream(caller_stream)
        try:
            with torch.cuda.stream(side_stream):
                yield caller_stream
        finally:
            caller_stream.wait_stream(side_stream)


@dataclass
class _Plan:
    """The state for one combination of input shapes."""

    buffers: Inputs
    launch: Launch
    graph: torch.cuda.CUDAGraph | None = None
    output: Tensor | None = None


class CudaGraphRunner:
    """Runs the first call of each shape eagerly, captures the second as a CUDA graph, and then replays the graph.

    `prepare` receives the static input buffers of one shape, and returns the function that runs on them.
    """

    def __init__(self, prepare: Callable[[Inputs], Launch]) -> None:
        self._prepare = prepare
        self._plans: dict[tuple[torch.Size, ...], _Plan] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        with lock_side_stream() as caller_stream, torch.no_grad():
            if (plan := self._plans.get(shapes)) is None:
                # New tensors have the alignment that TensorRT needs and a slice may lack.
                buffers = tuple(tensor.clone(memory_format=torch.contiguous_format) for tensor in inputs)
                plan = _Plan(buffers, self._prepare(buffers))
                output = plan.launch().clone()
                self._plans[shapes] = plan
            else:
                output = _replay_graph(plan, inputs).clone()
            output.record_stream(caller_stream)
        return output


def _replay_graph(plan: _Plan, inputs: Inputs) -> Tensor:
    for buffer, tensor in zip(plan.buffers, inputs, strict=True):
        buffer.copy_(tensor)
    if plan.graph is None or plan.output is None:
        plan.launch()  # cuDNN and cuBLAS handles are per thread, and cannot be created during a capture
        graph = torch.cuda.CUDAGraph()
        pool = next((other.pool() for other in _GRAPHS), None)
        with torch.cuda.graph(graph, pool, get_side_stream(), capture_error_mode="thread_local"):
            plan.output = plan.launch()
        plan.graph = graph
        _GRAPHS.add(graph)
    plan.graph.replay()
    return plan.output
