"""Random Anny adults, reposed into the native A-pose."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from exporters.skinning import compute_skinning_matrices, select_top_influences, transform_points
from toolkit.body.model import STATURE
from toolkit.body.skeleton import (
    JOINT_INDEX,
    JOINT_NAMES,
    MIRRORED_JOINT_INDICES,
    PARENTS,
    SIDES,
    compute_forward_kinematics,
    get_a_pose,
)
from toolkit.geometry.rotations import Z_UP_TO_Y_UP
from toolkit.training.body.cavities import close_cavities

_PHENOTYPE_RANGES = {
    "gender": (0.0, 1.0),
    "age": (0.62, 0.92),
    "muscle": (0.2, 0.9),
    "weight": (0.15, 1.0),
    "height": (0.3, 0.7),
    "proportions": (0.2, 0.9),
    "cupsize": (0.3, 0.7),
    "firmness": (0.5, 0.9),
    "african": (0.0, 1.0),
    "asian": (0.0, 1.0),
    "caucasian": (0.0, 1.0),
}
_PROPORTIONS = (
    *(f"measure-{name}-incr" for name in ("lowerarm-length", "upperarm-length", "lowerleg-height", "upperleg-height")),
    *(
        f"measure-{name}-incr"
        for name in ("neck-height", "shoulder-dist", "napetowaist-dist", "hips-circ", "waist-circ")
    ),
    *(f"head-scale-{axis}-incr" for axis in ("horiz", "vert", "depth")),
)
SAMPLE_COUNT = 300  # of the shipped body model
_LEG_SPLAY = 0.02  # radians; keeps the thighs of heavy bodies apart


@dataclass(frozen=True)
class Adults:
    vertices: np.ndarray  # [N, V, 3]
    joints: np.ndarray  # [N, 52, 3]
    triangles: np.ndarray  # [F, 3]
    weights: np.ndarray  # [V, 52]
    mirror_indices: np.ndarray  # [V]
    source_indices: np.ndarray  # [V], into Anny's vertices


def sample_adults(count: int, rng: np.random.Generator) -> Adults:
    """Return `count` symmetric bodies of one stature, with closed eyes and mouth and no toes."""
    import anny

    model = anny.Anny(rig="mixamo", topology="notoes", phenotypes="all", local_changes=list(_PROPORTIONS))
    order = [model.bone_labels.index(f"mixamorig:{name}") for name in JOINT_NAMES]
    rest = model(
        phenotype_kwargs={name: rng.uniform(*limits, count) for name, limits in _PHENOTYPE_RANGES.items()},
        local_changes_kwargs={name: rng.normal(0, 0.3, count).clip(-1, 1) for name in _PROPORTIONS},
    )
    vertices = rest["rest_vertices"].numpy() @ Z_UP_TO_Y_UP.T
    joints = rest["rest_bone_heads"].numpy()[:, order] @ Z_UP_TO_Y_UP.T
    flip = np.array([-1, 1, 1])
    mirror = _find_mirror_vertices(vertices[0])
    weights = read_skin_weights(model)[:, order]
    weights = (weights + weights[mirror][:, MIRRORED_JOINT_INDICES]) / 2
    joints = (joints + joints[:, MIRRORED_JOINT_INDICES] * flip) / 2

    skin = select_top_influences(weights)
    for body, body_joints in zip(vertices, joints, strict=True):
        rest_to_a_pose = compute_rest_to_a_pose(body_joints)
        body[:] = transform_points(compute_skinning_matrices(skin, rest_to_a_pose), body)
        body[:] = (body + body[mirror] * flip) / 2
        body_joints[:] = transform_points(rest_to_a_pose[:, :3], body_joints)
        origin = np.array([0, body[:, 1].min(), body_joints[JOINT_INDEX["LeftUpLeg"], 2]])
        scale = STATURE / np.ptp(body[:, 1])
        body[:] = (body - origin) * scale
        body_joints[:] = (body_joints - origin) * scale
    vertices, triangles, source = close_cavities(vertices, model.faces.numpy())
    return Adults(vertices, joints, triangles, weights[source], _find_mirror_vertices(vertices.mean(axis=0)), source)


def read_skin_weights(model: Any) -> np.ndarray:
    """Return an Anny model's skin weights [V, bones]."""
    bones = model.vertex_bone_indices.numpy()
    weights = np.zeros((len(bones), len(model.bone_labels)))
    np.add.at(weights, (np.arange(len(bones))[:, None], bones), model.vertex_bone_weights.numpy())
    return weights


def _find_mirror_vertices(vertices: np.ndarray) -> np.ndarray:
    return KDTree(vertices).query(vertices * (-1, 1, 1))[1]


def compute_rest_to_a_pose(joints: np.ndarray) -> np.ndarray:
    """Return skinning transforms [52, 4, 4] from Anny's rest pose (bent elbows, abducted legs) to the A-pose."""
    frames = compute_forward_kinematics(get_a_pose())
    rotations: dict[int, Rotation] = {}

    def get_bone(start: str, end: str) -> np.ndarray:
        return joints[JOINT_INDEX[end]] - joints[JOINT_INDEX[start]]

    for side, sign in zip(SIDES, (1, -1), strict=True):
        arm_axis = frames[JOINT_INDEX[f"{side}Arm"]] @ (sign, 0, 0)
        upper = Rotation.align_vectors(arm_axis, get_bone(f"{side}Arm", f"{side}ForeArm"))[0]
        lower = Rotation.align_vectors(arm_axis, upper.apply(get_bone(f"{side}ForeArm", f"{side}Hand")))[0] * upper
        palm = get_bone(f"{side}Hand", f"{side}HandMiddle1"), get_bone(f"{side}HandPinky1", f"{side}HandIndex1")
        hand = Rotation.align_vectors([arm_axis, (0, 0, 1)], palm, weights=[np.inf, 1])[0]
        half_twist = Rotation.from_rotvec(arm_axis * ((hand * lower.inv()).as_rotvec() @ arm_axis) / 2)
        down = (sign * _LEG_SPLAY, -1, -0.02)
        leg = Rotation.align_vectors(down, get_bone(f"{side}UpLeg", f"{side}Foot"))[0]
        by_part = {"Arm": upper, "ForeArm": half_twist * lower, "Hand": hand, "UpLeg": leg, "Foot": Rotation.identity()}
        # Anny's rest pose has widely abducted fingers.
        middle = get_bone(f"{side}HandMiddle1", f"{side}HandMiddle2")
        for finger in ("Index", "Ring", "Pinky", "Thumb"):
            adduction = Rotation.align_vectors(middle, get_bone(f"{side}Hand{finger}1", f"{side}Hand{finger}2"))[0]
            by_part[f"Hand{finger}1"] = hand * adduction ** (0.3 if finger == "Thumb" else 0.6)
        rotations |= {JOINT_INDEX[side + name]: rotation for name, rotation in by_part.items()}

    transforms = np.tile(np.eye(4), (len(joints), 1, 1))
    for joint in range(1, len(joints)):
        transforms[joint] = transforms[PARENTS[joint]]
        if joint in rotations:
            position = transforms[joint, :3, :3] @ joints[joint] + transforms[joint, :3, 3]
            transforms[joint, :3, :3] = rotations[joint].as_matrix()
            transforms[joint, :3, 3] = position - rotations[joint].apply(joints[joint])
    return transforms
