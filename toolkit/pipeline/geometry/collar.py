"""What a top has around its neckline: a jacket's folded collar, or a hood worn down. Lengths are in metres."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from exporters.meshes import compute_vertex_normals
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.accessory import Accessory, trace_level_curve
from toolkit.pipeline.geometry.garment import Edge, Garment
from toolkit.pipeline.geometry.head_frame import list_mask_pixels, unproject_to_head_frame
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb, Observation

_AZIMUTHS_DEG = np.linspace(52, 308, 33)  # from the front
_RADIUS = 0.3  # from the neck joint, of the part of the body that it lies on
_HEIGHT_RANGE = (-0.06, 0.08)  # of the neckline's back, from the neck joint; others have no such collar
_MAX_HALF_WIDTH = 0.125  # of the neckline
# Cross-sections. Each point has a distance from the neckline along the top, a height above the top, and a lift.
_COLLAR = np.array(
    [(0, -0.002, 0), (0, 0.006, 0.02), (0.004, 0.013, 0.021), (0.025, 0.017, 0.006), (0.045, 0.016, 0), (0.04, 0, 0)]
)
_HOOD = np.array(
    [(0, -0.002, 0), (0.01, 0.03, 0.015), (0.045, 0.052, 0.005), (0.1, 0.05, 0), (0.15, 0.03, 0), (0.17, -0.002, 0)]
)
_RISE_EDGES_DEG = (20, 130)
_HOOD_EDGES_DEG = (60, 180)  # over which the cross-section changes from a collar's to a hood's
# A hood shows beside the jaw, in this box from the head joint.
_HOOD_HEIGHT_RANGE = (-0.005, 0.06)
_JACKET_COLLAR_HEIGHT = 0.035  # of the box, which a jacket's collar may fill
_HOOD_RADIUS_RANGE = (0.075, 0.14)
_MIN_HOOD_AREA_M2 = 0.0012


def build_collar(surface: Surface, top: Garment, fit: BodyFit, observation: Observation) -> Accessory | None:
    """Return the collar or hood of the outermost `top`. A jacket has a collar, and any other top at most a hood."""
    has_hood = _detect_hood(observation, fit, top.layer)
    if not has_hood and top.layer != Layer.OUTER_TOP:
        return None
    neck = fit.bind_to_world[JOINT_INDEX["Neck"], :3, 3]
    supports = surface.is_body & (surface.head_weights < 0.5) & (surface.arm_weights < 0.5)
    supports &= np.linalg.norm(surface.vertices - neck, axis=1) < _RADIUS
    points = surface.vertices[supports]
    normals = compute_vertex_normals(surface.vertices, surface.triangles)[supports]
    distances = top.get_distances(surface, Edge.NECKLINE)[supports]
    from_front_deg = np.minimum(_AZIMUTHS_DEG, 360 - _AZIMUTHS_DEG)
    hood_weights = has_hood * smoothstep(from_front_deg, *_HOOD_EDGES_DEG)
    rise = smoothstep(from_front_deg, *_RISE_EDGES_DEG)[:, None]  # it lies flat in front, where the photo shows it
    rows = []
    for collar_point, hood_point in zip(_COLLAR, _HOOD, strict=True):
        levels, heights, lifts = collar_point[:, None] + np.outer(hood_point - collar_point, hood_weights)
        row, row_normals = trace_level_curve(
            points, normals, distances - levels[:, None], neck[2], np.radians(_AZIMUTHS_DEG)
        )
        row += rise * (heights[:, None] * row_normals + np.outer(lifts, (0, 1, 0)))
        rows.append(gaussian_filter1d(row, 0.8, axis=0, mode="nearest"))
    back_height = rows[0][len(_AZIMUTHS_DEG) // 2, 1] - neck[1]
    if not _HEIGHT_RANGE[0] < back_height < _HEIGHT_RANGE[1] or rows[0][:, 0].max() > _MAX_HALF_WIDTH:
        return None
    return Accessory(SubmeshId.COLLAR, np.array([rows]), supports)


def _detect_hood(observation: Observation, fit: BodyFit, layer: Layer) -> bool:
    if observation.landmarks.face is None:
        return False
    on_arm = (observation.limb >= Limb.LEFT_ARM) & (observation.limb <= Limb.RIGHT_HAND)
    pixels, pixel_area = list_mask_pixels((observation.layer == layer) & ~on_arm, fit)
    x, y, z = unproject_to_head_frame(pixels, fit).T
    radii = np.hypot(x, z)
    in_box = (y > _HOOD_HEIGHT_RANGE[0] + _JACKET_COLLAR_HEIGHT * (layer == Layer.OUTER_TOP)) & (
        y < _HOOD_HEIGHT_RANGE[1]
    )
    in_box &= (radii > _HOOD_RADIUS_RANGE[0]) & (radii < _HOOD_RADIUS_RANGE[1])
    # Raised shoulders fill the box too, but they continue beyond it.
    beyond = (y > _HOOD_HEIGHT_RANGE[0]) & (radii > _HOOD_RADIUS_RANGE[1])
    return bool((in_box.sum() - 2 * beyond.sum()) * pixel_area > _MIN_HOOD_AREA_M2)
