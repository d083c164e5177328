"""The depth corrector's examples: the detector's landmarks on synthetic photos, with their true joints."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from toolkit.body.model import STATURE, load_body
from toolkit.body.skeleton import BODY_JOINT_COUNT, compute_forward_kinematics, pose_joints
from toolkit.datasets.people.environment import PHOTO_SIZE
from toolkit.errors import ToolkitError
from toolkit.pipeline.fit.depth import JointEstimate, mirror_landmarks
from toolkit.pipeline.preprocess.body_landmarks import MIRRORED_LANDMARK
from toolkit.pipeline.preprocess.observation import Landmarks

# Shoulders, elbows, wrists, hips, knees and ankles, left first: in the detector's numbering, and in ours.
SHARED_LANDMARKS, SHARED_JOINTS = np.r_[11:17, 23:29], np.r_[16:22, 1, 2, 4, 5, 7, 8]
Batched = TypeVar("Batched", Landmarks, JointEstimate)


@dataclass(frozen=True)
class Examples:
    """Every array has one more leading axis than usual."""

    seen: Landmarks  # its image coordinates are metres from the hips, at the hips' distance
    truth: JointEstimate  # its sigmas are infinite for coordinates that are not known
    activity: np.ndarray
    distance: np.ndarray  # from the camera to the hips

    @property
    def on_anny(self) -> np.ndarray:
        return np.isfinite(self.truth.sigmas).all(axis=(1, 2))

    def __len__(self) -> int:
        return len(self.activity)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(
            _select_rows(self.seen, rows), _select_rows(self.truth, rows), self.activity[rows], self.distance[rows]
        )

    def __add__(self, other: "Examples") -> "Examples":
        seen, truth = concatenate_fields([self.seen, other.seen]), concatenate_fields([self.truth, other.truth])
        return Examples(seen, truth, np.r_[self.activity, other.activity], np.r_[self.distance, other.distance])

    def with_mirror_images(self) -> "Examples":
        return self + Examples(mirror_landmarks(self.seen), self.truth.mirror_joints(), self.activity, self.distance)


def read_examples(directory: Path) -> Examples:
    paths = sorted(directory.glob("*.npz"))
    if not paths:
        raise ToolkitError(f"no samples in {directory}; write some with `toolkit train prepare`")
    seen, truth, activities, distances = [], [], [], []
    for path in paths:
        with np.load(path) as sample:
            joints = sample["joints_camera"] * STATURE / sample["stature"]
            hips = joints[1:3].mean(axis=0)
            body = (sample["body"] - np.divide(PHOTO_SIZE, 2)) / sample["focal_px"] * hips[2] - hips[:2]
            seen.append(Landmarks(body[None], sample["visibility"][None], sample["body_metres"][None]))
            distances.append(hips[2])
            truth.append(
                true_joints(sample["pose"], sample["world_to_camera"][:3, :3], joints if sample["anny"] else None)
            )
            activities.append(str(sample["activity"]))
    return Examples(
        concatenate_fields(seen), concatenate_fields(truth), np.array(activities), np.array(distances, np.float32)
    )


def true_joints(pose: np.ndarray, world_to_camera: np.ndarray, joints_camera: np.ndarray | None) -> JointEstimate:
    """A batch of one. Without joints on Anny's rig, only depths are known: those of Anny in that pose."""
    sigmas = np.zeros((BODY_JOINT_COUNT, 3))
    if joints_camera is None:
        body = load_body()
        frames = pose_joints(body.compute_bind_transforms(np.zeros(body.shape_count)), pose)
        joints_camera, sigmas[:, :2] = frames[:, :3, 3] @ world_to_camera.T, np.inf
    positions = joints_camera[:BODY_JOINT_COUNT] - joints_camera[1:3].mean(axis=0)
    rotations = world_to_camera @ compute_forward_kinematics(pose)[:BODY_JOINT_COUNT]
    arrays = positions, sigmas, rotations, world_to_camera[:, 1]
    return JointEstimate(*(array[None].astype(np.float32) for array in arrays))


def perturb_examples(examples: Examples, rng: np.random.Generator) -> Examples:
    """With the ways in which the detector may differ on real people, and with the camera rolled."""
    count, truth = len(examples), examples.truth

    def sample_normal(spread: float | tuple[float, ...], *shape: int) -> np.ndarray:
        return rng.standard_normal((count, *shape), np.float32) * np.asarray(spread, np.float32)

    def sample_flags(probability: float) -> np.ndarray:
        return rng.random((count, 1, 1)) < probability

    pixels, metres, visibility = examples.seen.body, examples.seen.body_metres, examples.seen.visibility
    strength = rng.uniform(0.2, 1.3, (count, 1, 1)).astype(np.float32)

    # Real clothes and builds move a pair of landmarks together: both hips up, or both shoulders apart.
    paired = sample_normal(1, 33, 3)[:, np.minimum(np.arange(33), MIRRORED_LANDMARK)]
    slip = paired[..., :2] * (0.003, 0.009) + paired[..., 2:] * 0.04 * (metres - metres[:, MIRRORED_LANDMARK])[..., :2]
    slip += sample_normal(0.006, 33, 2)
    slip[:, :11] = 0.25 * slip[:, :11] + slip[:, :1]
    slip[:, 23:25] *= 1.8
    astray = sample_normal(0.06, 33, 2) * (rng.random((count, 33, 1)) < 0.012)
    cropped = sample_flags(0.04) * (np.arange(33)[:, None] >= rng.choice((25, 27), (count, 1, 1)))
    slip = slip * strength + astray + cropped * (sample_normal(0.07, 1, 2) + sample_normal(0.02, 33, 2))
    pixels = pixels + slip

    height = metres[..., 1:2]
    lean = sample_normal(0.12, 1, 1) * height.clip(max=0) + sample_normal(0.12, 1, 1) * height.clip(0)
    depth_error = lean + sample_normal(0.12, 1, 1) * metres[..., 2:] + 0.025 * sample_normal(1, 33, 1)[:, _DEPTH_GROUPS]
    metres = metres * (1 + sample_normal(0.05, 1, 3)) + np.concatenate([slip, depth_error * strength], axis=2)
    metres += sample_normal(0.006, 33, 3) * strength
    visibility = (visibility ** np.exp(sample_normal(0.5, 1)) * ~cropped[..., 0] + sample_normal(0.03, 33)).clip(0, 1)

    angle = (
        sample_normal(0.035, 1, 1)
        + sample_flags(0.06) * sample_normal(0.25, 1, 1)
        + sample_flags(0.03) * sample_normal(2, 1, 1)
    )
    roll = Rotation.from_rotvec(angle[:, 0] * (0, 0, 1)).as_matrix().astype(np.float32)
    rolled = JointEstimate(
        truth.positions @ roll.mT, truth.sigmas, roll[:, None] @ truth.rotations, (roll @ truth.up[..., None])[..., 0]
    )
    seen = Landmarks(pixels @ roll.mT[:, :2, :2], visibility, metres @ roll.mT)
    return Examples(seen, rolled, examples.activity, examples.distance)


# The face, each hand and each foot err in depth as one.
_DEPTH_GROUPS = np.r_[[0] * 11, 11:17, [15, 16] * 3, 23:29, [27, 28] * 2]


def _list_arrays[Batched: (Landmarks, JointEstimate)](batch: Batched) -> list[np.ndarray]:
    return [value for field in fields(batch) if (value := getattr(batch, field.name)) is not None]


def _select_rows[Batched: (Landmarks, JointEstimate)](batch: Batched, rows: np.ndarray) -> Batched:
    return type(batch)(*(array[rows] for array in _list_arrays(batch)))


def concatenate_fields[Batched: (Landmarks, JointEstimate)](batches: list[Batched]) -> Batched:
    columns = zip(*map(_list_arrays, batches), strict=True)
    return type(batches[0])(*(np.concatenate(column, dtype=np.float32) for column in columns))
