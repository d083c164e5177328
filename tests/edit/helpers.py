"""Comparison of an asset's splats with its meshes."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from exporters.asset import Mesh
from toolkit.geometry.camera import Camera
from toolkit.splats.playback import Playback

CAMERA = Camera.from_orbit((0.2, 1, 0), 4, 20, 10, focal_px=800, width=400, height=400)


def render_content(asset, content, seconds=None, **options):
    """Render the bind pose, or the first clip at `seconds`."""
    clip_names = [] if seconds is None else [asset.clips[0].name]
    return Playback(asset, clip_names, content, **options).draw(seconds or 0, CAMERA, "cpu")


def compute_interior_psnr(difference, mesh_rendering):
    """Return the PSNR of `difference` [H, W, 3] inside the silhouette, which splats dilate slightly."""
    is_interior = ndimage.binary_erosion(mesh_rendering.alpha > 0.99)
    return -10 * np.log10(np.square(difference[is_interior]).mean())


def compare_splats_with_mesh(asset, seconds=None, **options):
    splats, mesh = (render_content(asset, content, seconds, **options) for content in ("splats", "mesh"))
    return compute_interior_psnr((splats.over() / 255 - mesh.over() / 255), mesh)


def create_box(centre, half_size, colour):
    """Return a cube with flat normals, one colour and no UVs."""
    frames = np.array([sign * np.roll(np.eye(3), shift, axis=1) for shift in range(3) for sign in (1, -1)])
    frames[1::2, :2] = frames[1::2, 1::-1].copy()
    positions = np.array([(-1, -1, 1), (1, -1, 1), (1, 1, 1), (-1, 1, 1)]) @ frames * half_size + centre
    triangles = (4 * np.arange(6)[:, None, None] + [(0, 1, 2), (0, 2, 3)]).reshape(-1, 3).astype(np.int32)
    normals = frames[:, 2].repeat(4, axis=0).astype(np.float32)
    texture = np.full((1, 1, 3), colour, np.uint8)
    return Mesh(positions.reshape(-1, 3).astype(np.float32), normals, np.zeros((24, 2), np.float32), triangles, texture)


def add_node(asset, node):
    return replace(asset, nodes=(*asset.nodes, node))
