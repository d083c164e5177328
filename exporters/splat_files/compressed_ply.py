"""The elements of PlayCanvas's compressed PLY: 16 bytes per splat, as fractions of the bounds of its chunk."""

from pathlib import Path

import numpy as np

from exporters.asset import AssetError, Splats
from exporters.gaussians import compute_bounds
from exporters.splat_files.quantisation import (
    compute_log_scales,
    decode_smallest_three,
    encode_smallest_three,
    quantise_to_bytes,
    warn_if_clipped,
)
from exporters.splat_files.repair import select_splats

CHUNK_SIZE = 256  # splats
MAX_SH_MAGNITUDE = 4
MORTON_BITS = 16  # per axis
# The bit counts of a packed word's fields, most significant first.
VECTOR_BITS = (11, 10, 11)
ROTATION_BITS = (2, 10, 10, 10)
RGBA_BITS = (8, 8, 8, 8)
# The properties of the chunk element. Older files have no colour bounds.
POSITION_BOUNDS, SCALE_BOUNDS, COLOUR_BOUNDS = (
    [f"{bound}_{name}" for bound in ("min", "max") for name in names]
    for names in ("xyz", ("scale_x", "scale_y", "scale_z"), "rgb")
)
PACKED_PROPERTIES = ["packed_position", "packed_rotation", "packed_scale", "packed_color"]


def decode_elements(elements: dict[str, np.ndarray]) -> Splats:
    """Decode the structured arrays `chunk`, `vertex` and optionally `sh`, leaving the splats in the file's axes."""
    from numpy.lib.recfunctions import structured_to_unstructured  # imports numpy.ma, which plain files do not need

    chunks = elements["chunk"]
    positions, rotations, scales, colours = (elements["vertex"][name] for name in PACKED_PROPERTIES)
    count = len(positions)
    if len(chunks) * CHUNK_SIZE < count:
        raise AssetError(f"it is damaged: {len(chunks):,} chunks of {CHUNK_SIZE} cannot hold {count:,} splats")

    def interpolate_bounds(names: list[str], fractions: np.ndarray) -> np.ndarray:
        bounds = structured_to_unstructured(chunks[names], np.float32)
        lower = bounds[:, :3].repeat(CHUNK_SIZE, axis=0)[:count]
        return lower + fractions * (bounds[:, 3:] - bounds[:, :3]).repeat(CHUNK_SIZE, axis=0)[:count]

    rgba = _unpack_fractions(colours, RGBA_BITS)
    has_colour_bounds = COLOUR_BOUNDS[0] in (chunks.dtype.names or ())
    harmonics = None
    if "sh" in elements:
        names = [f"f_rest_{index}" for index in range(len(elements["sh"].dtype.names or ()))]
        sh_bytes = structured_to_unstructured(elements["sh"][names]).reshape(count, 3, -1).mT
        harmonics = np.subtract(sh_bytes, 127.5, dtype=np.float32, order="C") * (MAX_SH_MAGNITUDE / 128)
    return Splats(
        positions=interpolate_bounds(POSITION_BOUNDS, _unpack_fractions(positions, VECTOR_BITS)),
        rotations_wxyz=decode_smallest_three(rotations >> 30, _unpack_fractions(rotations, ROTATION_BITS[1:]) * 2 - 1),
        scales=np.exp(interpolate_bounds(SCALE_BOUNDS, _unpack_fractions(scales, VECTOR_BITS))),
        opacities=rgba[:, 3].copy(),
        colours=interpolate_bounds(COLOUR_BOUNDS, rgba[:, :3]) if has_colour_bounds else rgba[:, :3].copy(),
        harmonics=harmonics,
    )


def encode_elements(splats: Splats, path: Path) -> dict[str, tuple[list[str], np.ndarray]]:
    """Return each element's property names and table. Splats are reordered so that a chunk is compact in space."""
    splats = select_splats(splats, _sort_by_morton_code(splats.positions))
    position_bounds, positions = _normalise_by_chunk(splats.positions)
    scale_bounds, scales = _normalise_by_chunk(compute_log_scales(splats.scales))
    colour_bounds, colours = _normalise_by_chunk(splats.colours)
    largest_indices, others = encode_smallest_three(splats.rotations_wxyz)
    words = [
        _pack_fractions(positions, VECTOR_BITS),
        _pack_fractions((others + 1) / 2, ROTATION_BITS[1:]) | largest_indices << 30,
        _pack_fractions(scales, VECTOR_BITS),
        _pack_fractions(np.column_stack([colours, splats.opacities]), RGBA_BITS),
    ]
    bounds = np.hstack([position_bounds, scale_bounds, colour_bounds], dtype="<f4")
    elements = {
        "chunk": (POSITION_BOUNDS + SCALE_BOUNDS + COLOUR_BOUNDS, bounds),
        "vertex": (PACKED_PROPERTIES, np.stack(words, axis=1, dtype="<u4")),
    }
    if splats.harmonics is not None:
        coefficients = splats.harmonics.mT.reshape(len(splats), -1)
        warn_if_clipped(np.abs(coefficients) > MAX_SH_MAGNITUDE, "SH coefficients outside -4 to 4", path)
        names = [f"f_rest_{index}" for index in range(coefficients.shape[1])]
        elements["sh"] = (names, quantise_to_bytes(coefficients * (128 / MAX_SH_MAGNITUDE) + 127.5))
    return elements


def _unpack_fractions(words: np.ndarray, bit_counts: tuple[int, ...]) -> np.ndarray:
    """Split the low bits of uint32 words [N] into fractions [N, len(bit_counts)] in 0 to 1."""
    fractions = np.empty((len(words), len(bit_counts)), np.float32)
    for index, bit_count in enumerate(bit_counts):
        maximum = (1 << bit_count) - 1
        fractions[:, index] = (words >> sum(bit_counts[index + 1 :]) & maximum).astype(np.float32) / maximum
    return fractions


def _pack_fractions(fractions: np.ndarray, bit_counts: tuple[int, ...]) -> np.ndarray:
    words = np.zeros(len(fractions), np.uint32)
    for column, bit_count in zip(fractions.T, bit_counts, strict=True):
        words = words << bit_count | np.rint(column * ((1 << bit_count) - 1)).astype(np.uint32)
    return words


def _normalise_by_chunk(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each chunk's minima and maxima [C, 6], and `values` [N, 3] as fractions of their chunk's range."""
    starts = np.arange(0, len(values), CHUNK_SIZE)
    lower = np.minimum.reduceat(values, starts)
    upper = np.maximum.reduceat(values, starts)
    extents = np.where(upper > lower, upper - lower, 1).repeat(CHUNK_SIZE, axis=0)[: len(values)]
    return np.hstack([lower, upper]), (values - lower.repeat(CHUNK_SIZE, axis=0)[: len(values)]) / extents


def _sort_by_morton_code(positions: np.ndarray) -> np.ndarray:
    """Return the indices [N] that order `positions` [N, 3] along a Z-order curve."""
    lower, upper = compute_bounds(positions)
    cells = ((positions - lower) * ((2**MORTON_BITS - 1) / max((upper - lower).max(), 1e-9))).astype(np.uint16)
    coordinates = np.arange(2**MORTON_BITS)
    interleaved = np.sum([(coordinates >> bit & 1) << 3 * bit for bit in range(MORTON_BITS)], axis=0)
    return np.argsort(interleaved[cells] @ (1, 2, 4))
