"""A bank of Anny adults, stored as principal components so that sampling people needs no Anny."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.body.skeleton import JOINT_INDEX
from toolkit.datasets.rest_frames import compute_rest_frames
from toolkit.datasets.sampling import RandomSampler
from toolkit.errors import ToolkitError

BASE_VERTEX_COUNT = 19158
BODY_VERTEX_COUNT = 13380  # the base mesh's other vertices are helpers that garments are bound to
HELD_OUT_BODY_COUNT = 30  # the first of the bank


@dataclass(frozen=True)
class BaseBody:
    """In Anny's rest pose, soles on y = 0."""

    vertices: np.ndarray  # [19158, 3], MakeHuman's base mesh
    joint_to_world: np.ndarray  # [52, 4, 4]
    feminine: bool
    shape: np.ndarray  # [16], the nearest coefficients of the toolkit's body model

    def get_joint_position(self, name: str) -> np.ndarray:
        return self.joint_to_world[JOINT_INDEX[name], :3, 3]


class BodyBank:
    """One side of the split of a bodies.npz file."""

    def __init__(self, path: Path, *, held_out: bool) -> None:
        if not path.is_file():
            raise ToolkitError(f"{path} does not exist: write it with `toolkit train bodies --out {path}`")
        with np.load(path) as stored:
            self._arrays = dict(stored)
        self.skin_weights: np.ndarray = self._arrays["weights"]  # [19158, 52]
        self._basis = self._arrays["basis"].astype(np.float32)
        # Evenly sampled phenotypes are heavier than photographed people, so slim bodies are drawn more often.
        girth = self._measure_girth()
        weights = np.exp(-1.5 * girth.argsort().argsort() / len(girth))
        weights *= (np.arange(len(weights)) < HELD_OUT_BODY_COUNT) == held_out
        self._probabilities = weights / weights.sum()

    def get_body(self, index: int) -> BaseBody:
        arrays = self._arrays
        vertices = (arrays["mean"] + arrays["codes"][index] @ self._basis).reshape(-1, 3)
        frames = compute_rest_frames(arrays["joints"][index].astype(float))
        return BaseBody(vertices, frames, bool(arrays["feminine"][index]), arrays["shape"][index])

    def sample_body(self, rng: RandomSampler) -> BaseBody:
        return self.get_body(int(rng.choice(len(self._probabilities), p=self._probabilities)))

    def _measure_girth(self) -> np.ndarray:
        """Return each body's depth at the abdomen, relative to its height."""
        abdomen = np.flatnonzero(self.skin_weights[:BODY_VERTEX_COUNT, JOINT_INDEX["Spine"]] > 0.5)
        columns = 3 * abdomen + 2
        depths = self._arrays["mean"][columns] + self._arrays["codes"] @ self._basis[:, columns]
        return np.ptp(depths, axis=1) / self._arrays["joints"][:, JOINT_INDEX["Head"], 1]
