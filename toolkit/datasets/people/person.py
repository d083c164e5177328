"""A synthetic person: labelled meshes on a skeleton."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from exporters.asset import Mesh
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES, get_t_pose, pose_joints
from toolkit.datasets.character import Character, sum_joint_weights
from toolkit.datasets.people.poses import BodyProportions
from toolkit.pipeline.preprocess.observation import MATERIAL_OF_LAYER, Layer, Limb, Material

_LIMB_OF_BONE = {
    "Head": Limb.HEAD,
    **dict.fromkeys(("LeftArm", "LeftForeArm"), Limb.LEFT_ARM),
    **dict.fromkeys(("RightArm", "RightForeArm"), Limb.RIGHT_ARM),
    **{name: Limb.LEFT_HAND for name in JOINT_NAMES if name.startswith("LeftHand")},
    **{name: Limb.RIGHT_HAND for name in JOINT_NAMES if name.startswith("RightHand")},
    **dict.fromkeys(("LeftUpLeg", "LeftLeg", "LeftFoot", "LeftToeBase"), Limb.LEFT_LEG),
    **dict.fromkeys(("RightUpLeg", "RightLeg", "RightFoot", "RightToeBase"), Limb.RIGHT_LEG),
}
LIMB_OF_JOINT = np.array([_LIMB_OF_BONE.get(name, Limb.TORSO) for name in JOINT_NAMES])
ARMS = np.flatnonzero(np.isin(LIMB_OF_JOINT, (Limb.LEFT_ARM, Limb.RIGHT_ARM, Limb.LEFT_HAND, Limb.RIGHT_HAND)))
HANDS = np.flatnonzero(np.isin(LIMB_OF_JOINT, (Limb.LEFT_HAND, Limb.RIGHT_HAND)))


class Fabric(Enum):
    """Meshes of one fabric get the same colour and pattern."""

    SKIN = auto()
    EYES = auto()
    HAIR = auto()
    HAT = auto()
    SHIRT = auto()
    JACKET = auto()
    TROUSERS = auto()
    SKIRT = auto()
    SHOES = auto()
    BAG = auto()
    FRAME = auto()  # glasses, and the tubes of a seat
    PHOTOGRAPHIC = auto()  # keeps its own texture, which has shading baked in


@dataclass(frozen=True)
class LabelledMesh:
    mesh: Mesh
    layer: Layer
    fabric: Fabric
    alternatives: tuple[Layer, ...] = ()  # other layers that any point of the mesh may be, where the asset does not say
    normal_map: np.ndarray | None = None  # uint8 [H, W, 3], in tangent space, over the mesh's uvs

    @property
    def material(self) -> Material:
        return Material(MATERIAL_OF_LAYER[self.layer])


@dataclass(frozen=True)
class Skirt:
    """Cloth that hangs around both legs, and is draped for each pose. Heights are those of the rest pose."""

    fabric: Fabric
    top_y: float
    hem_y: float
    flare: float  # metres outwards per metre down
    flare_exponent: float  # below 1 a ball gown, above 1 a mermaid gown
    opening_radians: float  # half the gap at the front of a coat
    fold_depth: float  # relative to the radius
    seed: int

    @property
    def layer(self) -> Layer:
        return Layer.COAT_TAIL if self.fabric is Fabric.JACKET else Layer.SKIRT


@dataclass(frozen=True)
class Person:
    """In the rest pose, soles on y = 0."""

    pieces: tuple[LabelledMesh, ...]
    joint_to_world: np.ndarray  # [52, 4, 4]
    stature: float  # metres, without shoes and hair
    feminine: bool
    skirt: Skirt | None = None
    eye: np.ndarray | None = None  # [3], the left eye's centre, where the face's texture lacks eyebrows
    shape: np.ndarray | None = None  # [16], the body model's coefficients, for an Anny body
    heel_degrees: float = 0.0  # the pitch that high heels give the feet

    @cached_property
    def character(self) -> Character:
        """One part for each piece; the skirt is not among them."""
        return Character(tuple(piece.mesh for piece in self.pieces), self.joint_to_world)

    @cached_property
    def proportions(self) -> BodyProportions:
        joints = pose_joints(self.joint_to_world, get_t_pose())[:, :3, 3]
        trunk = np.concatenate([part.positions[sum_joint_weights(part, ARMS) < 0.1] for part in self.character.parts])
        height = trunk[:, 1] - joints[JOINT_INDEX["LeftUpLeg"], 1]
        half_width = trunk[abs(height) < 0.08, 0].max() + (0.15 * self.skirt.flare if self.skirt else 0)
        return BodyProportions(joints, float(half_width), float(trunk[(height > 0) & (height < 0.3), 2].max()))
