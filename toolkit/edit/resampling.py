"""Samples splats on arbitrary meshes: one per cell of a grid on each chart, and a row along each chart's boundary.

The body's charts are its UV islands, so that its splats are as dense as its texels. Props, and triangles whose UVs a
sculpt has collapsed or stretched, are projected along the coordinate axis nearest to their normal.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from exporters.asset import MAX_SPLATS, Asset, Mesh, Skeleton, Skin, Splats, check_limit, log
from exporters.blendshapes import apply_blendshapes, concatenate_blendshapes, create_blendshape
from exporters.clips import local_to_world
from exporters.gaussians import matrix_to_quaternion_wxyz
from exporters.meshes import compute_area_normals, find_unique_rows, sum_at_vertices, weld_vertices
from exporters.skinning import (
    INFLUENCE_COUNT,
    compute_skinning_matrices,
    get_local_bind_transforms,
    select_top_influences,
    transform_points,
)
from exporters.splat_files.repair import select_splats
from exporters.vectors import normalise_vectors
from toolkit.edit.closest_points import find_closest_points, project_along_normals
from toolkit.errors import ToolkitError
from toolkit.options import BuildOptions
from toolkit.splats.lattice import list_lattice_points
from toolkit.splats.materials import compute_uv_tangents, sample_albedo, sample_alpha
from toolkit.splats.meshes import collect_meshes, create_rigid_skin

SIGMA_CELLS = 0.69  # under 2% transmittance between four neighbours
PREFILTER_SIGMA_CELLS = 0.3
_UNSHARP_SIGMA_CELLS = 0.75  # an unsharp mask offsets the blur of overlapping splats
_MIN_PREFILTERED_STEP = 0.7  # of the median UV step between splats
_THICKNESS_FRACTION = 0.09  # of the shorter tangent sigma
_OPACITY = 0.99
_MIN_ALPHA = 0.05
_MIN_SCALE_METRES = 1e-5
_MAX_RELATIVE_SCALE = 1.6  # of the neighbourhood's; sliver triangles would make spikes
_USABLE_CELL_RANGE = (0.03, 4)  # of the median cell; a UV cell with a side outside it is replaced by a projected one
_PROJECTED_CELL_FRACTION = 0.7  # of the median cell; a projected cell is up to 1.7 times as long on the surface
# Splats are widened to cover random poses, so that bending joints open no holes.
_POSE_COUNT = 12
_POSE_SIGMA_RADIANS = 0.25
_TOLERATED_STRETCH = 1.35  # neighbours still overlap
_MAX_WIDENING = 1.8
# Splats of ordinary size would cover an open mouth or eye. Such openings are where a blendshape stretches edges most.
_OPENING_STRETCH = 2.5
_OPENING_RADIUS_METRES = 0.011
_OPENING_CELL_FRACTION = 0.28  # of the median cell
_MAX_MORPHED_CELL = 1.2  # of the median cell
_MAX_SCALE_OFFSET_METRES = 1.5e-3
_BLENDSHAPE_TOLERANCE_METRES = 2e-5
_MAX_ATTACHMENT_METRES = 0.05  # a prop without a joint follows the body if it comes this close
_SKIN_BLOCK_SIZE = 20_000  # splats


@dataclass(frozen=True)
class _Charts:
    """A mesh's triangles in 2D, in units of the median cell."""

    mesh: Mesh
    corners: np.ndarray  # [F, 3, 2]
    is_morphed: np.ndarray  # [F]
    boundary_triangles: np.ndarray  # [E], one side of each edge between charts
    boundary_corners: np.ndarray  # [E], the edge's first corner
    boundary_lengths: np.ndarray  # [E]

    @property
    def area(self) -> float:
        return float(np.abs(np.linalg.det(self.corners[:, 1:] - self.corners[:, :1])).sum() / 2)


def resample_splats(asset: Asset, splat_count: int | None = None) -> Asset:
    """Return `asset` with new splats on its mesh and props, which take their colours, skin weights and blendshapes.

    A prop that has no joint and touches the body is attached to the nearest joint, with a warning. Lower levels of
    detail are dropped.

    Args:
        splat_count: The approximate maximum. By default the asset's present count, or else a build's.

    Raises:
        ToolkitError: The asset has no mesh with any area.
    """
    if asset.mesh is None or not compute_area_normals(asset.mesh.positions, asset.mesh.triangles).any():
        raise ToolkitError("--resample-splats is given, but the asset has no mesh to sample")
    splat_count = splat_count or (len(asset.splats) if asset.splats else BuildOptions().splats)
    check_limit(splat_count, MAX_SPLATS, "splats")
    if asset.lods:
        log.warning("the lower levels of detail are omitted: they predate the edit; add them again with --preset")
    asset = _attach_props(asset)
    # A splat needs a joint, so a skinned asset's static props remain meshes only.
    meshes = [mesh for mesh in collect_meshes(asset) if (mesh.skin is None) == (asset.mesh.skin is None)]  # type: ignore[union-attr]
    metres_per_uv = _measure_uv_scale(meshes[0])
    charts = [_create_charts(mesh, metres_per_uv, use_uvs=mesh is meshes[0]) for mesh in meshes]

    # Solves area * resolution^2 + length * resolution = splat_count, less a margin for the grid's sampling error.
    area = sum(chart.area for chart in charts)
    length = sum(chart.boundary_lengths.sum() for chart in charts)
    resolution = (np.sqrt(length**2 + 4 * area * (splat_count - np.sqrt(splat_count))) - length) / (2 * area)
    parts = [_sample_charts(chart, resolution, asset.skeleton) for chart in charts]
    names = "positions", "rotations_wxyz", "scales", "opacities", "colours"
    splats = replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})  # type: ignore[arg-type]
    if skins := [part.skin for part in parts if part.skin]:
        skin = Skin(np.concatenate([skin.joints for skin in skins]), np.concatenate([skin.weights for skin in skins]))
        splats = replace(splats, skin=skin)
    splats = replace(splats, blendshapes=concatenate_blendshapes(parts), is_quantised=True)
    if not len(visible := np.flatnonzero(splats.opacities > _MIN_ALPHA)[:splat_count]):
        raise ToolkitError(f"--resample-splats gave no visible splat out of {splat_count}")
    return replace(asset, splats=select_splats(splats, visible), lods=())


def _attach_props(asset: Asset) -> Asset:
    body = asset.mesh
    if asset.skeleton is None or body is None or body.skin is None:
        return asset
    nodes = list(asset.nodes)
    for index, node in enumerate(nodes):
        # With the other nodes' meshes removed, those that remain are this node's, in world coordinates.
        isolated = tuple(other if other is node else replace(other, meshes=()) for other in nodes)
        props = collect_meshes(replace(asset, mesh=None, nodes=isolated))
        if not props or props[0].skin is not None:
            continue
        triangle, _, distances = find_closest_points(body, np.concatenate([prop.positions for prop in props]))
        if distances.min() > _MAX_ATTACHMENT_METRES:
            log.warning("the prop %s gets no splats: it has no joint and does not touch the body", node.name)
            continue
        nearby_vertices = body.triangles[triangle[distances <= _MAX_ATTACHMENT_METRES], 0]
        joint = int(np.bincount(body.skin.joints[nearby_vertices, 0]).argmax())
        log.warning("the prop %s has no joint; attached it to %s", node.name, asset.skeleton.names[joint])
        skinned = tuple(replace(prop, skin=create_rigid_skin(joint, len(prop.positions))) for prop in props)
        nodes[index] = replace(node, meshes=skinned)
    return replace(asset, nodes=tuple(nodes))


def _measure_uv_scale(mesh: Mesh) -> float:
    """Return the area-weighted median length on the surface of one unit of UV, or 1 if the mesh has no usable UVs."""
    tangents = compute_uv_tangents(mesh)
    lengths = np.sqrt(np.linalg.norm(np.cross(tangents[:, 0], tangents[:, 1]), axis=1) * _get_texture_aspect(mesh))
    areas = np.linalg.norm(compute_area_normals(mesh.positions, mesh.triangles), axis=1)
    return float(np.quantile(lengths, 0.5, weights=areas, method="inverted_cdf")) or 1.0


def _get_texture_aspect(mesh: Mesh) -> float:
    return mesh.texture.shape[1] / mesh.texture.shape[0]


def _create_charts(mesh: Mesh, metres_per_uv: float, *, use_uvs: bool) -> _Charts:
    normals = compute_area_normals(mesh.positions, mesh.triangles)
    is_morphed, is_opening = _classify_morphed_triangles(mesh)
    cell_fractions = np.where(is_opening, _OPENING_CELL_FRACTION, _PROJECTED_CELL_FRACTION)
    corners = project_along_normals(mesh.positions[mesh.triangles], normals)
    corners /= cell_fractions[:, None, None] * metres_per_uv
    if use_uvs:
        aspect = np.array([1, _get_texture_aspect(mesh)])
        cell_sides = np.linalg.svdvals(compute_uv_tangents(mesh) * aspect[:, None]) / metres_per_uv
        max_sides = np.where(is_morphed, _MAX_MORPHED_CELL, _USABLE_CELL_RANGE[1])
        is_usable = ~is_opening & (cell_sides[:, 1] > _USABLE_CELL_RANGE[0]) & (cell_sides[:, 0] < max_sides)
        corners[is_usable] = (mesh.uvs / aspect)[mesh.triangles[is_usable]]

    def compute_edge_keys(indices: np.ndarray) -> np.ndarray:
        start = indices.ravel().astype(np.int64)
        end = np.roll(indices, -1, axis=1).ravel()
        return np.minimum(start, end) << 32 | np.maximum(start, end)

    points = weld_vertices(mesh)[1][mesh.triangles]
    chart_points = find_unique_rows(np.dstack([points, corners]).reshape(-1, 3) + 0)[1].reshape(-1, 3)
    _, edges, counts = np.unique(compute_edge_keys(chart_points), return_index=True, return_counts=True)
    edges = edges[counts == 1]
    triangle, corner = np.divmod(np.sort(edges[np.unique(compute_edge_keys(points)[edges], return_index=True)[1]]), 3)
    lengths = np.linalg.norm(corners[triangle, (corner + 1) % 3] - corners[triangle, corner], axis=1)
    return _Charts(mesh, corners, is_morphed, triangle, corner, lengths)


def _classify_morphed_triangles(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return masks [F] of the triangles that blendshapes move, and of those around an eyelid or the lips."""

    def measure_edges(positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions[mesh.triangles] - positions[np.roll(mesh.triangles, 1, axis=1)], axis=2)

    is_moved = np.zeros(len(mesh.positions), bool)
    is_stretched = np.zeros(len(mesh.triangles), bool)
    max_lengths = _OPENING_STRETCH * measure_edges(mesh.positions)
    for shape in mesh.blendshapes:
        is_moved[shape.indices] = True
        is_stretched |= (measure_edges(apply_blendshapes(mesh, {shape.name: 1}).positions) > max_lengths).any(axis=1)
    centres = mesh.positions[mesh.triangles].mean(axis=1)
    distances = KDTree(centres[is_stretched]).query(centres, distance_upper_bound=_OPENING_RADIUS_METRES)[0]
    return is_moved[mesh.triangles].any(axis=1), np.isfinite(distances)


def _sample_charts(charts: _Charts, resolution: float, skeleton: Skeleton | None) -> Splats:
    mesh = charts.mesh
    triangle, barycentric, _ = list_lattice_points(charts.corners * resolution)
    ends = charts.boundary_lengths.cumsum()
    arc_lengths = np.arange(0.5 / resolution, ends.max(initial=0), 1 / resolution)
    edge = np.searchsorted(ends, arc_lengths)
    start_weights = ((ends[edge] - arc_lengths) / charts.boundary_lengths[edge])[:, None]
    corner = charts.boundary_corners[edge]
    edge_barycentric = start_weights * np.eye(3)[corner] + (1 - start_weights) * np.eye(3)[(corner + 1) % 3]
    triangle = np.r_[triangle, charts.boundary_triangles[edge]]
    barycentric = np.r_[barycentric, edge_barycentric].clip(0).astype(np.float32)
    entries = barycentric.ravel(), mesh.triangles[triangle].ravel(), 3 * np.arange(len(triangle) + 1)
    interpolation = sparse.csr_array(entries, shape=(len(triangle), len(mesh.positions)))

    to_barycentric = np.linalg.pinv((charts.corners[:, 1:] - charts.corners[:, :1]) * resolution)

    def differentiate_values(values: np.ndarray) -> np.ndarray:
        """Return the change [F, 2, C] of vertex `values` [V, C] across one cell."""
        return to_barycentric @ (values[mesh.triangles[:, 1:]] - values[mesh.triangles[:, :1]])

    def measure_stretch(positions: np.ndarray) -> np.ndarray:
        """Return how much each triangle's two sigmas [F, 2] grow if the vertices move to `positions`."""
        return np.linalg.norm(chart_axes.mT @ differentiate_values(positions), axis=2) / sides.clip(1e-12)

    chart_axes, sides, axes = np.linalg.svd(differentiate_values(mesh.positions), full_matrices=False)
    sigmas = SIGMA_CELLS * _limit_outlier_scales(mesh, sides)
    skin = None
    if mesh.skin is not None and skeleton is not None:
        poses = [compute_skinning_matrices(mesh.skin, pose) for pose in _create_random_poses(skeleton)]
        stretch = np.max([measure_stretch(transform_points(matrices, mesh.positions)) for matrices in poses], axis=0)
        stretch[charts.is_morphed] = 1  # a face does not reach random poses
        sigmas *= (stretch / _TOLERATED_STRETCH).clip(1, _MAX_WIDENING)
        dense = mesh.skin.to_dense(max(len(skeleton.names), INFLUENCE_COUNT))
        starts = range(0, max(len(triangle), 1), _SKIN_BLOCK_SIZE)
        blocks = [select_top_influences(interpolation[start : start + _SKIN_BLOCK_SIZE] @ dense) for start in starts]
        skin = Skin(np.concatenate([b.joints for b in blocks]), np.concatenate([b.weights for b in blocks]))

    # Smooth normals, so that lit splats show no facets.
    face_normals = normalise_vectors(compute_area_normals(mesh.positions, mesh.triangles))[triangle]
    normals = normalise_vectors(interpolation @ mesh.normals)
    normals = np.where(np.vecdot(normals, face_normals)[:, None] > 0.5, normals, face_normals)
    bitangents = normalise_vectors(np.cross(normals, axes[triangle, 0]))
    rotations = np.stack([np.cross(bitangents, normals), bitangents, normals], axis=2)
    scales = np.column_stack([sigmas, _THICKNESS_FRACTION * sigmas[:, 1]]).clip(_MIN_SCALE_METRES)

    blendshapes = []
    for shape in mesh.blendshapes:
        morphed = apply_blendshapes(mesh, {shape.name: 1}).positions
        growth = np.pad(measure_stretch(morphed).clip(1) - 1, ((0, 0), (0, 1)))
        offsets = {
            "position_offsets": interpolation @ (morphed - mesh.positions),
            "scale_offsets": (growth * scales).clip(max=_MAX_SCALE_OFFSET_METRES)[triangle],
        }
        blendshapes.append(create_blendshape(shape.name, tolerance=_BLENDSHAPE_TOLERANCE_METRES, **offsets))

    uvs = interpolation @ mesh.uvs
    uv_steps = np.linalg.norm(differentiate_values(mesh.uvs)[..., 0], axis=1)[triangle]
    uv_step = float(np.median(uv_steps)) if len(uvs) else 0
    fine, coarse = (
        sample_albedo(mesh, uvs, sigma * uv_step) for sigma in (PREFILTER_SIGMA_CELLS, _UNSHARP_SIGMA_CELLS)
    )
    is_finer = (uv_steps < _MIN_PREFILTERED_STEP * uv_step)[:, None]
    return Splats(
        positions=interpolation @ mesh.positions,
        rotations_wxyz=matrix_to_quaternion_wxyz(rotations).astype(np.float32),
        scales=scales[triangle].astype(np.float32),
        opacities=_OPACITY * sample_alpha(mesh, uvs),
        colours=np.where(is_finer, sample_albedo(mesh, uvs), (2 * fine - coarse).clip(0, 1)),
        skin=skin,
        has_normals=True,
        blendshapes=tuple(blendshapes),
    )


def _limit_outlier_scales(mesh: Mesh, sides: np.ndarray) -> np.ndarray:
    """Cap the cell `sides` [F, 2], longest first, relative to the geometric mean over three rings of neighbours."""
    logs = np.log(sides[:, 0].clip(_MIN_SCALE_METRES))
    for _ in range(3):
        sums = sum_at_vertices(mesh.triangles, np.column_stack([logs, np.ones_like(logs)]), len(mesh.positions))
        logs = (sums[:, 0] / sums[:, 1].clip(1))[mesh.triangles].mean(axis=1)
    return np.minimum(sides, _MAX_RELATIVE_SCALE * np.exp(logs)[:, None])


def _create_random_poses(skeleton: Skeleton) -> np.ndarray:
    """Return seeded bind-to-posed transforms [_POSE_COUNT, J, 4, 4]."""
    local = np.tile(get_local_bind_transforms(skeleton), (_POSE_COUNT, 1, 1, 1))
    vectors = np.random.default_rng(0).normal(0, _POSE_SIGMA_RADIANS, (local[..., 0, 0].size, 3))
    local[..., :3, :3] @= Rotation.from_rotvec(vectors).as_matrix().reshape(_POSE_COUNT, -1, 3, 3)
    return local_to_world(local, skeleton.parents) @ np.linalg.inv(skeleton.joint_to_world)
