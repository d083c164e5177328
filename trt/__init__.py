"""Runs a torch module on torch, ONNX Runtime or TensorRT, with the module's own call signature.

Describe the module as a `Source`, choose a `Target`, and call the `Engine` that `load_engine` returns. The names that
need torch are imported at first use, so that `trt.sessions` runs ONNX files without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trt.cache import Cache
from trt.errors import BackendError, MismatchError

if TYPE_CHECKING:
    from trt.engines import Engine, ValidationResult, find_validation_result, get_unavailable_reason, load_engine
    from trt.source import Axis, Source, Target

__all__ = [
    "Axis",
    "BackendError",
    "Cache",
    "Engine",
    "MismatchError",
    "Source",
    "Target",
    "ValidationResult",
    "find_validation_result",
    "get_unavailable_reason",
    "load_engine",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("trt.source" if name in ("Axis", "Source", "Target") else "trt.engines"), name)
