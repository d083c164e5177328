"""Pose files: SMPL, SMPL-H, SMPL-X and AMASS axis-angle vectors, or rotations by joint name."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from toolkit.body.rigs.layouts import BODY_ROLES, FINGER_ROLES, RIGS, SMPL_NAMES
from toolkit.body.rigs.rest_frames import get_joint_axes
from toolkit.body.skeleton import JOINT_NAMES, PARENTS
from toolkit.errors import ToolkitError

MAX_BYTES = 256 * 2**20  # of the file, and of each array after decompression

_FULL_LAYOUTS = (BODY_ROLES, RIGS["smpl"].roles, RIGS["smplh"].roles, RIGS["smplx"].roles)
_BODY_LAYOUTS = (BODY_ROLES[1:], RIGS["smpl"].roles[1:])
# The keys that SMPL tools use, each with the joint layouts that it may hold.
_FULL_KEYS = dict.fromkeys(("poses", "pose", "full_pose", "fullpose", "smpl_poses"), _FULL_LAYOUTS)
_BODY_KEYS = dict.fromkeys(("body_pose", "pose_body"), _BODY_LAYOUTS)
_SMPLX_HAND_KEYS = {"left_hand_pose": (FINGER_ROLES[:15],), "right_hand_pose": (FINGER_ROLES[15:],)}
_PART_KEYS = {
    "pose_hand": (FINGER_ROLES,),
    **_SMPLX_HAND_KEYS,
    "global_orient": (("Hips",),),
    "root_orient": (("Hips",),),
}
_SMPL_ROLES = {name: role for role, name in SMPL_NAMES.items()}
# A half-closed left hand that approximates MANO's mean pose, which is licensed model data. Degrees, by finger joint:
# the X (roll) and Z (curl) components of the rotation vector.
_MEAN_HAND_ROLL = (0, 0, 0, 0, 0, 0, -25, -15, -20, -10, -15, -10, 50, -30, 30)
_MEAN_HAND_CURL = (25, 45, 10, 30, 40, 20, 35, 30, 5, 35, 35, 20, 5, 0, 15)

Layouts = tuple[tuple[str, ...], ...]


def read_pose(path: Path | str) -> np.ndarray:
    """Return the native skeleton's local rotations [52, 3, 3] from the first frame of a .npz or .json file.

    The pelvis rotation is the identity, because datasets disagree on the up axis and avatars face +Z.

    Raises:
        ToolkitError: The file is unreadable, or holds no pose in a supported layout.
    """
    path = Path(path)
    try:
        if path.suffix.lower() not in (".npz", ".json"):
            raise ValueError("expected a .npz or .json file")
        _check_size(path.stat().st_size)
        if path.suffix.lower() == ".json":
            return _parse_pose(json.loads(path.read_bytes()))
        with open_npz(path) as arrays:
            return _parse_pose(arrays)
    except OSError as error:
        raise ToolkitError(f"cannot read the pose in {path}: {error.strerror or error}") from error
    except json.JSONDecodeError as error:
        raise ToolkitError(f"cannot read the pose in {path}: it is not valid JSON ({error})") from error
    except (ValueError, EOFError, RecursionError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ToolkitError(f"cannot read the pose in {path}: {error}") from error


@contextmanager
def open_npz(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    """Open a .npz file without unpickling. Raises ValueError if an array exceeds MAX_BYTES."""
    with zipfile.ZipFile(path) as archive:
        _check_size(max((member.file_size for member in archive.infolist()), default=0))
    with np.load(path, allow_pickle=False) as arrays:
        yield arrays


def read_smpl_vectors(content: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
    """Return axis-angle vectors [F, 3] by role, or None if `content` has no key that SMPL tools use."""
    key = next((key for key in _FULL_KEYS | _BODY_KEYS if key in content), None)
    if key is None:
        return None
    part_keys = [part_key for part_key in _PART_KEYS if key in _BODY_KEYS and part_key in content]
    vectors: dict[str, np.ndarray] = {}
    for name in (key, *part_keys):
        vectors |= _parse_vectors(name, content[name], (_FULL_KEYS | _BODY_KEYS | _PART_KEYS)[name])
    # smplx adds the mean hand to its hand arguments unless flat_hand_mean is set. AMASS and full_pose include it.
    is_absolute = np.asarray(content.get("flat_hand_mean", _SMPLX_HAND_KEYS.keys().isdisjoint(part_keys)))
    if is_absolute.size != 1 or is_absolute.dtype.kind not in "biu":
        raise ValueError(f"flat_hand_mean is {str(is_absolute.tolist())[:20]!r}; expected true or false")
    if not is_absolute:
        left = np.radians(np.outer(_MEAN_HAND_ROLL, (1, 0, 0)) - np.outer(_MEAN_HAND_CURL, (0, 0, 1)))
        for role, mean in zip(FINGER_ROLES, np.vstack([left, left * (1, -1, -1)]), strict=True):
            if role in vectors:
                vectors[role] = vectors[role] + mean
    return vectors


def smpl_to_native_pose(vectors: dict[str, np.ndarray]) -> np.ndarray:
    """Convert SMPL axis-angle `vectors` to local rotations [F, 52, 3, 3]. Without fingers, the hands stay relaxed."""
    axes = get_joint_axes(RIGS["smplh"])
    pose = axes[PARENTS.clip(0)] @ _vectors_to_matrices(vectors) @ axes.mT
    if vectors.keys().isdisjoint(FINGER_ROLES):
        pose[:, len(BODY_ROLES) :] = np.eye(3)
    return pose


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise ValueError(
            f"it holds {byte_count:,} bytes, more than {MAX_BYTES >> 20} MB; save only the frames you need"
        )


def _parse_pose(content: Any) -> np.ndarray:
    is_smpl = True
    if not isinstance(content, Mapping):
        vectors = _parse_vectors("the pose", content, _FULL_LAYOUTS + _BODY_LAYOUTS)
    elif (smpl_vectors := read_smpl_vectors(content)) is not None:
        vectors = smpl_vectors
    else:  # SMPL's joint names are relative to its zero pose, and Mixamo's to the T-pose
        is_smpl = any(name in _SMPL_ROLES for name in content)
        vectors = _parse_named_joints(content, _SMPL_ROLES if is_smpl else {name: name for name in JOINT_NAMES})
    first_frame = {role: frames[:1] for role, frames in vectors.items() if role != "Hips"}
    return (smpl_to_native_pose(first_frame) if is_smpl else _vectors_to_matrices(first_frame))[0]


def _parse_named_joints(content: Mapping[str, Any], roles: dict[str, str]) -> dict[str, np.ndarray]:
    if roles.keys().isdisjoint(content):
        keys = ", ".join(_FULL_KEYS | _BODY_KEYS)
        raise ValueError(f"it has none of the keys {keys}, and no joint such as LeftArm or left_elbow")
    vectors: dict[str, np.ndarray] = {}
    for name in content:
        if name not in roles:
            raise ValueError(f"{name!r} is not a joint of the {'SMPL' if roles is _SMPL_ROLES else 'mixamo'} skeleton")
        vectors |= _parse_vectors(name, content[name], ((roles[name],),))
    return vectors


def _parse_vectors(label: str, values: Any, layouts: Layouts) -> dict[str, np.ndarray]:
    """Return axis-angle vectors [F, 3] by role, from `values` [3 J], [J, 3], [F, 3 J] or [F, J, 3]."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{label} has rows of different lengths") from None
    if array.dtype.kind not in "iuf" or not array.size:
        raise ValueError(f"{label} must be a list of numbers")
    for roles in layouts:
        if array.ndim <= 3 and (array.shape[-1:] == (3 * len(roles),) or array.shape[-2:] == (len(roles), 3)):
            vectors = array.reshape(-1, len(roles), 3).astype(float)
            if not np.isfinite(vectors).all():
                raise ValueError(f"{label} has values that are not finite")
            # A fitted pelvis angle accumulates past 2 pi as the performer rotates.
            if (largest := np.abs(vectors[:, roles[0] == "Hips" :]).max(initial=0)) > 2 * np.pi:
                raise ValueError(f"{label} has the angle {largest:g}; expected radians, at most 2 pi")
            return dict(zip(roles, vectors.swapaxes(0, 1), strict=True))
    sizes = " or ".join(str(size) for size in sorted(3 * len(roles) for roles in layouts))
    raise ValueError(f"{label} has shape {list(array.shape)}; expected {sizes} axis-angle values per frame")


def _vectors_to_matrices(vectors: dict[str, np.ndarray]) -> np.ndarray:
    columns = np.broadcast_arrays(*(vectors.get(name, np.zeros((1, 3))) for name in JOINT_NAMES))
    return Rotation.from_rotvec(np.stack(columns, axis=1)).as_matrix()
