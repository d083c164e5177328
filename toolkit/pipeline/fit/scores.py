"""How well a fitted body matches the photo, and the thresholds beyond which the fit is rejected."""

import numpy as np

from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.raster import rasterise_mesh
from toolkit.options import MAX_LANDMARK_ERROR_CM, MIN_BODY_IN_MATTE, MIN_MATTE_ON_BODY
from toolkit.pipeline.fit.keypoints import BODY_KEYPOINT_COUNT, Keypoints
from toolkit.pipeline.fit.kinematics import PosedBody
from toolkit.pipeline.preprocess.observation import Material

_RASTER_SIZE_PX = 256


def compute_scores(
    posed: PosedBody, keypoints: Keypoints, material: np.ndarray, camera: Camera, px_per_metre: float
) -> dict[str, float]:
    """Return the `fit` entry of report.json, given the photo's `material` labels [H, W]."""
    scale = _RASTER_SIZE_PX / max(material.shape)
    is_body = rasterise_mesh(posed.vertices, posed.body.triangles, camera.scale_image(scale)).covered
    centres = (np.argwhere(np.ones_like(is_body))[:, ::-1] + 0.5) / scale
    labels = sample_nearest(material, centres).reshape(is_body.shape)
    is_close_fitting = ~np.isin(labels, (Material.BACKGROUND, Material.SKIRT, Material.CARRIED))
    pixels, _ = camera.project(posed.compute_positions(keypoints.points))
    errors_px = np.linalg.norm(pixels - keypoints.pixels, axis=1)[:BODY_KEYPOINT_COUNT]
    mean_error_px = np.average(errors_px, weights=1 / keypoints.stds[:BODY_KEYPOINT_COUNT])
    return {
        "body_in_matte": float((is_body & (labels != Material.BACKGROUND)).sum() / max(is_body.sum(), 1)),
        "matte_on_body": float((is_body & is_close_fitting).sum() / max(is_close_fitting.sum(), 1)),
        "landmark_error_cm": float(100 * mean_error_px / px_per_metre),
    }


def check_scores(*, body_in_matte: float, matte_on_body: float, landmark_error_cm: float) -> None:
    """Raise ToolkitError if a score is beyond its threshold, or is NaN."""
    if not (
        body_in_matte >= MIN_BODY_IN_MATTE
        and matte_on_body >= MIN_MATTE_ON_BODY
        and landmark_error_cm <= MAX_LANDMARK_ERROR_CM
    ):
        raise ToolkitError(
            f"the body does not fit the photo: {body_in_matte:.0%} of it lies in the matte (minimum "
            f"{MIN_BODY_IN_MATTE:.0%}), it covers {matte_on_body:.0%} of the person (minimum {MIN_MATTE_ON_BODY:.0%}), "
            f"and the landmark error is {landmark_error_cm:.1f} cm (maximum {MAX_LANDMARK_ERROR_CM:g}); "
            "use a clearer pose, or correct it with --mask and --landmarks"
        )
