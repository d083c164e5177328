"""Finds the avatars in a batch directory, and prepares their meshes for Interchange. It needs no editor."""

import hashlib
import json
import os
import re
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import avatar_meshopt

SPLAT_EXTENSION = "KHR_gaussian_splatting"
LOD_EXTENSION = "MSFT_lod"
MAX_NAME_LENGTH = 40  # a name occurs several times in an asset's path, and Windows limits path length
_HEADERS = struct.Struct("<4sIII4s")  # magic, version, file length, then the JSON chunk's length and type
_CHUNK_HEADER = struct.Struct("<I4s")


@dataclass(frozen=True)
class BatchAvatar:
    glb: Path
    names: tuple[str, ...]  # its content directory, relative to the destination


def find_avatars(batch: Path) -> tuple[list[BatchAvatar], dict[Path, str]]:
    """Return the complete avatars in or below `batch`, and the reason for skipping each other avatar directory."""
    avatars = []
    skipped = {}

    def record_error(error: OSError) -> None:
        skipped[Path(error.filename)] = f"it cannot be read: {error.strerror}"

    for parent, subdirectories, files in os.walk(batch, onerror=record_error):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))  # the batch's own state
        directory = Path(parent)
        if "avatar.glb" not in files and "report.json" not in files:
            continue
        if reason := _get_skip_reason(directory, files):
            skipped[directory] = reason
        else:
            parts = directory.relative_to(batch).parts or (batch.resolve().name,)
            avatars.append(BatchAvatar(directory / "avatar.glb", tuple(map(make_asset_name, parts))))

    keys = {avatar: "/".join(avatar.names).lower() for avatar in avatars}
    key_counts = Counter(keys.values())
    for avatar in avatars:
        if key_counts[keys[avatar]] > 1:
            skipped[avatar.glb.parent] = "another directory's name differs only in case, which Unreal ignores"
    return [avatar for avatar in avatars if avatar.glb.parent not in skipped], skipped


def _get_skip_reason(directory: Path, files: list[str]) -> str | None:
    if "report.json" not in files:
        return "it is incomplete: there is no report.json"
    if "avatar.glb" not in files:
        return "there is no avatar.glb: build it with --export glb"
    try:
        outdated_files = json.loads((directory / "report.json").read_bytes()).get("outdated_files", ())
    except (OSError, ValueError, AttributeError) as error:
        return f"report.json cannot be read: {error}"
    if "avatar.glb" in outdated_files:
        return "avatar.glb predates the latest build: build it again with --export glb --overwrite"
    return None


def make_asset_name(text: str) -> str:
    """Return a name that Unreal accepts. A changed name ends in a hash of `text`, so distinct texts stay distinct."""
    name = re.sub(r"[^\w-]", "_", text)[:MAX_NAME_LENGTH]
    if name == text and name.lower() not in ("", "none"):
        return name
    return f"{name}_{hashlib.sha256(os.fsencode(text)).hexdigest()[:6]}"


def write_mesh_glb(source: Path, target: Path, level: int = 0) -> int:
    """Copy one `level` of detail of a glb without its splats, from which Interchange would try to build a mesh.

    Returns the number of levels in `source`. Raises ValueError if it has no skinned triangle mesh.
    """
    document, binary = _read_glb(source)
    level_count = _select_level(document, level)
    _remove_unused_meshes(document)
    if not any("skin" in node for node in document["nodes"]):
        raise ValueError("it has no skinned mesh, which Unreal needs for the skeleton")
    # Interchange logs an error for each of the extras that is not a string.
    document["asset"].pop("extras", None)
    _write_glb(document, binary, target)
    return level_count


def decompress_glb(source: Path, target: Path) -> Path:
    """Return `target`, written as the decoded copy of a meshopt-compressed `source`, or else `source` itself."""
    try:
        document, binary = _read_glb(source)
        is_compressed = avatar_meshopt.EXTENSION in document["extensionsRequired"]
    except (struct.error, ValueError, LookupError, TypeError):  # the splats' reader reports what is invalid
        return source
    if not is_compressed:
        return source
    binary = avatar_meshopt.decompress_views(document, binary)
    _write_glb(document, binary, target)
    return target


def _read_glb(path: Path) -> tuple[dict, bytes]:
    data = path.read_bytes()
    json_end = _HEADERS.size + _HEADERS.unpack_from(data)[3]
    return json.loads(data[_HEADERS.size : json_end]), data[json_end + _CHUNK_HEADER.size :]


def _write_glb(document: dict, binary: bytes, path: Path) -> None:
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks = text + _CHUNK_HEADER.pack(len(binary), b"BIN") + binary
    path.write_bytes(_HEADERS.pack(b"glTF", 2, _HEADERS.size + len(chunks), len(text), b"JSON") + chunks)


def _select_level(document: dict, level: int) -> int:
    """Give the body the mesh of `level`, and return the number of levels. Level 0 alone keeps the clips."""
    nodes = document["nodes"]
    body = next((node for node in nodes if LOD_EXTENSION in node.get("extensions", {})), None)
    if body is None:
        return 1
    lower_nodes = [nodes[index] for index in body["extensions"].pop(LOD_EXTENSION)["ids"]]
    if level:
        body["mesh"] = lower_nodes[level - 1]["mesh"]
        document["meshes"][body["mesh"]].pop("extras")
        document.pop("animations", None)
    for node in lower_nodes:
        del node["mesh"]
        node.pop("skin", None)
    return 1 + len(lower_nodes)


def _remove_unused_meshes(document: dict) -> None:
    """Remove the splats, and the meshes that no node has."""
    used_indices = {node.get("mesh") for node in document["nodes"]}
    kept_indices = [
        index
        for index, mesh in enumerate(document["meshes"])
        if index in used_indices
        and not any(SPLAT_EXTENSION in primitive.get("extensions", {}) for primitive in mesh["primitives"])
    ]
    document["meshes"] = [document["meshes"][index] for index in kept_indices]
    for node in (node for node in document["nodes"] if "mesh" in node):
        if node["mesh"] in kept_indices:
            node["mesh"] = kept_indices.index(node["mesh"])
        else:  # the empty node stays, so that node indices remain valid
            del node["mesh"]
            node.pop("skin", None)
    for key in ("extensionsUsed", "extensionsRequired"):
        if extensions := [name for name in document.pop(key, []) if name not in (SPLAT_EXTENSION, LOD_EXTENSION)]:
            document[key] = extensions
