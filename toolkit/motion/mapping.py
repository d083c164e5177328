"""Maps a source skeleton's joints to the native ones.

Names identify the hands and feet. The hierarchy then gives each limb's chain, the pelvis and the chest. Within a chain,
names identify the joints again (one rig's "shoulder" is another's "arm"), or bone lengths do if the names say nothing.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from toolkit.body.skeleton import SIDES
from toolkit.motion.hierarchy import Hierarchy


@dataclass(frozen=True)
class _Limb:
    roles: tuple[str, str, str]  # upper, middle and end
    upper_patterns: tuple[str, ...]  # in order of priority
    middle_patterns: tuple[str, ...]
    end_pattern: str


_ARM = _Limb(
    ("Arm", "ForeArm", "Hand"),
    ("up(per)?arm|humerus|shldr", "arm", "shoulder"),
    ("(fore|lo|low|lower)arm|elbow|radius",),
    "hand|wrist",
)
_LEG = _Limb(
    ("UpLeg", "Leg", "Foot"),
    ("up(per)?leg|thigh|femur", "leg", "hip"),
    ("(lo|low|lower)leg|knee|shin|calf|tibia", "(?<!up)(?<!upper)leg"),
    "foot|ankle",
)
_FINGER_PATTERNS = {"Thumb": "thumb", "Index": "index", "Middle": "mid", "Ring": "ring", "Pinky": "pink|little|small"}
_TYPICAL_LIMB_RATIO = 1.1  # upper bone length over lower
_MAX_LIMB_RATIO = 3.5  # longer bone length over shorter
_MIN_LIMB_FRACTION = 0.65  # of its chain, which may start with a clavicle or a hip bone
_SHORTFALL_WEIGHT = 2
_STRAIGHTNESS_WEIGHT = 10
_MAX_LIMB_JOINTS = 12
_MIN_BONE_LENGTH = 1e-6  # file units
# In trunk lengths, from the hip joints to the shoulder joints:
_SPINE_MIDPOINTS = {"Spine": 0.42, "Spine1": 0.67}  # of the native bones
_MIN_SPINE_BONE_LENGTH = 0.05


@dataclass(frozen=True)
class JointMap:
    """Source joint indices by native joint name. With twist bones, a limb's two sources differ."""

    position_sources: dict[str, int]  # a finger may have a fourth joint, its tip
    rotation_sources: dict[str, int]
    trunk_bones: dict[str, tuple[int, int]]  # start and end of the source bone, from Hips to Neck
    has_pelvis_bone: bool  # False if the pelvis's child in the spine coincides with it, as in CMU's skeleton


def map_joints(names: list[str], parents: list[int], positions: np.ndarray) -> JointMap:
    """Map a humanoid skeleton, given `positions` [J, 3] from any frame. Raises ValueError naming the missing joints."""
    tree = Hierarchy(names, parents, positions)
    ends = {side + limb.roles[2]: tree.find_joint(limb.end_pattern, side) for limb in (_ARM, _LEG) for side in SIDES}
    position_sources = {role: joint for role, joint in ends.items() if joint is not None}
    if missing := [role for role in ends if role not in position_sources]:
        examples = ", ".join(name[:30] for name in list(filter(None, names))[:6])
        raise ValueError(f"its skeleton has no joint named like {', '.join(missing)}; its first joints are {examples}")

    rotation_sources = position_sources.copy()
    pelvis = tree.find_common_ancestor(position_sources["LeftFoot"], position_sources["RightFoot"])
    chest = tree.find_common_ancestor(position_sources["LeftHand"], position_sources["RightHand"])
    for side in SIDES:
        for base, limb in ((pelvis, _LEG), (chest, _ARM)):
            upper, middle, end = (side + role for role in limb.roles)
            chain = tree.get_chain(base, position_sources[end])
            pair = _find_limb_by_names(tree, chain, limb) or _find_limb_by_lengths(tree, chain)
            if pair is None:
                raise ValueError(f"its skeleton has no joints for {upper} and {middle} above {end}")
            position_sources[upper], position_sources[middle] = pair
            rotation_sources[upper] = tree.parents[position_sources[middle]]
            rotation_sources[middle] = tree.parents[position_sources[end]]
        if (clavicle := tree.parents[position_sources[f"{side}Arm"]]) != chest:
            rotation_sources[f"{side}Shoulder"] = clavicle
        if (toe := _find_toe(tree, position_sources[f"{side}Foot"])) is not None:
            position_sources[f"{side}ToeBase"] = rotation_sources[f"{side}ToeBase"] = toe
        fingers = _find_fingers(tree, position_sources[f"{side}Hand"])
        position_sources |= {f"{side}Hand{role}": joint for role, joint in fingers.items()}

    # 3ds Max's Biped parents the thighs to the first spine joint, and the clavicles to the neck.
    if "spine" in tree.keys[pelvis]:
        pelvis = [pelvis, *tree.filter_joints(tree.paths[pelvis][-2:], "pelvis|hip")][-1]
    if "neck" in tree.keys[chest]:
        chest = tree.paths[chest][-2:][0]
    head = _find_head(tree, chest)
    if head is not None:
        position_sources["Head"] = rotation_sources["Head"] = head
    hips, shoulders = ([position_sources[side + role] for side in SIDES] for role in ("UpLeg", "Arm"))
    trunk, trunk_bones, has_pelvis_bone = _map_trunk(tree, pelvis, chest, head, hips, shoulders)
    return JointMap(position_sources, rotation_sources | trunk, trunk_bones, has_pelvis_bone)


def _map_trunk(
    tree: Hierarchy, pelvis: int, chest: int, head: int | None, hips: list[int], shoulders: list[int]
) -> tuple[dict[str, int], dict[str, tuple[int, int]], bool]:
    """Return the rotation sources from Hips to Neck, and `JointMap.trunk_bones` and `has_pelvis_bone`."""
    distances = np.linalg.norm(tree.positions - tree.positions[hips].mean(axis=0), axis=1)
    trunk_length = np.linalg.norm(np.subtract(*tree.positions[[shoulders, hips], :].mean(axis=1)))
    spine = [pelvis, *tree.get_chain(tree.find_common_ancestor(pelvis, chest), chest)]
    neck = [] if head is None else tree.get_chain(tree.find_common_ancestor(chest, head), head)
    trunk = {"Hips": pelvis, "Spine2": chest}
    for role, height in _SPINE_MIDPOINTS.items():
        trunk[role] = [pelvis, *(joint for joint in spine if distances[joint] <= height * trunk_length)][-1]
    if len(neck) > 1:
        trunk["Neck"] = neck[(len(neck) - 2) // 2]
    chain = spine + neck
    trunk_bones = {}
    for role, joint in trunk.items():
        for end_joint in chain[chain.index(joint) + 1 :] if joint in chain else ():
            if tree.measure_length(joint, end_joint) > _MIN_SPINE_BONE_LENGTH * trunk_length:
                trunk_bones[role] = joint, end_joint
                break
    has_pelvis_bone = pelvis not in tree.paths[chest] or "Hips" not in trunk_bones or trunk_bones["Hips"][1] == chain[1]
    return trunk, trunk_bones, has_pelvis_bone


def _find_limb_by_names(tree: Hierarchy, chain: list[int], limb: _Limb) -> tuple[int, int] | None:
    """Return the upper and middle joints of `chain`, if its names identify two bones of plausible lengths."""
    for middle_pattern, upper_pattern in itertools.product(limb.middle_patterns, limb.upper_patterns):
        for middle in tree.filter_joints(chain[:-1], middle_pattern)[:1]:
            for upper in tree.filter_joints(chain[: chain.index(middle)], upper_pattern)[:1]:
                shorter, longer = sorted([tree.measure_length(upper, middle), tree.measure_length(middle, chain[-1])])
                if longer < _MAX_LIMB_RATIO * shorter:
                    return upper, middle
    return None


def _find_limb_by_lengths(tree: Hierarchy, chain: list[int]) -> tuple[int, int] | None:
    """Return the two joints that split the end of `chain` into two long, straight bones of similar length."""
    chain = chain[-_MAX_LIMB_JOINTS:]
    costs = {}
    for upper, middle in itertools.combinations(range(len(chain) - 1), 2):
        first = tree.measure_length(*chain[upper : middle + 1])
        second = tree.measure_length(*chain[middle:])
        if max(first, second) < _MAX_LIMB_RATIO * min(first, second):
            straightness = tree.measure_length(chain[upper], chain[middle], chain[-1]) / (first + second)
            shortfall = max(0, _MIN_LIMB_FRACTION - (first + second) / tree.measure_length(*chain))
            imbalance = abs(np.log(first / second / _TYPICAL_LIMB_RATIO))
            # Of two coincident joints, the later one is the limb's.
            cost = imbalance + _SHORTFALL_WEIGHT * shortfall - _STRAIGHTNESS_WEIGHT * straightness
            costs[chain[upper], chain[middle]] = cost - 1e-6 * upper
    return min(costs, key=costs.__getitem__, default=None)


def _find_head(tree: Hierarchy, chest: int) -> int | None:
    """Return the joint named "head" or, without one, the last joint of the neck."""
    central = [joint for joint in tree.get_descendants(chest) if tree.sides[joint] is None]
    if named := tree.filter_joints(central, "head|skull"):
        return min(named, key=lambda joint: len(tree.paths[joint]))
    head = tree.find_joint("head", None)
    return tree.find_deepest(tree.filter_joints(central, "neck|spine")) if head is None else head


def _find_toe(tree: Hierarchy, ankle: int) -> int | None:
    joints = tree.filter_joints(tree.get_descendants(ankle), "^(?!.*(heel|ankle))")
    joints = [joint for joint in joints if tree.measure_length(ankle, joint) > _MIN_BONE_LENGTH]
    return next(iter(tree.filter_joints(joints, "toe|ball") + joints), None)


def _find_fingers(tree: Hierarchy, wrist: int) -> dict[str, int]:
    """Return joints by names such as Index1, for each finger that has all three."""
    fingers: dict[str, int] = {}
    hand = tree.get_descendants(wrist)
    # Some rigs number the fingers, from 0 or from 1: "finger21" is a joint of finger 2.
    first_number = bool(tree.filter_joints(hand, "finger5"))
    for number, (finger, pattern) in enumerate(_FINGER_PATTERNS.items(), start=first_number):
        named = tree.filter_joints(hand, pattern) or tree.filter_joints(hand, f"finger{number}")
        tip = tree.find_deepest(joint for joint in hand if not set(named).isdisjoint(tree.paths[joint]))
        if tip is None:
            continue
        chain = [joint for joint in tree.get_chain(wrist, tip) if not set(named).isdisjoint(tree.paths[joint])]
        chain = [joint for joint in chain if not tree.names[joint].startswith("__")]
        chain[1:] = [
            end for start, end in itertools.pairwise(chain) if tree.measure_length(start, end) > _MIN_BONE_LENGTH
        ]
        # A metacarpal starts near the wrist and is the longest bone. The thumb's is its first joint.
        if finger != "Thumb" and len(chain) > 3:
            chain = chain[tree.measure_length(wrist, chain[0]) < tree.measure_length(*chain[:2]) :]
        if len(chain) >= 3 and tree.names[chain[2]]:
            fingers |= {f"{finger}{index}": joint for index, joint in enumerate(chain[:4], start=1)}
    return fingers
