"""Moves glTF JSON between documents: references by index are inlined on reading and assigned again on writing."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from exporters.asset import Json
from exporters.gltf.container import GlbFile
from exporters.metadata import RECORD_KEY

# For each key that holds an index, the location of the array that it indexes.
_INDEXED_ARRAYS = {
    "camera": ("cameras",),
    "index": ("textures",),
    "sampler": ("samplers",),
    "source": ("images",),
    "light": ("extensions", "KHR_lights_punctual", "lights"),
    "packet": ("extensions", "KHR_xmp_json_ld", "packets"),
}
_PORTABLE_EXTENSIONS = ("KHR_lights_punctual", "KHR_node_visibility", "KHR_texture_transform", "KHR_xmp_json_ld")


def is_portable_extension(name: str) -> bool:
    """Return whether an extension's references are all known. Any other could hold an index that becomes stale."""
    return name in _PORTABLE_EXTENSIONS or (name.startswith("KHR_materials_") and name != "KHR_materials_variants")


def inline_references(glb: GlbFile, entry: Json) -> Json:
    """Return a copy of `entry` with each index replaced by its object, and a buffer view by its bytes."""
    result: Json = {}
    for key, value in entry.items():
        if key == "extensions":
            if portable := [name for name in value if is_portable_extension(name)]:
                result[key] = {name: inline_references(glb, value[name]) for name in portable}
        elif key == "bufferView":
            result[key] = bytes(glb.read_buffer_view(value))
        elif key in _INDEXED_ARRAYS:
            array: Any = reduce(dict.__getitem__, _INDEXED_ARRAYS[key], glb.json)
            result[key] = inline_references(glb, array[value])
        else:
            result[key] = inline_references(glb, value) if isinstance(value, dict) and key != "extras" else value
    return result


def extract_properties(glb: GlbFile, entry: Json, default_name: object = None) -> Json:
    """Return the name, extras, camera and extensions of `entry`, inlined. A name equal to the default is omitted."""
    if isinstance(extras := entry.get("extras"), dict):  # without what the writer derives from the asset
        entry = entry | {"extras": {key: extras[key] for key in extras if key not in (RECORD_KEY, "targetNames")}}
    keys = ["extras", "camera", "extensions", *(["name"] if entry.get("name") != default_name else [])]
    return inline_references(glb, {key: entry[key] for key in keys if entry.get(key) not in (None, {})})


def assign_indices(document: Json, entry: Json, add_buffer_view: Callable[[bytes], int]) -> Json:
    """Invert `inline_references`: add the objects that `entry` refers to, and its extensions' names, to `document`."""
    result: Json = {}
    for key, value in entry.items():
        if key == "extensions":
            for name in value:
                add_unique(document, ("extensionsUsed",), name)
        if key == "bufferView":
            value = add_buffer_view(value)
        elif isinstance(value, dict) and key != "extras":
            value = assign_indices(document, value, add_buffer_view)
        result[key] = add_unique(document, _INDEXED_ARRAYS[key], value) if key in _INDEXED_ARRAYS else value
    return result


def add_unique(document: Json, location: tuple[str, ...], value: object) -> int:
    """Return the index of `value` in the array at `location`, appending it if it is absent."""
    parent = reduce(lambda entry, key: entry.setdefault(key, {}), location[:-1], document)
    array = parent.setdefault(location[-1], [])
    if value not in array:
        array.append(value)
    return array.index(value)
