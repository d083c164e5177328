"""Checks which features work on this machine."""

import importlib
import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata

from packaging.requirements import Requirement

from toolkit.dependencies import require_modules
from toolkit.device import get_cuda_unavailable_reason, get_gpu_unavailable_reason, resolve_device
from toolkit.errors import ToolkitError

DISTRIBUTION = "avatar-toolkit"
FEATURES_BY_EXTRA = {
    "standard": "--backend torch, other models",
    "smpl": "--body smpl|smplh|smplx",
    "evaluate": "toolkit evaluate",
    "perceptual": "LPIPS and FID",
    "train": "toolkit train",
    "farm": "toolkit batch --ray",
}


@dataclass(frozen=True)
class CheckResult:
    feature: str
    required: bool  # by a default build
    usable: bool
    detail: str  # the versions in use, or the cause and its fix


def run_checks() -> list[CheckResult]:
    """Exercise each part of the default install, and look for the packages of each extra."""
    required: dict[str, Callable[[], str]] = {
        "photos and landmarks": _check_preprocessing,
        "body model": _check_body_model,
        "CPU rendering": _check_rendering,
        "glTF": partial(_check_import, "meshopt"),
        "USD": _check_usd,
        "video": partial(_check_import, "av"),
    }
    optional: dict[str, Callable[[], str]] = {
        "CUDA rendering": _check_cuda_rendering,
        "networks on CUDA": _check_cuda_networks,
        **{f"--backend {name}": partial(_check_backend, name) for name in ("onnxruntime", "tensorrt")},
        **{feature: partial(_check_extra, extra) for extra, feature in FEATURES_BY_EXTRA.items()},
    }
    return [
        CheckResult(feature, feature in required, *_run_check(check))
        for feature, check in (required | optional).items()
    ]


def format_results(results: list[CheckResult]) -> str:
    width = max(len(result.feature) for result in results)
    lines = [f"Python {platform.python_version()} on {platform.platform()}"]
    for result in results:
        status = "ok" if result.usable else "BROKEN" if result.required else "absent"
        lines.append(f"{status:<6}  {result.feature:<{width}}  {result.detail}")
    return "\n".join(lines)


def _run_check(check: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, check()
    except ToolkitError as error:
        return False, str(error)
    except Exception as error:  # a broken install can raise anything
        return False, f"{' '.join(str(error).split())}; install the toolkit again in a new virtual environment"


def _format_versions(*distributions: str) -> str:
    return ", ".join(f"{name} {metadata.version(name)}" for name in distributions)


def _check_import(name: str) -> str:
    importlib.import_module(name)
    return _format_versions(name)


def _check_preprocessing() -> str:
    import cv2
    import onnxruntime

    from toolkit.models.onnx_files import load_shipped_files

    if not hasattr(cv2, "ximgproc"):
        raise ToolkitError("cv2 has no ximgproc: uninstall every opencv package, then install the toolkit again")
    load_shipped_files()
    return (
        f"onnxruntime {onnxruntime.__version__}, OpenCV {cv2.__version__}, {_format_versions('pillow', 'pillow-heif')}"
    )


def _check_body_model() -> str:
    from toolkit.body.model import load_body

    return f"Anny, {len(load_body().vertices)} vertices"


def _check_rendering() -> str:
    import numpy as np

    from exporters.asset import Splats
    from toolkit.geometry.camera import Camera
    from toolkit.splats import render

    ones = np.ones((1, 3), np.float32)
    splat = Splats(0 * ones, np.eye(1, 4, dtype=np.float32), ones, ones[:, 0], ones)
    camera = Camera.from_orbit((0, 0, 0), 3, 0, focal_px=16, width=16, height=16)
    if not render(splat, camera, device="cpu").alpha.any():
        raise RuntimeError("the render of a test splat is empty")
    return _format_versions("numba", "numpy")


def _check_usd() -> str:
    from pxr import UsdVol

    if not hasattr(UsdVol, "ParticleField3DGaussianSplat"):
        raise ToolkitError(
            f"{UsdVol.__file__} has no splat schema; remove that USD from PYTHONPATH, or upgrade usd-core"
        )
    return _format_versions("usd-core")


def _check_cuda_rendering() -> str:
    if reason := get_cuda_unavailable_reason(may_compile=False):
        raise ToolkitError(f"{reason}; --device auto selects the CPU for rendering and for the paper preset")
    return f"{_format_versions('gsplat', 'torch')}; --device auto selects CUDA"


def _check_cuda_networks() -> str:
    if reason := get_gpu_unavailable_reason():
        raise ToolkitError(f"{reason}; --device auto selects the CPU")
    from toolkit.models.onnx_files import select_file_target

    choice = "--device auto selects CUDA for batches, and the CPU for one default build, which is faster without torch"
    if select_file_target("auto", "cuda")[1] == "cpu":
        return f"{choice}; without onnxruntime-gpu, the networks that read the photo stay on the CPU"
    return choice


def _check_backend(name: str) -> str:
    device = resolve_device("auto", needs_gsplat=False)
    if (name, device) == ("onnxruntime", "cpu"):
        return f"{name} {importlib.import_module(name).__version__}, on {device}"
    require_modules("torch", extra="standard", feature="the backend")
    from trt import Target, get_unavailable_reason

    if reason := get_unavailable_reason(Target(name, device, "float32")):
        raise ToolkitError(reason)
    return f"{name} {importlib.import_module(name).__version__}, on {device}"


def _check_extra(extra: str) -> str:
    requirements = _list_requirements(extra)
    if missing := [requirement.name for requirement in requirements if not _is_installed(requirement)]:
        raise ToolkitError(f'needs {", ".join(missing)}: run pip install ".[{extra}]" in the toolkit\'s directory')
    return _format_versions(*(requirement.name for requirement in requirements))


def _list_requirements(extra: str) -> list[Requirement]:
    """Return what `extra` adds to the default install, according to the installed package's metadata."""
    requirements = []
    for requirement in map(Requirement, metadata.requires(DISTRIBUTION) or ()):
        marker = requirement.marker
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            if requirement.name == DISTRIBUTION:
                requirements += [each for name in requirement.extras for each in _list_requirements(name)]
            else:
                requirements.append(requirement)
    if not requirements:
        raise RuntimeError(f"the installed {DISTRIBUTION} has no {extra} extra")
    return requirements


def _is_installed(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False
