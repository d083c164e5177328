from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from toolkit.cli import main
from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.fit.depth import WEIGHTS_FILE, estimate_joints, mirror_landmarks
from toolkit.pipeline.preprocess.pose import detect_pose
from toolkit.training.depth import compute_knee_angles, measure_depth
from toolkit.training.depth_examples import SHARED_JOINTS, read_examples


@pytest.fixture(scope="module")
def landmarks():
    return detect_pose(np.asarray(Image.open(EXAMPLE_PHOTO)))[0]


def test_the_example_stands_upright_facing_the_camera(landmarks):
    estimate = estimate_joints(landmarks)
    joints = estimate.positions[SHARED_JOINTS]
    trunk = joints[:2].mean(axis=0)
    assert compute_knee_angles(joints[None]).max() < 15
    assert trunk @ estimate.up > 0.99 * np.linalg.norm(trunk)
    np.testing.assert_allclose(estimate.rotations[0], np.diag([1, -1, -1]), atol=0.2)
    np.testing.assert_allclose(estimate.rotations @ estimate.rotations.mT, np.tile(np.eye(3), (22, 1, 1)), atol=1e-9)
    np.testing.assert_allclose(joints[6:8].mean(axis=0), 0, atol=0.005)


def test_estimate_is_invariant_to_image_translation_and_scale(landmarks):
    moved = replace(landmarks, body=landmarks.body * 3.7 - 250)
    np.testing.assert_allclose(estimate_joints(moved).positions, estimate_joints(landmarks).positions, atol=1e-5)


def test_a_mirror_image_gives_the_mirrored_pose(landmarks):
    direct, other = estimate_joints(landmarks), estimate_joints(mirror_landmarks(landmarks)).mirror_joints()
    np.testing.assert_allclose(other.positions, direct.positions, atol=1e-6)
    np.testing.assert_allclose(other.rotations, direct.rotations, atol=1e-6)


def test_the_shipped_weights_beat_the_detector_and_know_their_error(held_out_samples):
    examples = read_examples(held_out_samples)
    for name, (raw, corrected) in measure_depth(examples, WEIGHTS_FILE).items():
        assert corrected < 0.85 * raw, name
    examples = examples[examples.on_anny]
    estimate = estimate_joints(examples.seen)
    assert 0.5 < np.mean(abs(estimate.positions - examples.truth.positions) / estimate.sigmas) < 1.1


def test_training_learns_and_writes_weights_that_run(held_out_samples, tmp_path):
    for name in ("train", "held_out"):
        (tmp_path / name).mkdir()
        for path in held_out_samples.glob("*.npz"):
            (tmp_path / name / path.name).write_bytes(path.read_bytes())
    errors = []
    for steps in ("1", "150"):
        assert main(["train", "depth", str(tmp_path), "--out", str(tmp_path / "depth.npz"), "--steps", steps]) == 0
        errors.append(measure_depth(read_examples(held_out_samples), (tmp_path / "depth.npz").rename(tmp_path / steps)))
    assert errors[1]["position, cm"][1] < 0.4 * errors[0]["position, cm"][1]
    assert (tmp_path / "150").stat().st_size < 1e6
