"""Transforms and renders of a subject that is stored either as textured meshes or as splats."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from exporters.asset import Asset, Splats
from exporters.skinning import transform_mesh, transform_splats
from toolkit.datasets.character import Character
from toolkit.datasets.rendering import render_character
from toolkit.datasets.rest_frames import compute_rest_frames
from toolkit.geometry.camera import Camera
from toolkit.geometry.raster import rasterise_mesh
from toolkit.splats import Rendering, render
from toolkit.splats.sheets import select_geometry

ScanGeometry = Character | Splats

OUTLIER_FRACTION = 5e-4  # of the splat centres, at each end of each axis


def get_scan_geometry(asset: Asset) -> ScanGeometry:
    """Return the asset's splats or, if it has none, its mesh."""
    geometry = select_geometry(asset)
    return geometry if isinstance(geometry, Splats) else Character((geometry,))


def compute_bounds(geometry: ScanGeometry) -> np.ndarray:
    """Return the minimum and maximum corners [2, 3] of the bounding box, which excludes outlying splats."""
    if isinstance(geometry, Character):
        return np.array([geometry.positions.min(axis=0), geometry.positions.max(axis=0)], float)
    return np.nanquantile(geometry.positions, [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION], axis=0).astype(float)


def scale_and_translate(geometry: ScanGeometry, offset: np.ndarray, scale: float = 1.0) -> ScanGeometry:
    """Scale about the origin, then translate by `offset` [3]."""
    if isinstance(geometry, Character):
        return geometry.scale_and_translate(offset, scale)
    positions = (geometry.positions * scale + offset).astype(np.float32)
    return replace(geometry, positions=positions, scales=geometry.scales * np.float32(scale))


def centre_geometry(geometry: ScanGeometry, height: float | None = None) -> ScanGeometry:
    """Move the centre of the bounding box to the origin and, if `height` is given, scale to it."""
    low, high = compute_bounds(geometry)
    scale = 1.0 if height is None else height / (high - low)[1]
    return scale_and_translate(geometry, -scale * (low + high) / 2, scale)


def rotate_geometry(geometry: ScanGeometry, rotation: Rotation) -> ScanGeometry:
    """Rotate about the origin. A rig's joint frames are recomputed from the rotated joint positions."""
    transforms = np.c_[rotation.as_matrix(), np.zeros(3)][None].astype(np.float32)
    if isinstance(geometry, Splats):
        return transform_splats(transforms, geometry)
    parts = tuple(transform_mesh(transforms, part) for part in geometry.parts)
    if geometry.joint_to_world is None:
        return Character(parts)
    return Character(parts, compute_rest_frames(rotation.apply(geometry.joint_to_world[:, :3, 3])))


def render_colour(geometry: ScanGeometry, camera: Camera, *, device: str = "auto") -> np.ndarray:
    """Return a uint8 image [H, W, 3], unlit and over white."""
    if isinstance(geometry, Splats):
        return render(geometry, camera, device=device).over()
    # Most of a frame is empty, so only the mesh's bounding rectangle is rasterised.
    pixels, _ = camera.project(geometry.positions)
    size = np.array([camera.width, camera.height])
    low = np.floor(pixels.min(axis=0)).clip(0, size - 1).astype(int)
    left, top = low.tolist()
    right, bottom = np.ceil(pixels.max(axis=0)).clip(low + 1, size).astype(int).tolist()
    rgba = render_character(geometry, camera.crop_image(left, top, right - left, bottom - top))
    image = np.full((camera.height, camera.width, 3), 255, np.uint8)
    image[top:bottom, left:right] = Rendering(rgba[..., :3], rgba[..., 3], np.zeros_like(rgba[..., 3])).over()
    return image


def render_depth(geometry: ScanGeometry, camera: Camera, *, device: str = "auto") -> np.ndarray:
    """Return camera-space z [H, W], with NaN where the geometry covers less than half of a pixel."""
    if isinstance(geometry, Splats):
        rendering = render(geometry, camera, device=device)
        return np.where(rendering.alpha >= 0.5, rendering.depth, np.float32(np.nan))
    depth = rasterise_mesh(geometry.positions, geometry.triangles, camera).depth
    return np.where(np.isfinite(depth), depth, np.float32(np.nan))
