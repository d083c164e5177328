"""Training the pose-depth corrector, and measuring it against the detector's own depths."""

import sys
from pathlib import Path

import numpy as np
import torch

from exporters.vectors import normalise_vectors
from safeio import write_atomically
from toolkit.body.skeleton import BODY_JOINT_COUNT, PARENTS
from toolkit.errors import ToolkitError
from toolkit.pipeline.fit.depth import BLOCK_COUNT, compute_features, estimate_joints, run_network
from toolkit.training.depth_examples import SHARED_JOINTS, SHARED_LANDMARKS, Examples, perturb_examples, read_examples
from toolkit.training.depth_simulation import simulate_examples

WIDTH, INNER_WIDTH = 224, 320
BATCH_SIZE = 256
LEARNING_RATE = 2e-3
POSES_PER_STEP = 2  # simulated ones
RENDERED_FRACTION = 0.15  # of each batch is kept for rendered examples
_PARENTS = PARENTS[1:BODY_JOINT_COUNT]


def train_depth(samples: Path, out: Path, steps: int = 12000, *, seed: int = 0) -> None:
    """Train on a directory of synthetic photos, and write the weights to the .npz file `out`."""
    if steps < 1:
        raise ToolkitError(f"training takes at least 1 step, not {steps}")
    with write_atomically(out) as path:
        weights = fit_weights(read_examples(samples), steps, seed)
        with path.open("wb") as file:  # given a name, NumPy would change its suffix
            np.savez_compressed(file, allow_pickle=False, **weights)


def fit_weights(examples: Examples, steps: int, seed: int) -> dict[str, np.ndarray]:
    rng, examples = np.random.default_rng(seed), examples.with_mirror_images()
    rendered_count = len(examples)
    examples += simulate_examples(examples, POSES_PER_STEP * steps, seed).with_mirror_images()
    weights = _initialise_weights(compute_features(examples.seen).shape[1], rng)
    optimiser = torch.optim.AdamW(weights.values(), LEARNING_RATE, weight_decay=0.1, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 200, 1 - step / steps)
        rows = rng.integers(np.where(rng.random(BATCH_SIZE) < RENDERED_FRACTION, rendered_count, len(examples)))
        loss = _compute_loss(weights, perturb_examples(examples[rows], rng))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 1000 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.3f}", file=sys.stderr)
    return {name: tensor.detach().numpy().astype(np.float16) for name, tensor in weights.items()}


def measure_depth(examples: Examples, weights: Path) -> dict[str, tuple[float, float]]:
    """Mean errors of the detector and of the corrector, on the twelve limb joints that both have."""
    examples = examples[examples.on_anny]
    truth, standing = examples.truth.positions[:, SHARED_JOINTS], examples.activity == "stand"

    def compute_errors(joints: np.ndarray) -> dict[str, float]:
        depth_cm = 100 * abs(joints - truth)[..., 2]
        return {
            "depth, cm": depth_cm.mean(),
            "depth, standing, cm": depth_cm[standing].mean(),
            "position, cm": 100 * np.linalg.norm(joints - truth, axis=2).mean(),
            "trunk lean, degrees": _compute_angle_degrees(
                _compute_trunk_axis(joints), _compute_trunk_axis(truth)
            ).mean(),
            "knee bend, standing, degrees": abs(compute_knee_angles(joints) - compute_knee_angles(truth))[
                standing
            ].mean(),
        }

    raw = examples.seen.body_metres[:, SHARED_LANDMARKS]
    raw = raw * np.sqrt(truth[..., :2].var(axis=1).sum(axis=1) / raw[..., :2].var(axis=1).sum(axis=1))[:, None, None]
    corrected = compute_errors(estimate_joints(examples.seen, weights).positions[:, SHARED_JOINTS])
    return {name: (float(error), float(corrected[name])) for name, error in compute_errors(raw).items()}


def compute_knee_angles(joints: np.ndarray) -> np.ndarray:
    """Degrees [N, 2], from the shared joints [N, 12, 3]."""
    return _compute_angle_degrees(joints[:, 8:10] - joints[:, 6:8], joints[:, 10:12] - joints[:, 8:10])


def _compute_trunk_axis(joints: np.ndarray) -> np.ndarray:
    return joints[:, :2].mean(axis=1) - joints[:, 6:8].mean(axis=1)


def _compute_angle_degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos((normalise_vectors(first) * normalise_vectors(second)).sum(axis=-1).clip(-1, 1)))


def _initialise_weights(feature_count: int, rng: np.random.Generator) -> dict[str, torch.Tensor]:
    layers = {"input": (feature_count, WIDTH, 1.0), "output": (WIDTH, 3 + 15 * BODY_JOINT_COUNT, 0.1)}
    for block in range(BLOCK_COUNT):
        layers |= {f"widen{block}": (WIDTH, INNER_WIDTH, 1.4), f"narrow{block}": (INNER_WIDTH, WIDTH, 0.3)}
    arrays = {}
    for name, (inputs, outputs, gain) in layers.items():
        arrays[f"{name}_weight"] = rng.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
        arrays[f"{name}_bias"] = np.zeros(outputs)
    return {name: torch.tensor(array, dtype=torch.float32, requires_grad=True) for name, array in arrays.items()}


def _compute_loss(weights: dict[str, torch.Tensor], batch: Examples) -> torch.Tensor:
    positions, log_sigmas, rotations, up = run_network(weights, torch.from_numpy(compute_features(batch.seen)))
    known = torch.from_numpy(np.isfinite(batch.truth.sigmas))
    residuals = (positions - torch.from_numpy(batch.truth.positions)) * known
    bone_residuals = residuals[:, 1:] - residuals[:, _PARENTS]
    # A Laplace likelihood, whose standard deviation is sigma. It trains the sigmas only.
    likelihood = (log_sigmas + np.sqrt(2) * residuals.detach().abs() / log_sigmas.clip(-6).exp()) * known
    return (
        8 * (residuals.abs().mean() + bone_residuals.abs().mean())
        + (rotations - torch.from_numpy(batch.truth.rotations)).abs().mean() * 2
        + (up - torch.from_numpy(batch.truth.up)).abs().mean()
        + 0.05 * likelihood.mean()
    )
