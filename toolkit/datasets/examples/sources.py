"""The three kinds of training data, each as a mapping from a name to a function that loads one subject."""

import io
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from toolkit.datasets.character import Character
from toolkit.datasets.examples.captures import CAMERAS_FILE, list_frames, load_capture_subject, read_cameras
from toolkit.datasets.examples.subject import MeshSubject, Subject, sample_activity_pose
from toolkit.datasets.examples.synthetic import create_synthetic_subject, sample_frontal_camera
from toolkit.datasets.glb import load_character
from toolkit.datasets.obj import load_obj
from toolkit.datasets.people.poses import ACTIVITIES
from toolkit.datasets.rendering import render_character
from toolkit.datasets.sampling import RandomSampler
from toolkit.errors import ToolkitError
from toolkit.splats import Rendering

Loaders = dict[str, Callable[[], Subject]]
_MODEL_HEIGHT = 1.75  # metres
_PHOTO_SCALE = 2.5  # of the synthetic camera's 384 x 512 pixels


def list_synthetic_subjects(data: Path, count: int, *, held_out: bool = False, seed: int = 0) -> Loaders:
    return {f"{n:06}": partial(create_synthetic_subject, data, n, held_out=held_out, seed=seed) for n in range(count)}


def list_model_subjects(directory: Path, photos_each: int, *, seed: int = 0) -> Loaders:
    """List every .obj and .glb under `directory`. Models must stand along +Y and face +Z, in any unit."""
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in (".obj", ".glb"))
    if not paths:
        raise ToolkitError(f"there is no .obj or .glb file in {directory}")
    return {
        f"models/{path.relative_to(directory).as_posix()}.{index}": partial(_create_model_subject, path, index, seed)
        for path in paths
        for index in range(photos_each)
    }


def list_capture_subjects(directory: Path) -> Loaders:
    """List every frame of every take under `directory`, after validating each calibration."""
    takes = sorted(path.parent for path in directory.rglob(CAMERAS_FILE))
    if not takes:
        raise ToolkitError(f"there is no {CAMERAS_FILE} in {directory}")
    for take in takes:
        read_cameras(take / CAMERAS_FILE)
    return {
        f"captures/{frame.relative_to(directory).as_posix()}": partial(load_capture_subject, frame)
        for take in takes
        for frame in list_frames(take)
    }


def _create_model_subject(path: Path, index: int, seed: int) -> MeshSubject:
    """The photo is unlit, since a scan's texture includes its lighting."""
    character = _load_normalised_model(path)
    rng = RandomSampler(seed, 6, index, *path.name.encode())
    if character.joint_to_world is not None:
        pose = sample_activity_pose(character.frames, rng.sample_weighted(ACTIVITIES), rng)
        character = character.apply_pose(pose).move_to_ground()
    camera = sample_frontal_camera(character, rng).scale_image(_PHOTO_SCALE)
    rgba = render_character(character, camera)
    file = io.BytesIO()
    Image.fromarray(Rendering(rgba[..., :3], rgba[..., 3], rgba[..., 3]).as_rgba()).save(file, "png", compress_level=1)
    return MeshSubject(file.getvalue(), character, camera)


@lru_cache(maxsize=1)
def _load_normalised_model(path: Path) -> Character:
    character = load_obj(path) if path.suffix.lower() == ".obj" else load_character(path)
    scale = _MODEL_HEIGHT / np.ptp(character.positions[:, 1])
    return character.scale_and_translate(-scale * character.positions.mean(axis=0), scale).move_to_ground()
