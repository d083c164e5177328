"""Decodes glTF primitives into splats and meshes, in the primitives' own coordinates."""

from dataclasses import replace
from functools import reduce

import numpy as np

from exporters.asset import (
    MAX_BLENDSHAPES,
    MAX_SPLATS,
    MAX_TRIANGLES,
    AssetError,
    Json,
    Mesh,
    Skin,
    Splats,
    TextureFile,
    check_limit,
    log,
)
from exporters.blendshapes import create_blendshape
from exporters.clips import make_unique_names
from exporters.gltf import layout
from exporters.gltf.container import GlbFile
from exporters.gltf.material import pop_images, read_material
from exporters.gltf.properties import inline_references
from exporters.harmonics import colours_from_dc, get_sh_degree, linear_from_srgb, srgb_from_linear
from exporters.meshes import compute_vertex_normals
from exporters.scene import limit_influences
from exporters.vectors import normalise_vectors

SRGB_DIFFERENCE_STEP = 0.05  # of the central difference that approximates the sRGB curve's derivative


def has_splats(primitive: Json) -> bool:
    return layout.SPLAT_EXTENSION in primitive.get("extensions", {})


def get_target_names(mesh: Json) -> list[str]:
    """Return unique names for a glTF mesh's morph targets, from `extras.targetNames` where it has them."""
    count = len(mesh["primitives"][0].get("targets", []))
    check_limit(count, MAX_BLENDSHAPES, "morph targets")
    names = mesh["extras"].get("targetNames", []) if isinstance(mesh.get("extras"), dict) else []
    return make_unique_names([str(names[index]) if index < len(names) else f"shape{index}" for index in range(count)])


class PrimitiveReader:
    """Decodes each texture once, and applies the size limits to the sum of all primitives."""

    def __init__(self, glb: GlbFile) -> None:
        self._glb = glb
        self._textures: dict[tuple[bytes, str | None], TextureFile] = {}
        self._splat_count = 0
        self._triangle_count = 0

    def read_parts(self, mesh: Json, owner: str, *, has_skin: bool) -> list[Splats | Mesh]:
        """Return the content of a glTF mesh. `has_skin` is true if its node has one. Warnings name `owner`."""
        if any(mesh.get("weights", ())):
            log.warning("the default morph weights of %s are omitted", owner)
        parts: list[Splats | Mesh] = []
        previous: Json = {}
        for primitive in mesh["primitives"]:
            attributes = primitive["attributes"]
            if has_splats(primitive):
                skin = self._read_skin(attributes) if self._glb.json.get("skins") else None
                parts.append(self._add_blendshapes(self._read_splats(primitive, skin), mesh, primitive))
            elif primitive.get("mode", layout.TRIANGLES) != layout.TRIANGLES:
                log.warning("a primitive of %s is omitted: it is neither splats nor a triangle list", owner)
            elif attributes != previous.get("attributes") or not self._merge_alpha(parts, primitive):
                part = self._read_mesh(primitive, self._read_skin(attributes) if has_skin else None, owner)
                parts.append(self._add_blendshapes(part, mesh, primitive))
            previous = primitive
        return parts

    def _merge_alpha(self, parts: list[Splats | Mesh], primitive: Json) -> bool:
        from exporters.gltf.alpha import is_alpha_material, merge_alpha_primitive

        if "material" not in primitive or not parts or not isinstance(parts[-1], Mesh):
            return False
        material = inline_references(self._glb, self._glb.json["materials"][primitive["material"]])
        if is_merged := is_alpha_material(material):
            parts[-1] = merge_alpha_primitive(parts[-1], self._read_triangles(primitive), material)
        return is_merged

    def _add_blendshapes[Part: (Splats, Mesh)](self, part: Part, mesh: Json, primitive: Json) -> Part:
        other_field = "normal_offsets" if isinstance(part, Splats) else "scale_offsets"
        shapes = []
        for name, target in zip(get_target_names(mesh), primitive.get("targets", []), strict=False):
            accessors = {field: target[key] for field, key in layout.MORPH_ATTRIBUTES.items() if key in target}
            accessors.pop(other_field, None)
            rows = reduce(np.union1d, map(self._glb.list_stored_rows, accessors.values()), np.zeros(0, int))
            offsets: dict = {"position_offsets": np.zeros((len(rows), 3))}
            offsets |= {field: self._glb.read_floats(index)[rows] for field, index in accessors.items()}
            shape = create_blendshape(name, **offsets)
            shapes.append(replace(shape, indices=rows[shape.indices].astype(np.int32)))
        return replace(part, blendshapes=tuple(shapes))

    def _read_skin(self, attributes: Json) -> Skin | None:
        sets = range(sum(name.startswith("JOINTS_") for name in attributes))
        if not sets:
            return None
        joints = np.hstack([self._glb.read_accessor(attributes[f"JOINTS_{index}"]) for index in sets])
        weights = np.hstack([self._glb.read_floats(attributes[f"WEIGHTS_{index}"]) for index in sets])
        return limit_influences(joints, weights)

    def _read_directions(self, index: int) -> np.ndarray:
        """Return normals or quaternions. Only quantised ones are normalised, so that validation sees float errors."""
        values = self._glb.read_floats(index)
        return normalise_vectors(values) if self._glb.json["accessors"][index].get("normalized") else values

    def _read_splats(self, primitive: Json, skin: Skin | None) -> Splats:
        glb = self._glb
        attributes = primitive["attributes"]
        extension = primitive["extensions"][layout.SPLAT_EXTENSION]
        for name in ("POSITION", layout.ROTATION, layout.SCALE, layout.OPACITY, layout.DC):
            if name not in attributes:
                raise AssetError(f"its splats have no {name} attribute")
        if extension.get("extensions") or extension.get("kernel", "ellipse") != "ellipse":
            raise AssetError("its splats are compressed or not ellipsoids, which is not supported")
        self._splat_count += glb.json["accessors"][attributes["POSITION"]]["count"]
        check_limit(self._splat_count, MAX_SPLATS, "splats")

        coefficients = [glb.read_floats(attributes[name]) for name in layout.HIGHER_HARMONICS if name in attributes]
        harmonics = np.stack(coefficients, axis=1) if get_sh_degree(len(coefficients)) else None
        colours = colours_from_dc(glb.read_floats(attributes[layout.DC]))
        if extension.get("colorSpace") == layout.LINEAR:
            colours = srgb_from_linear(colours)
            if harmonics is not None:  # a first-order approximation
                step = SRGB_DIFFERENCE_STEP
                derivative = (linear_from_srgb(colours + step) - linear_from_srgb(colours - step)) / (2 * step)
                harmonics /= derivative[:, None]
        return Splats(
            glb.read_floats(attributes["POSITION"]),
            np.roll(self._read_directions(attributes[layout.ROTATION]), 1, axis=1),
            glb.read_floats(attributes[layout.SCALE]),
            glb.read_floats(attributes[layout.OPACITY]).ravel(),
            colours,
            skin,
            harmonics,
        )

    def _read_triangles(self, primitive: Json) -> np.ndarray:
        count = self._glb.json["accessors"][primitive.get("indices", primitive["attributes"]["POSITION"])]["count"]
        self._triangle_count += count // 3
        check_limit(self._triangle_count, MAX_TRIANGLES, "triangles")
        corners = self._glb.read_accessor(primitive["indices"]) if "indices" in primitive else np.arange(count)
        return corners.reshape(-1, 3).astype(np.int32)

    def _read_mesh(self, primitive: Json, skin: Skin | None, owner: str) -> Mesh:
        from exporters.texture import attach_images

        glb = self._glb
        attributes = primitive["attributes"]
        triangles = self._read_triangles(primitive)
        positions = glb.read_floats(attributes["POSITION"])
        if "NORMAL" in attributes:
            normals = self._read_directions(attributes["NORMAL"])
        else:
            normals = compute_vertex_normals(positions, triangles).astype(np.float32)
        material, uv_set, uv_transform = read_material(glb, primitive)
        uvs = glb.read_floats(attributes[uv_set]) if uv_set in attributes else np.zeros((len(positions), 2))
        uvs = (uvs @ uv_transform[:, :2].T + uv_transform[:, 2]).astype(np.float32)
        for name in attributes:
            if name not in ("POSITION", "NORMAL", uv_set) and not name.startswith(("JOINTS_", "WEIGHTS_")):
                log.warning("the vertex attribute %s of %s is omitted", name, owner)
        images = pop_images(material or {})
        for image in glb.json.get("images", []):
            if image.get("name") == layout.ID_IMAGE_NAME and primitive.get("material") == 0:
                images["id_map"] = bytes(glb.read_buffer_view(image["bufferView"])), "R"
        mesh = Mesh(positions, normals, uvs, triangles, np.zeros((1, 1, 3), np.uint8), skin, material=material)
        return attach_images(mesh, images, self._decode_texture)

    def _decode_texture(self, data: bytes, channel: str | None) -> TextureFile:
        from exporters.texture import decode_texture

        if (data, channel) not in self._textures:
            self._textures[data, channel] = decode_texture(data, channel)
        return self._textures[data, channel]
