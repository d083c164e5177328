"""Repaints the texels that look right only in the photo's expression: the eyelids' folds, and teeth on the lips."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Mesh
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.rig.face_binding import HeadSurface
from toolkit.pipeline.rig.face_template import FaceTemplate
from toolkit.splats.lattice import list_lattice_points

# Distances are from the nearest edge of an eyelid or a lip, in metres.
_MAX_DISTANCE = 0.016
_LID_STRETCH_EDGES = (1.1, 2.4)  # of a triangle's area in a blink
_LASH_EDGES = (0.0012, 0.003)
_MAX_SKIN_DISTANCE = 0.012
_LID_BRIGHTNESS_PERCENTILES = (35, 75)  # of the skin around the eyes, without brows and highlights
_LID_OPACITY = 0.7
_LIP_BIN_WIDTH = 0.0012
_LIP_BIN_COUNT = 9
_LIP_HALF_WIDTH = 0.025
_CENTRE_HALF_WIDTH = 0.012  # of the part of each lip whose colours are measured
_MIN_REDNESS_FRACTION = 0.8  # of the reddest bin's; the bins inside the first such bin are not the lip
_LIP_EDGE_BRIGHTNESS = 0.72


def retouch_face(mesh: Mesh, face: FaceTemplate, head: HeadSurface) -> Mesh:
    """Return `mesh` with skin in the folds that a blink opens, and with lip colour up to the edge of each lip."""
    distances = KDTree(face.positions[head.rim_indices]).query(face.positions)[0]
    is_near = distances[head.triangles].min(axis=1) < _MAX_DISTANCE
    triangle, barycentric, texels = list_lattice_points(head.corner_uvs[is_near] * mesh.texture.shape[1::-1])
    centre = np.array([face.eye_centres[:, 0].mean(), face.positions[head.rim_indices, 1].mean(), 0])
    stretch = head.blink_stretch
    attributes = np.column_stack([face.positions - centre, distances, stretch, face.jaw_weights])
    x, y, _, distances, stretch, jaw_weights = np.einsum(
        "nk,nkd->dn", barycentric, attributes[head.triangles[is_near][triangle]]
    )
    columns, rows = texels.T
    colours = mesh.texture[rows, columns].astype(float)

    for on_side in (x > 0, x <= 0):
        if not (is_skin := on_side & (y > 0) & (distances > _LASH_EDGES[1]) & (distances < _MAX_SKIN_DISTANCE)).any():
            continue
        skin = colours[is_skin][colours[is_skin].sum(axis=1).argsort()]
        first, last = np.multiply(_LID_BRIGHTNESS_PERCENTILES, len(skin)) // 100
        weights = _LID_OPACITY * smoothstep(stretch, *_LID_STRETCH_EDGES) * smoothstep(distances, *_LASH_EDGES)
        colours += (on_side * weights)[:, None] * (skin[first : last + 1].mean(axis=0) - colours)
    is_lower = jaw_weights > np.median(jaw_weights[y < 0]) if (y < 0).any() else y < 0
    for on_lip in ((y < 0) & is_lower, (y < 0) & ~is_lower):
        colours[on_lip] = _extend_lip(colours[on_lip], distances[on_lip], x[on_lip])
    texture = mesh.texture.copy()
    texture[rows, columns] = colours.round()
    return replace(mesh, texture=texture)


def _extend_lip(colours: np.ndarray, distances: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return `colours` [N, 3] of one lip, with its own colour over any teeth or gap that the photo shows."""
    is_central = abs(x) < _CENTRE_HALF_WIDTH
    bins = (distances / _LIP_BIN_WIDTH).astype(int)
    occupied = np.unique(bins[is_central & (bins < _LIP_BIN_COUNT)])
    if not len(occupied):
        return colours
    profile = np.array([np.median(colours[is_central & (bins == index)], axis=0) for index in occupied])
    redness = (profile[:, 0] - profile[:, 1]).clip(0)
    first = np.argmax(redness >= _MIN_REDNESS_FRACTION * redness.max())
    start = (occupied[first] + 0.5) * _LIP_BIN_WIDTH * (1 - (x / _LIP_HALF_WIDTH) ** 2).clip(0)
    shading = np.interp(distances, (0, 2 * _LIP_BIN_WIDTH), (_LIP_EDGE_BRIGHTNESS, 1))
    weights = smoothstep(distances, start, start - _LIP_BIN_WIDTH)
    return colours + weights[:, None] * (shading[:, None] * profile[first] - colours)
