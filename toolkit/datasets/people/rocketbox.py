"""Microsoft Rocketbox's photo-textured characters as people.

They have no material labels, so each region of the body lists the layers that it can be.
"""

from pathlib import Path

import numpy as np

from exporters.asset import Mesh
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.datasets.character import sum_joint_weights
from toolkit.datasets.clipping import split_mesh
from toolkit.datasets.glb import load_character
from toolkit.datasets.people.person import ARMS, HANDS, Fabric, LabelledMesh, Person
from toolkit.datasets.people.textures import read_rgb
from toolkit.pipeline.preprocess.observation import Layer

_HEAD_LAYERS = (Layer.SKIN, Layer.HAIR, Layer.BEARD, Layer.HAT, Layer.HEAD_COVERING, Layer.GLASSES)
_TOP_LAYERS = (Layer.INNER_TOP, Layer.OUTER_TOP, Layer.SKIN)
_SKIRT_LAYERS = (Layer.SKIRT, Layer.COAT_TAIL)
_STATURE_PER_HEAD_HEIGHT = 1.125  # of the head joint, which hats and hair do not move


def load_rocketbox_person(path: Path) -> Person:
    """Read a character's glb, and its normal maps from normals/CHARACTER.MATERIAL.webp beside it."""
    character = load_character(path).move_to_ground()
    character = character.scale_and_translate(np.array([0, 0, -character.frames[JOINT_INDEX["LeftUpLeg"], 2, 3]]))
    joints = character.frames[:, :3, 3]
    x, y, _ = character.positions[character.triangles].T
    is_between_knees = (x.min(axis=0) < 0) & (x.max(axis=0) > -1e-3) & (y.min(axis=0) > 0.25)
    has_skirt = bool((is_between_knees & (y.min(axis=0) < joints[JOINT_INDEX["LeftUpLeg"], 1] - 0.2)).any())
    pieces = []
    for part, material_name in zip(character.parts, character.material_names, strict=True):
        normal_map_path = path.parent / "normals" / f"{path.stem}.{material_name}.webp"
        normal_map = read_rgb(normal_map_path) if normal_map_path.exists() else None
        for mesh, (layer, *alternatives) in _split_regions(part, joints, has_skirt):
            if len(mesh.triangles):
                pieces.append(LabelledMesh(mesh, layer, Fabric.PHOTOGRAPHIC, tuple(alternatives), normal_map))
    stature = _STATURE_PER_HEAD_HEIGHT * float(joints[JOINT_INDEX["Head"], 1])
    return Person(tuple(pieces), character.frames, stature, "female" in path.stem)


def _split_regions(mesh: Mesh, joints: np.ndarray, has_skirt: bool) -> list[tuple[Mesh, tuple[Layer, ...]]]:
    """Return each region of `mesh` with its possible layers, the likeliest first."""
    head_y, neck_y, hips_y, knee_y = joints[[JOINT_INDEX[name] for name in ("Head", "Neck", "LeftUpLeg", "LeftLeg")], 1]
    leg_layers = (Layer.TROUSERS, Layer.SKIN, *(_SKIRT_LAYERS if has_skirt else ()))
    hands, mesh = split_mesh(mesh, sum_joint_weights(mesh, HANDS) - 0.9)
    arms, mesh = split_mesh(mesh, sum_joint_weights(mesh, ARMS) - 0.7)
    regions = [(hands, (Layer.SKIN,)), (arms, _TOP_LAYERS)]
    for bottom_y, layers in (
        (head_y, _HEAD_LAYERS),
        (neck_y - 0.12, (*_TOP_LAYERS, Layer.HAIR, Layer.BEARD, Layer.HEAD_COVERING)),
        (hips_y + 0.2, (*_TOP_LAYERS, Layer.HAIR, Layer.HEAD_COVERING)),
        (hips_y - 0.22, (*_TOP_LAYERS, Layer.TROUSERS, *_SKIRT_LAYERS)),
        (knee_y - 0.05, leg_layers),
        (0.04, (*leg_layers, Layer.SHOES)),
    ):
        region, mesh = split_mesh(mesh, mesh.positions[:, 1] - bottom_y)
        regions.append((region, layers))
    return [*regions, (mesh, (Layer.SHOES, Layer.SKIN))]
