"""antimatter15's .splat: 32 bytes per splat, with no header."""

from pathlib import Path

import numpy as np

from exporters.asset import MAX_SPLATS, Asset, AssetError, Splats, check_limit
from exporters.splat_files.axes import convert_from_file_axes

RECORD = np.dtype([("position", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("rotation_wxyz", "u1", 4)])


def read_splat(path: Path, axes: str | None = None) -> Asset:
    """Read a .splat file whose coordinate system is `axes` (default RDF)."""
    byte_count = path.stat().st_size
    if not byte_count or byte_count % RECORD.itemsize:
        raise AssetError(f"it is truncated: it has {byte_count:,} bytes; expected {RECORD.itemsize} per splat")
    check_limit(byte_count // RECORD.itemsize, MAX_SPLATS, "splats")
    rows = np.fromfile(path, RECORD)
    splats = Splats(
        positions=rows["position"],
        rotations_wxyz=rows["rotation_wxyz"] - np.float32(128),
        scales=rows["scale"].copy(),
        opacities=rows["rgba"][:, 3] / np.float32(255),
        colours=rows["rgba"][:, :3] / np.float32(255),
    )
    return Asset(convert_from_file_axes(splats, axes))
