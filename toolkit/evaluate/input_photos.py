"""Renders the photos of a 3D subject that the builder is given."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2

from exporters.asset import Skeleton
from toolkit.body.skeleton import JOINT_NAMES, PARENTS
from toolkit.datasets.character import Character
from toolkit.datasets.scans.geometry import ScanGeometry, render_colour
from toolkit.evaluate.images import save_png
from toolkit.evaluate.protocol import Protocol
from toolkit.geometry.camera import Camera
from toolkit.splats.sheets import head_camera

FRONT_FILE = "input.png"
# Each file's azimuth in degrees, and its gain on sRGB values: 0.85 is about half a stop darker.
_EXTRA_PHOTOS = {
    "input-back.png": (186, 0.85),
    "input-left.png": (84, 1.05),
    "input-right.png": (275, 0.92),
    "input-face.png": (6, 0.92),
}
PHOTO_FILES = (FRONT_FILE, *_EXTRA_PHOTOS)


def render_extra_photos(
    reference: ScanGeometry, sample_nearby_pose: Callable[[], ScanGeometry], directory: Path, protocol: Protocol
) -> dict[str, Any]:
    """Write the extra photos that `protocol` asks for into `directory`, and return them as build options."""

    def render_photo(name: str, *, is_close_up: bool = False) -> Path:
        azimuth, gain = _EXTRA_PHOTOS[name]
        geometry = reference if is_close_up else sample_nearby_pose()
        camera = (
            create_head_camera(geometry, azimuth, protocol.size) if is_close_up else protocol.create_camera(azimuth)
        )
        image = render_colour(geometry, camera, device=protocol.device)
        save_png(cv2.convertScaleAbs(image, alpha=gain), directory / name)
        return directory / name

    return {
        "back": render_photo("input-back.png") if protocol.back else None,
        "side": (render_photo("input-left.png"), render_photo("input-right.png")) if protocol.sides else (),
        "face": render_photo("input-face.png", is_close_up=True) if protocol.face else None,
    }


def create_head_camera(reference: ScanGeometry, azimuth: float, height: int, width: int | None = None) -> Camera:
    """Return a close-up of the subject's head, square unless `width` is given."""
    joints = reference.joint_to_world if isinstance(reference, Character) else None
    skeleton = None if joints is None else Skeleton(JOINT_NAMES, PARENTS, joints)
    return head_camera(reference.positions, skeleton, azimuth, width=width or height, height=height)
