"""The preprocess stage's output. Left and right are the person's own."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from toolkit.body.skeleton import BODY_JOINT_COUNT, MIRRORED_JOINT_INDICES, find_mirror_indices


class Material(IntEnum):
    BACKGROUND = 0
    HAIR = 1  # hats, hoods and headscarves too; a beard is skin
    SKIN = 2  # the face, with its eyes and glasses, and bare limbs
    TOP = 3  # cloth on the torso and arms
    TROUSERS = 4  # cloth that wraps each leg by itself
    SKIRT = 5  # cloth around both legs: a skirt from its waistband, a dress or long coat from the waist down
    SHOES = 6
    CARRIED = 7  # bags and other held objects


class Layer(IntEnum):
    """The values are the estimator's output channels."""

    OBJECT = 0  # anything that is not the person: a bag, a seat, a bystander or the background
    SKIN = 1
    HAIR = 2
    BEARD = 3
    HAT = 4
    HEAD_COVERING = 5  # a headscarf, or a hood worn up
    GLASSES = 6
    INNER_TOP = 7  # a shirt, a sweater or the bodice of a dress
    OUTER_TOP = 8  # a jacket, a scarf, or a coat above the waist
    COAT_TAIL = 9  # a long coat below the waist
    TROUSERS = 10
    SKIRT = 11  # also a dress below the waist
    SHOES = 12


_LAYERS_OF_MATERIAL = {
    Material.CARRIED: (Layer.OBJECT,),
    Material.SKIN: (Layer.SKIN, Layer.BEARD, Layer.GLASSES),
    Material.HAIR: (Layer.HAIR, Layer.HAT, Layer.HEAD_COVERING),
    Material.TOP: (Layer.INNER_TOP, Layer.OUTER_TOP),
    Material.TROUSERS: (Layer.TROUSERS,),
    Material.SKIRT: (Layer.SKIRT, Layer.COAT_TAIL),
    Material.SHOES: (Layer.SHOES,),
}
MATERIAL_OF_LAYER = np.array(
    [material for layer in Layer for material, layers in _LAYERS_OF_MATERIAL.items() if layer in layers], np.uint8
)


class Limb(IntEnum):
    BACKGROUND = 0  # carried objects too
    HEAD = 1  # with all its hair
    TORSO = 2  # with the neck, the pelvis and any skirt
    LEFT_ARM = 3
    RIGHT_ARM = 4
    LEFT_HAND = 5
    RIGHT_HAND = 6
    LEFT_LEG = 7
    RIGHT_LEG = 8


MIRRORED_LIMB_LABELS = find_mirror_indices(list(Limb.__members__)).astype(np.uint8)


@dataclass(frozen=True)
class Landmarks:
    """MediaPipe's points, in pixels of their image. The top left pixel's centre is at (0.5, 0.5)."""

    body: np.ndarray  # [33, 2]
    visibility: np.ndarray  # [33], 0..1
    body_metres: np.ndarray  # [33, 3], about the hips; x right, y down, z away from the camera
    face: np.ndarray | None = None  # [468, 3]; z is in pixels too, away from the camera
    left_hand: np.ndarray | None = None  # [21, 3], like the face
    right_hand: np.ndarray | None = None


_FLIP = np.array([-1.0, 1, 1])
_MIRRORED_JOINTS = MIRRORED_JOINT_INDICES[:BODY_JOINT_COUNT]


@dataclass(frozen=True)
class JointEstimate:
    """In a camera frame whose z axis points at the person: x right, y down, z away. Batches add leading axes."""

    positions: np.ndarray  # [22, 3], metres for a person of 1.7 m, from the midpoint of the two UpLeg joints
    sigmas: np.ndarray  # [22, 3], the positions' predicted root-mean-square error
    rotations: np.ndarray  # [22, 3, 3], from each joint's T-pose-aligned frame to the camera's
    up: np.ndarray  # [3], gravity's opposite

    def mirror_joints(self) -> "JointEstimate":
        return JointEstimate(
            self.positions[..., _MIRRORED_JOINTS, :] * _FLIP,
            self.sigmas[..., _MIRRORED_JOINTS, :],
            self.rotations[..., _MIRRORED_JOINTS, :, :] * np.outer(_FLIP, _FLIP),
            self.up * _FLIP,
        )


@dataclass(frozen=True)
class Observation:
    """One person, in a working image: the upright photo cropped around them and scaled."""

    colour: np.ndarray  # uint8 [H, W, 3], sRGB; edge pixels hold the person's colour, free of the background's
    matte: np.ndarray  # float32 [H, W], 0..1
    layer: np.ndarray  # uint8 [H, W] of Layer; OBJECT where matte < 0.5
    limb: np.ndarray  # uint8 [H, W] of Limb
    landmarks: Landmarks
    photo_size: tuple[int, int]  # width and height of the whole upright photo
    crop_origin_xy: tuple[float, float]  # working pixel = (photo pixel - crop_origin_xy) * crop_scale
    crop_scale: float
    photo_focal_px: float | None = None  # from EXIF, in photo pixels
    warnings: tuple[str, ...] = ()
    is_partial: bool = False  # the photo ends above the feet

    @property
    def photo_box(self) -> tuple[int, int, int, int]:
        """The working image's left, top, right and bottom, in photo pixels."""
        left, top = map(round, self.crop_origin_xy)
        height, width = (round(size / self.crop_scale) for size in self.matte.shape)
        return left, top, left + width, top + height

    @cached_property
    def material(self) -> np.ndarray:
        """uint8 [H, W] of Material; background exactly where matte < 0.5."""
        return MATERIAL_OF_LAYER[self.layer] * (self.matte >= 0.5)
