"""The glb container: its JSON, the node tree of its default scene, and its accessors as arrays."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exporters.asset import AssetError, Json, check_limit
from exporters.clips import compose_transforms
from exporters.gltf import layout


class GlbFile:
    """A glb file in memory. Opening or reading it raises AssetError or one of `exporters.files.PARSE_ERRORS`.

    Attributes:
        json: The glTF document, as stored.
        parents: The parent of each node in the default scene, or -1. Parents precede their children.
        node_to_parent: Those nodes' local transforms [4, 4].
        node_to_world: Those nodes' world transforms [4, 4].
    """

    def __init__(self, path: Path) -> None:
        chunks = _read_chunks(path)
        self.json: Json = json.loads(chunks[b"JSON"])
        self._binary = memoryview(chunks.get(b"BIN\0", b""))
        self._decoded_views: dict[int, memoryview] = {}
        self.parents: dict[int, int] = {}
        self.node_to_parent: dict[int, np.ndarray] = {}
        self.node_to_world: dict[int, np.ndarray] = {}
        pending = [(root, -1) for root in reversed(self.scene.get("nodes", []))]
        while pending:
            index, parent = pending.pop()
            if index in self.parents:
                raise AssetError(f"node {index} occurs twice in the scene")
            node = self.json["nodes"][index]
            self.parents[index] = parent
            self.node_to_parent[index] = _compose_node_transform(node)
            self.node_to_world[index] = self.node_to_world.get(parent, np.eye(4)) @ self.node_to_parent[index]
            pending += [(child, index) for child in reversed(node.get("children", []))]

    @property
    def scene(self) -> Json:
        """The default scene."""
        return self.json["scenes"][self.json.get("scene", 0)]

    def get_bind_to_world(self, skin_index: int) -> np.ndarray:
        """Return the skinning matrices [J, 4, 4] of a skin, for the nodes' rest transforms."""
        skin = self.json["skins"][skin_index]
        joint_to_world = np.array([self.node_to_world[node] for node in skin["joints"]])
        if "inverseBindMatrices" not in skin:
            return joint_to_world
        inverse_binds = self.read_floats(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
        return joint_to_world @ inverse_binds[: len(joint_to_world)]

    def read_floats(self, index: int) -> np.ndarray:
        """Return an accessor as float32 [count, components], with normalised integers scaled to [-1, 1]."""
        values = self.read_accessor(index)
        if self.json["accessors"][index].get("normalized"):
            return np.maximum(values.astype(np.float32) / np.iinfo(values.dtype).max, -1)
        return values.astype(np.float32)

    def read_accessor(self, index: int) -> np.ndarray:
        """Return an accessor [count, components] in its stored type. The array may be read-only."""
        accessor = self.json["accessors"][index]
        dtype = layout.COMPONENT_TYPES[accessor["componentType"]]
        shape = accessor["count"], layout.COMPONENT_COUNTS[accessor["type"]]
        sparse = accessor.get("sparse")
        if sparse is None and "bufferView" in accessor:
            return self._read_array(accessor, shape, dtype)
        check_limit(shape[0] * shape[1] * dtype.itemsize, layout.MAX_FILE_BYTES, f"bytes in accessor {index}")
        values = self._read_array(accessor, shape, dtype).copy() if "bufferView" in accessor else np.zeros(shape, dtype)
        if sparse is not None:
            rows = self._read_sparse_rows(sparse)
            values[rows] = self._read_array(sparse["values"], (len(rows), shape[1]), dtype)
        elif "KHR_draco_mesh_compression" in self.json.get("extensionsRequired", ()):
            raise AssetError("it is Draco-compressed; the only supported compression is meshopt")
        return values

    def list_stored_rows(self, index: int) -> np.ndarray:
        """Return the rows of an accessor that can be non-zero: all, unless it is sparse and has no buffer view."""
        accessor = self.json["accessors"][index]
        if "bufferView" in accessor or "sparse" not in accessor:
            return np.arange(len(self.read_accessor(index)))
        return self._read_sparse_rows(accessor["sparse"])

    def read_buffer_view(self, index: int) -> memoryview:
        """Return a buffer view's bytes, decoded if they are meshopt-compressed."""
        view = self.json["bufferViews"][index]
        encoding = next(filter(None, map(view.get("extensions", {}).get, layout.MESHOPT_EXTENSIONS)), None)
        if encoding is None:
            return self._slice_buffer(view, index)
        if index not in self._decoded_views:
            import meshopt

            count, stride = encoding["count"], encoding["byteStride"]
            check_limit(count * stride, layout.MAX_FILE_BYTES, f"bytes in buffer view {index}")
            data = self._slice_buffer(encoding, index)
            decoded = meshopt.decode_gltf_buffer(data, count, stride, encoding["mode"], encoding.get("filter"))
            self._decoded_views[index] = decoded.data.cast("B")
        return self._decoded_views[index]

    def _read_sparse_rows(self, sparse: Json) -> np.ndarray:
        index_type = layout.COMPONENT_TYPES[sparse["indices"]["componentType"]]
        return self._read_array(sparse["indices"], (sparse["count"], 1), index_type).ravel()

    def _read_array(self, source: Json, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        index = source["bufferView"]
        stride = self.json["bufferViews"][index].get("byteStride") or shape[1] * dtype.itemsize
        offset = source.get("byteOffset", 0)
        return np.ndarray(shape, dtype, self.read_buffer_view(index), offset, (stride, dtype.itemsize))

    def _slice_buffer(self, view: Json, index: int) -> memoryview:
        if "uri" in self.json["buffers"][view["buffer"]]:
            raise AssetError(f"buffer {view['buffer']} is external; expected all data inside the glb")
        start = view.get("byteOffset", 0)
        end = start + view["byteLength"]
        if not 0 <= start < end <= len(self._binary):
            raise AssetError(f"it is damaged: buffer view {index} is outside the {len(self._binary):,} bytes of data")
        return self._binary[start:end]


def write_container(path: Path, document: Json, blocks: Sequence[bytes | memoryview]) -> None:
    """Write a glb whose binary chunk is `blocks`, which must total a multiple of 4 bytes."""
    byte_count = sum(map(len, blocks))
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    length = layout.FILE_HEADER.size + 2 * layout.CHUNK_HEADER.size + len(text) + byte_count
    check_limit(length, layout.MAX_FILE_BYTES, "bytes in a glb")
    with path.open("wb") as file:
        file.write(layout.FILE_HEADER.pack(b"glTF", 2, length))
        file.write(layout.CHUNK_HEADER.pack(len(text), b"JSON") + text)
        file.write(layout.CHUNK_HEADER.pack(byte_count, b"BIN\0"))
        file.writelines(blocks)


def _read_chunks(path: Path) -> dict[bytes, bytes]:
    with path.open("rb") as file:
        magic, version, length = layout.FILE_HEADER.unpack(file.read(12).ljust(12))
        if magic != b"glTF" or version != 2:
            raise AssetError("it is not a binary glTF 2 file")
        if (size := path.stat().st_size) < length:
            raise AssetError(f"it is truncated: {size:,} of {length:,} bytes")
        chunks = {}
        while file.tell() < length:
            chunk_length, chunk_type = layout.CHUNK_HEADER.unpack(file.read(8))
            chunks[chunk_type] = file.read(min(chunk_length, size))
    return chunks


def _compose_node_transform(node: Json) -> np.ndarray:
    if node.get("matrix"):
        return np.array(node["matrix"], float).reshape(4, 4).T
    xyzw, translation, scale = (np.array(node.get(k) or v, float) for k, v in layout.DEFAULT_TRANSFORM.items())
    return compose_transforms(xyzw[[3, 0, 1, 2]] / np.linalg.norm(xyzw), translation, scale)
