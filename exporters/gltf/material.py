"""Reads a primitive's material together with its one UV set."""

import numpy as np

from exporters.asset import AssetError, Json, log
from exporters.gltf.container import GlbFile
from exporters.gltf.properties import inline_references

TRANSFORM_EXTENSION = "KHR_texture_transform"


def read_material(glb: GlbFile, primitive: Json) -> tuple[Json | None, str, np.ndarray]:
    """Return the inlined material, the name of the UV attribute that it samples, and that attribute's transform [2, 3].

    The base colour texture decides the UVs. Textures that are mapped differently are omitted with a warning.
    """
    if "material" not in primitive:
        return None, "TEXCOORD_0", np.eye(2, 3)
    material = inline_references(glb, glb.json["materials"][primitive["material"]])
    surface = material.get("pbrMetallicRoughness", {})
    slots = [
        (owner, key, _pop_uv_mapping(owner[key]))
        for owner in (surface, material, *material.get("extensions", {}).values())
        for key in sorted(owner)
        if key.endswith("Texture")
    ]
    uv_set, transform = mapping = slots[0][2] if slots else (0, {})
    for owner, key, slot_mapping in slots:
        if slot_mapping != mapping:
            log.warning("the %s of material %d is omitted: it uses other UVs", key, primitive["material"])
            del owner[key]
    if "baseColorTexture" in surface and "bufferView" not in surface["baseColorTexture"]["index"].get("source", {}):
        raise AssetError(f"the texture of material {primitive['material']} is not a JPEG or PNG inside the glb")
    angle = transform.get("rotation", 0)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    matrix = np.column_stack([rotation * transform.get("scale", 1), transform.get("offset", (0, 0))])
    return material, f"TEXCOORD_{uv_set}", matrix


def pop_images(material: Json) -> dict[str, tuple[bytes, str | None]]:
    """Remove the images that a Mesh holds from an inlined material, and return them for `attach_images`."""
    from exporters.texture import encode_solid_colour

    surface = material.get("pbrMetallicRoughness", {})
    images: dict[str, tuple[bytes, str | None]] = {}
    for field, owner, key, channel in (
        ("texture", surface, "baseColorTexture", None),
        ("normal_map", material, "normalTexture", None),
        ("roughness_map", surface, "metallicRoughnessTexture", "G"),
    ):
        if "bufferView" in (source := owner.get(key, {}).get("index", {}).get("source", {})):
            images[field] = source.pop("bufferView"), channel
        elif owner.pop(key, None):
            log.warning("the %s of material %s is omitted: it is outside the glb", key, material.get("name", ""))
    if "texture" not in images:
        images["texture"] = encode_solid_colour(surface.get("baseColorFactor", (1, 1, 1))[:3]), None
    elif material.get("alphaMode", "OPAQUE") != "OPAQUE" and images["texture"][0].startswith(b"\x89PNG"):
        images["alpha_map"] = images["texture"][0], "A"
    return images


def _pop_uv_mapping(texture_info: Json) -> tuple[int, Json]:
    transform = texture_info.pop("extensions", {}).get(TRANSFORM_EXTENSION, {})
    return transform.pop("texCoord", texture_info.pop("texCoord", 0)), transform
