"""What the fit's least-squares terms share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from toolkit.geometry.camera import Camera
from toolkit.pipeline.fit.kinematics import PosedBody, SkinnedPoints


class Term(NamedTuple):
    """Residuals and their Jacobian. The solver takes them in standard deviations."""

    residuals: np.ndarray  # [N]
    jacobian: np.ndarray  # [N, P]

    def apply_weights(self, weights: np.ndarray | float) -> "Term":
        return Term(self.residuals * weights, self.jacobian * np.asarray(weights)[..., None])


@dataclass(frozen=True)
class ViewFrame:
    """The camera, and a frame at it whose z axis points at the person."""

    camera: Camera
    frame_to_world: np.ndarray  # [3, 3]; the columns are right, down and away


def concatenate_terms(terms: list[Term]) -> Term:
    return Term(*map(np.concatenate, zip(*terms, strict=True)))


def compute_cauchy_weights(residuals: np.ndarray, scale: float) -> np.ndarray:
    """Return the weights that give `residuals` a Cauchy loss, which discounts those far beyond `scale`."""
    return 1 / np.sqrt(1 + (residuals / scale) ** 2)


def linearise_depths(posed: PosedBody, points: SkinnedPoints, view: ViewFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the depths [N] of `points` along the view's z axis, in metres, and their Jacobian [N, P]."""
    axis = view.frame_to_world[:, 2]
    return posed.compute_positions(points) @ axis, posed.compute_jacobian(points, np.tile(axis, (len(points.mean), 1)))
