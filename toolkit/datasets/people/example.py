"""Renders the example photo: python -m toolkit.datasets.people.example CHARACTER.glb example.jpg"""

import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from toolkit.body.skeleton import FINGERS, JOINT_INDEX, SIDES, get_t_pose
from toolkit.datasets.character import Character
from toolkit.datasets.glb import load_character
from toolkit.datasets.people.poses import make_rotation
from toolkit.datasets.rendering import DirectionalLight, Lighting, render_character
from toolkit.geometry.camera import Camera

WIDTH = 768
HEIGHT = 1152
_SOFTBOXES = Lighting(
    (DirectionalLight((-0.45, 0.4, 0.85), (0.6, 0.58, 0.56)), DirectionalLight((0.8, 0.15, 0.5), (0.22, 0.23, 0.26))),
    (0.4, 0.41, 0.43),
    0.5,
)


def render_example_photo(character: Character) -> np.ndarray:
    """The character at ease before a studio backdrop: uint8 [HEIGHT, WIDTH, 3]."""
    posed = character.apply_pose(_get_relaxed_pose()).move_to_ground()
    top = float(posed.positions[:, 1].max())
    focal_px = 0.9 * HEIGHT * 4.5 / top
    camera = Camera.from_look_at((0, 1.2, 4.5), (0, 0.49 * top, 0), focal_px=focal_px, width=WIDTH, height=HEIGHT)
    person = render_character(posed, camera, lighting=_SOFTBOXES, supersample=3)

    y, x = np.indices((HEIGHT, WIDTH))
    backdrop = 0.93 - 0.16 * np.hypot(x / WIDTH - 0.5, y / HEIGHT - 0.45) ** 1.5
    for height, blur_px, darkness in ((0.03, 5, 0.45), (0.9, 28, 0.3)):
        footprint = np.zeros((HEIGHT, WIDTH), np.float32)
        for pixel in camera.project(posed.positions[posed.positions[:, 1] < height] * (1, 0, 1))[0].astype(int):
            cv2.circle(footprint, pixel.tolist(), blur_px // 2 + 2, (darkness,), -1)
        backdrop *= 1 - cv2.GaussianBlur(footprint, (0, 0), blur_px)
    image = person[..., :3] + (1 - person[..., 3:]) * backdrop[..., None] * (1, 0.985, 0.965)
    return np.round(255 * image).astype(np.uint8)


def _get_relaxed_pose() -> np.ndarray:
    pose = get_t_pose()
    for side, sign in zip(SIDES, (1, -1), strict=True):
        rotations = {
            "Shoulder": make_rotation(z=-sign * 11),
            "Arm": make_rotation(z=-sign * 62),
            "ForeArm": make_rotation(y=-sign * 16) @ make_rotation(12),
            "Hand": make_rotation(12) @ make_rotation(z=-sign * 4),
            "HandThumb1": make_rotation(y=sign * 18, z=sign * 22),
            "UpLeg": make_rotation(y=sign * 7, z=sign * 3.5),
            "Foot": make_rotation(y=sign * 3, z=-sign * 3.5),
            **{f"Hand{finger}{n}": make_rotation(z=-sign * 9) for finger in FINGERS[:-1] for n in (1, 2, 3)},
        }
        for name, rotation in rotations.items():
            pose[JOINT_INDEX[side + name]] = rotation
    return pose


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    Image.fromarray(render_example_photo(load_character(source))).save(target, quality=95, subsampling=0)
