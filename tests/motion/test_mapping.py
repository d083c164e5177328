"""Joint mapping on hierarchies that differ from the native tree."""

import numpy as np
import pytest

from toolkit.body.model import get_mean_joints
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.motion.mapping import map_joints

# A rig is a list of chains, separated by ";". A chain starts with an earlier joint, and "{}" is the side. A joint is
# NAME=ROLE, or NAME@ROLE for an extra joint 3 cm above that role's.
RIGS = {
    "biped": (
        "Bip01@Hips Pelvis=Hips Spine=Spine Spine1=Spine1 Spine2=Spine2 Neck=Neck Head=Head HeadNub@Head;"
        "Spine {}_Thigh=UpLeg {}_Calf=Leg {}_Foot=Foot {}_Toe0=ToeBase;"
        "Neck {}_Clavicle=Shoulder {}_UpperArm=Arm {}_Forearm=ForeArm {}_Hand=Hand"
    ),
    "rigify-deform-bones": (
        "rig@Hips DEF-spine=Hips DEF-spine.001=Spine DEF-spine.002=Spine1 DEF-spine.003=Spine2 DEF-spine.004=Neck "
        "DEF-spine.005@Neck DEF-spine.006=Head; rig head@Head; rig DEF-shoulder.{}=Shoulder;"
        "rig DEF-thigh.{}=UpLeg DEF-thigh.{}.001@Leg DEF-shin.{}=Leg DEF-foot.{}=Foot DEF-toe.{}=ToeBase;"
        "rig DEF-upper_arm.{}=Arm DEF-upper_arm.{}.001@ForeArm DEF-forearm.{}=ForeArm DEF-hand.{}=Hand"
    ),
    "rigify-metarig": (
        "spine=Hips spine.001=Spine spine.002=Spine1 spine.003=Spine2 spine.004=Neck spine.005@Neck spine.006=Head "
        "face@Head forehead.{}@Head; spine thigh.{}=UpLeg shin.{}=Leg foot.{}=Foot heel.02.{}@Foot;"
        "foot.{} toe.{}=ToeBase; spine.003 shoulder.{}=Shoulder upper_arm.{}=Arm forearm.{}=ForeArm hand.{}=Hand"
    ),
    "makehuman": (
        "root=Hips spine03=Spine spine02=Spine1 spine01=Spine2 neck01=Neck head=Head;"
        "root pelvis.{}@UpLeg __upperleg01.{}@UpLeg upperleg01.{}=UpLeg "
        "upperleg02.{}@Leg lowerleg01.{}=Leg lowerleg02.{}@Foot foot.{}=Foot;"
        "spine01 clavicle.{}@Shoulder shoulder01.{}=Shoulder upperarm01.{}=Arm upperarm02.{}@ForeArm "
        "lowerarm01.{}=ForeArm lowerarm02.{}@Hand wrist.{}=Hand"
    ),
    "unreal-5": (
        "root@Hips pelvis=Hips spine_01=Spine spine_02=Spine1 spine_05=Spine2 neck_01=Neck neck_02@Neck head=Head;"
        "pelvis thigh_{}=UpLeg calf_{}=Leg foot_{}=Foot ankle_fwd_{}@Foot; foot_{} ball_{}=ToeBase;"
        "spine_05 clavicle_{}=Shoulder upperarm_{}=Arm lowerarm_{}=ForeArm hand_{}=Hand wrist_inner_{}@Hand;"
        "lowerarm_{} lowerarm_twist_01_{}@Hand; root ik_hand_{}@Hand; root ik_foot_{}@Foot"
    ),
}


def build_rig(description, prefix=""):
    """Return names, parents, positions and the expected joint index by role."""
    names, parents, positions, expected = [], [], [], {}
    for side in ("Left", "Right"):
        for chain in description.replace("{}", side[0]).split(";"):
            parent = -1
            for entry in chain.split():
                name, _, part = entry.replace("@", "=").partition("=")
                if prefix + name not in names:
                    role = part if part in JOINT_INDEX else side + part
                    if "=" in entry:
                        expected[role] = len(names)
                    names.append(prefix + name)
                    parents.append(parent)
                    positions.append(get_mean_joints()[JOINT_INDEX[role]] + (0, 0.03 * ("@" in entry), 0))
                parent = names.index(prefix + name)
    return names, parents, np.array(positions), expected


@pytest.mark.parametrize(
    ("rig", "prefix"), [*((rig, "") for rig in RIGS), ("unreal-5", "Chandler_"), ("biped", "Armature|Bip01 ")]
)
def test_every_role_maps_to_its_joint(rig, prefix):
    *skeleton, expected = build_rig(RIGS[rig], prefix)
    joint_map = map_joints(*skeleton)
    assert expected.items() <= (joint_map.rotation_sources | joint_map.position_sources).items()


@pytest.mark.parametrize("has_metacarpal", [False, True])
@pytest.mark.parametrize("tip_count", [0, 1, 3])
def test_finger_starts_at_the_knuckle(has_metacarpal, tip_count):
    names, parents, positions, expected = build_rig(RIGS["unreal-5"])
    wrist = expected["LeftHand"]
    distances = [0.03] * has_metacarpal + [0.09, 0.13, 0.155] + [0.18, 0.205, 0.23][:tip_count]
    first = len(names)
    names += [f"index_{number}_L" for number in range(len(distances))]
    parents += [wrist, *range(first, len(names) - 1)]
    positions = np.vstack([positions, positions[wrist] + np.outer(distances, (1, 0, 0))])
    assert map_joints(names, parents, positions).position_sources["LeftHandIndex1"] == first + has_metacarpal
