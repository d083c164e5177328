"""Loading scans and rigged characters in a canonical orientation and size."""

from pathlib import Path

import numpy as np

from exporters import read_asset
from exporters.files import PARSE_ERRORS
from exporters.gltf.container import GlbFile
from toolkit.datasets.glb import load_character
from toolkit.datasets.obj import load_obj
from toolkit.datasets.scans.geometry import (
    ScanGeometry,
    centre_geometry,
    compute_bounds,
    get_scan_geometry,
    rotate_geometry,
)
from toolkit.datasets.scans.orientation import Orientation
from toolkit.errors import ToolkitError

HEIGHT_METRES = 1.75
MAX_WIDTH_TO_HEIGHT = 2.0


def load_scan(path: Path, orientation: Orientation) -> ScanGeometry:
    """Load a mesh or splat file, rotated by `orientation`, centred on the origin and `HEIGHT_METRES` tall.

    Raises:
        ToolkitError, AssetError: The file is unreadable, or is too wide to be an upright person.
    """
    geometry = rotate_geometry(_read_geometry(path), orientation.as_rotation())
    width, height, depth = np.ptp(compute_bounds(geometry), axis=0)
    if not max(width, depth) < MAX_WIDTH_TO_HEIGHT * height:
        raise ToolkitError(f"{path} is not a standing person with {orientation.up} up: set its up axis with --up")
    return centre_geometry(geometry, HEIGHT_METRES)


def _read_geometry(path: Path) -> ScanGeometry:
    suffix = path.suffix.lower()
    if suffix == ".obj":
        return load_obj(path)
    if suffix == ".glb" and not _has_splats(path):
        return load_character(path)
    return get_scan_geometry(read_asset(path))


def _has_splats(glb_path: Path) -> bool:
    try:
        return "KHR_gaussian_splatting" in GlbFile(glb_path).json.get("extensionsUsed", ())
    except (OSError, *PARSE_ERRORS) as error:
        raise ToolkitError(f"cannot read {glb_path}: {error}") from error
