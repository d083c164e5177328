"""Per-vertex materials, and the offsets that clothe the body before it is fitted to the silhouette."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from exporters.meshes import compute_vertex_normals
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.mesh import build_averaging_matrix
from toolkit.geometry.poisson import ScreenedPoissonSolver
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.drape import drape_cloth, drape_head_covering
from toolkit.pipeline.geometry.garment import Garment
from toolkit.pipeline.geometry.projection import PhotoProjection
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.shoes import apply_shoe_hull
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb, Material, Observation

_LABEL_FALLOFF_M = 0.01
_MIN_HAIR_AREA_M2 = 0.0005  # in the photo
_MIN_EAR_VISIBILITY = 0.3
_MIN_EAR_SKIN_FRACTION = 0.35  # of the ears' labels, for the ears to count as exposed
# Smoothstep edges, on label fractions and skin weights.
_HAIR_LABEL_EDGES = (0.35, 0.6)
_HAIR_HEAD_WEIGHT_EDGES = (0.2, 0.6)
_CLOTH_SKIN_LABEL_EDGES = (0.7, 0.4)
_SHOE_SKIN_LABEL_EDGES = (0.85, 0.6)
_TROUSER_LABEL_EDGES = (0.3, 0.6)
_LOWEST_HEM_EDGES_M = (0.06, 0.03)
_HEADWEAR_EDGES_M = (-0.004, 0.004)
_COVERED_EAR_EDGES = (0.35, 0.55)

_TAUBIN_ITERATIONS = 12
_TAUBIN_STEPS = (0.6, -0.55)  # lambda and mu
_TORSO_DEPTH_OFFSET_M = 0.012  # added at the front and at the back
_NECK_FADE_M = 0.1


@dataclass(frozen=True)
class MaterialWeights:
    """What covers each vertex of the body mesh: weights [V], in 0..1."""

    cloth: np.ndarray
    top: np.ndarray
    hair: np.ndarray  # 0 under a hat
    hat: np.ndarray
    beard: np.ndarray
    shoes: np.ndarray
    exposed_feet: np.ndarray  # the feet, shod or bare, where trousers do not cover them
    hair_colour: np.ndarray | None  # sRGB [3], in 0..1; None for a bald head
    is_head_covered: bool  # whether `hair` and its colour are those of a headscarf or a hood


def estimate_material_weights(
    body: Surface, fit: BodyFit, observation: Observation, headwear: Sequence[Garment] = ()
) -> MaterialWeights:
    """Sample material labels at the visible vertices of the unclothed `body`, and diffuse them to the others."""
    samples = PhotoProjection.from_surface(body, fit, observation).sample_vertices()
    solver = ScreenedPoissonSolver(body.vertices, body.triangles)
    data_weights = solver.compute_screening_weights(_LABEL_FALLOFF_M) * samples.visibility
    labels = np.column_stack([np.eye(len(Material))[samples.material], samples.layer == Layer.BEARD])
    fractions = solver.solve_field(data_weights, data_weights[:, None] * labels)
    regions = get_region_masks()
    head = body.limb_weights[:, Limb.HEAD]
    skin = fractions[:, Material.SKIN]

    coverage = {each.layer: smoothstep(each.get_distances(body), *_HEADWEAR_EDGES_M) for each in headwear}
    hat = coverage.get(Layer.HAT, np.zeros_like(skin))
    is_head_covered = Layer.HEAD_COVERING in coverage
    hair_colour = _estimate_hair_colour(observation, fit, Layer.HEAD_COVERING if is_head_covered else Layer.HAIR)
    hair = smoothstep(fractions[:, Material.HAIR], *_HAIR_LABEL_EDGES) * smoothstep(head, *_HAIR_HEAD_WEIGHT_EDGES)
    hair = np.maximum(hair * (1 - regions.face), regions.scalp)
    # Ears barely change the silhouette, so their labels decide whether hair covers them.
    ear_labels = samples.material[(regions.ears > 0) & (samples.loose_visibility > _MIN_EAR_VISIBILITY)]
    labelled_count = (ear_labels != Material.BACKGROUND).sum()
    ears_covered = (ear_labels == Material.SKIN).sum() < _MIN_EAR_SKIN_FRACTION * labelled_count
    hair = coverage.get(Layer.HEAD_COVERING, np.where(regions.ears > 0, ears_covered, hair))
    trousers = smoothstep(fractions[:, Material.TROUSERS], *_TROUSER_LABEL_EDGES)
    foot_skin = np.average(skin, weights=regions.feet * solver.areas)
    return MaterialWeights(
        cloth=smoothstep(skin, *_CLOTH_SKIN_LABEL_EDGES) * (1 - head) * (1 - regions.hands),
        top=fractions[:, Material.TOP],
        hair=hair * (1 - hat) * (hair_colour is not None),
        hat=hat,
        beard=smoothstep(fractions[:, -1], *_HAIR_LABEL_EDGES)
        * smoothstep(head, *_HAIR_HEAD_WEIGHT_EDGES)
        * (1 - regions.scalp),
        shoes=regions.feet * smoothstep(foot_skin, *_SHOE_SKIN_LABEL_EDGES),
        exposed_feet=regions.feet * np.maximum(1 - trousers, smoothstep(body.vertices[:, 1], *_LOWEST_HEM_EDGES_M)),
        hair_colour=hair_colour,
        is_head_covered=is_head_covered,
    )


def _estimate_hair_colour(observation: Observation, fit: BodyFit, layer: Layer) -> np.ndarray | None:
    """Read the photo directly: swept-back hair is visible only at grazing angles, where surface samples fail."""
    is_hair = observation.layer == layer
    if is_hair.sum() < _MIN_HAIR_AREA_M2 * fit.px_per_metre**2:
        return None
    colours = observation.colour[is_hair & (observation.matte >= np.median(observation.matte[is_hair]))] / 255
    order = np.argsort(colours.sum(axis=1))
    # The 20th to 60th percentiles of brightness exclude highlights.
    return np.median(colours[order[len(order) // 5 : len(order) * 3 // 5 + 1]], axis=0)


def apply_clothing_offsets(body: Surface, materials: MaterialWeights, fit: BodyFit) -> Surface:
    """Return `body` with its anatomical detail smoothed away under cloth, shoes and hair."""
    average = build_averaging_matrix(body.triangles, len(body.vertices))
    vertices = _flatten_covered_ears(body, materials, average)
    covered = (materials.cloth * (1 - get_region_masks().feet))[:, None]
    for step in _TAUBIN_STEPS * _TAUBIN_ITERATIONS:
        vertices = vertices + step * covered * (average @ vertices - vertices)
    vertices = drape_cloth(
        replace(body, vertices=vertices), fit.bind_to_world[:, :3, 3], covered[:, 0], materials.top
    ).vertices
    if materials.is_head_covered:
        vertices = drape_head_covering(
            replace(body, vertices=vertices), fit.bind_to_world[:, :3, 3], materials.hair
        ).vertices
        covered = np.maximum(covered, materials.hair[:, None])
    for _ in range(4):  # cloth spans concavities, so this smoothing only moves vertices outwards
        normals = compute_vertex_normals(vertices, body.triangles)
        for _ in range(6):
            concavity = np.einsum("vi,vi->v", average @ vertices - vertices, normals).clip(0)
            vertices = vertices + covered * concavity[:, None] * normals

    # A frontal photo constrains the garment's width but not its depth.
    torso = body.limb_weights[:, Limb.TORSO]
    below_neck = smoothstep(vertices[:, 1] - fit.bind_to_world[JOINT_INDEX["Neck"], 1, 3], 0, -_NECK_FADE_M)
    depth_offsets = _TORSO_DEPTH_OFFSET_M * (torso * below_neck)
    normal_z = normals[:, 2]
    for _ in range(8):
        normal_z = average @ normal_z
    vertices[:, 2] += materials.cloth * depth_offsets * normal_z

    return replace(body, vertices=apply_shoe_hull(vertices, materials.shoes, average))


def _flatten_covered_ears(body: Surface, materials: MaterialWeights, average: sparse.csr_array) -> np.ndarray:
    ears = get_region_masks().ears
    coverage = smoothstep(np.average(materials.hair + materials.hat, weights=ears), *_COVERED_EAR_EDGES)
    if coverage == 0:
        return body.vertices
    # The ears become the membrane that their outlines span.
    indices = np.flatnonzero(ears)
    laplacian = (sparse.eye_array(len(ears), format="csr") - average)[indices]
    vertices = body.vertices.copy()
    vertices[indices] -= coverage * spsolve(laplacian[:, indices].tocsc(), laplacian @ vertices)
    return vertices
