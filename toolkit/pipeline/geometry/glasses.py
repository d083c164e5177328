"""Glasses as a frame of thin tubes, with opaque lenses if they are tinted. Lengths are in metres."""

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.model import load_body
from toolkit.geometry.image import sample_linear
from toolkit.geometry.raster import interpolate_attributes
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.accessory import Accessory
from toolkit.pipeline.geometry.head_frame import list_mask_pixels
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Observation

# MediaPipe's face landmarks, on the left and then on the right
EYE_CORNERS = np.array([(362, 263), (133, 33)])
BELOW_EYES = [451, 450, 449, 231, 230, 229]
_CHEEKS = [425, 280, 205, 50, 4]
_EAR_TOPS = [356, 127]
_BRIDGE = 168
_MIN_AREA_M2 = 0.00025  # in the photo, around the eyes
_MIN_GOGGLES_AREA_M2 = 0.007
_EYE_ZONE_RADIUS = 0.035
_MAX_TINTED_BRIGHTNESS = 0.5  # below the eyes, relative to the cheeks
_POINT_COUNT = 21  # along each tube
_TUBE_SIDES = 4
_TUBE_RADIUS = 0.0019
_LENS_RADII = {False: (0.024, 0.018), True: (0.026, 0.021)}  # by whether it is tinted
_LENS_OFFSET = np.array([0.003, -0.003])  # from the eye's centre, outwards and up
_SQUARENESS = 0.72  # the exponent of a superellipse
_BRIDGE_CLEARANCE = 0.008
_WRAP = 2.6  # the front recedes by this times x squared
_TEMPLE_END = np.array([0.006, 0.002, -0.035])  # from the landmark in front of the ear
_LENS_GRID_SHAPE = (5, 3)


def has_glasses(observation: Observation, fit: BodyFit) -> bool:
    """Return whether the labels show glasses at the eyes, and not, for example, pushed up into the hair."""
    if (face := observation.landmarks.face) is None:
        return False
    pixels, pixel_area = list_mask_pixels(observation.layer == Layer.GLASSES, fit)
    distances = np.linalg.norm(pixels[:, None] - face[EYE_CORNERS, :2].mean(axis=1), axis=2)
    return bool((distances < _EYE_ZONE_RADIUS * fit.px_per_metre).any(axis=1).sum() * pixel_area > _MIN_AREA_M2)


def build_glasses(surface: Surface, observation: Observation, fit: BodyFit) -> list[Accessory]:
    """Return the frame, and the lenses of sunglasses, on the face of `surface`. It needs the face's landmarks."""
    assert observation.landmarks.face is not None
    below_eyes, cheeks = (
        np.median(sample_linear(observation.colour, observation.landmarks.face[indices, :2]).max(axis=1))
        for indices in (BELOW_EYES, _CHEEKS)
    )
    is_goggles = np.count_nonzero(observation.layer == Layer.GLASSES) > _MIN_GOGGLES_AREA_M2 * fit.px_per_metre**2
    is_tinted = bool(is_goggles or below_eyes < _MAX_TINTED_BRIGHTNESS * cheeks)
    body = load_body()
    landmarks = interpolate_attributes(surface.triangles, surface.vertices, body.face_triangle, body.face_barycentric)
    eye = abs(landmarks[EYE_CORNERS].reshape(-1, 3)).mean(axis=0)
    centre = eye[:2] + _LENS_OFFSET
    radii = np.array(_LENS_RADII[is_tinted])

    def project_to_front(points: np.ndarray) -> np.ndarray:
        depths = landmarks[_BRIDGE, 2] + _BRIDGE_CLEARANCE - _WRAP * points[..., :1] ** 2
        return np.concatenate([points, depths], axis=-1)

    def compute_outline(angles: np.ndarray) -> np.ndarray:
        circle = np.column_stack([np.sin(angles), np.cos(angles)])
        return project_to_front(centre + radii * np.sign(circle) * abs(circle) ** _SQUARENESS)

    rim = compute_outline(np.linspace(0, 2 * np.pi, _POINT_COUNT))
    inner, hinge = compute_outline(np.radians([-65, 65]))
    bridge = np.linspace(inner * (-1, 1, 1), inner, _POINT_COUNT)
    ear = abs(landmarks[_EAR_TOPS]).mean(axis=0) + _TEMPLE_END
    fractions = np.linspace(0, 1, _POINT_COUNT)[:, None]
    temple = hinge + (ear - hinge) * np.hstack([1 - (1 - fractions) ** 7, fractions, fractions**1.3])
    paths = [rim, rim * (-1, 1, 1), temple, temple * (-1, 1, 1), bridge]
    supports = surface.pad_body_values(get_region_masks().face) > 0.9
    supports &= surface.vertices[:, 1] > eye[1]
    accessories = [Accessory(SubmeshId.GLASSES, np.array([_sweep_tube(path) for path in paths]), supports)]
    if is_tinted:
        angles = np.linspace(0.25, np.pi - 0.25, 2 * _LENS_GRID_SHAPE[0])
        lens = np.linspace(compute_outline(-angles), compute_outline(angles), _LENS_GRID_SHAPE[1], axis=1)
        accessories.append(Accessory(SubmeshId.LENSES, np.array([lens, lens[:, ::-1] * (-1, 1, 1)]), supports))
    return accessories


def _sweep_tube(path: np.ndarray) -> np.ndarray:
    """Return a patch [sides + 1, N, 3] around `path` [N, 3], which lies roughly in one plane."""
    tangents = normalise_vectors(np.gradient(path, axis=0))
    plane_normal = np.linalg.svd(path - path.mean(axis=0))[2][2]
    first = normalise_vectors(np.cross(tangents, plane_normal))
    angles = np.linspace(0, 2 * np.pi, _TUBE_SIDES + 1)[:, None, None]
    return path + _TUBE_RADIUS * (np.cos(angles) * first + np.sin(angles) * np.cross(tangents, first))
