"""Device selection for rendering, inference and training. Importing this module does not import torch."""

import ctypes
import importlib.util
import logging
import os
import shutil
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock

from toolkit.errors import ToolkitError

Device = Literal["auto", "cpu", "cuda"]
DEVICES: tuple[str, ...] = get_args(Device)
DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

_log = logging.getLogger(__name__)


def resolve_device(device: str, *, may_compile: bool = False, needs_gsplat: bool = True) -> str:
    """Return `cpu` or `cuda` for one of `DEVICES`.

    If `needs_gsplat` is set, CUDA needs gsplat's kernels, which take minutes to compile the first time. `cuda` compiles
    them. `auto` does so only if `may_compile` is set, and warns if it leaves a GPU unused.

    Raises:
        ToolkitError: `device` is unknown, or is `cuda` and CUDA is unavailable.
    """
    if device not in DEVICES:
        raise ToolkitError(f"device is {device!r}; expected one of {', '.join(DEVICES)}")
    if device == "cpu":
        return device
    reason = get_gpu_unavailable_reason()
    if needs_gsplat:
        reason = get_cuda_unavailable_reason(may_compile=may_compile or device == "cuda")
    if reason is None:
        return "cuda"
    if device == "cuda":
        raise ToolkitError(f"cannot run on CUDA: {reason}")
    if get_gpu_unavailable_reason() is None:
        _warn_about_cpu_fallback(reason)
    return "cpu"


def count_gpus() -> int:
    """Return the number of visible GPUs, once a device has resolved to CUDA."""
    import torch

    return torch.cuda.device_count()


def get_cuda_unavailable_reason(*, may_compile: bool = True) -> str | None:
    """Return why gsplat cannot run on this machine, or None if it can."""
    if reason := get_gpu_unavailable_reason():
        return reason
    if not (may_compile or _has_gsplat_kernels()):
        return "gsplat's kernels are not compiled; run `toolkit compile --device cuda` once"
    return _load_gsplat_kernels()


@cache
def get_gpu_unavailable_reason() -> str | None:
    """Return why the networks cannot run on a GPU, or None if they can."""
    for package in ("gsplat", "torch"):
        if importlib.util.find_spec(package) is None:
            return f"{package} is not installed; install the cuda extra"
    try:
        ctypes.CDLL(DRIVER_LIBRARY)  # much faster than importing torch
    except OSError:
        return "there is no NVIDIA driver"
    import torch

    return None if torch.cuda.is_available() else f"torch {torch.__version__} finds no CUDA device"


@cache
def _load_gsplat_kernels() -> str | None:
    """Import gsplat's CUDA extension, which compiles it if necessary. Return the cause of a failure."""
    try:
        _add_ninja_to_path()
        with _lock_gsplat_build():
            kernels = importlib.import_module("gsplat.cuda._backend")._C
    except (ImportError, OSError, RuntimeError) as error:
        summary = str(error).strip().partition("\n")[0][:300]
        return f"gsplat's kernels failed to compile (VERBOSE=1 shows the compiler's output): {summary}"
    return "gsplat found no CUDA toolkit (nvcc) to compile its kernels with" if kernels is None else None


def _add_ninja_to_path() -> None:
    """torch looks for ninja on PATH, which lacks the environment's scripts unless the environment is activated."""
    if shutil.which("ninja") is None:
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), importlib.import_module("ninja").BIN_DIR])


def _is_gsplat_precompiled() -> bool:
    return importlib.util.find_spec("gsplat.csrc") is not None


def _get_gsplat_build_directory() -> Path:
    """Return the directory that gsplat's loader uses, which depends on the Python and CUDA versions."""
    from torch.utils.cpp_extension import _get_build_directory

    return Path(_get_build_directory("gsplat_cuda", verbose=False))


def _has_gsplat_kernels() -> bool:
    try:
        return _is_gsplat_precompiled() or any(_get_gsplat_build_directory().glob("gsplat_cuda.[sp]*"))  # .so or .pyd
    except OSError:  # the directory cannot be created
        return False


def _lock_gsplat_build() -> AbstractContextManager[object]:
    """gsplat deletes torch's build lock and any incomplete build, so concurrent processes need a lock of their own."""
    if _is_gsplat_precompiled():
        return nullcontext()
    # A soft lock would outlive a killed process.
    return FileLock(_get_gsplat_build_directory().with_name("gsplat.lock"), fallback_to_soft=False)


@cache
def _warn_about_cpu_fallback(reason: str) -> None:
    _log.warning("warning: using the CPU although there is a GPU: %s", reason)
