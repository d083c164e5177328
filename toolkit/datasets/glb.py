"""Reads textured glb files, rigged or not, as characters."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from exporters.asset import AssetError, Mesh, Skin
from exporters.files import PARSE_ERRORS
from exporters.gltf.container import GlbFile
from exporters.skinning import compute_skinning_matrices, select_top_influences, transform_points
from toolkit.body.skeleton import BODY_JOINT_COUNT, JOINT_INDEX, JOINT_NAMES, PARENTS
from toolkit.datasets.character import Character, make_rigid_skin
from toolkit.datasets.clipping import cut_by_alpha, recompute_normals
from toolkit.datasets.rendering import GAMMA
from toolkit.datasets.rest_frames import compute_rest_frames
from toolkit.errors import ToolkitError

_TRIANGLES_MODE = 4


def load_character(path: Path) -> Character:
    """Return the meshes of a glb's scene, rigged if it has a skin with Mixamo's 22 body joints.

    Raises ToolkitError if the file is unreadable or holds no triangle mesh.
    """
    try:
        return _read_character(GlbFile(Path(path)))
    except (AssetError, OSError, *PARSE_ERRORS) as error:
        raise ToolkitError(f"cannot read {path} as a textured glb: {error}") from error


def _read_character(file: GlbFile) -> Character:
    nodes = file.json["nodes"]
    names = [re.sub(r"^mixamorig\d*[:_]?", "", node.get("name", "")) for node in nodes]
    is_rigged = bool(file.json.get("skins")) and set(JOINT_NAMES[:BODY_JOINT_COUNT]) <= set(names)
    node_to_joint = np.array([_find_nearest_joint(file, names, index) for index in range(len(nodes))])
    materials: list[dict[str, Any]] = [*file.json.get("materials", []), {}]  # the last is glTF's default
    textures = [_read_base_colour(file, material) for material in materials]

    parts = []
    material_names = []
    for index in sorted(file.node_to_world):
        node = nodes[index]
        for primitive in file.json["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ():
            positions, triangles, uvs = _read_geometry(file, primitive)
            if "skin" in node:
                weights = file.read_floats(primitive["attributes"]["WEIGHTS_0"])
                weights = weights / weights.sum(axis=1, keepdims=True)
                skin = Skin(file.read_accessor(primitive["attributes"]["JOINTS_0"]), weights)
                joint_nodes = file.json["skins"][node["skin"]]["joints"]
                to_world = file.get_bind_to_world(node["skin"])
            else:
                skin = make_rigid_skin(0, len(positions))
                joint_nodes = [index]
                to_world = file.node_to_world[index][None]
            positions = transform_points(compute_skinning_matrices(skin, to_world), positions)
            weights = replace(skin, joints=node_to_joint[joint_nodes][skin.joints]).to_dense(len(JOINT_NAMES))
            material_index = primitive.get("material", -1)
            texture, opaque = textures[material_index]
            part = recompute_normals(Mesh(positions, np.zeros_like(positions), uvs, triangles, texture))
            part = replace(part, skin=select_top_influences(weights) if is_rigged else None)
            parts.append(part if opaque is None else cut_by_alpha(part, opaque).remesh_part(part))
            material_names.append(materials[material_index].get("name", ""))
    if not parts:
        raise ValueError("it holds no mesh")
    if not is_rigged:
        return Character(tuple(parts))
    joints = np.zeros((len(JOINT_NAMES), 3))
    for joint, name in enumerate(JOINT_NAMES):
        joints[joint] = file.node_to_world[names.index(name)][:3, 3] if name in names else joints[PARENTS[joint]]
    return Character(tuple(parts), compute_rest_frames(joints), tuple(material_names))


def _find_nearest_joint(file: GlbFile, names: list[str], node: int) -> int:
    """Return the index, in the toolkit's skeleton, of `node` or of its nearest ancestor that is a joint there."""
    while node >= 0 and names[node] not in JOINT_INDEX:
        node = file.parents.get(node, -1)
    return JOINT_INDEX[names[node]] if node >= 0 else 0


def _read_geometry(file: GlbFile, primitive: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if primitive.get("mode", _TRIANGLES_MODE) != _TRIANGLES_MODE:
        raise ValueError(f"a primitive has mode {primitive['mode']}, expected a triangle list")
    attributes = primitive["attributes"]
    positions = file.read_floats(attributes["POSITION"])
    corners = file.read_accessor(primitive["indices"]) if "indices" in primitive else np.arange(len(positions))
    has_uvs = "TEXCOORD_0" in attributes
    uvs = file.read_floats(attributes["TEXCOORD_0"]) if has_uvs else np.zeros((len(positions), 2), np.float32)
    return positions, corners.reshape(-1, 3).astype(np.int32), uvs


def _read_base_colour(file: GlbFile, material: dict[str, Any]) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the sRGB texture [H, W, 3], and where it is opaque [H, W] unless the material is opaque."""
    pbr = material.get("pbrMetallicRoughness", {})
    rgba = np.full((1, 1, 4), 255, np.uint8)
    if "baseColorTexture" in pbr:
        texture = file.json["textures"][pbr["baseColorTexture"]["index"]]
        source = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
        encoded = file.read_buffer_view(file.json["images"][source].get("bufferView"))
        rgba = np.asarray(Image.open(io.BytesIO(encoded)).convert("RGBA"))
    factor = np.power(pbr.get("baseColorFactor", (1, 1, 1))[:3], 1 / GAMMA, dtype=np.float32)
    is_opaque = material.get("alphaMode", "OPAQUE") == "OPAQUE"
    return (rgba[..., :3] * factor).astype(np.uint8), None if is_opaque else rgba[..., 3] >= 128
