"""Splat rendering on the CPU or on CUDA."""

from dataclasses import replace

import numpy as np

from exporters.asset import Splats
from exporters.harmonics import evaluate_sh_basis
from exporters.skinning import Ellipsoids
from exporters.vectors import normalise_vectors
from toolkit.device import resolve_device
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats.binning import bin_by_tile
from toolkit.splats.compositing import composite_tiles
from toolkit.splats.cuda import render_cuda
from toolkit.splats.projection import project_splats
from toolkit.splats.rendering import Rendering


def render(splats: Splats | Ellipsoids, camera: Camera, *, device: str = "auto") -> Rendering:
    """Render splats as gsplat does, skipping any that is not finite. Thread-safe.

    Raises:
        ToolkitError: An array has the wrong shape, or `device` (auto, cpu or cuda) is unavailable.
    """
    _check_shapes(splats)
    on_cuda = resolve_device(device) == "cuda"
    if isinstance(splats, Ellipsoids) and (on_cuda or splats.source.harmonics is not None):
        splats = splats.as_splats()
    if isinstance(splats, Splats):
        splats = evaluate_harmonics(splats, camera.position)
        if on_cuda:
            return render_cuda(splats, camera)
    projection = project_splats(splats, camera)
    return composite_tiles(projection, bin_by_tile(projection))


def evaluate_harmonics(splats: Splats, camera_position: np.ndarray) -> Splats:
    """Return the splats with their view-dependent colour evaluated from `camera_position` [3]."""
    if splats.harmonics is None:
        return splats
    directions = normalise_vectors(splats.positions - camera_position.astype(np.float32))
    basis = evaluate_sh_basis(directions)[:, None, : splats.harmonics.shape[1]]
    return replace(splats, colours=(splats.colours + (basis @ splats.harmonics)[:, 0]).clip(0), harmonics=None)


def _check_shapes(splats: Splats | Ellipsoids) -> None:
    """The kernels check no bounds."""
    if isinstance(splats, Ellipsoids):
        if splats.shapes.shape != (expected_shape := (len(splats.source), 3, 4)):
            raise ToolkitError(f"the ellipsoids have shape {splats.shapes.shape}; expected {expected_shape}")
        splats = splats.source
    row_shapes = {"positions": (3,), "rotations_wxyz": (4,), "scales": (3,), "opacities": (), "colours": (3,)}
    for name, row_shape in row_shapes.items():
        if (shape := getattr(splats, name).shape) != (expected := (len(splats), *row_shape)):
            raise ToolkitError(f"splat {name} have shape {shape}; expected {expected}")
