"""Gives a beard volume, by displacing the jaw and extending the chin. Lengths are in metres."""

import numpy as np

from toolkit.body.model import load_body
from toolkit.geometry.mesh import compute_smoothed_normals
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.head_frame import list_mask_pixels, measure_from_head
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer, Observation

_CHIN_LANDMARK = 152
_MIN_AREA_M2 = 0.001  # in the photo
_END_PERCENTILE = 2
_MAX_LENGTH = 0.16  # below the chin
_MIN_THICKNESS = 0.003
_THICKNESS_PER_LENGTH = 0.14
_MAX_THICKNESS = 0.013
_FORWARD_PER_LENGTH = 0.4  # to clear the chest
# On the mean body: smoothstep edges of the part of the jaw that is extended, of the ears' front, and of the lips
_HEIGHT_EDGES = (1.518, 1.484)
_THROAT_HEIGHT_EDGES = (1.452, 1.474)
_DEPTH_EDGES = (0.055, 0.11)
_EAR_DEPTH_EDGES = (0.055, 0.075)
_MOUTH_CENTRE = np.array([0, 1.525, 0.145])
_MOUTH_SCALES = (0.45, 1, 0.3)
_MOUTH_EDGES = (0.009, 0.02)


def compute_beard_displacements(
    matched: Surface, beard: np.ndarray, fit: BodyFit, observation: Observation
) -> tuple[np.ndarray, np.ndarray]:
    """Return displacements [V, 3] that reach the labelled beard's lower end, and the beard's weights [V] after them.

    `beard` [V] is the weight of the label on the face of `matched`.
    """
    pixels, pixel_area = list_mask_pixels(observation.layer == Layer.BEARD, fit)
    if len(pixels) * pixel_area < _MIN_AREA_M2 or observation.landmarks.face is None:
        return np.zeros_like(matched.vertices), np.zeros_like(beard)
    body = load_body()
    chin = body.face_barycentric[_CHIN_LANDMARK] @ matched.vertices[body.triangles[body.face_triangle[_CHIN_LANDMARK]]]
    length = np.clip(-np.percentile(measure_from_head(pixels, fit, chin)[:, 1], _END_PERCENTILE), 0, _MAX_LENGTH)
    _, y, z = body.vertices.T
    jaw = smoothstep(y, *_HEIGHT_EDGES) * smoothstep(y, *_THROAT_HEIGHT_EDGES) * smoothstep(z, *_DEPTH_EDGES)
    jaw = matched.pad_body_values(jaw)
    off_lips = smoothstep(np.linalg.norm((body.vertices - _MOUTH_CENTRE) * _MOUTH_SCALES, axis=1), *_MOUTH_EDGES)
    beard = np.maximum(beard, smoothstep(jaw * length, 0, _MIN_THICKNESS)) * matched.pad_body_values(
        off_lips * smoothstep(z, *_EAR_DEPTH_EDGES)
    )
    thickness = min(_MIN_THICKNESS + _THICKNESS_PER_LENGTH * length, _MAX_THICKNESS)
    normals = compute_smoothed_normals(matched.vertices, matched.triangles, 6)
    extension = max(length - thickness, 0) * np.array([0, -1, _FORWARD_PER_LENGTH])
    return thickness * beard[:, None] * normals + np.outer(jaw, extension), beard
