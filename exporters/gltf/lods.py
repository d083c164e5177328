"""Lower levels of detail in a glb: extra meshes outside the scene, so that other tools show level 0 alone.

Each is marked in its `extras`. Nodes for the triangle meshes are listed under MSFT_lod.
"""

from typing import TYPE_CHECKING

import numpy as np

from exporters.asset import Asset, Json, Lod, Mesh, Splats
from exporters.gltf import layout
from exporters.gltf.container import GlbFile
from exporters.gltf.primitives import PrimitiveReader
from exporters.gltf.properties import add_unique
from exporters.metadata import RECORD_KEY
from exporters.scene import SourceSkeleton, assemble_asset, transform_part

if TYPE_CHECKING:
    from exporters.gltf.writer import GlbWriter

LOD_EXTENSION = "MSFT_lod"


def add_lods(writer: "GlbWriter", asset: Asset, body_node: Json | None) -> None:
    """Add `asset.lods` to the writer's document. `body_node` is the node of level 0's mesh."""
    document = writer.document
    for level, lod in enumerate(asset.lods, 1):
        extras = {RECORD_KEY: {"lod": level, "screenHeight": lod.screen_height}}
        if lod.splats is not None:
            primitives = [writer.create_splat_primitive(lod.splats, has_node=False)]
            name = f"{layout.DEFAULT_NAMES['splats']}_LOD{level}"
            document["meshes"].append({"name": name, "primitives": primitives, "extras": extras})
        if lod.mesh is not None and body_node is not None:
            primitives = writer.create_mesh_primitives(lod.mesh)
            name = f"{body_node['name']}_LOD{level}"
            node = {"name": name, "mesh": len(document["meshes"])} | ({} if lod.mesh.skin is None else {"skin": 0})
            document["meshes"].append({"name": name, "primitives": primitives, "extras": extras})
            extension = body_node.setdefault("extensions", {}).setdefault(LOD_EXTENSION, {"ids": []})
            extension["ids"].append(len(document["nodes"]))
            document["nodes"].append(node)
            add_unique(document, ("extensionsUsed",), LOD_EXTENSION)


def find_lod_meshes(glb: GlbFile) -> dict[int, Json]:
    """Return the marks of the lower levels' meshes, by mesh index. One that a tool put in the scene is not a level."""
    in_scene = {glb.json["nodes"][node].get("mesh") for node in glb.parents}
    marks = {}
    for index, mesh in enumerate(glb.json.get("meshes", [])):
        if isinstance(extras := mesh.get("extras"), dict) and RECORD_KEY in extras and index not in in_scene:
            marks[index] = extras[RECORD_KEY]
    return marks


def read_lods(glb: GlbFile, reader: PrimitiveReader, skeleton: SourceSkeleton | None) -> tuple[Lod, ...]:
    marks = find_lod_meshes(glb)
    lods = []
    for level, screen_height in sorted({mark["lod"]: float(mark["screenHeight"]) for mark in marks.values()}.items()):
        splats = []
        meshes: list[tuple[Mesh, Json]] = []
        for mesh in (glb.json["meshes"][index] for index, mark in marks.items() if mark["lod"] == level):
            for part in reader.read_parts(mesh, f"level {level}", has_skin=skeleton is not None):
                to_world = np.eye(4) if part.skin is None else glb.get_bind_to_world(0)
                if isinstance(part, Splats):
                    splats.append(transform_part(part, to_world))
                else:
                    meshes.append((transform_part(part, to_world), {}))
        asset = assemble_asset(splats, meshes, (), skeleton, ())
        lods.append(Lod(asset.splats, asset.mesh, screen_height))
    return tuple(lods)
