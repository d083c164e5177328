"""PlayCanvas's SOG, versions 2 and 3: a zip of `meta.json` and lossless WebP images with one pixel per splat."""

import json
import logging
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from exporters.asset import MAX_SPLATS, Asset, AssetError, Splats, check_limit
from exporters.harmonics import colours_from_dc
from exporters.splat_files.axes import convert_from_file_axes
from exporters.splat_files.quantisation import decode_smallest_three
from exporters.splat_files.repair import clip_opacities

logger = logging.getLogger("exporters")

MAX_METADATA_BYTES = 16 * 2**20
MAX_IMAGE_BYTES = 8 * MAX_SPLATS
FIRST_LARGEST_COMPONENT_TAG = 252  # version 2: a rotation's alpha is this plus the index of its largest component
OPAQUE_BYTE = 204  # version 3: opacity is (alpha / this) squared


def read_sog(path: Path, axes: str | None = None) -> Asset:
    """Read a bundled SOG file whose coordinate system is `axes` (default RDF)."""
    try:
        with zipfile.ZipFile(path) as archive:
            return Asset(convert_from_file_axes(_decode_archive(archive), axes))
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError, Image.DecompressionBombError) as error:
        raise AssetError(f"it is truncated, damaged or not a SOG archive ({error})") from error


def _decode_archive(archive: zipfile.ZipFile) -> Splats:
    check_limit(archive.getinfo("meta.json").file_size, MAX_METADATA_BYTES, "bytes of meta.json")
    meta = json.loads(archive.read("meta.json"))
    version = meta.get("version", 1)
    if version not in (2, 3):
        raise AssetError(f"it is SOG version {version}; expected 2 or 3")
    check_limit(meta["count"], MAX_SPLATS, "splats")
    if ignored_keys := [key for key in ("blind", "extras", "comments") if meta.get(key)]:
        logger.warning(f"ignored these entries of the SOG's meta.json: {', '.join(ignored_keys)}")

    def read_pixels(attribute: str, file_index: int = 0, count: int = meta["count"]) -> np.ndarray:
        name = meta[attribute]["files"][file_index]
        check_limit(archive.getinfo(name).file_size, MAX_IMAGE_BYTES, f"bytes of {name}")
        with archive.open(name) as file, Image.open(file, formats=["WEBP"]) as image:
            pixels = np.asarray(image.convert("RGBA")).reshape(-1, 4)
        if len(pixels) < count:
            raise AssetError(f"it is damaged: {name} has {len(pixels):,} pixels; expected at least {count:,}")
        return pixels[:count]

    def get_array(attribute: str, key: str = "codebook") -> np.ndarray:
        return np.array(meta[attribute][key], np.float32)

    # Positions are 16-bit fractions of a range of sign(x) * log(1 + |x|).
    fractions = (read_pixels("means")[:, :3] + np.float32(256) * read_pixels("means", 1)[:, :3]) / 65535
    log_positions = get_array("means", "mins") + fractions * (get_array("means", "maxs") - get_array("means", "mins"))
    scales = np.exp(get_array("scales"))[read_pixels("scales")[:, :3]]
    if meta.get("model") == "2dgs":
        scales[:, 2] = 0
    sh0 = read_pixels("sh0")
    alphas = sh0[:, 3].astype(np.float32)

    harmonics = None
    if sh_meta := meta.get("shN"):
        coefficient_count = (sh_meta["bands"] + 1) ** 2 - 1
        centroids = read_pixels("shN", 0, sh_meta["count"] * coefficient_count)[:, :3]
        labels = read_pixels("shN", 1).view("<u4")[:, 0] & (0xFFFF if version == 2 else 0xFFFFFF)
        harmonics = get_array("shN")[centroids].reshape(-1, coefficient_count, 3)[labels]

    return Splats(
        positions=np.copysign(np.expm1(np.abs(log_positions)), log_positions),
        rotations_wxyz=_decode_rotations(read_pixels("quats"), version),
        scales=scales,
        opacities=alphas / 255 if version == 2 else clip_opacities(np.square(alphas / OPAQUE_BYTE)),
        colours=colours_from_dc(get_array("sh0"))[sh0[:, :3]],
        harmonics=harmonics,
        antialiased=meta.get("model") == "antialiased",
    )


def _decode_rotations(pixels: np.ndarray, version: int) -> np.ndarray:
    """Return quaternions wxyz [N, 4] from RGBA pixels [N, 4]."""
    rgb = pixels[:, :3].astype(np.float32)
    if version == 2:
        return decode_smallest_three(pixels[:, 3] - FIRST_LARGEST_COMPONENT_TAG, rgb / 127.5 - 1)
    half_rotation_vectors = (rgb - 128) * (np.pi / 2 / 127)
    half_angles = np.linalg.norm(half_rotation_vectors, axis=1, keepdims=True)
    return np.hstack([np.cos(half_angles), half_rotation_vectors * np.sinc(half_angles / np.pi)])
