"""PLY as 3D and 2D Gaussian splatting write it: scales as logarithms, and opacities as logits."""

import html
import logging
import math
import threading
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from exporters.asset import MAX_SPLATS, Asset, AssetError, Splats, check_limit
from exporters.harmonics import colours_from_dc, dc_from_colours
from exporters.splat_files import compressed_ply
from exporters.splat_files.axes import convert_from_file_axes, convert_to_file_axes
from exporters.splat_files.quantisation import compute_log_scales
from exporters.splat_files.repair import MAX_SH_COEFFICIENTS, clip_opacities
from exporters.threads import run_concurrently

logger = logging.getLogger("exporters")

MAX_HEADER_LINES = 1000
BLOCK_ROW_COUNT = 32_768
OPACITY_MARGIN = 1e-6  # keeps logits finite
BYTE_ORDERS: dict[str, Literal["=", "<", ">"]] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
DTYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
# Header comments that give the training mode: Brush's, which splat-transform also writes, and Postshot's.
ANTIALIASED_COMMENTS = ("SplatRenderMode: mip", "postshot.anti_aliasing=1")
SURFEL_COMMENT = "SplatRenderMode: 2dgs"
COPYRIGHT_PREFIX = "copyright: "
UNUSED_PROPERTIES = {"nx", "ny", "nz"}  # 3D Gaussian splatting writes zeros


def read_ply(path: Path, axes: str | None = None) -> Asset:
    """Read a text, binary or compressed PLY whose coordinate system is `axes` (default RDF)."""
    with path.open("rb") as file:
        is_text, layouts, comments = _read_header(file)
        if "vertex" not in layouts:
            raise AssetError("it holds no Gaussian splats: it has no vertex element")
        check_limit(layouts["vertex"][0], MAX_SPLATS, "splats")
        if not layouts["vertex"][0]:
            raise AssetError("it holds no Gaussian splats: it has 0 vertices")
        last_name = "sh" if {"chunk", "sh"} <= layouts.keys() else "vertex"
        names = list(layouts)[: list(layouts).index(last_name) + 1]
        if is_text or "chunk" in names:
            elements = {
                name: (_read_text_rows if is_text else _read_binary_rows)(file, *layouts[name]) for name in names
            }
            decoded = (
                compressed_ply.decode_elements(elements) if "chunk" in names else _decode_vertices(elements["vertex"])
            )
            splats = convert_from_file_axes(decoded, axes)
        else:
            for name in names[:-1]:
                _read_binary_rows(file, *layouts[name])
            splats = _read_binary_vertices(file, *layouts["vertex"], axes)
    lower_case_comments = [comment.lower() for comment in comments]
    if SURFEL_COMMENT.lower() in lower_case_comments:
        splats.scales[:, 2] = 0
    antialiased = any(comment.lower() in lower_case_comments for comment in ANTIALIASED_COMMENTS)
    notices = [text.removeprefix(COPYRIGHT_PREFIX) for text in comments if text.lower().startswith("copyright")]
    return Asset(replace(splats, antialiased=antialiased), copyright=html.unescape("\n".join(notices)) or None)


def write_ply(asset: Asset, path: Path) -> None:
    """Write the splats as binary PLY in RDF axes, compressed if the name ends in `.compressed.ply`."""
    assert asset.splats is not None
    splats = convert_to_file_axes(asset.splats)
    is_compressed = path.name.lower().endswith(".compressed.ply")
    elements = compressed_ply.encode_elements(splats, path) if is_compressed else {"vertex": _encode_vertices(splats)}
    header = ["ply", "format binary_little_endian 1.0"]
    if splats.antialiased:
        header.append(f"comment {ANTIALIASED_COMMENTS[0]}")
    header += [f"comment {COPYRIGHT_PREFIX}{html.escape(line, False)}" for line in (asset.copyright or "").splitlines()]
    type_names = {code: name for name, code in DTYPES.items()}
    for element, (names, table) in elements.items():
        header.append(f"element {element} {len(table)}")
        header += [f"property {type_names[table.dtype.str[1:]]} {name}" for name in names]
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode("ascii", "xmlcharrefreplace"))
        file.writelines(np.ascontiguousarray(table).data for _, table in elements.values())


def _read_header(file: BinaryIO) -> tuple[bool, dict[str, tuple[int, np.dtype]], list[str]]:
    """Return whether the rows are text, each element's row count and scalar properties, and the comments."""
    if file.readline(16).decode("utf-8-sig", "replace").strip() != "ply":
        raise AssetError("it is not a PLY file")
    encoding = ""
    element = ""
    elements: dict[str, tuple[int, list[tuple[str, str]]]] = {}
    comments = []
    for _ in range(MAX_HEADER_LINES):
        match file.readline(4096).decode(errors="replace").split():
            case ["format", encoding, _]:
                pass
            case ["comment", *words]:
                comments.append(" ".join(words))
            case ["element", element, count]:
                elements[element] = (int(count), [])
            case ["property", type_name, name]:
                elements[element][1].append((name, DTYPES.get(type_name, type_name)))
            case ["end_header"]:
                layouts = {
                    element: (count, np.dtype(fields).newbyteorder(BYTE_ORDERS[encoding]))
                    for element, (count, fields) in elements.items()
                }
                return encoding == "ascii", layouts, comments
    raise AssetError("it is truncated: its header does not end")


def _read_binary_vertices(file: BinaryIO, count: int, record: np.dtype, axes: str | None) -> Splats:
    """Decode blocks of rows, which stay in the CPU's cache, on several threads. Only the result needs new memory."""
    _check_file_size(file, count, record)
    offset = file.tell()
    file_lock = threading.Lock()

    def decode_block(start: int) -> dict[str, np.ndarray]:
        with file_lock:
            file.seek(offset + start * record.itemsize)
            rows = np.fromfile(file, record, min(BLOCK_ROW_COUNT, count - start))
        block = convert_from_file_axes(_decode_vertices(rows, logs_omissions=start == 0), axes)
        return {name: values for name, values in vars(block).items() if isinstance(values, np.ndarray)}

    def store_block(start: int) -> None:
        for name, values in (decode_block(start) if start else first_block).items():
            arrays[name][start : start + BLOCK_ROW_COUNT] = values

    first_block = decode_block(0)
    arrays: dict[str, Any] = {name: np.empty((count, *a.shape[1:]), a.dtype) for name, a in first_block.items()}
    run_concurrently(*(partial(store_block, start) for start in range(0, count, BLOCK_ROW_COUNT)))
    return Splats(**arrays)


def _read_binary_rows(file: BinaryIO, count: int, record: np.dtype) -> np.ndarray:
    _check_file_size(file, count, record)
    return np.fromfile(file, record, count)


def _check_file_size(file: BinaryIO, count: int, record: np.dtype) -> None:
    offset = file.tell()
    end = offset + count * record.itemsize
    if (file_size := file.seek(0, 2)) < end:
        raise AssetError(f"it is truncated: {file_size:,} of {end:,} bytes")
    file.seek(offset)


def _read_text_rows(file: BinaryIO, count: int, record: np.dtype) -> np.ndarray:
    lines = list(islice(filter(bytes.strip, file), count))
    if len(lines) < count:
        raise AssetError(f"it is truncated: it has {len(lines):,} of {count:,} rows")
    return np.loadtxt(lines, record, ndmin=1) if lines else np.empty(0, record)


def _decode_vertices(rows: np.ndarray, *, logs_omissions: bool = True) -> Splats:
    properties = rows.dtype.names or ()
    unread_properties = set(properties) - UNUSED_PROPERTIES

    def read_columns(*names: str) -> np.ndarray:
        if missing_names := [name for name in names if name not in properties]:
            raise AssetError(f"it holds no Gaussian splats: its vertices have no {missing_names[0]}")
        unread_properties.difference_update(names)
        return _extract_columns(rows, names)

    positions = read_columns("x", "y", "z")
    rotations_wxyz = read_columns(*_enumerate_properties("rot", 4))
    if "scale_2" in properties:
        scales = np.exp(read_columns(*_enumerate_properties("scale", 3)))
    else:  # 2D Gaussian splatting's discs have no thickness
        scales = np.pad(np.exp(read_columns(*_enumerate_properties("scale", 2))), ((0, 0), (0, 1)))
    if "opacity_linear" in properties:
        opacities = clip_opacities(read_columns("opacity_linear"))
    else:
        opacities = 1 / (1 + np.exp(-read_columns("opacity")))
    if "f_dc_0" not in properties and "red" in properties:
        colour_type = rows.dtype["red"]
        colours = read_columns("red", "green", "blue") / (1 if colour_type.kind == "f" else np.iinfo(colour_type).max)
    else:
        colours = colours_from_dc(read_columns(*_enumerate_properties("f_dc", 3)))
    # The file stores the higher SH bands channel by channel.
    coefficient_count = math.ceil(sum(name.startswith("f_rest_") for name in properties) / 3)
    harmonics = None
    if coefficient_count:
        harmonics = read_columns(*_enumerate_properties("f_rest", 3 * coefficient_count)).reshape(len(rows), 3, -1).mT
        if not logs_omissions:  # `convert_from_file_axes` would log the cut
            harmonics = harmonics[:, :MAX_SH_COEFFICIENTS]
    if unread_properties and logs_omissions:
        logger.warning(f"ignored these PLY properties: {', '.join(sorted(unread_properties))}")
    return Splats(positions, rotations_wxyz, scales, opacities[:, 0], colours, harmonics=harmonics)


def _extract_columns(rows: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """Return the fields `names` of the records `rows` [N] as contiguous float32 [N, len(names)]."""
    assert rows.dtype.fields is not None
    fields = [rows.dtype.fields[name] for name in names]
    offset = fields[0][1]
    if fields != [(np.float32, offset + 4 * index) for index in range(len(names))]:
        return np.stack([rows[name] for name in names], axis=1, dtype=np.float32)
    # Adjacent floats are copied as one item, which is several times faster.
    return rows.getfield(np.dtype((np.void, 4 * len(names))), offset).copy().view(np.float32).reshape(len(rows), -1)


def _encode_vertices(splats: Splats) -> tuple[list[str], np.ndarray]:
    """Return the vertex element's property names and float32 table."""
    opacities = splats.opacities.clip(OPACITY_MARGIN, 1 - OPACITY_MARGIN)[:, None]
    harmonics = np.empty((len(splats), 0, 3), np.float32) if splats.harmonics is None else splats.harmonics
    blocks = {
        "f_dc": dc_from_colours(splats.colours),
        "f_rest": harmonics.mT.reshape(len(splats), 3 * harmonics.shape[1]),
        "opacity": np.log(opacities / (1 - opacities)),
        "scale": compute_log_scales(splats.scales),
        "rot": splats.rotations_wxyz,
    }
    names = ["x", "y", "z"]
    for prefix, block in blocks.items():
        names += [prefix] if prefix == "opacity" else _enumerate_properties(prefix, block.shape[1])
    return names, np.hstack([splats.positions, *blocks.values()], dtype="<f4")


def _enumerate_properties(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]
