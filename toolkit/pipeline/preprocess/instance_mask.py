"""Restricts a matte to the selected person."""

import cv2
import numpy as np

from toolkit.pipeline.preprocess import body_landmarks as lm

# In torso lengths.
_MAX_GAP = 0.025  # a gap this narrow, as at a missed strap or wrist, does not disconnect components
_TRUNK_THICKNESS = 0.3
_HEAD_THICKNESS = 0.4
_LIMB_THICKNESS = 0.15
_MAX_THICKNESS_PX = 1000


def extract_instance(matte: np.ndarray, body: np.ndarray, other_bodies: list[np.ndarray]) -> np.ndarray:
    """Return the part of `matte` [H, W] that is connected to landmarks `body` [33, 2], and nearest to them."""
    matte = remove_other_people(matte, body, other_bodies)
    kernel_size = 2 * round(_MAX_GAP * lm.compute_torso_length(body) / 2) + 1
    dilated = cv2.dilate((matte > 0.5).view(np.uint8), np.ones((kernel_size, kernel_size), np.uint8))
    components: np.ndarray = cv2.connectedComponents(dilated)[1]
    is_kept = np.zeros(components.max() + 1, bool)
    is_kept[components[draw_stick_figure(body, matte.shape) > 0]] = True
    is_kept[0] = False
    return matte * is_kept[components]


def remove_other_people(matte: np.ndarray, body: np.ndarray, other_bodies: list[np.ndarray]) -> np.ndarray:
    """Zero the pixels of `matte` [H, W] that are nearer to any of `other_bodies` than to `body` [33, 2]."""
    if not other_bodies:
        return matte
    distance, *other_distances = (
        cv2.distanceTransform(1 - draw_stick_figure(each, matte.shape), cv2.DIST_L2, 3)
        for each in (body, *other_bodies)
    )
    return matte * (distance <= np.min(other_distances, axis=0))


def mask_image(rgb: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Fill `rgb` [H, W, 3] with the median colour of its top row outside the boolean `region` [H, W] or [W]."""
    return np.where(region[..., None], rgb, np.median(rgb[0], axis=0).astype(np.uint8))


def sample_coverage(matte: np.ndarray, points: np.ndarray) -> float:
    """Return the mean of `matte` [H, W] at `points` [N, 2 or 3]."""
    columns, rows = points[:, :2].astype(int).clip(0, np.subtract(matte.shape[::-1], 1)).T
    return float(matte[rows, columns].mean())


def draw_stick_figure(body: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a uint8 mask [H, W] of 0 and 1 for landmarks `body` [33, 2], slightly thinner than the person."""
    mask = np.zeros(shape, np.uint8)
    points = body.astype(np.int32)
    cv2.fillPoly(mask, [points[lm.TRUNK_POLYGON]], 1)
    chains = (lm.SHOULDERS, lm.ELBOWS, lm.WRISTS, lm.INDEXES), (lm.HIPS, lm.KNEES, lm.ANKLES, lm.TOES)
    limbs = [points[[pair[side] for pair in chain]] for chain in chains for side in (0, 1)]
    for lines, thickness in (
        ([points[lm.HIPS]], _TRUNK_THICKNESS),
        ([points[lm.EARS]], _HEAD_THICKNESS),
        (limbs, _LIMB_THICKNESS),
    ):
        thickness_px = int(np.clip(thickness * lm.compute_torso_length(body), 1, _MAX_THICKNESS_PX))
        cv2.polylines(mask, lines, False, 1, thickness_px)
    return mask
