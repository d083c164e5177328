"""The submesh of a cape, poncho or kaftan: cloth that spans from both arms to the torso."""

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES, SIDES
from toolkit.geometry.image import compute_distance_transform, sample_nearest
from toolkit.geometry.raster import rasterise_mesh
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.grid_mesh import build_grid_mesh, pose_grid
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Limb, Material, Observation

_CLOTH_LABELS = (Material.TOP, Material.SKIRT, Material.TROUSERS, Material.HAIR)  # a long veil is labelled as hair
_MAP_PX_PER_METRE = 100
_SAMPLE_COUNT = 400  # in the triangle under each arm
_MIN_BODY_DISTANCE_M = 0.06  # closer cloth is a sleeve or a shirt
_MIN_AREA_M2 = 0.006  # of more distant cloth, under each arm
_MIN_CLOTH_FRACTION = 0.75
_COLUMN_COUNT = 57
_ROW_COUNT = 36
_PROBE_ROW_COUNT = 60
_COLUMN_HALF_WIDTH_M = 0.035
_TOP_INSET_M = 0.03
_MAX_LENGTH_BELOW_HIPS_M = 0.15
_MIN_LENGTH_M = 0.08
_CLEARANCE_M = 0.012  # the top row lies as far inside the body
_MIN_TAPER = 0.97
_SMOOTHING_CELLS = 1.5
_WEIGHT_SOFTENING_M = 0.02


def detect_cape(body: Surface, fit: BodyFit, observation: Observation) -> bool:
    """Return whether loose cloth fills the triangle between shoulder, wrist and hip on both sides."""
    camera = fit.camera.scale_image(_MAP_PX_PER_METRE / fit.px_per_metre)
    body_mask = rasterise_mesh(body.pose_vertices(fit), body.triangles, camera).covered
    distant_mask = compute_distance_transform(body_mask) > _MIN_BODY_DISTANCE_M * _MAP_PX_PER_METRE
    barycentric = np.random.default_rng(0).dirichlet((1, 1, 1), _SAMPLE_COUNT)
    for side in SIDES:
        corners = fit.joint_to_world[[JOINT_INDEX[side + name] for name in ("Arm", "Hand", "UpLeg")], :3, 3]
        area = abs(np.linalg.det(np.diff(camera.project(corners)[0], axis=0))) / 2 / _MAP_PX_PER_METRE**2
        points = barycentric @ corners
        is_distant = sample_nearest(distant_mask, camera.project(points)[0])
        is_cloth = np.isin(sample_nearest(observation.material, fit.camera.project(points)[0]), _CLOTH_LABELS)
        if area * (is_distant & is_cloth).mean() < _MIN_AREA_M2 or is_cloth[is_distant].mean() < _MIN_CLOTH_FRACTION:
            return False
    return True


def build_cape(body: Surface, fit: BodyFit, observation: Observation) -> Surface:
    """Return a front and a back panel on the convex hull of the torso and arms, down to the matte's lower edge."""
    wrist, neck, hips = fit.bind_to_world[[JOINT_INDEX[name] for name in ("LeftHand", "Neck", "LeftUpLeg")], :3, 3]
    x, y, _ = body.vertices.T
    is_support = (body.limb_weights[:, [Limb.TORSO, Limb.LEFT_ARM, Limb.RIGHT_ARM]].sum(axis=1) > 0.9) & (y < neck[1])
    columns_x = np.linspace(-wrist[0], wrist[0], _COLUMN_COUNT)
    tops = np.array([y[is_support & (abs(x - column_x) < _COLUMN_HALF_WIDTH_M)].max() for column_x in columns_x])
    tops = gaussian_filter1d(tops - _TOP_INSET_M, 1, mode="nearest")

    def build_planar_grid(bottoms: np.ndarray, row_count: int) -> np.ndarray:
        return np.stack(np.broadcast_arrays(columns_x, np.linspace(tops, bottoms, row_count), wrist[2]), axis=-1)

    probe = build_planar_grid(np.full(_COLUMN_COUNT, hips[1] - _MAX_LENGTH_BELOW_HIPS_M), _PROBE_ROW_COUNT)
    pixels = fit.camera.project(pose_grid(probe, _compute_skin_weights(probe, body, is_support), fit))[0]
    in_matte = sample_nearest(observation.matte, pixels.reshape(-1, 2)).reshape(pixels.shape[:2]) > 0.5
    in_matte[:4] = True
    hem = np.where(np.logical_and.accumulate(in_matte), probe[..., 1], np.inf).min(axis=0)
    grid = build_planar_grid(np.minimum(gaussian_filter1d(hem, 1, mode="nearest"), tops - _MIN_LENGTH_M), _ROW_COUNT)

    hull_planes = ConvexHull(np.concatenate([body.vertices[is_support], grid[0], grid[-1]])).equations
    clearance = 2 * _CLEARANCE_M * smoothstep(np.arange(_ROW_COUNT), 0, 3)[:, None] - _CLEARANCE_M
    panels = []
    for sign in (1, -1):
        planes = hull_planes[sign * hull_planes[:, 2] > 1e-3]
        depths = (-(grid[..., :2] @ planes[:, :2].T + planes[:, 3]) / abs(planes[:, 2])).min(axis=2)
        depths = np.maximum(depths, _MIN_TAPER * np.maximum.accumulate(depths))  # cloth falls from the deepest point
        depths = np.maximum(depths, gaussian_filter(depths, _SMOOTHING_CELLS, mode="nearest"))
        panels.append(np.dstack([grid[..., :2], sign * (depths + clearance)]))
    tube = np.concatenate([panels[0], panels[1][:, -2:0:-1]], axis=1)
    return build_grid_mesh(tube, _compute_skin_weights(tube, body, is_support), SubmeshId.CAPE, closed=True)


def _compute_skin_weights(grid: np.ndarray, body: Surface, is_support: np.ndarray) -> np.ndarray:
    """Return weights [rows * columns, 52] by inverse-distance weighting of the supporting body vertices."""
    indices = np.flatnonzero(is_support)[::5]
    kernel = (cdist(grid.reshape(-1, 3), body.vertices[indices], "sqeuclidean") + _WEIGHT_SOFTENING_M**2) ** -3
    return kernel @ body.skin.to_dense(len(JOINT_NAMES))[indices] / kernel.sum(axis=1, keepdims=True)
