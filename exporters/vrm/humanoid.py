"""VRM's humanoid bones, and the T-pose that it requires, for the mixamo rig."""

import numpy as np

from exporters.asset import AssetError, Skeleton
from exporters.clips import local_to_world
from exporters.skinning import get_local_bind_transforms
from exporters.vectors import normalise_vectors

MIN_ARM_COSINE = 0.9  # between an arm and the X axis, in the T-pose
_FINGER_SEGMENTS = ("Proximal", "Intermediate", "Distal")
_FINGERS = {"Index": "Index", "Middle": "Middle", "Ring": "Ring", "Little": "Pinky"}


def _mirror_bones(bones: dict[str, str]) -> dict[str, str]:
    return {side.lower() + bone: side + joint for side in ("Left", "Right") for bone, joint in bones.items()}


# Joint names, by VRM's bone names.
REQUIRED_BONES = {"hips": "Hips", "spine": "Spine", "head": "Head"} | _mirror_bones(
    {"UpperArm": "Arm", "LowerArm": "ForeArm", "Hand": "Hand", "UpperLeg": "UpLeg", "LowerLeg": "Leg", "Foot": "Foot"}
)
OPTIONAL_BONES = {"chest": "Spine1", "upperChest": "Spine2", "neck": "Neck", "jaw": "Jaw"} | _mirror_bones(
    {"Shoulder": "Shoulder", "Toes": "ToeBase", "Eye": "Eye"}
    | {f"Thumb{name}": f"HandThumb{index}" for index, name in enumerate(("Metacarpal", "Proximal", "Distal"), 1)}
    | {
        bone + segment: f"Hand{joint}{index}"
        for bone, joint in _FINGERS.items()
        for index, segment in enumerate(_FINGER_SEGMENTS, 1)
    }
)


def map_bones(skeleton: Skeleton | None) -> dict[str, int]:
    """Return joint indices by VRM bone name. Raises AssetError if a required joint is missing."""
    names = () if skeleton is None else skeleton.names
    if missing := [joint for joint in REQUIRED_BONES.values() if joint not in names]:
        raise AssetError(f"VRM needs the mixamo skeleton, but there is no joint {missing[0]}")
    return {bone: names.index(joint) for bone, joint in (REQUIRED_BONES | OPTIONAL_BONES).items() if joint in names}


def compute_t_pose(skeleton: Skeleton, bones: dict[str, int]) -> np.ndarray:
    """Return local transforms [J, 4, 4] of the T-pose, in which the humanoid joints have the world's axes.

    The feet stay at their bind height. Raises AssetError if the joints have another tool's axes.
    """
    local = get_local_bind_transforms(skeleton)
    local[list(bones.values()), :3, :3] = np.eye(3)
    positions = local_to_world(local, skeleton.parents)[:, :3, 3]
    if normalise_vectors(positions[bones["leftHand"]] - positions[bones["leftUpperArm"]])[0] < MIN_ARM_COSINE:
        raise AssetError("the skeleton has mixamo names but another tool's joint axes; export the file that was built")
    feet = [bones["leftFoot"], bones["rightFoot"]]
    local[0, 1, 3] += skeleton.joint_to_world[feet, 1, 3].min() - positions[feet, 1].min()
    return local
