"""Each rig's joints: their order, names and parents.

A role identifies a joint across rigs. Roles are the native joint names, plus the few joints that only
other rigs have.
"""

from dataclasses import dataclass

import numpy as np

from exporters.asset import Skeleton
from toolkit.body.skeleton import BODY_JOINT_COUNT, FINGERS, JOINT_NAMES, PARENTS, SIDES
from toolkit.errors import ToolkitError

ROOT = "Root"
BODY_ROLES = JOINT_NAMES[:BODY_JOINT_COUNT]
FINGER_ROLES = JOINT_NAMES[BODY_JOINT_COUNT:]
FACE_ROLES = ("Jaw", "LeftEye", "RightEye")
# SMPL has one joint at the knuckles, which moves four fingers together.
KNUCKLE_ROLES = ("LeftKnuckles", "RightKnuckles")

PARENT_ROLES = {
    **{name: JOINT_NAMES[parent] for name, parent in zip(JOINT_NAMES[1:], PARENTS[1:], strict=True)},
    **{f"{side}Knuckles": f"{side}Hand" for side in SIDES},
    **dict.fromkeys(FACE_ROLES, "Head"),
    "Hips": ROOT,
}
# The native joint that substitutes for each joint that the native rig lacks.
NATIVE_SUBSTITUTES = {
    **{f"{side}Knuckles": f"{side}HandMiddle1" for side in SIDES},
    **dict.fromkeys(FACE_ROLES, "Head"),
}

_SMPL_AND_UNREAL_NAMES = {
    "Hips": ("pelvis", "pelvis"),
    "Spine": ("spine1", "spine_01"),
    "Spine1": ("spine2", "spine_02"),
    "Spine2": ("spine3", "spine_03"),
    "Neck": ("neck", "neck_01"),
    "Head": ("head", "head"),
    **{
        side + role: (f"{side.lower()}_{smpl}", f"{unreal}_{side[0].lower()}")
        for side in SIDES
        for role, smpl, unreal in (
            ("UpLeg", "hip", "thigh"),
            ("Leg", "knee", "calf"),
            ("Foot", "ankle", "foot"),
            ("ToeBase", "foot", "ball"),
            ("Shoulder", "collar", "clavicle"),
            ("Arm", "shoulder", "upperarm"),
            ("ForeArm", "elbow", "lowerarm"),
            ("Hand", "wrist", "hand"),
            *((f"Hand{f}{n}", f"{f.lower()}{n}", f"{f.lower()}_0{n}") for f in FINGERS for n in (1, 2, 3)),
        )
    },
}
SMPL_NAMES = {
    **{role: smpl for role, (smpl, _) in _SMPL_AND_UNREAL_NAMES.items()},
    **dict(zip(KNUCKLE_ROLES, ("left_hand", "right_hand"), strict=True)),
    **dict(zip(FACE_ROLES, ("jaw", "left_eye_smplhf", "right_eye_smplhf"), strict=True)),
}
_UNREAL_NAMES = {ROOT: "root", **{role: unreal for role, (_, unreal) in _SMPL_AND_UNREAL_NAMES.items()}}
_MIXAMO_NAMES = {role: role for role in JOINT_NAMES}


@dataclass(frozen=True)
class Rig:
    name: str
    roles: tuple[str, ...]
    joint_names: tuple[str, ...]

    @property
    def parents(self) -> np.ndarray:
        parent_roles = (PARENT_ROLES.get(role) for role in self.roles)
        return np.array([self.roles.index(role) if role in self.roles else -1 for role in parent_roles])

    def find_target_joint(self, role: str) -> int:
        """Return the joint that takes the weights of `role`: itself, the knuckle joint, or its nearest ancestor."""
        if role in FINGER_ROLES and "Thumb" not in role and KNUCKLE_ROLES[0] in self.roles:
            role = KNUCKLE_ROLES[role.startswith("Right")]
        while role not in self.roles:
            role = PARENT_ROLES.get(role, "Hips")
        return self.roles.index(role)


def _create_rig(name: str, roles: tuple[str, ...], names: dict[str, str]) -> Rig:
    return Rig(name, roles, tuple(names[role] for role in roles))


RIGS = {
    rig.name: rig
    for rig in (
        _create_rig("mixamo", JOINT_NAMES, _MIXAMO_NAMES),
        _create_rig("smpl", BODY_ROLES + KNUCKLE_ROLES, SMPL_NAMES),
        _create_rig("smplh", JOINT_NAMES, SMPL_NAMES),
        _create_rig("smplx", BODY_ROLES + FACE_ROLES + FINGER_ROLES, SMPL_NAMES),
        _create_rig("unreal", (ROOT, *JOINT_NAMES), _UNREAL_NAMES),
    )
}
# Engines treat fingers as optional, so an avatar on SMPL's joints still converts to these.
FINGERLESS_RIGS = {
    "mixamo": _create_rig("mixamo", BODY_ROLES, _MIXAMO_NAMES),
    "unreal": _create_rig("unreal", (ROOT, *BODY_ROLES), _UNREAL_NAMES),
}


def recognise_rig(skeleton: Skeleton) -> Rig:
    """Return the rig whose joint names the skeleton has, in any order. Raises ToolkitError if there is none.

    The skeleton may have extra joints below the rig's, such as those of `--rig full`.
    """
    for rig in sorted((*RIGS.values(), *FINGERLESS_RIGS.values()), key=lambda rig: -len(rig.roles)):
        is_extra = ~np.isin(skeleton.names, rig.joint_names)
        has_parent = skeleton.parents >= 0
        if (
            set(skeleton.names).intersection(RIGS[rig.name].joint_names) == set(rig.joint_names)
            and has_parent[is_extra].all()
            and not is_extra[skeleton.parents[has_parent & ~is_extra]].any()
        ):
            return rig
    raise ToolkitError(
        f"this skeleton's {len(skeleton.names)} joints are not those of a rig that the toolkit builds "
        f"({', '.join(RIGS)})"
    )
