"""Paints the eyes and the mouth interior into their atlas region."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from exporters.asset import Mesh
from toolkit.geometry.image import sample_linear
from toolkit.geometry.raster import Fragments, rasterise_projected
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.atlas import EYES_AND_MOUTH
from toolkit.pipeline.rig.face_template import EYE_PARTS, FacePart, FaceTemplate

_TILES = EYES_AND_MOUTH.split_columns(4)  # the left eye, the right eye, colour ramps and the teeth
_TILE_PIXELS = 96
_LASH_PIXELS = 2  # along the lids, whose colour is not the eyeball's
_PUPIL_FRACTION = 0.4  # of the eyeball's radius, within which the darkest region is the pupil
_RAMP_PARTS = (FacePart.EYE_SOCKET, FacePart.MOUTH_LINING, FacePart.TONGUE)  # one row each
_RAMP_DEPTHS = (0.01, 0.012, 0.04)  # metres behind the skin, over which each ramp darkens
_THROAT_COLOUR = np.array([38, 12, 13])
_TONGUE_COLOUR = np.array([150, 72, 74])
_TOOTH_COLOUR = np.array([205, 196, 180])
_TOOTH_GAPS = (0, 0.13, 0.24, 0.35, 0.46, 0.57, 0.72, 0.87)  # along half of the dental arch
_ROUGHNESS = 50  # of 255: wet surfaces
_FLAT_NORMAL = (128, 128, 255)


def paint_interior(mesh: Mesh, face: FaceTemplate, is_cap: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """Return `mesh` with the region painted in each map, and the atlas UVs [V, 2] of the template's vertices.

    `is_cap` [F] marks the mesh's triangles that close the eyes and the mouth.
    """
    tile_uvs = np.zeros((len(face.positions), 2))
    tile_indices = np.full(len(face.positions), 2)
    tiles = []
    for index, (part, centre) in enumerate(zip(EYE_PARTS, face.eye_centres, strict=True)):
        is_eye = face.parts == part
        radius = np.linalg.norm(face.positions[is_eye][0] - centre)
        tile_uvs[is_eye] = 0.5 + (face.positions[is_eye] - centre)[:, :2] / (2 * radius, -2 * radius)
        tile_indices[is_eye] = index
        tiles.append(_capture_eye(mesh, is_cap, face, part, centre, radius))

    skin_distances = KDTree(face.positions[face.parts == FacePart.SKIN]).query(face.positions)[0]
    mesh_tree = KDTree(mesh.positions)
    edge_colours = []
    for row, (part, depth) in enumerate(zip(_RAMP_PARTS, _RAMP_DEPTHS, strict=True)):
        is_part = face.parts == part
        tile_uvs[is_part, 0] = (skin_distances[is_part] / depth).clip(0, 1)
        tile_uvs[is_part, 1] = (row + 0.5) / len(_RAMP_PARTS)
        nearest = mesh_tree.query(face.positions[is_part & (skin_distances < 1e-5)])[1]
        edge_colours.append(_sample_texture(mesh, mesh.uvs[nearest]).mean(axis=0) if len(nearest) else _TONGUE_COLOUR)
    ramps = np.linspace(edge_colours, [edge_colours[0] * 0.6, _THROAT_COLOUR, _THROAT_COLOUR], _TILE_PIXELS, axis=1)
    tiles.append(ramps.repeat(_TILE_PIXELS // len(_RAMP_PARTS), axis=0))

    is_tooth = face.parts == FacePart.TEETH
    teeth = face.positions[is_tooth] - (face.jaw_position[0], 0, face.positions[is_tooth, 2].min())
    tile_uvs[is_tooth, 0] = np.arctan2(abs(teeth[:, 0]), teeth[:, 2]) / (np.pi / 2)
    tile_uvs[is_tooth, 1] = 0.5
    tile_indices[is_tooth] = 3
    arch = np.linspace(0, 1, _TILE_PIXELS)
    shading = (0.8 + 0.2 * smoothstep(abs(arch[:, None] - _TOOTH_GAPS).min(axis=1), 0, 0.02)) * smoothstep(
        arch, 1, -0.1
    )
    tiles.append(np.tile(_THROAT_COLOUR + shading[:, None] * (_TOOTH_COLOUR - _THROAT_COLOUR), (_TILE_PIXELS, 1, 1)))

    uvs = np.empty_like(tile_uvs)
    texture = mesh.texture.copy()
    for index, (region, tile) in enumerate(zip(_TILES, tiles, strict=True)):
        uvs[tile_indices == index] = region.to_atlas_uvs(tile_uvs[tile_indices == index])
        rows, columns = _get_region_slices(texture, region.u0, region.u1)
        texels = np.stack(np.meshgrid(np.r_[columns], np.r_[rows]), axis=-1).reshape(-1, 2) + 0.5
        coordinates = (texels / texture.shape[1::-1] - region.to_atlas_uvs(np.zeros(2))) / region.inner_size
        colours = sample_linear(tile.astype(np.float32), coordinates * _TILE_PIXELS)
        texture[rows, columns] = colours.round().reshape(texture[rows, columns].shape)
    maps = {}
    for name, value in {"alpha_map": 255, "normal_map": _FLAT_NORMAL, "roughness_map": _ROUGHNESS}.items():
        if (image := getattr(mesh, name)) is not None:
            maps[name] = image.copy()
            maps[name][_get_region_slices(image, EYES_AND_MOUTH.u0, EYES_AND_MOUTH.u1)] = value
    return replace(mesh, texture=texture, **maps), uvs


def _get_region_slices(image: np.ndarray, u0: float, u1: float) -> tuple[slice, slice]:
    height, width = image.shape[:2]
    return slice(round(EYES_AND_MOUTH.v0 * height), round(EYES_AND_MOUTH.v1 * height)), slice(
        round(u0 * width), round(u1 * width)
    )


def _sample_texture(mesh: Mesh, uvs: np.ndarray) -> np.ndarray:
    return sample_linear(mesh.texture, uvs * mesh.texture.shape[1::-1]).astype(float)


def _capture_eye(
    mesh: Mesh, is_cap: np.ndarray, face: FaceTemplate, part: FacePart, centre: np.ndarray, radius: float
) -> np.ndarray:
    """Return a front view [H, W, 3] of the eyeball: the avatar's own eye, extended radially under the lids."""

    def rasterise_front(positions: np.ndarray, triangles: np.ndarray) -> Fragments:
        pixels = (0.5 + (positions - centre)[:, :2] / (2 * radius, -2 * radius)) * _TILE_PIXELS
        return rasterise_projected(pixels, 1 + centre[2] - positions[:, 2], triangles, _TILE_PIXELS, _TILE_PIXELS)

    is_near = (np.linalg.norm(mesh.positions - centre, axis=1) < 1.6 * radius)[mesh.triangles].any(axis=1)
    triangles = mesh.triangles[is_near]
    fragments = rasterise_front(mesh.positions, triangles)
    colours = _sample_texture(mesh, fragments.interpolate_values(triangles, mesh.uvs).reshape(-1, 2)).reshape(
        *fragments.depth.shape, 3
    )
    inner = rasterise_front(face.positions, face.triangles)
    is_open = inner.covered & (face.parts[face.triangles[inner.triangle, 0]] == part)
    is_open &= fragments.covered & is_cap[is_near][fragments.triangle]
    is_open = ndimage.binary_erosion(is_open, iterations=_LASH_PIXELS)
    if not is_open.any():
        return colours

    rows, columns = np.indices(is_open.shape)
    is_central = is_open & (
        np.hypot(rows - _TILE_PIXELS / 2, columns - _TILE_PIXELS / 2) < _PUPIL_FRACTION * _TILE_PIXELS / 2
    )
    pupil_column = _TILE_PIXELS / 2
    if is_central.any():
        darkness = (colours[is_central].mean(axis=1).max() - colours[is_central].mean(axis=1) + 1e-3) ** 4
        pupil_column = np.average(columns[is_central], weights=darkness)
    distances = np.hypot(rows - _TILE_PIXELS / 2, columns - pupil_column)
    rings = distances[is_open].astype(int)
    observed = np.unique(rings)
    profile = np.array([np.median(colours[is_open][rings == ring], axis=0) for ring in observed])
    # Beyond its brightest ring the profile shows the corners of the eye, not the sclera.
    sclera = profile.sum(axis=1).argmax() + 1
    filled = np.stack(
        [np.interp(distances, observed[:sclera] + 0.5, channel[:sclera]) for channel in profile.T], axis=-1
    )
    weights = cv2.GaussianBlur(is_open.astype(np.float32), (0, 0), 1)[..., None]
    return weights * colours + (1 - weights) * filled
