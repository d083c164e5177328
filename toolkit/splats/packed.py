"""Gaussians as one array [N, 14], with the columns in LGM's order."""

import numpy as np

from exporters.asset import Splats

POSITION = slice(0, 3)
OPACITY = slice(3, 4)
SCALE = slice(4, 7)
ROTATION = slice(7, 11)  # wxyz
COLOUR = slice(11, 14)


def pack_gaussians(splats: Splats) -> np.ndarray:
    """Return float32 [N, 14], without skin weights or higher SH bands."""
    fields = splats.positions, splats.opacities[:, None], splats.scales, splats.rotations_wxyz, splats.colours
    return np.concatenate(fields, axis=1, dtype=np.float32)


def unpack_gaussians(gaussians: np.ndarray) -> Splats:
    positions, rotations_wxyz, scales, opacities, colours = (
        np.ascontiguousarray(gaussians[:, columns]) for columns in (POSITION, ROTATION, SCALE, OPACITY, COLOUR)
    )
    return Splats(positions, rotations_wxyz, scales, opacities[:, 0], colours)
