"""Samples flat Gaussians on a surface: one per cell of a grid over the atlas, and a row along each UV seam.

Each Gaussian has the shape of its cell on the surface, so the splats leave no holes however the atlas is distorted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import cv2
import numpy as np

from exporters.asset import Skin, Splats
from exporters.gaussians import decompose_factors
from exporters.meshes import compute_vertex_normals, sum_at_vertices
from exporters.skinning import select_top_influences
from exporters.splat_files.repair import select_splats
from exporters.threads import run_concurrently
from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_NAMES
from toolkit.geometry.image import downsample_image, sample_linear
from toolkit.geometry.raster import interpolate_attributes
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.texture.splat_stretch import compute_stretch_factors
from toolkit.pipeline.texture.texels import Texels

_SIGMA_CELLS = 0.64  # about 3% transmittance between four neighbours
_THIN_SUBMESHES = (SubmeshId.HAIR_CARDS, SubmeshId.GLASSES, SubmeshId.SOLES)  # full-size splats would widen them
_THIN_SCALE = 0.55
_THICKNESS_CELLS = 0.06
_DENSITIES = (1.0, 1.375, 2.25)  # relative resolutions of the grids of the body, the head and the face
_MIN_HEAD_WEIGHT = 0.5
_MIN_TEXELS_PER_CELL = 1.2
_PREFILTER_SIGMA_CELLS = 0.25
# An unsharp mask offsets the blur of overlapping Gaussians.
_UNSHARP_SIGMA_CELLS = 0.9
_MAX_SHARPENING = 16  # of 255; more would ring at garments' edges
_MIN_SCALE_M = 1e-5
_MAX_RELATIVE_SCALE = 1.6  # of the neighbourhood's; sliver triangles in eyelids and nostrils would make spikes
_OPACITY = 0.99
_MIN_OPACITY = 0.1


@dataclass(frozen=True)
class SurfacePoints:
    """Each splat's location on the surface."""

    triangle: np.ndarray  # [N]
    barycentric: np.ndarray  # [N, 3]
    uvs: np.ndarray  # [N, 2], in atlas widths


@dataclass(frozen=True)
class SplatLayout:
    """Splats at the same points of several shapes of one mesh. They have no colours yet, so no texture is needed."""

    splat_sets: list[Splats]  # one for each shape
    points: SurfacePoints
    resolution: float  # grid cells per atlas width
    densities: np.ndarray  # [N]: the resolution of each splat's grid, relative to `resolution`

    @classmethod
    def from_shapes(
        cls, shapes: Sequence[tuple[Surface, list[np.ndarray]]], splat_count: int, *, is_face_sharp: bool = False
    ) -> Self:
        """Sample just under `splat_count` splats.

        Each surface in `shapes` comes with the bind-to-posed transforms [52, 4, 4] under which it must have no holes.
        If the photo `is_face_sharp`, the whole face gets the finest grid, and otherwise only its features.
        """
        surface = shapes[0][0]
        seam_triangles, seam_corners, seam_lengths = _find_seam_edges(surface)
        corner_densities = _compute_densities(surface, is_face_sharp).take(surface.triangles.T)
        # A triangle is in the grid of each of its corners, so that adjacent grids overlap.
        masks = {density: np.logical_or.reduce(corner_densities == density) for density in _DENSITIES}
        seam_densities = corner_densities[:, seam_triangles].min(axis=0)
        seam_lengths = seam_lengths * seam_densities
        area = surface.uv_areas @ sum(density**2 * mask for density, mask in masks.items())
        length = seam_lengths.sum()
        # Solves area * resolution^2 + length * resolution = splat_count, less a margin for the grid's sampling error.
        resolution = (np.sqrt(length**2 + 4 * area * (splat_count - np.sqrt(splat_count))) - length) / (2 * area)
        grids = [Texels.from_surface(surface, density * resolution, mask) for density, mask in masks.items()]
        edge, seam_barycentric = _sample_edges(seam_corners, seam_lengths, resolution)
        triangle = np.concatenate([*(grid.triangle for grid in grids), seam_triangles[edge]])[:splat_count]
        barycentric = np.concatenate([*(grid.barycentric for grid in grids), seam_barycentric])[:splat_count]
        densities = np.append(np.repeat(_DENSITIES, [len(grid.triangle) for grid in grids]), seam_densities[edge])
        densities = densities[:splat_count].astype(np.float32)
        uvs = interpolate_attributes(surface.uv_triangles, surface.uvs, triangle, barycentric)
        opacities = np.full(len(triangle), _OPACITY, np.float32)
        colours = np.zeros((len(triangle), 3), np.float32)

        def create_splats(shape: Surface, poses: list[np.ndarray]) -> Splats:
            rotations_wxyz, scales = decompose_factors(_compute_cell_factors(shape, poses) / resolution)
            max_scales = _MAX_RELATIVE_SCALE * _compute_local_geometric_mean(shape, np.maximum.reduce(list(scales.T)))
            scales = scales.clip(_MIN_SCALE_M, max_scales[:, None]).take(triangle, axis=0) / densities[:, None]
            positions = _evaluate_phong_surface(shape, triangle, barycentric)
            return Splats(positions, rotations_wxyz.take(triangle, axis=0), scales, opacities, colours)

        *splat_sets, skin = run_concurrently(
            *(partial(create_splats, *each) for each in shapes),
            partial(_interpolate_skin, surface, triangle, barycentric),
        )
        splat_sets = [replace(splats, skin=skin) for splats in splat_sets]
        return cls(splat_sets, SurfacePoints(triangle, barycentric, uvs), float(resolution), densities)

    def apply_texture(self, texture: np.ndarray, alpha_map: np.ndarray | None) -> Self:
        """Colour the splats from uint8 `texture` [H, W, 3]. `alpha_map` [H, W] fades or drops them."""
        layout = self if alpha_map is None else self._apply_alpha(alpha_map)
        colours = np.zeros((len(layout.densities), 3), np.float32)
        for density in reversed(_DENSITIES):
            resolution = density * self.resolution
            while len(texture) >= 2 * _MIN_TEXELS_PER_CELL * resolution:
                texture = downsample_image(texture, 2)
            if len(indices := np.flatnonzero(layout.densities == density)):
                colours[indices] = _sample_sharpened(texture, layout.points.uvs.take(indices, axis=0), resolution)
        return replace(layout, splat_sets=[replace(splats, colours=colours) for splats in layout.splat_sets])

    def _apply_alpha(self, alpha_map: np.ndarray) -> Self:
        opacities = sample_linear(alpha_map, self.points.uvs * len(alpha_map)) * np.float32(_OPACITY / 255)
        kept = np.flatnonzero(opacities > _MIN_OPACITY)
        return replace(
            self,
            splat_sets=[select_splats(replace(splats, opacities=opacities), kept) for splats in self.splat_sets],
            points=SurfacePoints(*(values.take(kept, axis=0) for values in vars(self.points).values())),
            densities=self.densities[kept],
        )


def _compute_densities(surface: Surface, is_face_sharp: bool) -> np.ndarray:
    """Return the member of `_DENSITIES` for each vertex [V]."""
    regions = get_region_masks()
    on_face = surface.pad_body_values(regions.face if is_face_sharp else regions.features) > 0.5
    on_head = surface.head_weights[surface.anchor_indices] > _MIN_HEAD_WEIGHT
    return np.take(_DENSITIES, np.maximum(on_head, 2 * on_face))


def _sample_sharpened(texture: np.ndarray, uvs: np.ndarray, resolution: float) -> np.ndarray:
    """Return colours [N, 3] in 0..1 for splats at `uvs` [N, 2] on a grid of `resolution` cells per atlas width."""
    pixels = uvs * len(texture)
    left, top, width, height = cv2.boundingRect(pixels)
    crop = texture[top : top + height + 1, left : left + width + 1]
    fine, coarse = (
        sample_linear(
            cv2.GaussianBlur(crop, (0, 0), sigma * len(texture) / resolution),
            pixels - np.array([left, top], np.float32),
        )
        for sigma in (_PREFILTER_SIGMA_CELLS, _UNSHARP_SIGMA_CELLS)
    )
    # Sharpening each channel by itself would fringe an edge with a third hue.
    sharpening = np.subtract(fine, coarse, dtype=np.float32) @ np.full((3, 3), 1 / 3, np.float32)
    return (fine + sharpening.clip(-_MAX_SHARPENING, _MAX_SHARPENING)).clip(0, 255) / 255


def _compute_local_geometric_mean(surface: Surface, scales: np.ndarray) -> np.ndarray:
    """Return [F]: the geometric mean of per-triangle `scales` [F] over three rings of neighbours."""
    logs = np.log(scales.clip(_MIN_SCALE_M))
    for _ in range(3):
        sums = sum_at_vertices(surface.triangles, np.column_stack([logs, np.ones_like(logs)]), len(surface.vertices))
        logs = (sums[:, 0] / sums[:, 1]).take(surface.triangles.T).mean(axis=0)
    return np.exp(logs).astype(np.float32)


def _evaluate_phong_surface(surface: Surface, triangle: np.ndarray, barycentric: np.ndarray) -> np.ndarray:
    """Return points [N, 3] displaced by Phong tessellation, so that silhouettes show no facets."""
    corners, normals = (
        values.astype(np.float32).take(surface.triangles, axis=0)
        for values in (surface.vertices, compute_vertex_normals(surface.vertices, surface.triangles))
    )
    edges = np.roll(corners, -1, axis=1) - corners
    next_normals = np.roll(normals, -1, axis=1)
    end, start = (np.einsum("fci,fci->fc", edges, each)[..., None] * each for each in (next_normals, normals))
    edge_indices = np.arange(3 * len(corners)).reshape(-1, 3)
    edge_weights = barycentric * np.roll(barycentric, -1, axis=1)
    points = interpolate_attributes(surface.triangles, surface.vertices, triangle, barycentric)
    return points + interpolate_attributes(edge_indices, (end - start).reshape(-1, 3) / 2, triangle, edge_weights)


def _compute_cell_factors(surface: Surface, poses: list[np.ndarray]) -> np.ndarray:
    """Return each triangle's covariance factor [F, 3, 3] for a cell of one atlas width."""
    tangents = surface.compute_uv_tangents(surface.vertices) * compute_stretch_factors(surface, poses)[..., None]
    submesh_ids = surface.submesh_ids[surface.triangles[:, 0]]
    tangents[np.isin(submesh_ids, _THIN_SUBMESHES)] *= _THIN_SCALE
    normals = np.cross(tangents[:, 0], tangents[:, 1])
    thickness = _THICKNESS_CELLS * np.sqrt(np.linalg.norm(normals, axis=1, keepdims=True))
    axes = _SIGMA_CELLS * tangents[:, 0], _SIGMA_CELLS * tangents[:, 1], normalise_vectors(normals) * thickness
    return np.stack(axes, axis=2)


def _find_seam_edges(surface: Surface) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one side of each edge on the boundary of a UV island: its triangle, first corner and UV length."""

    def compute_edge_keys(triangles: np.ndarray) -> np.ndarray:
        start = triangles.ravel().astype(np.int64)
        end = np.roll(triangles, -1, axis=1).ravel()
        return np.minimum(start, end) << 32 | np.maximum(start, end)

    _, first_indices, counts = np.unique(compute_edge_keys(surface.uv_triangles), return_index=True, return_counts=True)
    boundary = first_indices[counts == 1]
    one_per_seam = np.unique(compute_edge_keys(surface.triangles)[boundary], return_index=True)[1]
    triangle, corner = np.divmod(np.sort(boundary[one_per_seam]), 3)
    start, end = (surface.uvs[surface.uv_triangles[triangle, index]] for index in (corner, (corner + 1) % 3))
    return triangle, corner, np.linalg.norm(end - start, axis=1).astype(float)


def _sample_edges(corner: np.ndarray, lengths: np.ndarray, resolution: float) -> tuple[np.ndarray, np.ndarray]:
    """Return edge indices [N] and barycentric coordinates [N, 3] of `resolution` points per unit of `lengths`."""
    ends = lengths.cumsum()
    arc_lengths = np.arange(0, ends[-1], 1 / resolution)
    edge = np.searchsorted(ends, arc_lengths)
    start_weights = ((ends[edge] - arc_lengths) / lengths[edge].clip(1e-12))[:, None]
    barycentric = start_weights * np.eye(3)[corner[edge]] + (1 - start_weights) * np.eye(3)[(corner[edge] + 1) % 3]
    return edge, barycentric.astype(np.float32)


def _interpolate_skin(surface: Surface, triangle: np.ndarray, barycentric: np.ndarray) -> Skin:
    """Keep each triangle's four strongest joints, and interpolate their weights across it."""
    dense = surface.skin.to_dense(len(JOINT_NAMES))
    strongest = select_top_influences(dense.take(surface.triangles.T, axis=0).sum(axis=0))
    corner_weights = dense[surface.triangles[:, :, None], strongest.joints[:, None]] * (strongest.weights > 0)[:, None]
    corners = np.arange(3 * len(surface.triangles)).reshape(-1, 3)
    slots = select_top_influences(interpolate_attributes(corners, corner_weights.reshape(-1, 4), triangle, barycentric))
    joints = np.take_along_axis(strongest.joints.take(triangle, axis=0), slots.joints, axis=1)
    return Skin(joints * (slots.weights > 0), slots.weights)
