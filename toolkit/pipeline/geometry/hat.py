"""A hat's brim or visor. Its crown is a garment on the head of the body mesh. Lengths are in metres."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.accessory import Accessory, trace_level_curve
from toolkit.pipeline.geometry.garment import Garment
from toolkit.pipeline.geometry.head_frame import get_skull_centre, list_mask_pixels, measure_from_head
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Observation

MIN_HAT_AREA_M2 = 0.003  # in the photo
_EDGE_PERCENTILE = 1
_MAX_CROWN_RADIUS = 0.105
_MIN_BRIM_WIDTH = 0.025
_MAX_BRIM_WIDTH = 0.16
_MIN_BRIM_DEPTH = 0.06  # below the top; a hat that is widest above this is a beret
_MIN_VISOR_ASYMMETRY = 0.035  # of a turned head's hat, in the direction of the face
_MIN_TURN_SINE = 0.3
_BETWEEN_BROWS = [8, 9, 168]  # MediaPipe's face landmarks
_LOWER_FACE = [4, 205, 425]
_MAX_SHADOW_BRIGHTNESS = 0.7  # of the first, relative to the second
_VISOR_LENGTH = 0.07
_VISOR_HALF_ANGLE_RAD = 1.2
_COLUMN_COUNT = 41
# The cross-section, from the band's top round the edge and back: fractions of the width, and heights
_PROFILE = np.array([(0, 0.01), (0.15, 0.003), (0.6, 0.002), (1, 0.001), (1, -0.002), (0.5, -0.002), (0, -0.002)])
_INSET = 0.008  # into the crown
_DROOP = 0.16  # per unit of width


@dataclass(frozen=True)
class HatOutline:
    """A hat's extents in the photo, across the head from the skull's centre."""

    brim_radius: float  # 0 without a brim all round
    has_visor: bool

    @classmethod
    def from_photo(cls, observation: Observation, fit: BodyFit) -> Self | None:
        """Return None if the labels show no hat."""
        pixels, pixel_area = list_mask_pixels(observation.layer == Layer.HAT, fit)
        if len(pixels) * pixel_area < MIN_HAT_AREA_M2:
            return None
        x, y = measure_from_head(pixels, fit, get_skull_centre(fit)).T
        percentiles = _EDGE_PERCENTILE, 100 - _EDGE_PERCENTILE
        depths = np.percentile(y, percentiles[1]) - y
        left, right = np.percentile(x, percentiles)
        is_widest_high = np.median(depths[(x <= left) | (x >= right)]) < _MIN_BRIM_DEPTH
        has_brim = not is_widest_high and min(-left, right) > _MAX_CROWN_RADIUS + _MIN_BRIM_WIDTH / 2
        turn = fit.camera.world_to_camera[0, :3] @ fit.bind_to_posed[JOINT_INDEX["Head"], :3, 2]
        if abs(turn) > _MIN_TURN_SINE:
            has_visor = np.sign(turn) * (left + right) > _MIN_VISOR_ASYMMETRY * abs(turn) and not is_widest_high
        else:
            has_visor = _is_forehead_shadowed(observation)
        return cls(float(right - left) / 2 * bool(has_brim), bool(has_visor))

    def find_brim_points(self, pixels: np.ndarray, fit: BodyFit) -> np.ndarray:
        """Return a mask [N] of the hat's contour `pixels` [N, 2] that the crown must not be fitted to."""
        x = measure_from_head(pixels, fit, get_skull_centre(fit))[:, 0]
        return (abs(x) > _MAX_CROWN_RADIUS) & bool(self.brim_radius or self.has_visor)


def build_brim(surface: Surface, hat: Garment, outline: HatOutline, fit: BodyFit) -> Accessory | None:
    """Return the brim or the visor along the edge of `hat`, or None if it has neither."""
    on_head = surface.is_body & (surface.head_weights > 0.9)
    half_angle = np.pi if outline.brim_radius else _VISOR_HALF_ANGLE_RAD
    angles = np.linspace(-half_angle, half_angle, _COLUMN_COUNT)
    distances = hat.get_distances(surface)[on_head]
    band, residuals = trace_level_curve(
        surface.vertices[on_head], distances, distances, get_skull_centre(fit)[2], angles
    )
    band[:, 1] -= residuals
    band = (band + band[::-1] * (-1, 1, 1)) / 2
    if outline.brim_radius:
        band[:, 1] = np.polyval(np.polyfit(band[:, 2], band[:, 1], 1), band[:, 2])
        width = np.clip(outline.brim_radius - band[:, 0].max(), _MIN_BRIM_WIDTH, _MAX_BRIM_WIDTH)
        extents = width * np.column_stack([np.sin(angles), np.full(_COLUMN_COUNT, -_DROOP), np.cos(angles)])
    elif outline.has_visor:
        band[:, 1] = gaussian_filter1d(band[:, 1], 6, mode="nearest")
        widths = _VISOR_LENGTH * np.sqrt(smoothstep(abs(angles), 1.01 * half_angle, half_angle / 3))
        extents = widths[:, None] * np.column_stack([np.sin(angles) / 6, -_DROOP * (1 + angles**2), angles * 0 + 1])
    else:
        return None
    inwards = -_INSET * np.column_stack([np.sin(angles), np.zeros(_COLUMN_COUNT), np.cos(angles)])
    fractions, heights = _PROFILE.T[..., None, None]
    patch = band + fractions * extents + (fractions == 0) * inwards + heights * np.array([0, 1, 0])
    return Accessory(SubmeshId.HAT_BRIM, patch[None], on_head & (hat.get_distances(surface) > -_INSET))


def _is_forehead_shadowed(observation: Observation) -> bool:
    """From the front a visor does not change the outline, but it shades or hides the brow."""
    if (face := observation.landmarks.face) is None:
        return False
    if (sample_nearest(observation.layer, face[_BETWEEN_BROWS, :2]) == Layer.HAT).all():
        return True
    brow, lower_face = (
        np.median(sample_nearest(observation.colour, face[i, :2])) for i in (_BETWEEN_BROWS, _LOWER_FACE)
    )
    return bool(brow < _MAX_SHADOW_BRIGHTNESS * lower_face)
