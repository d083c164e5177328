"""Quantises a glb's accessors and compresses them with EXT_meshopt_compression.

Positions, UVs and colours stay floats, under the exponential filter, so nothing needs a dequantisation transform.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import meshopt
import numpy as np

from exporters.asset import Json
from exporters.gltf import layout
from exporters.gltf.container import GlbFile, write_container
from exporters.gltf.properties import add_unique
from exporters.skinning import quantise_weights
from exporters.vectors import normalise_vectors

_EXTENSION = "EXT_meshopt_compression"
_COMPONENT_CODES = {dtype: code for code, dtype in layout.COMPONENT_TYPES.items()}
_STEPS_PER_SIGMA = 4  # of a splat's quantised centre
_MAX_SCALE_RATIO = 16  # between a splat's axes, so that the shortest does not round to zero


@dataclass(frozen=True)
class _Stream:
    """An accessor's elements, as the codec takes them."""

    rows: np.ndarray  # [N, C] with a multiple of 4 bytes in a row, or indices [N]
    dtype: str  # of the decoded components
    is_normalised: bool = False
    filter_name: meshopt.Filter = "NONE"
    mode: meshopt.Mode = "ATTRIBUTES"


def compress_glb(path: Path) -> None:
    """Replace a glb that `GlbWriter` wrote by its compressed form."""
    glb = GlbFile(path)
    document = glb.json
    streams = dict(_encode_accessors(glb))
    packer = _BufferPacker()
    for image in document.get("images", []):
        image["bufferView"] = packer.add_view(packer.add_block(glb.read_buffer_view(image["bufferView"])))
    # Similar streams of animations and morph targets share a buffer view, whose JSON would otherwise outweigh them.
    groups: defaultdict[tuple, list[tuple[Json, _Stream]]] = defaultdict(list)
    for index, accessor in enumerate(document["accessors"]):
        stream = streams.get(index) or _encode_exactly(glb.read_accessor(index))
        target = None
        if sparse := accessor.get("sparse"):
            indices = _Stream(glb.list_stored_rows(index).astype("<u4"), "<u4", mode="INDICES")
            groups["sparse indices", None].append((sparse["indices"], indices))
        else:
            target = document["bufferViews"][accessor["bufferView"]].get("target")
        key = index if target else (bool(sparse), stream.rows[0].nbytes, stream.filter_name)
        groups[key, target].append((sparse["values"] if sparse else accessor, stream))
        _update_accessor(accessor, stream)
    for (_, target), members in groups.items():
        packer.add_streams(members, target)

    document["bufferViews"] = packer.views
    fallback = {"byteLength": packer.decoded_length, "extensions": {_EXTENSION: {"fallback": True}}}
    document["buffers"] = [{"byteLength": len(packer.binary)}, fallback]
    has_normals = any(stream.filter_name == "OCTAHEDRAL" for stream in streams.values())
    for name in [_EXTENSION, "KHR_mesh_quantization"] if has_normals else [_EXTENSION]:
        add_unique(document, ("extensionsUsed",), name)
        add_unique(document, ("extensionsRequired",), name)
    write_container(path, document, [bytes(packer.binary)])


def _encode_accessors(glb: GlbFile) -> Iterator[tuple[int, _Stream]]:
    """Yield the stream of each accessor whose role allows a lossy encoding or a special codec."""
    for mesh in glb.json.get("meshes", []):
        for primitive in mesh["primitives"]:
            attributes = primitive["attributes"]
            for name, index in attributes.items():
                if encode := _ATTRIBUTE_ENCODERS.get(name):
                    yield index, encode(glb.read_floats(index))
            if layout.SCALE in attributes:
                yield (
                    attributes["POSITION"],
                    _encode_centres(*map(glb.read_floats, (attributes["POSITION"], attributes[layout.SCALE]))),
                )
            if "WEIGHTS_0" in attributes:
                weights = quantise_weights(glb.read_floats(attributes["WEIGHTS_0"]))
                joints = glb.read_accessor(attributes["JOINTS_0"]) * (weights > 0)
                yield attributes["WEIGHTS_0"], _Stream(weights, "u1", is_normalised=True)
                yield attributes["JOINTS_0"], _encode_exactly(joints)
            if (index := primitive.get("indices")) is not None:
                corners = glb.read_accessor(index).ravel()
                yield index, _Stream(corners, corners.dtype.str, mode="TRIANGLES")
            for target in primitive.get("targets", []):
                for name, index in target.items():
                    offsets = glb.read_floats(index)[glb.list_stored_rows(index)]
                    yield index, _encode_floats(offsets, bits=8 if name == "POSITION" else 5)
    for animation in glb.json.get("animations", []):
        for channel in animation["channels"]:
            index = animation["samplers"][channel["sampler"]]["output"]
            yield index, _CHANNEL_ENCODERS[channel["target"]["path"]](glb.read_floats(index))


def _encode_exactly(values: np.ndarray) -> _Stream:
    return _Stream(values, values.dtype.str)


def _encode_floats(values: np.ndarray, bits: int) -> _Stream:
    """Round to a signed mantissa of `bits`, with one exponent for all values."""
    rows = meshopt.encode_filter_exp(values.reshape(-1, 1), bits, "SharedComponent")
    return _Stream(rows.reshape(len(values), -1), "<f4", filter_name="EXPONENTIAL")


def _encode_centres(centres: np.ndarray, scales: np.ndarray) -> _Stream:
    """The precision follows the smaller splats, so it suits both a distant level and a scanned room."""
    step = max(float(np.quantile(scales.max(axis=1), 0.1)), 1e-9) / _STEPS_PER_SIGMA
    return _encode_floats(centres, bits=int(np.clip(np.ceil(np.log2(1 + np.abs(centres).max() / step)) + 1, 8, 23)))


def _encode_scales(scales: np.ndarray) -> _Stream:
    scales = np.maximum(scales, scales.max(axis=1, keepdims=True) / _MAX_SCALE_RATIO)
    return _Stream(meshopt.encode_filter_exp(scales, 7, "SharedVector"), "<f4", filter_name="EXPONENTIAL")


def _encode_normals(normals: np.ndarray) -> _Stream:
    rows = meshopt.encode_filter_oct(np.pad(normals, ((0, 0), (0, 1))), 4, 8)
    return _Stream(rows, "i1", is_normalised=True, filter_name="OCTAHEDRAL")


def _encode_rotations(xyzw: np.ndarray, bits: int) -> _Stream:
    rows = meshopt.encode_filter_quat(normalise_vectors(xyzw), 8, bits)
    return _Stream(rows, "<i2", is_normalised=True, filter_name="QUATERNION")


def _encode_fractions(values: np.ndarray) -> _Stream:
    rows = np.pad((values * 255).round().astype(np.uint8), ((0, 0), (0, 4 - values.shape[1])))
    return _Stream(rows, "u1", is_normalised=True)


_ATTRIBUTE_ENCODERS: dict[str, Callable[[np.ndarray], _Stream]] = {
    "POSITION": partial(_encode_floats, bits=15),  # steps of 0.12 mm within 2 m of the origin
    "NORMAL": _encode_normals,
    "TEXCOORD_0": partial(_encode_floats, bits=15),
    "COLOR_0": _encode_fractions,
    layout.ROTATION: partial(_encode_rotations, bits=8),
    layout.SCALE: _encode_scales,
    layout.OPACITY: _encode_fractions,
    **dict.fromkeys([layout.DC, *layout.HIGHER_HARMONICS], partial(_encode_floats, bits=8)),
}
_CHANNEL_ENCODERS: dict[str, Callable[[np.ndarray], _Stream]] = {
    "rotation": partial(_encode_rotations, bits=12),
    "translation": partial(_encode_floats, bits=16),
    "weights": partial(_encode_floats, bits=10),
}


def _update_accessor(accessor: Json, stream: _Stream) -> None:
    accessor["componentType"] = _COMPONENT_CODES[np.dtype(stream.dtype)]
    accessor.pop("normalized", None)
    if stream.is_normalised:
        accessor["normalized"] = True
    if "min" in accessor and stream.filter_name == "EXPONENTIAL":  # the bounds are those of the decoded values
        words = stream.rows.view("<i4")
        values = np.ldexp((words << 8) >> 8, words >> 24)
        if len(values) < accessor["count"]:  # the rest of a sparse accessor is zero
            values = np.pad(values, ((0, 1), (0, 0)))
        accessor |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}


class _BufferPacker:
    """Buffer 0 holds images and encoded streams. Buffer 1 has no data, and lays out the decoded ones."""

    def __init__(self) -> None:
        self.binary = bytearray()
        self.decoded_length = 0
        self.views: list[Json] = []

    def add_block(self, data: bytes | memoryview) -> Json:
        location = {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data)}
        self.binary += bytes(data) + bytes(-len(data) % 4)
        return location

    def add_view(self, view: Json) -> int:
        self.views.append(view)
        return len(self.views) - 1

    def add_streams(self, members: list[tuple[Json, _Stream]], target: int | None) -> None:
        """Encode streams of one type as one buffer view, and point each one's JSON object at its part."""
        offset = 0
        for owner, stream in members:
            owner |= {"bufferView": len(self.views)} | ({"byteOffset": offset} if offset else {})
            offset += stream.rows.nbytes
        if stream.mode == "ATTRIBUTES":
            rows = np.concatenate([np.ascontiguousarray(member.rows).view(np.uint8) for _, member in members])
        else:
            rows = np.concatenate([member.rows for _, member in members])
        encoding = self.add_block(meshopt.encode_gltf_buffer(rows, stream.mode))
        encoding |= {"byteStride": rows[0].nbytes, "count": len(rows), "mode": stream.mode}
        if stream.filter_name != "NONE":
            encoding["filter"] = stream.filter_name
        view = {"buffer": 1, "byteOffset": self.decoded_length, "byteLength": rows.nbytes}
        if target:
            view["target"] = target
        if target == layout.ARRAY_BUFFER:
            view["byteStride"] = rows[0].nbytes
        self.add_view(view | {"extensions": {_EXTENSION: encoding}})
        self.decoded_length += rows.nbytes + -rows.nbytes % 4
