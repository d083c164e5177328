"""Samples poses: procedural ones, as in photos, and recorded ones.

Limbs are given end targets, and solved by two-bone inverse kinematics. The estimator learns its prior from these, so
standing people are balanced, with their feet on the floor. Angles are in degrees, and lengths in metres.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import FINGERS, JOINT_INDEX, PARENTS, SIDES, get_t_pose
from toolkit.datasets.sampling import RandomSampler

ACTIVITIES = {"stand": 0.6, "walk": 0.14, "run": 0.05, "jump": 0.07, "knee up": 0.04, "kick": 0.03, "sit": 0.04}
ACTIVITIES |= {"dance": 0.03}
_RESTING_ARMS = {"hang": 5, "spread": 2, "hip": 1.6, "pocket": 1.5, "head": 0.7, "hold": 1.2, "behind": 0.3, "free": 1}
_SIGNS = (1, -1)  # of x, on the left and the right


@dataclass(frozen=True)
class BodyProportions:
    """The measurements that keep a pose's limbs outside the body."""

    joints: np.ndarray  # [52, 3] in the T-pose, soles on y = 0
    hip_half_width: float = 0.18
    belly_z: float = 0.15


def make_rotation(x: float = 0, y: float = 0, z: float = 0) -> np.ndarray:
    """A rotation [3, 3] from its vector, in degrees."""
    return cv2.Rodrigues(np.radians([x, y, z], dtype=float))[0]


def sample_pose(proportions: BodyProportions, activity: str, rng: RandomSampler) -> np.ndarray:
    """Local rotations [52, 3, 3] of a person who faces +Z."""
    sampler = _PoseSampler(proportions, rng)
    getattr(sampler, f"sample_{activity.replace(' ', '_')}")()
    return sampler.pose


def sample_recorded_pose(proportions: BodyProportions, recorded_poses: np.ndarray, rng: RandomSampler) -> np.ndarray:
    """Return local rotations [52, 3, 3] from one of `recorded_poses`, rotation vectors [N, 22, 3].

    Photos mostly show people at rest, so of several candidates the one with the straightest legs is often taken, and
    then given the arms of a standing person.
    """
    at_rest = rng.sample_bernoulli(0.6)
    candidates = recorded_poses[rng.integers(len(recorded_poses), size=6 if at_rest else 1)].astype(float)
    rotation_vectors = candidates[np.linalg.norm(candidates[:, :6], axis=2).sum(axis=1).argmin()]
    sampler = _PoseSampler(proportions, rng)
    for joint, vector in enumerate(rotation_vectors[: JOINT_INDEX["LeftHand"]]):
        sampler.pose[joint] = make_rotation(*np.degrees(vector) + rng.normal(0, 1, 3))
    if at_rest and rng.sample_bernoulli(0.65):
        sampler.sample_resting_arms()
        return sampler.pose
    for side in (0, 1):  # the recorded arms cleared a slimmer body
        arm = JOINT_INDEX[f"{SIDES[side]}Arm"]
        sampler.pose[arm] = make_rotation(z=_SIGNS[side] * rng.uniform(2, 10)) @ sampler.pose[arm]
        sampler.pose_hand(side, rng.normal(5, 20), rng.normal(0, 10))
    return sampler.pose


class _PoseSampler:
    def __init__(self, proportions: BodyProportions, rng: RandomSampler) -> None:
        self.proportions = proportions
        self.rng = rng
        self.pose = get_t_pose()
        self.scale = proportions.joints[JOINT_INDEX["Head"], 1] / 1.52
        self.lead = int(rng.integers(2))  # the side that bears the weight, or goes first

    def sample_stand(self) -> None:
        uniform = self.rng.uniform
        normal = self.rng.normal
        sign = _SIGNS[self.lead]
        stance = self.rng.sample_weighted({"even": 4.5, "wide": 1, "contrapposto": 3.2, "crossed": 1.3})
        shifted = stance in ("contrapposto", "crossed")
        self.pose_trunk(normal(0, 2), sign * uniform(2, 8) if shifted else normal(0, 1), 1.6 if shifted else 0.8)
        spread = uniform(0.17, 0.33) if stance == "wide" else uniform(0.055, 0.16)
        ahead = normal(0.0, 0.035)
        floor = self.plant_foot(
            self.lead, sign * (uniform(-0.02, 0.08) if shifted else spread), ahead, abs(normal(0, 5))
        )
        if stance == "crossed":
            x, z = sign * uniform(0.02, 0.2), uniform(0.11, 0.22) * self.rng.sample_weighted({1: 3, -1: 1})
        elif shifted:
            x, z = -sign * uniform(0.08, 0.33), normal(0.07, 0.11)
        else:
            x, z = (
                -sign * (spread + normal(0, 0.02)),
                ahead + normal(0, 0.035 if self.rng.sample_bernoulli(0.8) else 0.14),
            )
        self.plant_second_foot(
            1 - self.lead, x, z, floor, uniform(0, 0.07) if shifted and self.rng.sample_bernoulli(0.4) else 0
        )
        self.sample_resting_arms()

    def sample_walk(self) -> None:
        uniform = self.rng.uniform
        sign = _SIGNS[self.lead]
        self.pose_trunk(self.rng.normal(2, 3), self.rng.normal(0, 3), 1.2)
        stride = uniform(0, 0.36)
        heel_strike = -uniform(0, 55) * stride
        floor = self.plant_foot(self.lead, sign * uniform(-0.02, 0.09), stride, uniform(2, 14), heel_strike)
        self.plant_second_foot(1 - self.lead, -sign * uniform(0, 0.1), -uniform(0.12, 0.42), floor, uniform(0.02, 0.15))
        if self.rng.sample_bernoulli(0.35):
            self.sample_resting_arms()
            return
        for side in (0, 1):
            forwards = (-1 if side == self.lead else 1) * uniform(5, 30)
            self.aim_arm(side, uniform(8, 22), forwards, uniform(10, 35) + max(forwards, 0))

    def sample_run(self) -> None:
        uniform = self.rng.uniform
        self.pose_trunk(uniform(3, 16), self.rng.normal(0, 3), 1.3)
        self.aim_leg(self.lead, uniform(-4, 5), uniform(10, 65), uniform(15, 90))
        self.aim_leg(1 - self.lead, uniform(-4, 5), uniform(-30, 5), uniform(15, 110))
        self.aim_arm(self.lead, uniform(10, 30), uniform(-50, -10), uniform(60, 110))
        self.aim_arm(1 - self.lead, uniform(8, 25), uniform(0, 40), uniform(70, 120))

    def sample_jump(self) -> None:
        uniform = self.rng.uniform
        tucked = self.rng.sample_bernoulli(0.35)
        self.pose_trunk(self.rng.normal(25 if tucked else 0, 18 if tucked else 12), self.rng.normal(0, 8), 2.2)
        for side in (0, 1):
            lift = uniform(30, 110) if tucked else uniform(-25, 50)
            self.aim_leg(side, uniform(-3, 30), lift, uniform(40, 130) if tucked else 120 * uniform() ** 2)
            self.sample_gesture(side, self.rng.sample_weighted({"free": 4, "spread": 1, "head": 0.5}))

    def sample_knee_up(self) -> None:
        self.sample_one_leg_stance(self.rng.normal(0, 5))
        uniform = self.rng.uniform
        self.aim_leg(1 - self.lead, uniform(-10, 50), uniform(-10, 105), uniform(65, 130))

    def sample_kick(self) -> None:
        self.sample_one_leg_stance(self.rng.normal(-8, 10))
        uniform = self.rng.uniform
        self.aim_leg(1 - self.lead, uniform(-5, 50), uniform(20, 100), uniform(0, 40))

    def sample_sit(self) -> None:
        uniform = self.rng.uniform
        self.pose_trunk(uniform(-12, 35), self.rng.normal(0, 3), 1.8)
        lift = uniform(55, 100)
        for side in (0, 1):
            self.aim_leg(side, uniform(-6, 28), lift + uniform(-8, 8), lift + uniform(-40, 25), flat=True)
            if self.rng.sample_bernoulli(0.65):
                thigh = self.get_position(f"{SIDES[side]}Leg") + np.array(
                    [uniform(-0.08, 0.08), 0.11, -uniform(0, 0.2)]
                )
                self.solve_arm(side, thigh, (_SIGNS[side], -0.3, -0.6), uniform(20, 80))
            else:
                self.sample_gesture(side, self.rng.sample_weighted({"head": 2, "hang": 1, "hold": 1}))

    def sample_dance(self) -> None:
        uniform = self.rng.uniform
        sign = _SIGNS[self.lead]
        self.pose_trunk(self.rng.normal(3, 8), self.rng.normal(0, 9), 2.8)
        floor = self.plant_foot(self.lead, sign * uniform(0, 0.3), uniform(-0.1, 0.25), uniform(5, 65))
        self.plant_second_foot(1 - self.lead, -sign * uniform(0, 0.5), uniform(-0.4, 0.3), floor, uniform(0, 0.1))
        for side in (0, 1):
            self.sample_gesture(side, self.rng.sample_weighted({"free": 4, "hip": 1, "head": 1}))

    def sample_one_leg_stance(self, lean: float) -> None:
        """On one leg, under the body's middle."""
        self.pose_trunk(lean, -_SIGNS[self.lead] * self.rng.uniform(0, 9), 1.8)
        self.plant_foot(self.lead, self.rng.normal(0, 0.04), self.rng.normal(0, 0.04), self.rng.uniform(0, 22))
        for side in (0, 1):
            self.sample_gesture(
                side, self.rng.sample_weighted({"free": 3, "spread": 1, "hang": 1, "hip": 1, "head": 1})
            )

    def pose_trunk(self, lean: float, hip_tilt: float, noise_scale: float) -> None:
        """The spine undoes the hips' tilt, so that the head stays over the feet."""
        normal = self.rng.normal
        self.pose[0] = make_rotation(0.6 * lean, normal(0, 3 * noise_scale), hip_tilt)
        bend = normal((0.15 * lean, 0, -0.5 * hip_tilt), np.multiply((1, 2.2, 0.9), noise_scale))
        for name in ("Spine", "Spine1", "Spine2"):
            self.pose[JOINT_INDEX[name]] = make_rotation(*bend)
        gaze = normal(
            (1 - 0.25 * lean, 0, 0.2 * hip_tilt), (6, 17, 5) if self.rng.sample_bernoulli(0.45) else (3, 4, 2)
        )
        self.pose[JOINT_INDEX["Neck"]] = self.pose[JOINT_INDEX["Head"]] = make_rotation(*gaze.clip(-36, 36))

    def plant_foot(self, side: int, x: float, z: float, knee: float, pitch: float = 0) -> float:
        """Stand a leg with its ankle at (x, z) from the hips. Returns the ankle's height."""
        hip = self.get_position(f"{SIDES[side]}UpLeg")
        rest = self.proportions.joints[JOINT_INDEX[f"{SIDES[side]}Foot"]]
        upper, lower = self.get_bone_lengths(side, "UpLeg", "Leg", "Foot")
        length_squared = upper**2 + lower**2 + 2 * upper * lower * np.cos(np.radians(knee))
        ankle = np.array([x * self.scale, hip[1], rest[2] + z * self.scale])
        ankle[1] -= np.sqrt(length_squared - np.sum((ankle - hip) ** 2))
        self.solve_leg(side, ankle, pitch)
        return float(ankle[1])

    def plant_second_foot(self, side: int, x: float, z: float, ankle_height: float, heel_lift: float) -> None:
        """Put the other foot on the floor, on its toes where the leg is too short."""
        hip = self.get_position(f"{SIDES[side]}UpLeg")
        rest = self.proportions.joints[JOINT_INDEX[f"{SIDES[side]}Foot"]]
        ankle = np.array([x * self.scale, hip[1], rest[2] + z * self.scale])
        lowest = hip[1] - np.sqrt(
            sum(self.get_bone_lengths(side, "UpLeg", "Leg", "Foot")) ** 2 - np.sum((ankle - hip) ** 2)
        )
        ankle[1] = max(ankle_height + heel_lift, lowest)
        self.solve_leg(side, ankle, min(420 * (ankle[1] - ankle_height), 65))

    def solve_leg(self, side: int, ankle: np.ndarray, pitch: float) -> None:
        splay = make_rotation(y=_SIGNS[side] * self.rng.normal(11, 10))
        self.solve_two_bone_ik(side, ("UpLeg", "Leg", "Foot"), ankle, splay[:, 2], (1, 0, 0))
        self.set_world_rotation(f"{SIDES[side]}Foot", splay @ make_rotation(pitch))
        self.pose[JOINT_INDEX[f"{SIDES[side]}ToeBase"]] = make_rotation(-0.6 * max(pitch, 0))

    def aim_leg(self, side: int, outwards: float, forwards: float, knee: float, flat: bool = False) -> None:
        name = SIDES[side]
        sign = _SIGNS[side]
        lifted = np.sin(np.radians(forwards))
        spread = make_rotation(
            y=sign * (outwards * abs(lifted) + self.rng.normal(5, 9)), z=sign * outwards * (1 - lifted)
        )
        self.set_world_rotation(f"{name}UpLeg", spread @ make_rotation(-forwards))
        self.pose[JOINT_INDEX[f"{name}Leg"]] = make_rotation(knee)
        self.pose[JOINT_INDEX[f"{name}Foot"]] = make_rotation(forwards - knee if flat else self.rng.uniform(-10, 45))

    def sample_resting_arms(self) -> None:
        if self.rng.sample_bernoulli(0.08):
            for side in (0, 1):
                front = 0.05 * (side == self.lead)
                wrist = (
                    -_SIGNS[side] * 0.09,
                    self.get_rest_height("Spine2") - 0.09 + front,
                    self.proportions.belly_z + 0.04 + front,
                )
                self.solve_arm(side, self.transform_rest_point("Spine1", wrist), (_SIGNS[side], -1, 0.5), 0)
            return
        gesture = self.rng.sample_weighted(_RESTING_ARMS)
        self.sample_gesture(self.lead, gesture)
        is_symmetric = self.rng.sample_bernoulli(
            0.9 if gesture in ("spread", "behind") else 0.2 if gesture == "head" else 0.55
        )
        self.sample_gesture(
            1 - self.lead,
            gesture if is_symmetric else self.rng.sample_weighted(_RESTING_ARMS | {"hang": 10, "spread": 0.5}),
        )

    def sample_gesture(self, side: int, gesture: str) -> None:
        uniform = self.rng.uniform
        normal = self.rng.normal
        sign = _SIGNS[side]
        proportions = self.proportions
        hips = self.get_rest_height("LeftUpLeg")
        half_width = proportions.hip_half_width
        belly = proportions.belly_z
        if gesture == "hang":
            clear = np.degrees((half_width + 0.04 - proportions.joints[JOINT_INDEX["LeftArm"], 0]) / 0.5)
            self.aim_arm(side, max(clear, 3) + abs(normal(0, 5)), normal(-4, 5), uniform(5, 32))
        elif gesture == "spread":
            self.aim_arm(
                side,
                uniform(20, 55) if self.rng.sample_bernoulli(0.8) else uniform(55, 95),
                normal(0, 7),
                uniform(0, 25),
            )
        elif gesture == "free":
            self.aim_arm(side, uniform(15, 150), normal(15, 28), 125 * uniform() ** 1.5, uniform(-35, 85))
        elif gesture == "hip":
            wrist = sign * (half_width + uniform(0, 0.04)), hips + uniform(0.1, 0.2), uniform(-0.04, 0.06)
            self.solve_arm(
                side, self.transform_rest_point("Hips", wrist), (sign, 0, -uniform(0.1, 0.8)), uniform(20, 70), -30
            )
        elif gesture == "pocket":
            wrist = sign * (half_width - uniform(0.01, 0.06)), hips + uniform(-0.03, 0.17), belly * uniform(0.35, 0.75)
            self.solve_arm(
                side, self.transform_rest_point("Hips", wrist), (sign * uniform(0.4, 1), 0, -1), uniform(0, 40)
            )
        elif gesture == "behind":
            wrist = sign * uniform(0.04, 0.12), hips + uniform(0, 0.08), -0.17
            self.solve_arm(side, self.transform_rest_point("Hips", wrist), (sign, 0, -0.7), 0)
        elif gesture == "hold":
            wrist = sign * uniform(0.03, 0.22), hips + uniform(0, 0.4), belly + uniform(0.04, 0.16)
            self.solve_arm(side, self.transform_rest_point("Spine1", wrist), (sign * 0.7, -0.6, -0.5), uniform(-40, 50))
        elif self.rng.sample_bernoulli(0.6):  # the side or back of the head
            wrist = sign * uniform(0.11, 0.17), self.get_rest_height("Head") + uniform(-0.03, 0.16), uniform(-0.07, 0.1)
            self.solve_arm(
                side, self.transform_rest_point("Head", wrist), (sign, uniform(-0.4, 0.4), uniform(0, 0.8)), 0, 25
            )
        else:  # the chin
            wrist = sign * uniform(0.03, 0.1), self.get_rest_height("Head") - uniform(0.07, 0.16), uniform(0.13, 0.19)
            self.solve_arm(side, self.transform_rest_point("Neck", wrist), (sign * 0.3, -1, 0.3), uniform(-60, 0))

    def aim_arm(self, side: int, outwards: float, forwards: float, elbow: float, roll: float | None = None) -> None:
        """Degrees from hanging straight down; a positive roll turns the elbow's crease upwards."""
        name = SIDES[side]
        sign = _SIGNS[side]
        roll = self.rng.normal(-15, 14) if roll is None else roll
        self.raise_shoulder(side, outwards)
        aim = make_rotation(-forwards) @ make_rotation(z=sign * (outwards - 90)) @ make_rotation(-roll)
        self.set_world_rotation(f"{name}Arm", self.get_transform("Spine2")[0] @ aim)
        self.pose[JOINT_INDEX[f"{name}ForeArm"]] = make_rotation(y=-sign * elbow)
        self.pose_hand(side, self.rng.normal(5, 25), self.rng.normal(0, 10))

    def solve_arm(self, side: int, wrist: np.ndarray, elbow_towards: ArrayLike, twist: float, flex: float = 0) -> None:
        self.raise_shoulder(side, 100 if wrist[1] > self.get_position("Neck")[1] else 30)
        pole = np.add(elbow_towards, self.rng.normal(0, 0.12, 3))
        self.solve_two_bone_ik(side, ("Arm", "ForeArm", "Hand"), wrist, pole, (0, -_SIGNS[side], 0))
        self.pose_hand(side, twist, flex + self.rng.normal(0, 10))

    def raise_shoulder(self, side: int, arm_raise: float) -> None:
        lift = 0.22 * max(arm_raise - 45, -20) + self.rng.normal(0, 2.5)
        self.pose[JOINT_INDEX[f"{SIDES[side]}Shoulder"]] = make_rotation(y=self.rng.normal(0, 4), z=_SIGNS[side] * lift)

    def pose_hand(self, side: int, twist: float, flex: float) -> None:
        name = SIDES[side]
        sign = _SIGNS[side]
        self.pose[JOINT_INDEX[f"{name}ForeArm"]] = self.pose[JOINT_INDEX[f"{name}ForeArm"]] @ make_rotation(twist / 2)
        self.pose[JOINT_INDEX[f"{name}Hand"]] = make_rotation(twist / 2) @ make_rotation(z=-sign * flex)
        curl = make_rotation(z=-sign * (65 * self.rng.uniform() ** 2.5 - 3))
        for finger in FINGERS[:-1]:
            first = JOINT_INDEX[f"{name}Hand{finger}1"]
            self.pose[first : first + 3] = curl

    def solve_two_bone_ik(
        self, side: int, bones: tuple[str, str, str], end: np.ndarray, pole: ArrayLike, hinge: ArrayLike
    ) -> None:
        """Two-bone inverse kinematics: the middle joint points to `pole`, and turns about the T-pose's `hinge`."""
        names = [SIDES[side] + bone for bone in bones]
        start = self.get_position(names[0])
        (upper, lower) = self.get_bone_lengths(side, *bones)
        distance = np.clip(np.linalg.norm(end - start), 0.3 * (upper + lower), 0.99999 * (upper + lower))
        along = normalise_vectors(end - start)
        axis = normalise_vectors(np.cross(np.asarray(pole), along))
        cosine = np.clip((upper**2 + distance**2 - lower**2) / (2 * upper * distance), -1, 1)
        middle = upper * (cosine * along + np.sqrt(1 - cosine**2) * np.cross(along, axis))
        for name, child, direction in zip(names, names[1:], (middle, distance * along - middle), strict=False):
            bone = self.proportions.joints[JOINT_INDEX[child]] - self.proportions.joints[JOINT_INDEX[name]]
            self.set_world_rotation(name, _build_basis(direction, axis) @ _build_basis(bone, np.asarray(hinge)).T)

    def set_world_rotation(self, name: str, in_world: np.ndarray) -> None:
        self.pose[JOINT_INDEX[name]] = self._compute_transform(PARENTS[JOINT_INDEX[name]])[0].T @ in_world

    def get_bone_lengths(self, side: int, *bones: str) -> np.ndarray:
        return np.linalg.norm(
            np.diff(self.proportions.joints[[JOINT_INDEX[SIDES[side] + b] for b in bones]], axis=0), axis=1
        )

    def get_rest_height(self, name: str) -> float:
        return float(self.proportions.joints[JOINT_INDEX[name], 1])

    def transform_rest_point(self, name: str, t_pose_point: ArrayLike) -> np.ndarray:
        rotation, position = self.get_transform(name)
        return position + rotation @ (np.asarray(t_pose_point) - self.proportions.joints[JOINT_INDEX[name]])

    def get_position(self, name: str) -> np.ndarray:
        return self.get_transform(name)[1]

    def get_transform(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._compute_transform(JOINT_INDEX[name])

    def _compute_transform(self, joint: int) -> tuple[np.ndarray, np.ndarray]:
        joints = self.proportions.joints
        parent = PARENTS[joint]
        if parent < 0:
            return self.pose[joint], joints[joint]
        rotation, position = self._compute_transform(parent)
        return rotation @ self.pose[joint], position + rotation @ (joints[joint] - joints[parent])


def _build_basis(direction: np.ndarray, hinge: np.ndarray) -> np.ndarray:
    direction = normalise_vectors(direction)
    hinge = normalise_vectors(hinge - direction * (hinge @ direction))
    return np.stack([direction, hinge, np.cross(direction, hinge)], axis=1)
