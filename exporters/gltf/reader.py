"""Reads the default scene of a glb as an asset."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from exporters.asset import Asset, AssetError, Json, Mesh, Splats, log
from exporters.gltf import layout
from exporters.gltf.animation import get_animations, include_ancestors, read_animations
from exporters.gltf.container import GlbFile
from exporters.gltf.lods import LOD_EXTENSION, find_lod_meshes, read_lods
from exporters.gltf.primitives import PrimitiveReader, has_splats
from exporters.gltf.properties import extract_properties, is_portable_extension
from exporters.metadata import RECORD_KEY, apply_record, check_record
from exporters.nodes import NodeCollector
from exporters.scene import SourceSkeleton, assemble_asset, is_prop, transform_part

_DECODED_EXTENSIONS = {layout.SPLAT_EXTENSION, "KHR_mesh_quantization", *layout.MESHOPT_EXTENSIONS}
# In our own files, these are computed from what the asset holds.
_DERIVED_EXTENSIONS = ("VRMC_vrm", "VRMC_springBone", "VRMC_node_constraint", LOD_EXTENSION)


def read_glb(path: Path) -> Asset:
    """Return the asset in a glb. Content that an asset cannot hold is named in warnings."""
    glb = GlbFile(path)
    header = glb.json["asset"]
    record = header["extras"].pop(RECORD_KEY, None) if isinstance(header.get("extras"), dict) else None
    check_record(record)
    reader = _SceneReader(glb)
    reader.check_extensions(() if record is None else _DERIVED_EXTENSIONS)
    reader.read_scene()
    splats = reader.splats
    if record is None and any(part.scales.min() < 0 for part, _ in splats):
        log.error("the splats have negative scales, which glTF forbids; they are interpreted as logarithms")
        splats = [(replace(part, scales=np.exp(part.scales)), to_world) for part, to_world in splats]
    asset = assemble_asset(
        [transform_part(*entry) for entry in splats],
        reader.meshes,
        reader.collector.nodes,
        reader.read_skeleton(),
        read_animations(glb, list(reader.joint_names), morph_nodes=reader.morph_nodes) if reader.skins else (),
    )
    reader.warn_about_omissions()
    asset = replace(asset, copyright=header.get("copyright"), properties=reader.read_properties() | asset.properties)
    lods = read_lods(glb, reader.primitive_reader, reader.read_skeleton()) if reader.lod_meshes else ()
    is_compressed = record is not None and "EXT_meshopt_compression" in glb.json.get("extensionsUsed", ())
    return apply_record(replace(asset, lods=lods, is_compressed=is_compressed), record)


class _SceneReader:
    def __init__(self, glb: GlbFile) -> None:
        self.glb = glb
        self.nodes: list[Json] = glb.json.get("nodes", [])
        self.skins: list[Json] = glb.json.get("skins", [])
        joints = self.skins[0]["joints"] if self.skins else []
        if any(skin["joints"] != joints for skin in self.skins):
            raise AssetError(f"its {len(self.skins)} skins have different joints; expected one skeleton")
        self.joint_names = {node: str(self.nodes[node].get("name") or f"joint{node}") for node in joints}
        meshes = glb.json.get("meshes", [])
        self.skinned_types: set[type] = {
            Splats if has_splats(primitive) else Mesh
            for mesh in (meshes if self.skins else [])
            for primitive in mesh["primitives"]
            if "JOINTS_0" in primitive["attributes"]
        }
        self.primitive_reader = PrimitiveReader(glb)
        self.lod_meshes = find_lod_meshes(glb)
        self.collector = NodeCollector()
        self.splats: list[tuple[Splats, np.ndarray]] = []  # each with the argument of `transform_part`
        self.meshes: list[tuple[Mesh, Json]] = []  # in world space, each with its node's properties
        self.splat_properties: Json | None = None
        self.morph_nodes = [index for index in glb.parents if "mesh" in self.nodes[index]]

    def check_extensions(self, ignored: tuple[str, ...]) -> None:
        required = self.glb.json.get("extensionsRequired", [])
        for name in dict.fromkeys([*required, *self.glb.json.get("extensionsUsed", [])]):
            if name not in (*_DECODED_EXTENSIONS, *ignored) and not is_portable_extension(name):
                if name in required:
                    raise AssetError(f"it requires the glTF extension {name}, which is not supported")
                log.warning("the glTF extension %s is omitted: it is not supported", name)

    def read_scene(self) -> None:
        glb = self.glb
        for index, parent in glb.parents.items():
            node = self.nodes[index]
            name = str(node.get("name") or "")
            is_merged, props = self._read_primitives(node, glb.node_to_world[index], f"node {name or index}")
            if index in self.joint_names:
                self.collector.add_joint(index, self.joint_names[index], glb.node_to_world[index])
                if props:  # a node of its own, because joints have no meshes
                    self.collector.add_node((index, "mesh"), index, np.eye(4), f"{name}_mesh", props, {})
            elif is_merged and not props:
                self.collector.skip_node(index, parent, glb.node_to_parent[index])
            else:
                properties = self._extract_node_properties(node, name)
                self.collector.add_node(index, parent, glb.node_to_parent[index], name, props, properties)
        # The writer gives skinned splats no node when there is a mesh to draw instead.
        instanced = {node.get("mesh") for node in self.nodes} | self.lod_meshes.keys()
        for index, mesh in enumerate(glb.json.get("meshes", [])):
            if index not in instanced and all(map(self._has_skinned_splats, mesh["primitives"])):
                self._read_primitives({"mesh": index}, np.eye(4), f"mesh {index}")

    def read_skeleton(self) -> SourceSkeleton | None:
        if not self.skins:
            return None
        joints = self.skins[0]["joints"]
        parents = []
        for node in joints:
            ancestor = self.glb.parents[node]
            while ancestor >= 0 and ancestor not in self.joint_names:
                ancestor = self.glb.parents[ancestor]
            parents.append(joints.index(ancestor) if ancestor >= 0 else -1)
        joint_to_world = np.array([self.glb.node_to_world[node] for node in joints])
        return SourceSkeleton([self.joint_names[node] for node in joints], parents, joint_to_world)

    def read_properties(self) -> dict[str, Json]:
        glb = self.glb
        properties = {
            "document": extract_properties(glb, {"extras": glb.json.get("extras")}),
            "asset": extract_properties(glb, glb.json["asset"]),
            "scene": extract_properties(glb, glb.scene, layout.DEFAULT_NAMES["scene"]),
            "skin": extract_properties(glb, self.skins[0] if self.skins else {}, layout.DEFAULT_NAMES["skin"]),
            "splats": self.splat_properties or {},
        }
        for index, name in self.joint_names.items():
            properties[f"joint/{name}"] = extract_properties(glb, self.nodes[index], name)
        for name, animation in get_animations(glb).items():
            properties[f"clip/{name}"] = extract_properties(glb, animation, animation.get("name"))
        return {owner: values for owner, values in properties.items() if values}

    def warn_about_omissions(self) -> None:
        def format_names(indices: set[int]) -> str:
            return ", ".join(str(self.nodes[index].get("name") or index) for index in sorted(indices))

        nodes = {index for index, node in enumerate(self.nodes) if node.get("mesh") not in self.lod_meshes}
        if outside := nodes - set(self.glb.parents):
            log.warning("nodes outside the default scene are omitted: %s", format_names(outside))
        skeleton_nodes = include_ancestors(self.glb, list(self.joint_names))
        if groups := skeleton_nodes - set(self.joint_names):
            log.warning("joints are moved out of these nodes, whose transforms are applied: %s", format_names(groups))
        for name, animation in get_animations(self.glb).items():
            targets = [channel["target"] for channel in animation["channels"]]
            nodes = {target.get("node") for target in targets if target["path"] != "weights" or not self.skins}
            if omitted := nodes - skeleton_nodes - {None}:
                log.warning("the channels of animation %s on non-joints are omitted: %s", name, format_names(omitted))

    def _has_skinned_splats(self, primitive: Json) -> bool:
        return bool(self.skins) and has_splats(primitive) and "JOINTS_0" in primitive["attributes"]

    def _read_primitives(self, node: Json, node_to_world: np.ndarray, owner: str) -> tuple[bool, list[Mesh]]:
        """Collect a node's splats and skinned meshes. Return whether the node merges into them, and its props."""
        if "mesh" not in node:
            return False, []
        is_merged = False
        props = []
        mesh_properties = self._extract_node_properties(node, layout.DEFAULT_NAMES["mesh"])
        mesh = self.glb.json["meshes"][node["mesh"]]
        for part in self.primitive_reader.read_parts(mesh, owner, has_skin="skin" in node):
            to_world = node_to_world if part.skin is None else self.glb.get_bind_to_world(node.get("skin", 0))
            if isinstance(part, Splats):
                self.splats.append((part, to_world))
                is_merged |= self.splat_properties is None or not node.get("extras")
                if self.splat_properties is None:
                    self.splat_properties = self._extract_node_properties(node, layout.DEFAULT_NAMES["splats"])
            elif part.skin is not None or not is_prop(node.get("name"), self.skinned_types):
                self.meshes.append((transform_part(part, to_world), mesh_properties))
                is_merged = True
            else:
                props.append(part)
        return is_merged, props

    def _extract_node_properties(self, node: Json, default_name: str) -> Json:
        properties = extract_properties(self.glb, node, default_name)
        if "mesh" in node:
            mesh = self.glb.json["meshes"][node["mesh"]]
            mesh_properties = extract_properties(self.glb, mesh, default_name)
            if any(primitives := [extract_properties(self.glb, primitive) for primitive in mesh["primitives"]]):
                mesh_properties["primitives"] = primitives
            if mesh_properties:
                properties["mesh"] = mesh_properties
        return properties
