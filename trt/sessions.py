"""ONNX Runtime sessions on the CPU or CUDA. This module does not import torch."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trt.errors import BackendError

# The official builds send telemetry on every system, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"
Providers = Mapping[str, Mapping[str, str]]  # each provider's settings, in order of preference


def has_provider(name: str) -> bool:
    import onnxruntime

    return name in onnxruntime.get_available_providers()


def create_session(
    path: Path,
    providers: Providers,
    thread_count: int,
    weights: Mapping[str, Any] | None = None,
    *,
    settings: Mapping[str, str] | None = None,
) -> Any:
    """Return an `onnxruntime.InferenceSession`.

    Args:
        path: The graph.
        providers: Later ones run the nodes that earlier ones do not support.
        thread_count: The CPU threads of one call.
        weights: `OrtValue`s for the graph's external data. The caller keeps them alive.
        settings: Further entries of the session's configuration.

    Raises:
        BackendError: One of `providers` did not load. ONNX Runtime alone would continue without it.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case it was imported before this module
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the caller's threads need the cores
    for key, value in (settings or {}).items():
        options.add_session_config_entry(key, value)
    if weights:
        options.add_external_initializers(list(weights), list(weights.values()))
    if CUDA_PROVIDER in providers:
        onnxruntime.preload_dlls()  # the provider links libraries, such as cuRAND, that torch does not load
    session = onnxruntime.InferenceSession(str(path), options, providers=list(providers.items()), enable_fallback=0)
    if missing := [name for name in providers if name not in session.get_providers()]:
        raise BackendError(f"ONNX Runtime lists {missing[0]} but could not load it; check its CUDA libraries' versions")
    return session


def fold_constants(path: Path, output_path: Path) -> None:
    """Write the graph with its constant nodes evaluated. It keeps to the standard operators."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(output_path)
    onnxruntime.InferenceSession(str(path), options, providers=[CPU_PROVIDER])
