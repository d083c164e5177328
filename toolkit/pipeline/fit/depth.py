"""The pose-depth corrector: a small network from the detector's landmarks to our joints in three dimensions.

The detector's own depths lean and crouch. docs/training.md says how the network is trained.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import BODY_JOINT_COUNT
from toolkit.pipeline.preprocess.body_landmarks import mirror_landmarks
from toolkit.pipeline.preprocess.observation import JointEstimate, Landmarks

WEIGHTS_FILE = Path(__file__).with_name("depth.npz")
BLOCK_COUNT = 2
USED_LANDMARKS = np.r_[0, 2, 5, 7:17, 17:21, 23:33]
_LIMB_LANDMARKS = np.r_[0, 11:15, 23:29]


def estimate_joints(landmarks: Landmarks, weights: Path = WEIGHTS_FILE) -> JointEstimate:
    """The mean of the network's outputs for the landmarks and for their mirror image."""
    direct = JointEstimate(*run_network(_load_weights(weights), compute_features(landmarks)))
    mirrored = JointEstimate(
        *run_network(_load_weights(weights), compute_features(mirror_landmarks(landmarks)))
    ).mirror_joints()
    left, _, right = np.linalg.svd(direct.rotations + mirrored.rotations)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    sigmas = np.exp((direct.sigmas + mirrored.sigmas) / 2)
    return JointEstimate(
        (direct.positions + mirrored.positions) / 2, sigmas, left @ right, normalise_vectors(direct.up + mirrored.up)
    )


def compute_features(landmarks: Landmarks) -> np.ndarray:
    """The network's input [..., F], which does not depend on the person's position or size in the image."""
    pixels = landmarks.body - landmarks.body[..., 23:25, :].mean(axis=-2, keepdims=True)
    scale = np.sqrt(pixels[..., _LIMB_LANDMARKS, :].var(axis=-2).sum(axis=-1)).clip(1e-6)
    points = np.concatenate([pixels / scale[..., None, None], 2 * landmarks.body_metres], axis=-1)
    # Small parts' own shapes would be lost among the body's: each is also given from its root, magnified.
    details = [
        gain * (points[..., part, :] - points[..., roots, :].mean(axis=-2, keepdims=True))
        for gain, part, roots in (
            (8, [0, 2, 5, 7, 9, 10], [7, 8]),
            (5, [17, 19], [15]),
            (5, [18, 20], [16]),
            (5, [29, 31], [27]),
            (5, [30, 32], [28]),
        )
    ]
    points = np.concatenate([points[..., USED_LANDMARKS, :], *details], axis=-2)
    flat = points.reshape(*points.shape[:-2], -1)
    return np.concatenate([flat, landmarks.visibility[..., 13:33] - 1], axis=-1).astype(np.float32)


def run_network(weights: Mapping[str, Any], inputs: Any) -> tuple[Any, Any, Any, Any]:
    """Positions, the logarithms of their sigmas, rotations (not yet orthonormal) and up, from arrays or tensors."""

    def apply_layer(name: str, values: Any) -> Any:
        return values @ weights[f"{name}_weight"] + weights[f"{name}_bias"]

    hidden = apply_layer("input", inputs)
    for block in range(BLOCK_COUNT):
        hidden = hidden + apply_layer(f"narrow{block}", apply_layer(f"widen{block}", hidden).clip(0))
    outputs = apply_layer("output", hidden)
    joints = outputs[..., 3:].reshape(*outputs.shape[:-1], BODY_JOINT_COUNT, 5, 3)
    return 0.3 * joints[..., 0, :], joints[..., 1, :] - 3, joints[..., 2:, :], outputs[..., :3]


@cache
def _load_weights(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as stored:
        return {name: values.astype(float) for name, values in stored.items()}
