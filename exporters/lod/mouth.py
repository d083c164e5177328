"""Removes the mouth interior from levels that cannot open it, where it would pierce the simplified lips."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Asset
from exporters.lod.simplify_mesh import label_components, select_triangles
from exporters.splat_files.repair import select_splats

_TONGUE_SHAPE = "tongueOut"
_MOUTH_RADIUS = 0.062  # of the avatar's height, from the middle of the tongue
_AXIS_SCALES = (1, 1.6, 1)  # of offsets from there, which excludes the eyes


def remove_mouth_interior(asset: Asset) -> Asset:
    """Return `asset` without the UV islands around the tongue, and their splats. It needs ARKit's `tongueOut`."""
    mesh = asset.mesh
    tongue = next((shape for shape in mesh.blendshapes if shape.name == _TONGUE_SHAPE), None) if mesh else None
    if mesh is None or tongue is None or not len(tongue.indices):
        return asset
    motion = np.linalg.norm(tongue.position_offsets, axis=1) + 1e-12
    centre = np.average(mesh.positions[tongue.indices], axis=0, weights=motion)
    radius = _MOUTH_RADIUS * np.ptp(mesh.positions, axis=0).max()
    islands = label_components(mesh.triangles)[mesh.triangles[:, 0]]
    corners = mesh.positions[mesh.triangles]
    is_distant = (np.linalg.norm((corners - centre) * _AXIS_SCALES, axis=2) > radius).any(axis=1)
    is_kept = np.isin(islands, islands[is_distant])
    if (splats := asset.splats) is not None:
        rows = np.flatnonzero(np.linalg.norm(splats.positions - centre, axis=1) < radius)
        nearest = KDTree(corners.mean(axis=1)).query(splats.positions[rows])[1]
        splats = select_splats(splats, np.delete(np.arange(len(splats)), rows[~is_kept[nearest]]))
    return replace(asset, mesh=select_triangles(mesh, is_kept), splats=splats)
