"""Objects beside a posed person: things carried, seats and wheelchairs. Lengths are in metres."""

import numpy as np
from numpy.typing import ArrayLike

from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.datasets.character import Character
from toolkit.datasets.people.person import Fabric, LabelledMesh
from toolkit.datasets.people.poses import make_rotation
from toolkit.datasets.people.primitives import build_rigid_mesh, make_box_grid, make_tube_grid
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess.observation import Layer

_TUBE_RADIUS = 0.013
_WHEEL_RADIUS = 0.3


def sample_carried_object(posed: Character, rng: RandomSampler) -> list[LabelledMesh]:
    """A bag that hangs from a hand or a shoulder, or a small object in a hand."""
    side = rng.sample_item(SIDES)
    grip = posed.frames[JOINT_INDEX[f"{side}HandMiddle1"], :3, 3]
    kind = rng.sample_weighted({"handbag": 5, "shoulder bag": 2, "handheld": 3})
    if kind == "handheld":
        box = make_box_grid((0, 0.03, 0), rng.uniform((0.03, 0.05, 0.005), (0.09, 0.12, 0.04)))
        return _label_objects([box @ make_rotation(*rng.normal(0, 25, 3)) + grip + (0, 0, 0.03)], Fabric.BAG)
    half_extent = rng.uniform((0.08, 0.07, 0.04), (0.2, 0.22, 0.1))
    strap_length = rng.uniform(0.02, 0.18)
    if kind == "shoulder bag":
        shoulder = posed.frames[JOINT_INDEX[f"{side}Arm"], :3, 3]
        grip = shoulder + np.array([0, 0.07, 0.03])
        strap_length = rng.uniform(0.3, 0.55)
    bag = make_box_grid((0, -half_extent[1] - strap_length, 0), half_extent, rng.uniform(0.25, 0.8))
    angles = np.linspace(0, np.pi, 12)
    path = np.stack(
        [0.6 * half_extent[0] * np.cos(angles), (np.sin(angles) - 1) * (strap_length + 0.04), 0 * angles], 1
    )
    rotation = make_rotation(y=rng.uniform(0, 180))
    origin = grip + np.array([np.sign(grip[0]) * 0.04, 0, 0.03])
    return _label_objects([grid @ rotation + origin for grid in (bag, make_tube_grid(path, 0.007))], Fabric.BAG)


def sample_seat(posed: Character, rng: RandomSampler) -> list[LabelledMesh]:
    """A wheelchair, a chair, a stool or a block under a seated person who faces +Z."""
    hips = posed.frames[1:3, :3, 3].mean(axis=0)
    seat_y = max(hips[1] - 0.11, 0.1)
    half_width = rng.uniform(0.2, 0.27)
    kind = rng.sample_weighted({"wheelchair": 4, "chair": 3, "stool": 1.5, "block": 1.5})
    thickness = seat_y if kind == "block" else rng.uniform(0.03, 0.08)
    half_length = half_width * (rng.uniform(1, 3) if kind == "block" else 1)
    panels = [make_box_grid((0, seat_y - thickness / 2, 0.06), (half_length, thickness / 2, 0.22))]
    tubes: list[ArrayLike] = []
    back_y = seat_y + rng.uniform(0.3, 0.55)
    if kind in ("wheelchair", "chair"):
        panels.append(make_box_grid((0, back_y - 0.15, -0.2), (half_width, 0.15, 0.02)))
    for x in (half_width, -half_width) if kind != "block" else ():
        tubes += [[(x, 0, 0.26), (x, seat_y, 0.24)], [(x, 0, -0.2), (x, seat_y if kind == "stool" else back_y, -0.19)]]
        if kind == "wheelchair" or (kind == "chair" and half_width > 0.24):
            panels.append(make_box_grid((x, seat_y + 0.2, 0.03), (0.025, 0.015, 0.2)))
            tubes.append([(x, seat_y, 0.2), (x, seat_y + 0.2, 0.2)])
        if kind == "wheelchair":
            hub = np.array([x * 1.2, _WHEEL_RADIUS, -0.08])
            angles = np.linspace(0, 2 * np.pi, 25)
            rim = _WHEEL_RADIUS * np.stack([0 * angles, np.cos(angles), np.sin(angles)], axis=1)
            tubes += [hub + rim, hub + 0.88 * rim + (x * 0.15, 0, 0), *([hub, hub + spoke] for spoke in rim[:-1:4])]
            tubes += [[(x, seat_y, 0.26), (0.7 * x, 0.03, 0.46)], np.array([x, 0.06, 0.3]) + 0.2 * rim]
            panels.append(make_box_grid((x / 2, 0, 0.5), (abs(x) / 2.2, 0.01, 0.08)))
    origin = hips * (1, 0, 1)
    return [
        *_label_objects([panel + origin for panel in panels], Fabric.BAG),
        *_label_objects([make_tube_grid(path, _TUBE_RADIUS) + origin for path in tubes], Fabric.FRAME),
    ]


def _label_objects(grids: list[np.ndarray], fabric: Fabric) -> list[LabelledMesh]:
    return [LabelledMesh(build_rigid_mesh(grid, "Hips"), Layer.OBJECT, fabric) for grid in grids]
