"""Reduction of other tools' splats to what an Asset can hold. Each loss is logged as a warning."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from exporters.asset import Skin, Splats
from exporters.blendshapes import select_blendshape_points
from exporters.harmonics import get_sh_degree

logger = logging.getLogger("exporters")

MAX_INVALID_FRACTION = 0.1  # more than this indicates a wrong convention or a damaged file, not outliers
MAX_SH_COEFFICIENTS = 15  # above band 0, at degree 3
MIN_SQUARED_QUATERNION_NORM = 1e-12


def select_splats(splats: Splats, indices: np.ndarray) -> Splats:
    """Return the splats at `indices` [M], with their skin weights and blendshapes."""
    fields = vars(splats).items()
    arrays: dict[str, Any] = {name: value.take(indices, 0) for name, value in fields if isinstance(value, np.ndarray)}
    skin = splats.skin and Skin(splats.skin.joints.take(indices, 0), splats.skin.weights.take(indices, 0))
    return replace(splats, skin=skin, blendshapes=select_blendshape_points(splats.blendshapes, indices), **arrays)


def remove_invalid_splats(splats: Splats) -> Splats:
    """Drop splats with a non-finite value, a zero quaternion, a negative scale or an opacity outside 0 to 1.

    If more than one splat and more than MAX_INVALID_FRACTION are invalid, or if array lengths differ, `splats` is
    returned unchanged for validation to reject.
    """
    arrays = [value for value in vars(splats).values() if isinstance(value, np.ndarray)]
    if splats.skin is not None:
        arrays += [splats.skin.joints, splats.skin.weights]
    if not len(splats) or any(len(array) != len(splats) for array in arrays):
        return splats
    tests = [np.isfinite(array) for array in arrays]
    tests.append(splats.scales >= 0)
    tests.append((splats.opacities >= 0) & (splats.opacities <= 1))
    tests.append(np.einsum("ni,ni->n", splats.rotations_wxyz, splats.rotations_wxyz) > MIN_SQUARED_QUATERNION_NORM)
    is_valid = np.ones(len(splats), bool)
    for passed in tests:
        if not passed.all():
            is_valid &= passed.reshape(len(splats), -1).all(axis=1)
    invalid_count = np.count_nonzero(~is_valid)
    if not 0 < invalid_count <= max(1, MAX_INVALID_FRACTION * len(splats)) or invalid_count == len(splats):
        return splats
    logger.warning(
        f"dropped {invalid_count:,} of {len(splats):,} splats, first at index {is_valid.argmin()}: "
        "a NaN or infinite value, a zero quaternion, a negative scale or an opacity outside 0 to 1"
    )
    return select_splats(splats, np.flatnonzero(is_valid))


def truncate_harmonics(harmonics: np.ndarray | None) -> np.ndarray | None:
    """Cut SH coefficients above band 0 [N, K, 3] to degree 3. Returns None if K is 0.

    Raises AssetError if K does not make whole bands.
    """
    if harmonics is None:
        return None
    degree = math.sqrt(harmonics.shape[1] + 1) - 1
    if harmonics.shape[1] > MAX_SH_COEFFICIENTS and degree.is_integer():
        logger.warning(f"spherical harmonics of degree {degree:.0f} were cut to degree 3")
        harmonics = harmonics[:, :MAX_SH_COEFFICIENTS]
    return harmonics if get_sh_degree(harmonics.shape[1]) else None


def clip_opacities(opacities: np.ndarray) -> np.ndarray:
    """Cap opacities [N] at 1. PlayCanvas's decimated levels of detail store larger values."""
    if count := np.count_nonzero(opacities > 1):
        logger.warning(f"the opacities of {count:,} splats were above 1, and were clipped to 1")
    return np.minimum(opacities, 1)
