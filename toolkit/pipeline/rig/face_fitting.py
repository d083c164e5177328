"""Fits the face template to an avatar's head."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.rig.face_template import EYE_PARTS, FacePart, FaceTemplate, load_face_template

_NEIGHBOUR_COUNT = 12
_FACE_RADIUS = 0.08  # metres from the midpoint of the eyes: the region that the affine transform is fitted to
_LID_CLEARANCE = 3e-4  # metres, between the eyeball and the lids
_LID_RADIUS_FRACTION = 0.85  # of the eyeball's radius; nearer its outline, depth is too sensitive
_GUM_SCALE = 0.55  # of the height of the teeth's blocks, which would pierce the chin in a smile
_TOOTH_SETBACK = 0.002  # metres
_TOOTH_DROP = 0.003  # metres, so that an open mouth shows the upper teeth
_LIP_OVERLAP = 0.0012  # metres by which each lip's lining crosses to the other's side
_LIP_SEAL_DEPTHS = (0, 0.0015, 0.005, 0.009)  # metres from the skin, over which the overlap rises and falls


def fit_face_template(body_vertices: np.ndarray) -> FaceTemplate:
    """Return the template deformed onto `body_vertices` [V, 3], the avatar's surface in the body model's order."""
    template = load_face_template()
    targets = body_vertices[template.body_indices]
    sources = template.positions[: len(targets)]
    is_face = np.linalg.norm(sources - template.eye_centres.mean(axis=0), axis=1) < _FACE_RADIUS
    affine = np.linalg.lstsq(np.pad(sources[is_face], ((0, 0), (0, 1)), constant_values=1), targets[is_face])[0]
    residuals = targets - sources @ affine[:3] - affine[3]
    tree = KDTree(sources)

    def warp_points(points: np.ndarray) -> np.ndarray:
        """Inverse-distance interpolation, so a point on a skin vertex stays on it."""
        distances, indices = tree.query(points, _NEIGHBOUR_COUNT)
        weights = 1 / (distances**2 + 1e-16)
        return (
            points @ affine[:3]
            + affine[3]
            + np.einsum("nk,nkd->nd", weights / weights.sum(axis=1)[:, None], residuals[indices])
        )

    positions = warp_points(_adjust_mouth(template, tree.query(template.positions)[0]))
    offsets = template.shape_offsets @ affine[:3].astype(np.float32)
    eye_centres = warp_points(template.eye_centres)
    blinks = [index for index, name in enumerate(template.shape_names) if name.startswith("eyeBlink")]
    for part, source_centre, centre, blink in zip(EYE_PARTS, template.eye_centres, eye_centres, blinks, strict=True):
        is_eye = template.parts == part
        sphere = (template.positions[is_eye] - source_centre) * np.linalg.norm(affine[0])
        radius = np.linalg.norm(sphere[0])
        # Move the eyeball back until it is behind the lids, open or closed.
        lids = np.vstack([targets, targets + offsets[blink, : len(targets)]]) - centre
        radial = np.linalg.norm(lids[:, :2], axis=1)
        is_lid = (radial < _LID_RADIUS_FRACTION * radius) & (lids[:, 2] > 0)
        gaps = lids[is_lid, 2] - np.sqrt(radius**2 - radial[is_lid] ** 2)
        centre[2] += min(0, gaps.min(initial=np.inf) - _LID_CLEARANCE)
        positions[is_eye] = centre + sphere
    jaw_position = template.jaw_position @ affine[:3] + affine[3]
    return replace(
        template, positions=positions, shape_offsets=offsets, eye_centres=eye_centres, jaw_position=jaw_position
    )


def _adjust_mouth(template: FaceTemplate, skin_distances: np.ndarray) -> np.ndarray:
    """Return the template's positions with smaller teeth, and with lips that seal so that no teeth show at rest."""
    positions = template.positions.astype(float)
    is_tooth = template.parts == FacePart.TEETH
    bite_height = np.median(positions[is_tooth, 1])
    positions[is_tooth, 1] = bite_height - _TOOTH_DROP + _GUM_SCALE * (positions[is_tooth, 1] - bite_height)
    positions[is_tooth, 2] -= _TOOTH_SETBACK
    is_lining = template.parts == FacePart.MOUTH_LINING
    seal = _LIP_OVERLAP * np.interp(skin_distances[is_lining], _LIP_SEAL_DEPTHS, (0, 1, 1, 0))
    positions[is_lining, 1] += seal * (2 * smoothstep(template.jaw_weights[is_lining], 0.2, 0.6) - 1)
    return positions
