"""More examples for the depth corrector than can be rendered: new poses, seen by an imitation of the detector."""

import numpy as np

from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX, get_t_pose, pose_joints
from toolkit.datasets.people.environment import sample_camera
from toolkit.datasets.people.poses import ACTIVITIES, BodyProportions, sample_pose
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess.observation import Landmarks
from toolkit.training.depth_examples import Examples, concatenate_fields, true_joints

VIEWS_PER_POSE = 3
NEIGHBOURS = 8
_RIDGE = 3.0


def simulate_examples(rendered: Examples, pose_count: int, seed: int) -> Examples:
    """Each new view takes the detector's answer for a like rendered one, moved by a linear fit to their difference.

    So the detector's real mistakes are kept, at the poses and angles where it makes them.
    """
    rng, body = RandomSampler(seed), load_body()
    truths, activities, distances = [], [], []
    for _ in range(pose_count):
        bind_to_world = body.compute_bind_transforms(rng.standard_normal(body.shape_count))
        activity = rng.sample_weighted(ACTIVITIES)
        pose = sample_pose(BodyProportions(pose_joints(bind_to_world, get_t_pose())[:, :3, 3]), activity, rng)
        frames = pose_joints(bind_to_world, pose)
        frames[:, 1, 3] -= frames[:, 1, 3].min()
        outline = np.vstack([frames[:, :3, 3], frames[JOINT_INDEX["Head"], :3] @ (0, 0.2, 0, 1)])
        for _ in range(VIEWS_PER_POSE):
            world_to_camera = sample_camera(outline, rng, active=activity != "stand").world_to_camera
            joints = (world_to_camera @ frames)[:, :3, 3]
            truths.append(true_joints(pose, world_to_camera[:3, :3], joints))
            activities.append(activity)
            distances.append(joints[0, 2])

    rendered = rendered[rendered.on_anny]
    new = Examples(rendered.seen, concatenate_fields(truths), np.array(activities), np.array(distances, np.float32))
    causes, new_causes = _compute_regressors(rendered), _compute_regressors(new)
    effects = np.dstack([rendered.seen.body, rendered.seen.body_metres]).reshape(len(rendered), -1)
    centred = (causes - causes.mean(axis=0)).astype(float)
    coefficients = np.linalg.solve(centred.T @ centred + _RIDGE * np.eye(causes.shape[1]), centred.T @ effects)
    like = np.concatenate([_find_neighbours(causes, chunk, rng) for chunk in np.array_split(new_causes, 100)])
    points = (effects[like] + (new_causes - causes[like]) @ coefficients.astype(np.float32)).reshape(len(like), 33, 5)
    seen = Landmarks(points[..., :2], rendered.seen.visibility[like], points[..., 2:])
    return Examples(seen, new.truth, new.activity, new.distance)


def _compute_regressors(examples: Examples) -> np.ndarray:
    """What the detector's answer depends on [N, C]: the joints in perspective, their depths and their frames."""
    positions, count = examples.truth.positions, len(examples)
    projected = positions[..., :2] / (1 + positions[..., 2:] / examples.distance[:, None, None])
    parts = 3 * projected, 2 * positions[..., 2], 0.35 * examples.truth.rotations
    return np.hstack([part.reshape(count, -1) for part in parts])


def _find_neighbours(known: np.ndarray, queries: np.ndarray, rng: RandomSampler) -> np.ndarray:
    """For each query, one of its nearest rows of `known`."""
    count = min(NEIGHBOURS, len(known))
    nearest = np.argpartition((known**2).sum(axis=1) - 2 * queries @ known.T, count - 1, axis=1)
    return nearest[np.arange(len(queries)), rng.integers(count, size=len(queries))]
