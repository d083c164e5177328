"""Workloads that are timed inside one process. Each function imports what it needs, so that the parent stays small."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from toolkit.errors import ToolkitError
from toolkit.options import PHOTO_SUFFIXES

RENDER_SIZE = 1024


def time_warm_builds(directory: Path, repeats: int) -> list[float]:
    from toolkit.example import EXAMPLE_PHOTO
    from toolkit.pipeline.build import build_avatar

    def build_and_save() -> None:
        build_avatar(EXAMPLE_PHOTO).save(directory, overwrite=True)

    return [time_call(build_and_save) for _ in range(1 + repeats)][1:]


def time_numpy_render(asset_path: Path) -> tuple[int, float, float]:
    """Return the splat count, the NumPy renderer's seconds for the front view, and its maximum difference from ours."""
    from exporters import read_asset
    from toolkit.bench.numpy_renderer import render_with_numpy
    from toolkit.splats import render
    from toolkit.splats.sheets import orbit_cameras

    splats = read_asset(asset_path).splats
    assert splats is not None
    (camera,) = orbit_cameras(splats.positions, [0], width=RENDER_SIZE, height=RENDER_SIZE)
    actual = render(splats, camera, device="cpu").colour
    start_time = time.perf_counter()
    expected = render_with_numpy(splats, camera)
    return len(splats), time.perf_counter() - start_time, float(abs(actual - expected).max())


def measure_backward_ratios(asset_path: Path, repeats: int) -> list[float]:
    """Return, per view, the time of a forward and backward pass divided by that of a plain render."""
    import torch
    from torch.autograd import grad

    from exporters import read_asset
    from toolkit.splats import render
    from toolkit.splats.packed import pack_gaussians
    from toolkit.splats.sheets import orbit_cameras
    from toolkit.splats.tensors import render_tensors

    splats = read_asset(asset_path).splats
    assert splats is not None
    gaussians = torch.from_numpy(pack_gaussians(splats)).requires_grad_()
    ratios = []
    for camera in orbit_cameras(splats.positions, [0, 90, 180, 270], width=RENDER_SIZE, height=RENDER_SIZE) * repeats:
        grad_outputs = [plane.detach() for plane in render_tensors(gaussians, camera)]
        total_seconds = time_call(lambda: grad(render_tensors(gaussians, camera), gaussians, grad_outputs))  # noqa: B023
        ratios.append(total_seconds / time_call(partial(render, splats, camera, device="cpu")))
    return ratios[1:]  # the first compiles


def list_photos(directory: Path) -> list[Path]:
    paths = sorted(path for path in directory.resolve().glob("*") if path.suffix.lower() in PHOTO_SUFFIXES)
    if not paths:
        raise ToolkitError(f"there are no photos in {directory}")
    return paths


def write_random_ply(path: Path, count: int) -> None:
    import numpy as np

    from exporters import write_asset
    from exporters.asset import Asset, Splats
    from exporters.vectors import normalise_vectors

    rng = np.random.default_rng(0)
    positions, scales, colours = rng.random((3, count, 3), np.float32)
    rotations = normalise_vectors(rng.standard_normal((count, 4), np.float32))
    write_asset(Asset(Splats(positions, rotations, 0.001 + scales / 100, rng.random(count, np.float32), colours)), path)


def write_resized_photo(source: Path, path: Path, height: int) -> None:
    from PIL import Image

    with Image.open(source) as image:
        image.resize((round(image.width * height / image.height), height)).save(path, quality=92)


def time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time
