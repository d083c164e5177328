"""Renders textured meshes on the CPU."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from exporters.asset import Asset, Mesh, Skin, Splats
from exporters.skinning import transform_mesh
from toolkit.geometry.camera import Camera
from toolkit.geometry.raster import interpolate_attributes, rasterise_projected
from toolkit.splats.conventions import MAX_ALPHA, MIN_ALPHA, NEAR_PLANE_METRES
from toolkit.splats.lattice import list_lattice_points
from toolkit.splats.materials import get_alpha_mode, sample_alpha, shade_fragments
from toolkit.splats.renderer import render
from toolkit.splats.rendering import Rendering

SUPERSAMPLING = 2


def collect_meshes(asset: Asset) -> list[Mesh]:
    """Return the body and every prop in the bind pose's world coordinates. A prop under a joint is skinned to it."""
    meshes = [] if asset.mesh is None else [asset.mesh]
    placements: list[tuple[int | None, np.ndarray]] = []  # each node's joint, and its transform to the world
    for node in asset.nodes:
        joint, parent_to_world = placements[node.parent] if isinstance(node.parent, int) else (None, np.eye(4))
        if isinstance(node.parent, str) and asset.skeleton is not None:
            joint = asset.skeleton.names.index(node.parent)
            parent_to_world = asset.skeleton.joint_to_world[joint]
        placements.append((joint, parent_to_world @ node.node_to_parent))
        for mesh in node.meshes:
            if mesh.skin is None:
                skin = None if joint is None else create_rigid_skin(joint, len(mesh.positions))
                mesh = replace(transform_mesh(placements[-1][1][None, :3], mesh), skin=skin)
            meshes.append(mesh)
    return meshes


def create_rigid_skin(joint: int, point_count: int) -> Skin:
    first_slot = np.tile([1, 0, 0, 0], (point_count, 1))
    return Skin((joint * first_slot).astype(np.uint16), first_slot.astype(np.float32))


def render_mesh(mesh: Mesh, camera: Camera) -> Rendering:
    """Render one mesh, unlit."""
    return render_meshes([mesh], camera)


def render_meshes(meshes: Sequence[Mesh], camera: Camera, lighting: str = "unlit") -> Rendering:
    """Render two-sided meshes with 2 x 2 supersampling. `lighting` is `unlit` or `studio`."""
    size = camera.width, camera.height
    output = Rendering(*(np.zeros((camera.height, camera.width, *tail), np.float32) for tail in ((3,), (), ())))
    pixels, depths = camera.project(np.concatenate([np.empty((0, 3)), *(mesh.positions for mesh in meshes)]))
    # Only the bounding box of the meshes is rendered.
    pixels = pixels[(depths > 0) & np.isfinite(pixels).all(axis=1)].clip(0, size)
    left, top = pixels.min(axis=0, initial=max(size)).astype(int).tolist()
    right, bottom = np.ceil(pixels.max(axis=0, initial=0)).astype(int).tolist()
    if left < right and top < bottom:
        crop = _render_supersampled(meshes, camera.crop_image(left, top, right - left, bottom - top), lighting)
        for name, plane in vars(crop).items():
            getattr(output, name)[top:bottom, left:right] = plane
    return output


def _render_supersampled(meshes: Sequence[Mesh], camera: Camera, lighting: str) -> Rendering:
    size = camera.width, camera.height
    camera = camera.scale_image(SUPERSAMPLING)
    vertex_starts = np.cumsum([0, *(len(mesh.positions) for mesh in meshes)])
    triangle_starts = np.cumsum([0, *(len(mesh.triangles) for mesh in meshes)])
    triangles = np.concatenate([mesh.triangles + start for mesh, start in zip(meshes, vertex_starts, strict=False)])
    pixels, depths = camera.project(np.concatenate([mesh.positions for mesh in meshes]))
    is_opaque = np.concatenate([_find_opaque_triangles(mesh) for mesh in meshes])

    def shade_rgba(triangle: np.ndarray, barycentric: np.ndarray, *, has_alpha: bool) -> np.ndarray:
        rgba = np.ones((len(triangle), 4), np.float32)
        for mesh, start in zip(meshes, triangle_starts, strict=False):
            if len(rows := np.flatnonzero((triangle >= start) & (triangle < start + len(mesh.triangles)))):
                fragments = triangle[rows] - start, barycentric.take(rows, axis=0)
                rgba[rows, :3] = shade_fragments(mesh, *fragments, camera, lighting)
                if has_alpha:
                    rgba[rows, 3] = sample_alpha(mesh, interpolate_attributes(mesh.triangles, mesh.uvs, *fragments))
        return rgba

    opaque = rasterise_projected(pixels, depths, triangles[is_opaque], camera.width, camera.height)
    covered = np.flatnonzero(opaque.covered)
    rgba = np.zeros((camera.height * camera.width, 4), np.float32)  # premultiplied, as is `depth`
    depth = np.zeros(len(rgba), np.float32)
    triangle = np.flatnonzero(is_opaque)[opaque.triangle.ravel()[covered]]
    rgba[covered] = shade_rgba(triangle, opaque.barycentric.reshape(-1, 3).take(covered, axis=0), has_alpha=False)
    depth[covered] = opaque.depth.ravel()[covered]

    # Every fragment of the other triangles, such as hair cards, is blended in depth order.
    candidates = np.flatnonzero(~is_opaque & (depths[triangles] > NEAR_PLANE_METRES).all(axis=1))
    triangle, barycentric, cells = list_lattice_points(pixels[triangles[candidates]], (camera.width, camera.height))
    barycentric = barycentric / depths[triangles[candidates[triangle]]]
    fragment_depths = 1 / barycentric.sum(axis=1)
    pixel_indices = cells @ (1, camera.width)
    order = np.flatnonzero(fragment_depths < opaque.depth.ravel()[pixel_indices])
    order = order[np.lexsort((fragment_depths[order], pixel_indices[order]))]
    if len(order):
        fragment_rgba = shade_rgba(
            candidates[triangle[order]], barycentric[order] * fragment_depths[order, None], has_alpha=True
        )
        _blend_fragments(pixel_indices[order], fragment_rgba, fragment_depths[order], rgba, depth)

    resolved, depth_sum = (
        cv2.resize(plane.reshape(camera.height, camera.width, -1), size, interpolation=cv2.INTER_AREA)
        for plane in (rgba, depth)
    )
    return Rendering(resolved[..., :3], resolved[..., 3], depth_sum / resolved[..., 3].clip(1e-6))


def draw(geometry: Splats | Mesh, camera: Camera, *, device: str = "auto") -> Rendering:
    """Render splats on `device`, or a mesh on the CPU. Both are unlit."""
    return render(geometry, camera, device=device) if isinstance(geometry, Splats) else render_mesh(geometry, camera)


def _find_opaque_triangles(mesh: Mesh) -> np.ndarray:
    """Return the mask [F] of triangles that are opaque throughout the bounding box of their UVs."""
    if get_alpha_mode(mesh) == "OPAQUE" or mesh.alpha_map is None:
        return np.full(len(mesh.triangles), sample_alpha(mesh, mesh.uvs[:1])[0] == 1)
    if sample_alpha(replace(mesh, alpha_map=None), mesh.uvs[:1])[0] < 1:
        return np.zeros(len(mesh.triangles), bool)
    size = mesh.alpha_map.shape[::-1]
    counts = cv2.integral((mesh.alpha_map < 255 * (1 - MIN_ALPHA)).view(np.uint8))
    corners = mesh.uvs[mesh.triangles] * size
    left, top = (corners.min(axis=1) - 1).clip(0, size).astype(int).T
    right, bottom = (corners.max(axis=1) + 2).clip(0, size).astype(int).T
    is_inside = ((corners >= 0) & (corners <= size)).all(axis=(1, 2))
    return is_inside & (counts[bottom, right] - counts[bottom, left] == counts[top, right] - counts[top, left])


def _blend_fragments(
    pixel_indices: np.ndarray, fragment_rgba: np.ndarray, depths: np.ndarray, rgba: np.ndarray, depth: np.ndarray
) -> None:
    """Composite fragments, sorted by pixel and then by depth, over the flat buffers `rgba` and `depth` in place."""
    unique_indices, starts, counts = np.unique(pixel_indices, return_index=True, return_counts=True)
    alphas = fragment_rgba[:, 3].astype(float).clip(max=MAX_ALPHA)
    log_transmittances = np.log1p(-alphas)
    preceding = log_transmittances.cumsum() - log_transmittances
    weights = alphas * np.exp(preceding - preceding[starts].repeat(counts))
    values = np.column_stack([fragment_rgba[:, :3], np.ones(len(weights)), depths])
    sums = np.add.reduceat(weights[:, None] * values, starts)
    rgba[unique_indices] = sums[:, :4] + (1 - sums[:, 3:4]) * rgba[unique_indices]
    depth[unique_indices] = sums[:, 4] + (1 - sums[:, 3]) * depth[unique_indices]
