"""Loads the Numba kernels before a build needs them, so that compiling them can overlap other work."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from exporters._skinning_kernels import blend_matrices
from exporters.asset import Skin, Splats
from exporters.gaussians import decompose_factors
from exporters.skinning import Ellipsoids, compute_skinning_matrices
from exporters.threads import get_thread_count
from toolkit.geometry.camera import Camera
from toolkit.geometry.raster import rasterise_mesh
from toolkit.splats import render

_POINTS = np.eye(3, dtype=np.float32)
_IDENTITIES = np.tile(np.array([1, 0, 0, 0], np.float32), (3, 1))
_SKIN = Skin(np.zeros((3, 4), np.uint16), _IDENTITIES)
_SPLATS = Splats(_POINTS, _IDENTITIES, _POINTS, np.ones(3, np.float32), _POINTS, skin=_SKIN)
_POSE = np.eye(4)[None]
_CAMERA = Camera.from_orbit((0, 0, 0), 3, 0, focal_px=1, width=1, height=1)


def load_kernels() -> None:
    """Run each of the shared kernels on one triangle, in the order in which a build first uses them. Thread-safe.

    Numba compiles one kernel at a time in a process. If its cache is empty, other processes fill in the later kernels.
    """
    is_first_call = not blend_matrices.signatures
    compute_skinning_matrices(_SKIN, _POSE)
    loaders = load_splat_transforms, load_renderer
    uses_processes = is_first_call and blend_matrices.stats.cache_misses and get_thread_count() > 1
    with ExitStack() as stack:
        processes = {loader: stack.enter_context(_start_process(loader)) for loader in loaders if uses_processes}
        triangles = np.array([[0, 1, 2]])
        rasterise_mesh(_POINTS, triangles, _CAMERA).interpolate_values(triangles, _POINTS)
        for loader in loaders:
            if loader in processes:
                processes[loader].wait()
            loader()


def load_splat_transforms() -> None:
    decompose_factors(_POINTS[None])
    Ellipsoids.from_splats(_SPLATS).apply_skinning(_POSE)


def load_renderer() -> None:
    render(_SPLATS, _CAMERA, device="cpu")


def _start_process(loader: Callable[[], None]) -> subprocess.Popen[bytes]:
    """Errors are not reported, since the caller runs `loader` too."""
    command = [sys.executable, "-P", "-c", f"import {__name__} as kernels; kernels.{loader.__name__}()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
