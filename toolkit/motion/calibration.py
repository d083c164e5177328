"""Converts a capture's joint axes to the native ones, which are the world's in the T-pose.

An upright rest pose defines each joint's neutral orientation. Many files have none, because their bones collapse onto
one axis at zero rotation. Each joint's neutral orientation is then estimated from its bone and from the motion.
"""

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.model import get_mean_joints
from toolkit.body.skeleton import FINGERS, JOINT_INDEX, JOINT_NAMES, PARENTS, SIDES
from toolkit.geometry.rotations import (
    LEFT,
    UP,
    average_rotations,
    build_basis,
    compute_angle_degrees,
    compute_swing,
    find_nearest_axis,
    rotate_vectors,
    snap_to_axes,
)
from toolkit.motion.capture import Capture
from toolkit.motion.mapping import JointMap, map_joints
from toolkit.motion.motion import Motion, normalise_motion

# For each limb bone: its limb's three joints, and the axis about which the left limb's middle joint flexes.
_LEG = ("UpLeg", "Leg", "Foot"), LEFT
_ARM = ("Arm", "ForeArm", "Hand"), -UP
_LIMBS = {"UpLeg": _LEG, "Leg": _LEG, "Arm": _ARM, "ForeArm": _ARM}
_MIN_FLEXION_SINE = np.sin(np.radians(20))  # a straighter limb does not determine its hinge axis
_SNAP_DEGREES = 30  # rigs without a rest pose align their axes with the bones, so a smaller offset is posture
_MAX_TWIST_ERROR_DEGREES = 40
_BODY_SNAP_DEGREES = 15


def calibrate_capture(capture: Capture) -> Motion:
    """Retarget `capture` to the native skeleton. Raises ValueError if its skeleton is not humanoid."""
    joint_map = map_joints(capture.joint_names, capture.parents, capture.joint_to_world[-1, :, :3, 3])
    calibrator = _Calibrator(capture, joint_map)
    unknown = np.full((len(capture.joint_to_world), 3), np.nan)
    positions = np.stack([calibrator.positions.get(name, unknown) for name in JOINT_NAMES], axis=1)
    up_axis = capture.up_axis
    if up_axis is None and calibrator.body_axes is not None:
        up_axis = find_nearest_axis(calibrator.body_axes[:, 1])
    return normalise_motion(capture.name, capture.frames_per_second, calibrator.compute_rotations(), positions, up_axis)


class _Calibrator:
    """The dictionaries are keyed by native joint name."""

    def __init__(self, capture: Capture, joint_map: JointMap) -> None:
        self.positions, self.axes = _select_joints(capture.joint_to_world, joint_map)
        self.trunk_bones = {
            role: capture.joint_to_world[:, end, :3, 3] - capture.joint_to_world[:, start, :3, 3]
            for role, (start, end) in joint_map.trunk_bones.items()
        }
        self.has_pelvis_bone = joint_map.has_pelvis_bone
        self.neutral: dict[str, np.ndarray] = {}  # the native axes in the rest pose
        self.body_axes: np.ndarray | None = None  # left, up and forward in the rest pose; None without a rest pose
        for pose in (*capture.rest_poses, capture.default_pose):
            if pose is not None and self.body_axes is None:
                self.rest_positions, self.rest_axes = _select_joints(pose, joint_map)
                self.body_axes = _find_body_axes(self.rest_positions, strict=pose is capture.default_pose)

    def compute_rotations(self) -> np.ndarray:
        """Return the native joints' world rotations [F, 52, 3, 3], in the file's coordinate system."""
        rotations = np.empty((len(JOINT_NAMES), *self.axes["Hips"].shape))
        for joint, name in enumerate(JOINT_NAMES):
            side = next((side for side in SIDES if name.startswith(side)), "")
            part = name.removeprefix(side)
            parent = rotations[PARENTS[joint]]
            if name == "Hips":
                rotations[joint] = self._calibrate_pelvis()
            elif part in _LIMBS:
                rotations[joint] = self._calibrate_limb(side, part, parent)
            elif part == "Hand" and (hand := self._calibrate_hand(name)) is not None:
                rotations[joint] = hand
            elif name in self.axes:
                rotations[joint] = self._calibrate_joint(name, parent)
            elif not any(finger in name for finger in FINGERS):
                rotations[joint] = parent
                self.neutral[name] = self._get_parent_neutral(name)
            elif name.endswith("3") and f"{name[:-1]}4" not in self.positions:
                rotations[joint] = parent @ rotations[joint - 2].mT @ parent  # no tip: repeat the previous flexion
            else:
                rotations[joint] = self._aim_finger(name, parent)
        if not self.has_pelvis_bone:
            # The source's lumbar bone spans the native pelvis bone, so it gives the pelvis its pitch.
            native_axes = build_basis(LEFT, _get_native_bone("Hips", "Spine"))
            rotations[0] = build_basis(rotations[0, :, :, 0], self.trunk_bones["Hips"]) @ native_axes.T
        return rotations.swapaxes(0, 1)

    def _get_parent_neutral(self, name: str) -> np.ndarray:
        return self.neutral.get(JOINT_NAMES[PARENTS[JOINT_INDEX[name]]], np.eye(3))

    def _apply_neutral(self, name: str, neutral: np.ndarray) -> np.ndarray:
        self.neutral[name] = neutral
        return self.axes[name] @ (self.rest_axes[name].T @ neutral)

    def _fit_offset(self, name: str, estimates: np.ndarray, snap_degrees: float = 0) -> np.ndarray:
        """Return the source joint's rotations times the constant offset that best matches `estimates` [F, 3, 3]."""
        return self.axes[name] @ snap_to_axes(average_rotations(self.axes[name].mT @ estimates), snap_degrees)

    def _calibrate_pelvis(self) -> np.ndarray:
        if self.body_axes is not None:
            return self._apply_neutral("Hips", self.body_axes)
        left = self.positions["LeftUpLeg"] - self.positions["RightUpLeg"]
        trunk = _get_midpoint(self.positions, "Arm") - _get_midpoint(self.positions, "UpLeg")
        # The pelvis bone is short, so it only selects among the joint's axes; a bent spine does not affect it.
        up = normalise_vectors(trunk) + 2 * normalise_vectors(self.trunk_bones.get("Hips", trunk))
        return self._fit_offset("Hips", build_basis(left, up), _SNAP_DEGREES)

    def _calibrate_joint(self, name: str, parent: np.ndarray) -> np.ndarray:
        """For a joint whose neutral orientation is its parent's."""
        if self.body_axes is None:
            if name in self.trunk_bones:
                parent = compute_swing(parent[..., 1], self.trunk_bones[name]) @ parent
            is_oblique = name.endswith(("Shoulder", "Foot", "ToeBase"))
            return self._fit_offset(name, parent, 0 if is_oblique else _SNAP_DEGREES)
        neutral = self._get_parent_neutral(name)
        if name.endswith("Foot"):  # a foot follows its leg's abduction in the rest pose, but not its knee's flexion
            neutral = self.body_axes @ build_basis(self.body_axes.T @ neutral[:, 0] * (1, 1, 0), UP)
        return self._apply_neutral(name, neutral)

    def _calibrate_limb(self, side: str, part: str, parent: np.ndarray) -> np.ndarray:
        """Aim the bone along the source's. Its twist comes from the rest pose, or from the limb's hinge axis."""
        parts, hinge_axis = _LIMBS[part]
        name = side + part
        end = side + parts[parts.index(part) + 1]
        bone = self.positions[end] - self.positions[name]
        native_bone = _get_native_bone(name, end)
        if self.body_axes is not None:
            neutral = self._get_parent_neutral(name)
            rest_bone = self.rest_positions[end] - self.rest_positions[name]
            rotations = self._apply_neutral(name, compute_swing(neutral @ native_bone, rest_bone) @ neutral)
        else:
            rotations = self._fit_offset(name, compute_swing(parent @ native_bone, bone) @ parent)

        upper, lower = normalise_vectors(np.diff([self.positions[side + role] for role in parts], axis=0))
        hinges = np.cross(upper, lower)
        is_flexed = np.linalg.norm(hinges, axis=1) > _MIN_FLEXION_SINE
        if is_flexed.any() and (self.body_axes is None or part == parts[0]):
            axes = self.axes[name]
            sign = -1 if side == "Right" and "Arm" in part else 1
            local_hinge = rotate_vectors(axes[is_flexed].mT, hinges[is_flexed]).mean(axis=0)
            offset = build_basis(rotate_vectors(axes.mT, bone).mean(axis=0), local_hinge)
            offset = offset @ build_basis(native_bone, sign * hinge_axis).T
            if self.body_axes is None:
                rotations = axes @ offset
            elif compute_angle_degrees(axes[0] @ offset, rotations[0]) > _MAX_TWIST_ERROR_DEGREES:
                rotations = self._apply_neutral(name, self.rest_axes[name] @ offset)
        return compute_swing(rotations @ native_bone, bone) @ rotations

    def _calibrate_hand(self, name: str) -> np.ndarray | None:
        """Orient the hand by its knuckles. Returns None if there are fewer than three."""
        knuckles = [f"{name}{finger}1" for finger in ("Index", "Middle", "Ring", "Pinky")]
        knuckles = [knuckle for knuckle in knuckles if knuckle in self.positions]
        if len(knuckles) < 3:
            return None
        source_bones = np.stack([self.positions[knuckle] - self.positions[name] for knuckle in knuckles])
        native_bones = np.stack([_get_native_bone(name, knuckle) for knuckle in knuckles])
        source, native = (
            build_basis(bones.mean(axis=0), bones[0] - bones[-1]) for bones in (source_bones, native_bones)
        )
        return self._fit_offset(name, source @ native.T)

    def _aim_finger(self, name: str, parent: np.ndarray) -> np.ndarray:
        end = f"{name[:-1]}{int(name[-1]) + 1}"
        if end not in self.positions:
            return parent
        start = JOINT_INDEX[name] - name.endswith("3")  # there are no native tips: the last bone continues the second
        native_bone = _get_native_bone(*JOINT_NAMES[start : start + 2])
        return compute_swing(parent @ native_bone, self.positions[end] - self.positions[name]) @ parent


def _select_joints(transforms: np.ndarray, joint_map: JointMap) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Split `transforms` [..., J, 4, 4] into positions and rotations by native joint name."""
    return (
        {role: transforms[..., joint, :3, 3] for role, joint in joint_map.position_sources.items()},
        {role: transforms[..., joint, :3, :3] for role, joint in joint_map.rotation_sources.items()},
    )


def _get_native_bone(start: str, end: str) -> np.ndarray:
    return get_mean_joints()[JOINT_INDEX[end]] - get_mean_joints()[JOINT_INDEX[start]]


def _get_midpoint(positions: dict[str, np.ndarray], part: str) -> np.ndarray:
    return (positions[f"Left{part}"] + positions[f"Right{part}"]) / 2


def _find_body_axes(positions: dict[str, np.ndarray], *, strict: bool) -> np.ndarray | None:
    """Return left, up and forward as columns [3, 3] if the pose is upright and symmetric, else None.

    `strict` accepts only a T-pose or an A-pose, and so rejects a standing frame of an animation.
    """
    min_vertical_cosine, max_asymmetry = (0.99, 0.03) if strict else (0.9, 0.15)  # the asymmetry is in leg lengths
    up = _get_midpoint(positions, "Arm") - _get_midpoint(positions, "Foot")
    axes = snap_to_axes(build_basis(positions["LeftUpLeg"] - positions["RightUpLeg"], up), _BODY_SNAP_DEGREES)
    local = {role: (position - _get_midpoint(positions, "UpLeg")) @ axes for role, position in positions.items()}
    leg_length = np.linalg.norm(local["LeftFoot"])
    midline = np.array([_get_midpoint(local, part) for part in ("Foot", "Leg", "UpLeg", "Arm")])
    asymmetry = max(
        np.linalg.norm(local[f"Left{part}"] * (-1, 1, 1) - local[f"Right{part}"])
        for part in ("Leg", "Foot", "Arm", "ForeArm", "Hand")
    )
    is_upright = (
        normalise_vectors(np.diff(midline, axis=0))[:, 1].min() > min_vertical_cosine
        and asymmetry < max_asymmetry * leg_length
        and local["LeftArm"][0] > 0.08 * leg_length
        and ("Head" not in local or normalise_vectors(local["Head"] - midline[-1])[1] > 0.6)
        and ("LeftToeBase" not in local or normalise_vectors(local["LeftToeBase"] - local["LeftFoot"])[2] > 0.3)
        and (not strict or normalise_vectors(local["LeftHand"] - local["LeftArm"])[0] > 0.4)
    )
    return axes if is_upright else None
