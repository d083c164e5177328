"""Niantic's SPZ.

Versions 2 and 3 are a header, the attributes and any extensions, usually in one gzip stream. Version 4 is a header,
any extensions, a table of contents and one Zstandard stream per attribute. Version 4 is written, because three.js
rejects a version 3 file that has an extension, and the coordinate system is declared in one.
"""

import gzip
import io
import logging
import struct
from pathlib import Path

import numpy as np

from exporters.asset import MAX_SPLATS, Asset, AssetError, Splats, check_limit
from exporters.harmonics import colours_from_dc, dc_from_colours, get_sh_degree
from exporters.splat_files.axes import DEFAULT_AXES, convert_from_file_axes, convert_to_file_axes
from exporters.splat_files.quantisation import (
    compute_log_scales,
    decode_smallest_three,
    encode_smallest_three,
    quantise_to_bytes,
    warn_if_clipped,
)

logger = logging.getLogger("exporters")

MAGIC = b"NGSP"
GZIP_MAGIC = b"\x1f\x8b"
HEADER = struct.Struct("<4sIIBBBB")  # magic, version, splat count, SH degree, fractional bits, flags, stream count
TABLE_OFFSET = struct.Struct("<I12x")  # follows the header in version 4
TABLE_ENTRY = struct.Struct("<QQ")  # a stream's compressed and uncompressed sizes
EXTENSION_HEADER = struct.Struct("<II")  # type, payload size
FLAG_ANTIALIASED = 0x01
FLAG_HAS_EXTENSIONS = 0x02
FLAG_LOD_TREE = 0x80  # set by Spark
COORDINATE_SYSTEM_EXTENSION = 0xADBE0003
EXTENSION_NAMES = {0xADBE0002: "safe orbit camera", 0xADBE0005: "environment map", 0x4E530001: "georeference"}
# By the extension's value. The first, "unspecified", means the format's nominal axes.
AXES_BY_CODE = ("RUB", *(x + yz for yz in ("DB", "UB", "DF", "UF", "FD", "FU", "BD", "BU") for x in "LR"))
MAX_EXTENSION_BYTES = 256 * 2**20
MAX_SH_DEGREE = 4
FRACTIONAL_BITS = 12  # of a written coordinate's 24
MAX_COORDINATE_METRES = 2047.0
DC_GAIN = 0.15 * 255  # byte values per unit of the band 0 coefficient
LOG_SCALE_OFFSET = 10
LOG_SCALE_GAIN = 16
SH_GAIN = 128
MAX_ROTATION_MAGNITUDE = 511  # 9 bits, below a sign bit
ROTATION_SHIFTS = np.array([20, 10, 0], np.uint32)


def read_spz(path: Path, axes: str | None = None) -> Asset:
    """Read SPZ version 2 to 4. `axes` (default RDF) applies if the file declares no coordinate system."""
    with path.open("rb") as file:
        is_gzip = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    with gzip.open(path) if is_gzip else path.open("rb") as file:
        magic, version, count, sh_degree, fractional_bits, flags, _ = HEADER.unpack(_read_exactly(file, HEADER.size))
        if magic != MAGIC:
            raise AssetError("it is not an SPZ file")
        if version not in (2, 3, 4):
            raise AssetError(f"it is SPZ version {version}; expected 2 to 4")
        if sh_degree > MAX_SH_DEGREE or fractional_bits > 24:
            raise AssetError(f"it is damaged: it declares SH degree {sh_degree} and {fractional_bits} fractional bits")
        if flags & FLAG_LOD_TREE:
            raise AssetError("it holds a level-of-detail tree; export the scene without one")
        check_limit(count, MAX_SPLATS, "splats")
        # Bytes per splat of position, opacity, colour, scale, rotation and SH.
        widths = [9, 1, 3, 3, 3 if version == 2 else 4] + [3 * sh_degree * (sh_degree + 2)] * (sh_degree > 0)
        if version == 4:
            streams, extensions = _read_zstd_streams(file, [count * width for width in widths])
        else:
            streams = [_read_exactly(file, count * width) for width in widths]
            extensions = file.read(MAX_EXTENSION_BYTES)

    declared_axes = _parse_extensions(extensions) if flags & FLAG_HAS_EXTENSIONS else None
    if axes and declared_axes and axes.upper() != declared_axes:
        logger.warning(f"{path.name} declares the axes {declared_axes}; ignored the splat axes {axes}")
    tables = [np.ndarray((count, width), np.uint8, stream) for stream, width in zip(streams, widths, strict=True)]
    splats = _decode_attributes(tables, fractional_bits, antialiased=bool(flags & FLAG_ANTIALIASED))
    return Asset(convert_from_file_axes(splats, declared_axes or axes))


def write_spz(asset: Asset, path: Path) -> None:
    """Write the splats as SPZ version 4, in RDF axes and declared so. Clipped values are logged as warnings.

    Raises AssetError if a coordinate exceeds MAX_COORDINATE_METRES.
    """
    from compression import zstd

    assert asset.splats is not None
    splats = convert_to_file_axes(asset.splats)
    tables = _encode_attributes(splats, path)
    streams = [zstd.compress(table.tobytes()) for table in tables]
    sh_degree = 0 if splats.harmonics is None else get_sh_degree(splats.harmonics.shape[1])
    flags = FLAG_HAS_EXTENSIONS | (FLAG_ANTIALIASED if splats.antialiased else 0)
    extension = struct.pack("<III", COORDINATE_SYSTEM_EXTENSION, 4, AXES_BY_CODE.index(DEFAULT_AXES))
    with path.open("wb") as file:
        file.write(HEADER.pack(MAGIC, 4, len(splats), sh_degree, FRACTIONAL_BITS, flags, len(streams)))
        file.write(TABLE_OFFSET.pack(HEADER.size + TABLE_OFFSET.size + len(extension)) + extension)
        file.writelines(TABLE_ENTRY.pack(len(data), table.size) for data, table in zip(streams, tables, strict=True))
        file.writelines(streams)


def _read_exactly(file: io.BufferedIOBase, byte_count: int) -> bytes:
    data = file.read(byte_count)
    if len(data) != byte_count:
        raise AssetError(f"it is truncated: a section has {len(data):,} of {byte_count:,} bytes")
    return data


def _read_zstd_streams(file: io.BufferedIOBase, byte_counts: list[int]) -> tuple[list[bytes], bytes]:
    """Return the attribute streams and the extension records of a version 4 file, from after its header."""
    from compression import zstd

    (table_offset,) = TABLE_OFFSET.unpack(_read_exactly(file, TABLE_OFFSET.size))
    check_limit(table_offset, MAX_EXTENSION_BYTES, "bytes of extensions")
    extensions = _read_exactly(file, table_offset - file.tell())
    table = TABLE_ENTRY.iter_unpack(_read_exactly(file, TABLE_ENTRY.size * len(byte_counts)))
    streams = []
    for (compressed_size, _), byte_count in zip(table, byte_counts, strict=True):
        check_limit(compressed_size, 2 * byte_count + 1024, "bytes in a compressed stream")
        try:
            with zstd.open(io.BytesIO(_read_exactly(file, compressed_size))) as stream:
                streams.append(_read_exactly(stream, byte_count))
                stream.read(1)  # verifies the checksum, if the stream has one
        except zstd.ZstdError as error:
            raise AssetError(f"it is damaged ({error})") from error
    if file.read(1):
        logger.warning("ignored the SPZ's custom attributes")
    return streams, extensions


def _parse_extensions(records: bytes) -> str | None:
    """Return the declared axes, if any, and log the names of all other extensions."""
    axes = None
    ignored_names = set()
    offset = 0
    while offset < len(records):
        extension_type, payload_size = EXTENSION_HEADER.unpack_from(records, offset)
        offset += EXTENSION_HEADER.size
        if extension_type == COORDINATE_SYSTEM_EXTENSION:
            (code,) = struct.unpack_from("<I", records, offset)
            if code >= len(AXES_BY_CODE):
                raise AssetError(f"it declares coordinate system {code}; expected 0 to {len(AXES_BY_CODE) - 1}")
            axes = AXES_BY_CODE[code]
        elif not extension_type:  # reserved, so this is padding
            break
        else:
            ignored_names.add(EXTENSION_NAMES.get(extension_type, f"0x{extension_type:08X}"))
        offset += payload_size
    if ignored_names:
        logger.warning(f"ignored these SPZ extensions: {', '.join(sorted(ignored_names))}")
    return axes


def _decode_attributes(tables: list[np.ndarray], fractional_bits: int, *, antialiased: bool) -> Splats:
    positions, opacities, colours, scales, rotations, *harmonics = tables
    count = len(positions)
    # As the upper three bytes of an int32, a 24-bit coordinate keeps its sign.
    padded = np.zeros((count, 3, 4), np.uint8)
    padded[..., 1:] = positions.reshape(count, 3, 3)
    if rotations.shape[1] == 3:
        xyz = rotations / np.float32(127.5) - 1
        rotations_xyzw = np.column_stack([xyz, np.sqrt(np.maximum(1 - np.square(xyz).sum(axis=1), 0))])
    else:
        packed = rotations.view("<u4")
        magnitudes = np.linspace(0, 1, MAX_ROTATION_MAGNITUDE + 1, dtype=np.float32)
        others = np.concatenate([magnitudes, -magnitudes])[(packed >> ROTATION_SHIFTS) & 0x3FF]
        rotations_xyzw = decode_smallest_three(packed[:, 0] >> 30, others)
    return Splats(
        positions=padded.view("<i4")[..., 0].astype(np.float32) * 2.0 ** -(8 + fractional_bits),
        rotations_wxyz=np.roll(rotations_xyzw, 1, axis=1),
        scales=np.exp(scales / np.float32(LOG_SCALE_GAIN) - LOG_SCALE_OFFSET),
        opacities=opacities[:, 0] / np.float32(255),
        colours=colours_from_dc((colours - np.float32(127.5)) / DC_GAIN),
        harmonics=(harmonics[0] / np.float32(SH_GAIN) - 1).reshape(count, -1, 3) if harmonics else None,
        antialiased=antialiased,
    )


def _encode_attributes(splats: Splats, path: Path) -> list[np.ndarray]:
    """Return one uint8 table per attribute, in the file's order."""
    if (extent := np.abs(splats.positions).max()) > MAX_COORDINATE_METRES:
        raise AssetError(f"a coordinate is {extent:.0f} m from the origin; SPZ holds {MAX_COORDINATE_METRES:.0f} m")
    fixed_point = np.rint(splats.positions * 2**FRACTIONAL_BITS).astype("<i4")

    colours = dc_from_colours(splats.colours) * DC_GAIN + 127.5
    warn_if_clipped(np.abs(colours - 127.5) > 128, "colours outside -0.44 to 1.44", path)

    scales = (compute_log_scales(splats.scales) + LOG_SCALE_OFFSET) * LOG_SCALE_GAIN
    largest = np.maximum.reduce(list(scales.T))  # a disc thickened to the smallest scale looks the same
    warn_if_clipped((largest < -1) | (largest > 256), "scales outside 0.045 mm to 378 m", path)

    largest_indices, others = encode_smallest_three(np.roll(splats.rotations_wxyz, -1, axis=1))
    fields = np.rint(np.abs(others) * MAX_ROTATION_MAGNITUDE).astype(np.uint32) | (others < 0).astype(np.uint32) << 9
    rotations = largest_indices << 30 | fields @ (1 << ROTATION_SHIFTS)

    tables = [
        fixed_point[..., None].view(np.uint8)[..., :3],
        quantise_to_bytes(splats.opacities * 255),
        quantise_to_bytes(colours),
        quantise_to_bytes(scales),
        rotations.astype("<u4").view(np.uint8),
    ]
    if splats.harmonics is not None:
        warn_if_clipped(np.abs(splats.harmonics) > 1, "SH coefficients outside -1 to 1", path)
        tables.append(quantise_to_bytes((splats.harmonics + 1) * SH_GAIN))
    return tables
