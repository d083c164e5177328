"""Loads a checkpoint for inference. torch is imported only if the checkpoint, backend or device needs it."""

import logging
import threading
from functools import cache, lru_cache
from pathlib import Path

from toolkit.dependencies import require_modules
from toolkit.device import resolve_device
from toolkit.errors import ToolkitError
from toolkit.models.config import PaperConfig
from toolkit.models.files import CONFIG_FILE, FORMAT_VERSION, find_model, read_config, read_format_version
from toolkit.models.model import Model
from toolkit.models.onnx_files import select_file_target
from toolkit.models.shipped_graphs import GRAPH_DIRECTORY, get_graph_name, load_graph_model
from toolkit.options import BuildOptions

_LOAD_LOCK = threading.Lock()

_log = logging.getLogger(__name__)


def uses_shipped_graphs(directory: Path, backend: str, device: str) -> bool:
    """Return whether `load_model` needs neither torch nor a compiled engine."""
    has_graphs = (GRAPH_DIRECTORY / get_graph_name(read_config(directory), "unet")).is_file()
    is_current = read_format_version(directory) == FORMAT_VERSION
    return has_graphs and is_current and device == "cpu" and backend in ("auto", "onnxruntime")


def select_build_device(options: BuildOptions, *, is_resident: bool = False) -> str:
    """Return where a build's networks run: `cpu` or `cuda`.

    Args:
        options: The build's.
        is_resident: Whether the networks stay loaded for many builds. If not, `auto` keeps a build that needs no torch
            on the CPU: importing torch takes longer than all of its networks.

    Raises:
        ToolkitError: The model is missing, or the named device is unavailable.
    """
    needs_torch = options.backend == "tensorrt"
    needs_gsplat = False
    if options.quality == "standard":
        directory = find_model(options.model)
        needs_torch = not uses_shipped_graphs(directory, options.backend, "cpu")
        needs_gsplat = isinstance(read_config(directory), PaperConfig)
    if options.device == "auto" and not (is_resident or needs_torch):
        return "cpu"
    device = resolve_device(options.device, needs_gsplat=needs_gsplat)
    if options.quality == "draft" and select_file_target(options.backend, device)[1] != device:
        _warn_about_draft_on_cpu()
        return "cpu"
    return device


def check_model(name: str | Path, backend: str, device: str) -> Path:
    """Return `find_model(name)`, after the checks that need no weights.

    Raises:
        ToolkitError: The checkpoint is missing, invalid or untrained, or it needs the standard extra.
    """
    directory = find_model(name)
    trained_steps = read_config(directory).trained_steps
    if untrained := [network for network in ("unet", "generator") if not trained_steps.get(network)]:
        raise ToolkitError(f"--model {name} has an untrained {' and '.join(untrained)}: run `toolkit train diffusion`")
    if not uses_shipped_graphs(directory, backend, device):
        feature = f"--model {name} with --backend {backend} on {device}"
        require_modules("torch", "diffusers", "array_api_compat", extra="standard", feature=feature)
    return directory


def load_trained_model(name: str | Path, backend: str, device: str) -> Model:
    """Return `load_model` after `check_model`, cached until the checkpoint is saved again. Thread-safe."""
    directory = check_model(name, backend, device)
    with _LOAD_LOCK:
        return _load_cached_model(directory.resolve(), (directory / CONFIG_FILE).stat().st_mtime_ns, backend, device)


def load_model(directory: Path, backend: str, device: str) -> Model:
    """Return a thread-safe model.

    Args:
        directory: The checkpoint.
        backend: `torch`, `onnxruntime` or `tensorrt`, which is compiled if necessary, or `auto` for the fastest that
            needs no compiling.
        device: `cpu` or `cuda`.

    Raises:
        ToolkitError: The checkpoint is invalid, or the named backend cannot run it.
    """
    if uses_shipped_graphs(directory, backend, device):
        return load_graph_model(directory, read_config(directory))
    from toolkit.models.backends import load_torch_model

    return load_torch_model(directory, backend, device)


@lru_cache(maxsize=2)
def _load_cached_model(directory: Path, modification_time: int, backend: str, device: str) -> Model:
    return load_model(directory, backend, device)


@cache
def _warn_about_draft_on_cpu() -> None:
    _log.warning("warning: using the CPU: a draft's networks need onnxruntime-gpu or --backend tensorrt for a GPU")
