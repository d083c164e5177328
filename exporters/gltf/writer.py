"""Writes an asset as a glb: splats as KHR_gaussian_splatting points and the mesh as triangles, on one skin."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exporters.asset import Asset, Blendshape, Clip, Json, Mesh, Node, Skeleton, Splats, log
from exporters.blendshapes import get_offsets, pad_empty_blendshape, stack_blendshape_weights
from exporters.clips import TRANSLATION_TOLERANCE, decompose_transform
from exporters.gaussians import compute_bounds, matrix_to_quaternion_wxyz
from exporters.gltf import layout
from exporters.gltf.container import write_container
from exporters.gltf.lods import add_lods
from exporters.gltf.properties import add_unique, assign_indices
from exporters.harmonics import dc_from_colours, linear_from_srgb
from exporters.meshes import get_unit_normals
from exporters.metadata import GENERATOR, RECORD_KEY, create_record
from exporters.skinning import get_local_bind_transforms, normalise_skin_weights, quantise_weights
from exporters.threads import run_concurrently
from exporters.vectors import normalise_vectors

_COMPONENT_CODES = {dtype: code for code, dtype in layout.COMPONENT_TYPES.items()}
_TYPE_NAMES = {count: name for name, count in layout.COMPONENT_COUNTS.items()}

_WXYZ_TO_XYZW = np.roll(np.eye(4, dtype=np.float32), -1, axis=1)  # the product is three times as fast as a roll


def write_glb(asset: Asset, path: Path) -> None:
    """Write a valid asset. Nodes come in this order: joints, splats, mesh, `asset.nodes`, then lower levels."""
    GlbWriter(asset).save(path)
    if asset.is_compressed:
        from exporters.gltf.compression import compress_glb

        compress_glb(path)


class GlbWriter:
    """Converts an asset to `document`, which the caller may extend before `save`."""

    def __init__(self, asset: Asset) -> None:
        self.properties = asset.properties
        self.blocks: list[bytes | memoryview] = []
        self.byte_count = 0
        self.image_views: dict[bytes, int] = {}
        self.document: Json = {"scene": 0, "nodes": []}
        header = {"version": "2.0", "generator": GENERATOR} | self._import_properties("asset")
        if not isinstance(extras := header.get("extras", {}), dict):
            log.warning("asset.extras is omitted: it is %r, expected an object", extras)
            extras = {}
        header["extras"] = extras | {RECORD_KEY: create_record(asset)}
        if asset.copyright is not None:
            header["copyright"] = asset.copyright
        scene: Json = self._import_properties("scene") | {"nodes": []}
        self.document |= self._import_properties("document") | {"asset": header, "scenes": [scene]}

        if asset.skeleton is not None:
            self.add_skeleton(asset.skeleton)
        if asset.splats is not None:
            self.add_splats(asset.splats, has_mesh=asset.mesh is not None)
        body_node = None
        if asset.mesh is not None:
            self.add_body(asset.mesh)
            body_node = self.document["nodes"][-1]
        self.add_extra_nodes(asset.nodes, () if asset.skeleton is None else asset.skeleton.names)
        if asset.skeleton is not None:
            for clip in asset.clips:
                self.add_clip(clip, asset.skeleton)
        add_lods(self, asset, body_node)

    def get_target_names(self) -> dict[int, list[str]]:
        """Return the names of the morph targets of each node that has any on triangles."""
        meshes = {
            i: self.document["meshes"][node["mesh"]] for i, node in enumerate(self.document["nodes"]) if "mesh" in node
        }
        return {
            index: mesh["extras"]["targetNames"]
            for index, mesh in meshes.items()
            if "targets" in mesh["primitives"][0] and mesh["primitives"][0]["mode"] == layout.TRIANGLES
        }

    def add_node(self, node: Json, parent: int | None) -> None:
        index = self._append_entry("nodes", node)
        if parent is None:
            self.document["scenes"][0]["nodes"].append(index)
        else:
            self.document["nodes"][parent].setdefault("children", []).append(index)

    def add_skeleton(self, skeleton: Skeleton) -> None:
        local = get_local_bind_transforms(skeleton)
        rotations = np.roll(matrix_to_quaternion_wxyz(local[:, :3, :3]), -1, axis=1).tolist()
        for joint, (name, parent) in enumerate(zip(skeleton.names, skeleton.parents, strict=True)):
            node = {"name": name, "translation": local[joint, :3, 3].tolist(), "rotation": rotations[joint]}
            self.add_node(self._import_properties(f"joint/{name}") | node, None if parent < 0 else parent)
        inverse_binds = np.linalg.inv(skeleton.joint_to_world)
        inverse_binds[:, 3] = (0, 0, 0, 1)
        matrices = self._add_accessor(inverse_binds.mT.reshape(-1, 16), target=None)
        skin = {"joints": list(range(len(local))), "skeleton": 0, "inverseBindMatrices": matrices}
        self._append_entry("skins", self._import_properties("skin") | skin)

    def add_clip(self, clip: Clip, skeleton: Skeleton) -> None:
        """Add a rotation channel for every joint, and a translation channel for each that leaves its bind position."""
        times = self._add_accessor(clip.times, target=None, min=[0.0], max=[float(np.float32(clip.duration))])
        displacements = np.abs(clip.translations - get_local_bind_transforms(skeleton)[:, :3, 3]).max(axis=(0, 2))
        rotations_xyzw = np.roll(normalise_vectors(clip.rotations_wxyz), -1, axis=2)
        tracks = {}
        for joint in range(len(skeleton.names)):
            tracks[joint, "rotation"] = rotations_xyzw[:, joint]
            if displacements[joint] > TRANSLATION_TOLERANCE:
                tracks[joint, "translation"] = clip.translations[:, joint]
        unbound_weights = dict(clip.blendshape_weights)
        for node, names in self.get_target_names().items():
            unbound_weights = {name: track for name, track in unbound_weights.items() if name not in names}
            if not clip.blendshape_weights.keys().isdisjoint(names):
                tracks[node, "weights"] = stack_blendshape_weights(clip, names).ravel()
        channels = [{"sampler": i, "target": {"node": node, "path": path}} for i, (node, path) in enumerate(tracks)]
        samplers = [
            {"input": times, "output": self._add_accessor(values, target=None), "interpolation": "LINEAR"}
            for values in tracks.values()
        ]
        animation: Json = {"name": clip.name, "channels": channels, "samplers": samplers}
        animation = self._import_properties(f"clip/{clip.name}") | animation
        if unbound_weights:  # Blender's importer fails on a channel that targets splats
            record = {"blendshapeWeights": {name: track.tolist() for name, track in unbound_weights.items()}}
            extras = animation["extras"] if isinstance(animation.get("extras"), dict) else {}
            animation["extras"] = extras | {RECORD_KEY: record}
        self._append_entry("animations", animation)

    def add_splats(self, splats: Splats, *, has_mesh: bool) -> None:
        """Add the splats' glTF mesh. Its node never has a skin, which Blender's importer fails on."""
        # Other tools would draw skinned splats at rest over the animated mesh, so no node instantiates them.
        has_node = not has_mesh or splats.skin is None
        node = self.add_mesh("splats", [self.create_splat_primitive(splats, has_node=has_node)], splats.blendshapes)
        if not has_node:
            del node["mesh"]
        if node != {"name": layout.DEFAULT_NAMES["splats"]}:
            self.add_node(node, None)

    def create_splat_primitive(self, splats: Splats, *, has_node: bool) -> Json:
        (rotations_xyzw, dc), point_colours = run_concurrently(
            lambda: (splats.rotations_wxyz @ _WXYZ_TO_XYZW, dc_from_colours(splats.colours)),
            lambda: _compute_point_colours(splats) if has_node else None,
        )
        if splats.is_quantised and splats.scales.max() <= 1:
            rotation = self._add_accessor((rotations_xyzw * 127).round(), "i1", normalized=True)
            scale = self._add_accessor((splats.scales * 65535).round().clip(1), "<u2", normalized=True)
        else:
            rotation = self._add_accessor(rotations_xyzw)
            scale = self._add_accessor(splats.scales)
        attributes = self._add_point_attributes(splats, is_quantised=splats.is_quantised) | {
            layout.ROTATION: rotation,
            layout.SCALE: scale,
            layout.OPACITY: self._add_accessor(splats.opacities),
            layout.DC: self._add_accessor(dc),
        }
        if has_node:
            attributes["COLOR_0"] = self._add_accessor(point_colours, "<u2", normalized=True)
        if splats.harmonics is not None:
            for name, coefficient in zip(layout.HIGHER_HARMONICS, splats.harmonics.swapaxes(0, 1), strict=False):
                attributes[name] = self._add_accessor(coefficient)
        extensions = {layout.SPLAT_EXTENSION: {"kernel": "ellipse", "colorSpace": layout.SRGB}}
        # Not in extensionsRequired, so that readers without the extension still load the mesh.
        add_unique(self.document, ("extensionsUsed",), layout.SPLAT_EXTENSION)
        primitive = {"mode": layout.POINTS, "attributes": attributes, "extensions": extensions}
        return primitive | self._add_morph_targets(splats)

    def add_body(self, mesh: Mesh) -> None:
        from exporters.texture import create_image, encode_map

        node = self.add_mesh("mesh", self.create_mesh_primitives(mesh), mesh.blendshapes)
        self.add_node(node if mesh.skin is None else node | {"skin": 0}, None)
        if mesh.id_map is not None:
            image = {"name": layout.ID_IMAGE_NAME} | create_image(encode_map(mesh, mesh.id_map))
            assign_indices(self.document, {"source": image}, self._add_image_view)

    def add_mesh(self, owner: str | Node, primitives: list[Json], blendshapes: Sequence[Blendshape] = ()) -> Json:
        """Add a glTF mesh with the properties of `owner`, and return a node that instantiates it."""
        node = self._import_properties(owner)
        mesh = {"name": node["name"]} | node.pop("mesh", {})
        for primitive, properties in zip(primitives, mesh.get("primitives", []), strict=False):
            primitive |= properties | primitive
        if blendshapes:
            extras = mesh["extras"] if isinstance(mesh.get("extras"), dict) else {}
            mesh["extras"] = extras | {"targetNames": [shape.name for shape in blendshapes]}
        if primitives:
            node["mesh"] = self._append_entry("meshes", mesh | {"primitives": primitives})
        return node

    def create_mesh_primitives(self, mesh: Mesh) -> list[Json]:
        """Return one primitive, or two with the same vertices if some triangles have alpha."""
        from exporters.gltf.alpha import split_by_alpha

        attributes = self._add_point_attributes(mesh) | {
            "NORMAL": self._add_accessor(get_unit_normals(mesh)),
            "TEXCOORD_0": self._add_accessor(mesh.uvs),
        }
        common = {"mode": layout.TRIANGLES, "attributes": attributes} | self._add_morph_targets(mesh)
        index_type = "<u2" if len(mesh.positions) < 2**16 else "<u4"
        primitives = []
        for triangles, material in split_by_alpha(mesh):
            indices = self._add_accessor(triangles.ravel(), index_type, target=layout.ELEMENT_ARRAY_BUFFER)
            entry = assign_indices(self.document, material, self._add_image_view)
            primitives.append(
                common | {"indices": indices, "material": add_unique(self.document, ("materials",), entry)}
            )
        return primitives

    def add_extra_nodes(self, nodes: Sequence[Node], joint_names: Sequence[str]) -> None:
        indices: dict[int | str | None, int] = {name: joint for joint, name in enumerate(joint_names)}
        for index, node in enumerate(nodes):
            primitives = [primitive for mesh in node.meshes for primitive in self.create_mesh_primitives(mesh)]
            entry = self.add_mesh(node, primitives, node.meshes[0].blendshapes if node.meshes else ())
            if node.meshes and node.meshes[0].skin is not None:
                entry["skin"] = 0
            rotation_wxyz, translation, scale = decompose_transform(node.node_to_parent)
            values = {"rotation": np.roll(rotation_wxyz, -1), "translation": translation, "scale": scale}
            for path, default in layout.DEFAULT_TRANSFORM.items():
                if not np.allclose(values[path], default, rtol=0, atol=1e-12):
                    entry[path] = values[path].round(12).tolist()
            indices[index] = len(self.document["nodes"])
            self.add_node(entry, indices.get(node.parent))

    def save(self, path: Path) -> None:
        self._append_entry("buffers", {"byteLength": self.byte_count})
        write_container(path, self.document, self.blocks)

    def _import_properties(self, owner: str | Node) -> Json:
        if isinstance(owner, Node):
            properties = {"name": owner.name} | owner.properties
        else:
            name = {"name": layout.DEFAULT_NAMES[owner]} if owner in layout.DEFAULT_NAMES else {}
            properties = name | self.properties.get(owner, {})
        return assign_indices(self.document, properties, self._add_image_view)

    def _append_entry(self, array_name: str, entry: Json) -> int:
        array = self.document.setdefault(array_name, [])
        array.append(entry)
        return len(array) - 1

    def _add_point_attributes(self, part: Splats | Mesh, *, is_quantised: bool = False) -> Json:
        minimum, maximum = compute_bounds(part.positions).astype(np.float32).tolist()
        attributes = {"POSITION": self._add_accessor(part.positions, min=minimum, max=maximum)}
        if part.skin is not None:
            skin = normalise_skin_weights(part.skin)
            weights = quantise_weights(skin.weights) if is_quantised else skin.weights
            joints = skin.joints * (weights > 0)
            attributes["JOINTS_0"] = self._add_accessor(joints, "u1" if joints.max() < 256 else "<u2")
            fields: Json = {"normalized": True} if is_quantised else {}
            attributes["WEIGHTS_0"] = self._add_accessor(weights, weights.dtype.str, **fields)
        return attributes

    def _add_morph_targets(self, part: Splats | Mesh) -> Json:
        """Return a primitive's `targets` entry, if it has any, as sparse accessors."""
        targets = []
        for shape in map(pad_empty_blendshape, part.blendshapes):
            view = self._add_buffer_view(shape.indices.astype("<u4").tobytes(), None)
            indices = {"bufferView": view, "componentType": _COMPONENT_CODES[np.dtype("<u4")]}
            target = {}
            for field, offsets in get_offsets(shape).items():
                values = {"bufferView": self._add_buffer_view(offsets.astype("<f4").tobytes(), None)}
                is_dense = len(offsets) == len(part.positions)
                minimum, maximum = compute_bounds(offsets if is_dense else np.pad(offsets, ((0, 1), (0, 0))))
                accessor = {
                    "componentType": _COMPONENT_CODES[np.dtype("<f4")],
                    "count": len(part.positions),
                    "type": "VEC3",
                    "min": minimum.astype(np.float32).tolist(),
                    "max": maximum.astype(np.float32).tolist(),
                    "sparse": {"count": len(offsets), "indices": indices, "values": values},
                }
                target[layout.MORPH_ATTRIBUTES[field]] = self._append_entry("accessors", accessor)
            targets.append(target)
        return {"targets": targets} if targets else {}

    def _add_accessor(
        self, values: np.ndarray, dtype: str = "<f4", *, target: int | None = layout.ARRAY_BUFFER, **fields: object
    ) -> int:
        rows = np.ascontiguousarray(values, dtype).reshape(len(values), -1)
        padded = rows
        if target == layout.ARRAY_BUFFER and rows[0].nbytes % 4:  # vertex attributes are aligned to 4 bytes
            padded = np.pad(rows, ((0, 0), (0, -rows[0].nbytes % 4 // rows.itemsize)))
        view = self._add_buffer_view(padded.data.cast("B"), target)
        if padded is not rows:
            self.document["bufferViews"][view]["byteStride"] = padded[0].nbytes
        accessor = {
            "bufferView": view,
            "componentType": _COMPONENT_CODES[rows.dtype],
            "count": len(rows),
            "type": _TYPE_NAMES[rows.shape[1]],
        }
        return self._append_entry("accessors", accessor | fields)

    def _add_image_view(self, data: bytes) -> int:
        if data not in self.image_views:
            self.image_views[data] = self._add_buffer_view(data, None)
        return self.image_views[data]

    def _add_buffer_view(self, data: bytes | memoryview, target: int | None) -> int:
        view = {"buffer": 0, "byteOffset": self.byte_count, "byteLength": len(data)}
        padding = bytes(-len(data) % 4)
        self.blocks += [data, padding]
        self.byte_count += len(data) + len(padding)
        return self._append_entry("bufferViews", view if target is None else view | {"target": target})


def _compute_point_colours(splats: Splats) -> np.ndarray:
    """Return linear RGBA, uint16 [N, 4], for readers that draw the splats as points."""
    lookup_table = (linear_from_srgb(np.arange(256) / 255) * 65535).round().astype(np.uint16)
    colours = np.empty((len(splats), 4), np.uint16)
    for channel in range(3):
        srgb_bytes = (splats.colours[:, channel] * 255 + 0.5).clip(0, 255).astype(np.uint8)
        colours[:, channel] = lookup_table.take(srgb_bytes)
    colours[:, 3] = splats.opacities * 65535
    return colours
