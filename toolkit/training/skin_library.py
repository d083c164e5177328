"""Bakes MakeHuman's skins into the body's UV layout, as detail without a skin tone."""

from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from exporters.meshes import compute_vertex_normals
from exporters.skinning import compute_skinning_matrices, transform_points
from toolkit.body.model import load_body
from toolkit.datasets.people.bodies import HELD_OUT_BODY_COUNT
from toolkit.datasets.people.garment_library import GarmentLibrary
from toolkit.datasets.people.textures import read_rgb
from toolkit.datasets.rendering import sample_texture
from toolkit.geometry.image import find_nearest_indices, sample_nearest
from toolkit.geometry.poisson import ScreenedPoissonSolver
from toolkit.geometry.raster import rasterise_projected
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.texture.skin import SKIN_DETAIL_RANGE
from toolkit.training.body.shapes import compute_rest_to_a_pose

# CC0 and not held out. Dark skin has lighter palms, soles and nails.
_SKINS = {"dark": "middleage_darkskinned_male_diffuse", "light": "young_lightskinned_male_diffuse"}
_SIZE_PX = 768
_REGISTRATION_RADII_M = (0.2, 0.1, 0.05, 0.03, 0.02, 0.02, 0.01, 0.01, 0.005, 0.005)
_NORMAL_WEIGHT_M = 0.008  # keeps adjacent fingers apart
_TONE_RADIUS_M = 0.06  # slower variation is the skin's tone
_MIN_BODY_DETAIL = -0.22  # log colour; darker marks are body hair
_CAVITY_KERNEL = np.ones((21, 21), np.uint8)  # larger than a lip
_MIN_GREEN_RATIO = 0.55  # to red; less is the inside of the mouth or of an eye socket
_BLACK_OFFSET = 0.05
# The torso's front and the groin are left plain, in metres on the mean body.
_PLAIN_HEIGHTS_M = ((0.72, 0.78), (1.4, 1.34))
_PLAIN_HALF_WIDTH_EDGES_M = (0.22, 0.18)


def write_skin_library(data_directory: Path, path: Path) -> None:
    """Write the file that `toolkit.pipeline.texture.skin` reads."""
    body = load_body()
    library = GarmentLibrary(data_directory, held_out=False)
    uv_pixels = body.uvs * _SIZE_PX
    texels = rasterise_projected(uv_pixels, np.ones(len(uv_pixels)), body.uv_triangles, _SIZE_PX, _SIZE_PX)
    source_descriptors, source_uvs = _register_base_mesh(library)
    descriptors = _compute_descriptors(body.vertices, body.triangles)
    tree = KDTree(source_descriptors)
    vertex_uvs = source_uvs[tree.query(descriptors)[1]]
    texel_uvs = source_uvs[tree.query(texels.interpolate_values(body.triangles, descriptors)[texels.covered])[1]]

    regions = get_region_masks()
    x, y, z = body.vertices.T
    solver = ScreenedPoissonSolver(body.vertices, body.triangles)
    is_plain = smoothstep(y, *_PLAIN_HEIGHTS_M[0]) * smoothstep(y, *_PLAIN_HEIGHTS_M[1]) * smoothstep(z, -0.04, 0)
    is_plain *= smoothstep(abs(x), *_PLAIN_HALF_WIDTH_EDGES_M)
    gains = (1 - is_plain) * (1 - regions.scalp)
    min_details = np.where(regions.face > 0, -SKIN_DETAIL_RANGE, _MIN_BODY_DETAIL)
    maps = {}
    for name in _SKINS:
        texture = _read_skin(library, name)
        at_vertices, at_texels = (
            np.log(sample_texture(texture, uvs) / 255 + _BLACK_OFFSET) for uvs in (vertex_uvs, texel_uvs)
        )
        tone_weights = solver.compute_screening_weights(_TONE_RADIUS_M) * gains
        if name == "dark":
            tone_weights *= (1 - regions.hands) * (1 - regions.soles)
        tones = solver.solve_field(tone_weights, tone_weights[:, None] * at_vertices)
        attributes = texels.interpolate_values(body.triangles, np.c_[tones, gains, min_details])[texels.covered]
        tones, gain, min_detail = np.hsplit(attributes, [3, 4])
        detail = np.maximum(at_texels - tones, min_detail) * gain
        detail = detail[find_nearest_indices(texels.covered)]
        maps[name] = cv2.convertScaleAbs((1 + detail / SKIN_DETAIL_RANGE).clip(0), alpha=128)
    np.savez_compressed(path, allow_pickle=False, **maps)


def _register_base_mesh(library: GarmentLibrary) -> tuple[np.ndarray, np.ndarray]:
    """Deform MakeHuman's base mesh onto the mean body. Return dense points' descriptors [N, 6] and UVs [N, 2]."""
    body = load_body()
    source = library.bodies.get_body(HELD_OUT_BODY_COUNT)
    bound = library.load_base_group("body")
    mesh = bound.fit_to_body(source)
    assert mesh.skin is not None
    joints = source.joint_to_world[:, :3, 3]
    transforms = compute_rest_to_a_pose(joints)
    transforms[:, :3, 3] += body.joints - transform_points(transforms[:, :3], joints)
    positions = transform_points(compute_skinning_matrices(mesh.skin, transforms), mesh.positions)

    _, first, welded = np.unique(bound.base_weights.indices, return_index=True, return_inverse=True)
    vertices = positions[first].astype(float)
    triangles = welded[mesh.triangles]
    solver = ScreenedPoissonSolver(vertices, triangles)
    targets = _compute_descriptors(body.vertices, body.triangles)
    for radius in _REGISTRATION_RADII_M:
        descriptors = _compute_descriptors(vertices, triangles)
        forward = body.vertices[KDTree(targets).query(descriptors)[1]] - vertices
        matches = KDTree(descriptors).query(targets)[1]
        np.add.at(forward, matches, body.vertices - vertices[matches])
        counts = 1 + np.bincount(matches, minlength=len(vertices))
        weights = solver.compute_screening_weights(radius)
        vertices = vertices + solver.solve_field(weights * counts, weights[:, None] * forward)

    size = 3 * _SIZE_PX // 2
    points = rasterise_projected(mesh.uvs * size, np.ones(len(mesh.uvs)), mesh.triangles, size, size)
    uvs = (np.argwhere(points.covered)[:, ::-1] + 0.5) / size
    texture = _read_skin(library, "light")
    is_inside = (texture[..., 1] < _MIN_GREEN_RATIO * texture[..., 0]).view(np.uint8)
    is_inside = cv2.dilate(cv2.morphologyEx(is_inside, cv2.MORPH_OPEN, _CAVITY_KERNEL), _CAVITY_KERNEL)
    is_outside = sample_nearest(is_inside, uvs * len(texture)) == 0
    descriptors = points.interpolate_values(triangles, _compute_descriptors(vertices, triangles))[points.covered]
    return descriptors[is_outside], uvs[is_outside]


def _read_skin(library: GarmentLibrary, name: str) -> np.ndarray:
    return read_rgb(library.directory / "skins" / f"{_SKINS[name]}.webp")


def _compute_descriptors(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return np.column_stack([vertices, _NORMAL_WEIGHT_M * compute_vertex_normals(vertices, triangles)])
