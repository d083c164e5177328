"""Gives garments a visible thickness: a step in the surface along each boundary, closed by a rim.

Silhouette fitting spreads such a step over several centimetres. Here the garment is raised and what lies beside it is
lowered, by amounts that decay with distance from the boundary, so the fitted volume is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exporters.asset import Mesh, Splats
from exporters.gaussians import orient_splats
from exporters.meshes import compute_vertex_normals
from exporters.skinning import select_top_influences
from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_NAMES
from toolkit.geometry.raster import interpolate_attributes
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.garment import Edge, Garment
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.texture.splat_sampling import SurfacePoints

_RAISED_FRACTION = 0.65  # of the thickness; the neighbouring surface is lowered by the rest
_INSIDE_DECAY_M = 0.08
_OUTSIDE_DECAY_M = 0.04
_HEM_EXTRA_THICKNESS = 0.6  # relative: a hem hangs free of what it covers
_HEM_FADE_M = 0.03
_HANGING_FADE_M = 0.03
_MIN_VERTEX_DISTANCE_M = 0.0007  # from a cut, which bounds the thinnest triangle
_MIN_STEP_M = 1e-6
_RIM_UV_INSETS_M = (0.002, 0.005)  # a rim's top and bottom take the texels this far inside the garment
_RIM_NORMAL_TILT = 0.35  # towards the garment's own normal
_RIM_SPLAT_WIDTH_SIGMAS = 1.6
_RIM_SIGMAS_PER_STEP = 3.0

# Columns of the attribute array that is interpolated along cut edges
_POSITION = slice(0, 3)
_NORMAL = slice(3, 6)  # the direction of displacement
_SHADING_NORMAL = slice(6, 9)
_UV = slice(9, 11)
_HEIGHT = 11
_SKIN = slice(12, 12 + len(JOINT_NAMES))
_FIRST_FIELD = _SKIN.stop


@dataclass(frozen=True)
class GarmentRelief:
    """The per-vertex fields of the garments that have a thickness, from the innermost."""

    surface: Surface
    normals: np.ndarray  # [V, 3]
    fields: np.ndarray  # [V, 2 G]: each garment's signed distance, then its thickness, in metres

    @classmethod
    def from_garments(cls, surface: Surface, garments: Sequence[Garment]) -> Self:
        regions = get_region_masks()
        fixed = surface.pad_body_values(np.maximum.reduce([regions.face, regions.ears, regions.soles]))
        exposed = surface.is_body * (1 - fixed) * (1 - _find_under_hanging_cloth(surface))
        fields = [np.zeros((len(exposed), 0))]
        for garment in garments:
            if garment.thickness:
                distances = garment.get_distances(surface)
                on_hem = smoothstep(garment.get_distances(surface, Edge.HEM) - distances, _HEM_FADE_M, 0)
                fields.append(np.c_[distances, garment.thickness * exposed * (1 + _HEM_EXTRA_THICKNESS * on_hem)])
        return cls(surface, compute_vertex_normals(surface.vertices, surface.triangles), np.hstack(fields))

    def build_mesh(self, texture: np.ndarray) -> Mesh:
        """Return the surface, split along UV seams, cut along each boundary and displaced."""
        surface = self.surface
        indices = np.zeros(len(surface.uvs), int)
        indices[surface.uv_triangles] = surface.triangles
        normals = self.normals[indices]
        skin_weights = surface.skin.to_dense(len(JOINT_NAMES))[indices]
        heights = np.zeros(len(indices))
        attributes = np.column_stack(
            [surface.vertices[indices], normals, normals, surface.uvs, heights, skin_weights, self.fields[indices]]
        )
        triangles = surface.uv_triangles
        for column in range(_FIRST_FIELD, attributes.shape[1], 2):
            attributes, triangles = _cut_boundary(attributes, triangles, column)
        positions = (attributes[:, _POSITION] + attributes[:, _HEIGHT, None] * attributes[:, _NORMAL]).astype(
            np.float32
        )
        # A rim has no height where an outer garment covers it.
        corners = positions[triangles]
        triangles = triangles[np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).min(axis=1) > _MIN_STEP_M]
        used, triangles = np.unique(triangles, return_inverse=True)
        attributes = attributes[used]
        return Mesh(
            positions=positions[used],
            normals=normalise_vectors(attributes[:, _SHADING_NORMAL]).astype(np.float32),
            uvs=attributes[:, _UV].clip(0, 1).astype(np.float32),
            triangles=triangles.reshape(-1, 3).astype(np.int32),
            texture=texture,
            skin=select_top_influences(attributes[:, _SKIN]),
        )

    def displace_splats(self, splats: Splats, points: SurfacePoints) -> Splats:
        """Return `splats`, sampled at `points`, displaced like the mesh and with outward normals.

        The splats along the inside of each boundary become as thick as the step, and so form its rim.
        """
        values = np.hstack([self.normals, self.fields])
        values = interpolate_attributes(self.surface.triangles, values, points.triangle, points.barycentric)
        normals = values[:, :3]
        rim_widths = _RIM_SPLAT_WIDTH_SIGMAS * np.sqrt(splats.scales[:, 0] * splats.scales[:, 1])
        heights = np.zeros(len(values), np.float32)
        steps = np.zeros(len(values), np.float32)
        for distances, thickness in zip(values[:, 3::2].T, values[:, 4::2].T, strict=True):
            inside = distances >= 0
            heights = _apply_step(heights, distances, thickness, inside)
            steps = np.where(inside, thickness * (distances < rim_widths), steps)
        scales = splats.scales.copy()
        scales[:, 2] = np.maximum(scales[:, 2], steps / _RIM_SIGMAS_PER_STEP)
        positions = splats.positions + (heights - steps / 2)[:, None] * normals
        return orient_splats(replace(splats, positions=positions.astype(np.float32), scales=scales), normals)


def _find_under_hanging_cloth(surface: Surface) -> np.ndarray:
    """Return a mask [V] of the hips and legs inside a skirt or a coat's tail, which they must not pierce."""
    heights = surface.vertices[:, 1]
    covered = heights[np.isin(surface.submesh_ids, (SubmeshId.SKIRT, SubmeshId.COAT_TAIL))]
    if not len(covered):
        return np.zeros(len(heights))
    below_waist = smoothstep(heights, covered.max() + _HANGING_FADE_M, covered.max())
    return below_waist * smoothstep(heights, covered.min(), covered.min() + _HANGING_FADE_M) * (1 - surface.arm_weights)


def _apply_step(heights: np.ndarray, distances: np.ndarray, thickness: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return `heights` [N] after one more garment, which replaces them inside and lowers them outside."""
    raised = _RAISED_FRACTION * thickness * smoothstep(distances, _INSIDE_DECAY_M, 0)
    lowered = heights - (1 - _RAISED_FRACTION) * thickness * smoothstep(distances, -_OUTSIDE_DECAY_M, 0)
    return np.where(inside, raised, lowered)


def _cut_boundary(attributes: np.ndarray, triangles: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Split `triangles` where the distance in `column` is zero, apply that garment's step, and join the two sides."""
    inside = attributes[:, column] >= 0
    distances = np.where(inside, 1, -1) * abs(attributes[:, column]).clip(_MIN_VERTEX_DISTANCE_M)
    inside_counts = inside[triangles].sum(axis=1)
    is_cut = inside_counts % 3 > 0
    cut = triangles[is_cut]
    # Rotate each triangle so that its first corner is the one alone on its side.
    first_is_inside = inside_counts[is_cut] == 1
    first = (inside[cut] == first_is_inside[:, None]).argmax(axis=1)
    cut = np.take_along_axis(cut, (first[:, None] + np.arange(3)) % 3, axis=1)
    edges = cut[:, [[0, 1], [0, 2]]]
    edges = np.where(first_is_inside[:, None, None], edges, edges[..., ::-1]).reshape(-1, 2)
    edges, edge_indices = np.unique(edges, axis=0, return_inverse=True)
    starts, ends = edges.T  # inside, outside
    spans = (distances[starts] - distances[ends])[:, None]
    differences = attributes[ends] - attributes[starts]
    crossings = attributes[starts] + distances[starts, None] / spans * differences
    crossings[:, column] = 0

    def apply_step(values: np.ndarray, is_inside: np.ndarray) -> np.ndarray:
        result = values.copy()
        result[:, _HEIGHT] = _apply_step(values[:, _HEIGHT], values[:, column], values[:, column + 1], is_inside)
        return result

    upper, lower = (apply_step(crossings, np.array(is_inside)) for is_inside in (True, False))
    rims = [upper.copy(), lower.copy()]
    outwards = _compute_outward_directions(attributes[:, _POSITION], distances, cut, edge_indices.reshape(-1, 2))
    for rim, inset in zip(rims, _RIM_UV_INSETS_M, strict=True):
        rim[:, _UV] -= np.minimum(inset, distances[starts, None]) / spans * differences[:, _UV]
        rim[:, _SHADING_NORMAL] = outwards + _RIM_NORMAL_TILT * rim[:, _NORMAL]

    a, b, c = cut.T
    upper_indices, lower_indices, top_indices, bottom_indices = (
        len(attributes) + copy * len(edges) + edge_indices.reshape(-1, 2).T for copy in range(4)
    )
    near_ab, near_ac = np.where(first_is_inside, upper_indices, lower_indices)
    far_ab, far_ac = np.where(first_is_inside, lower_indices, upper_indices)
    rim_near_ab, rim_near_ac = np.where(first_is_inside, top_indices, bottom_indices)
    rim_far_ab, rim_far_ac = np.where(first_is_inside, bottom_indices, top_indices)
    pieces = [
        (a, near_ab, near_ac),
        (far_ab, b, c),
        (far_ab, c, far_ac),
        (rim_near_ab, rim_far_ab, rim_far_ac),
        (rim_near_ab, rim_far_ac, rim_near_ac),
    ]
    attributes = np.concatenate([apply_step(attributes, inside), upper, lower, *rims])
    return attributes, np.concatenate([triangles[~is_cut], *map(np.column_stack, pieces)])


def _compute_outward_directions(
    positions: np.ndarray, distances: np.ndarray, cut: np.ndarray, edge_indices: np.ndarray
) -> np.ndarray:
    """Return the unit direction [E, 3] of decreasing distance at each cut edge, averaged over its triangles."""
    corners = positions[cut]
    normals = normalise_vectors(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    opposite_edges = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
    gradients = np.cross(normals, np.einsum("fk,fki->fi", distances[cut], opposite_edges))
    sums = np.zeros((edge_indices.max(initial=-1) + 1, 3))
    np.add.at(sums, edge_indices, -gradients[:, None])
    return normalise_vectors(sums)
