"""Measurements of the head in the photo."""

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.pipeline.fit import BodyFit

SKULL_CENTRE_M = np.array([0, 0.1, 0.025])  # from the head joint
_SAMPLE_SPACING_M = 0.004


def list_mask_pixels(mask: np.ndarray, fit: BodyFit) -> tuple[np.ndarray, float]:
    """Return a regular subset [N, 2] of the pixels of `mask` [H, W], and the square metres that each stands for."""
    stride = max(round(fit.px_per_metre * _SAMPLE_SPACING_M), 1)
    return np.argwhere(mask[::stride, ::stride])[:, ::-1] * stride + 0.5, (stride / fit.px_per_metre) ** 2


def measure_from_head(pixels: np.ndarray, fit: BodyFit, origin: np.ndarray) -> np.ndarray:
    """Return the metres [N, 2] from `origin` to `pixels` [N, 2] at its depth: across the head, and up it.

    `origin` [3] is in the A-pose, and moves with the head.
    """
    transform = fit.bind_to_posed[JOINT_INDEX["Head"]]
    centre, depth = fit.camera.project(transform[:3, :3] @ origin + transform[:3, 3])
    up = normalise_vectors(fit.camera.world_to_camera[:2, :3] @ transform[:3, 1])
    return (pixels - centre) * depth / fit.camera.focal_px @ np.array([(-up[1], up[0]), up]).T


def get_skull_centre(fit: BodyFit) -> np.ndarray:
    """Return the centre [3] of the cranium, in the A-pose."""
    return fit.bind_to_world[JOINT_INDEX["Head"], :3, 3] + SKULL_CENTRE_M


def unproject_to_head_frame(pixels: np.ndarray, fit: BodyFit) -> np.ndarray:
    """Return `pixels` [N, 2] as points [N, 3] at the head's depth, relative to its joint, in the neck's axes."""
    centre, depth = fit.camera.project(fit.joint_to_world[JOINT_INDEX["Head"], :3, 3])
    offsets = (pixels - centre) * depth / fit.camera.focal_px @ fit.camera.world_to_camera[:2, :3]
    return offsets @ fit.joint_to_world[JOINT_INDEX["Neck"], :3, :3]
