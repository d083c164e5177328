"""Conversion between a mesh's glTF material and UsdPreviewSurface."""

from collections.abc import Callable
from typing import Any

from pxr import Ar, Gf, Sdf, Usd, UsdGeom, UsdShade

from exporters.asset import AssetError, Json, Mesh, log
from exporters.texture import (
    ALPHA_OVERRIDES,
    TRILINEAR_SAMPLER,
    create_image,
    encode_map,
    encode_solid_colour,
    resolve_material,
)
from exporters.usd.properties import read_properties, write_properties

Types = Sdf.ValueTypeNames
DEFAULT_DIFFUSE = (0.18, 0.18, 0.18)  # of UsdPreviewSurface
REPEAT = 10497
WRAP_TOKENS = {REPEAT: "repeat", 33071: "clamp", 33648: "mirror"}  # by glTF's wrap mode
ID_MAP_ATTRIBUTE = "garmentIdMap"  # an input of the material, since UsdPreviewSurface has none for it
_WRAP_MODES = {token: mode for mode, token in WRAP_TOKENS.items()}
_CONVERTED_MAPS = ("baseColorTexture", "normalTexture", "metallicRoughnessTexture")

type ImageSaver = Callable[[str, bytes, str], str]  # writes (role, data, suffix), and returns the file's name


def add_material(prim: UsdGeom.Mesh, mesh: Mesh, path: Sdf.Path, save_image: ImageSaver) -> None:
    """Define the mesh's material at `path`, and bind it to `prim`."""
    source = resolve_material(mesh)
    pbr = source.get("pbrMetallicRoughness", {})
    omitted = [key for key in source if key.endswith("Texture") and key not in _CONVERTED_MAPS]
    omitted += source.get("extensions", {})
    if omitted:
        log.warning("USD output omits these parts of material %s: %s", source.get("name", ""), ", ".join(omitted))
    network = _Network(prim.GetPrim().GetStage(), path, save_image)
    properties = {
        key: source[key] for key in ("name", "extras", ALPHA_OVERRIDES) if source.get(key, path.name) != path.name
    }
    write_properties(network.material.GetPrim(), properties)

    *colour, alpha = factor = pbr.get("baseColorFactor", (1, 1, 1, 1))
    albedo = network.add_texture("albedo", pbr.get("baseColorTexture"), factor)
    network.set_input("diffuseColor", Types.Color3f, Gf.Vec3f(*colour), albedo, "rgb")
    blending = source
    if source.get("alphaMode", "OPAQUE") != "OPAQUE":
        network.set_input("opacity", Types.Float, float(alpha), albedo, "a")
    elif mesh.alpha_map is not None:
        blending = {"alphaMode": "MASK"} | source.get(ALPHA_OVERRIDES, {})
        info = {"index": {"source": create_image(encode_map(mesh, mesh.alpha_map))}}
        network.set_input("opacity", Types.Float, 1.0, network.add_texture("alpha", info), "r")
    if blending.get("alphaMode") == "MASK":
        network.set_input("opacityThreshold", Types.Float, float(blending.get("alphaCutoff", 0.5)))
    if any(source.get("emissiveFactor", ())) and "emissiveTexture" not in source:
        network.set_input("emissiveColor", Types.Color3f, Gf.Vec3f(*source["emissiveFactor"]))
    if normal := network.add_texture("normal", source.get("normalTexture"), (2, 2, 2, 1), bias=(-1, -1, -1, 0)):
        network.set_input("normal", Types.Normal3f, Gf.Vec3f(0, 0, 1), normal, "rgb")
    roughness, metallic = float(pbr.get("roughnessFactor", 1)), float(pbr.get("metallicFactor", 1))
    texture = network.add_texture("roughness", pbr.get("metallicRoughnessTexture"), (1, roughness, metallic or 1, 1))
    network.set_input("roughness", Types.Float, roughness, texture, "g")
    network.set_input("metallic", Types.Float, metallic, texture if metallic else None, "b")
    if mesh.id_map is not None:
        name = save_image("id", encode_map(mesh, mesh.id_map).data, ".png")
        network.material.CreateInput(ID_MAP_ATTRIBUTE, Types.Asset).Set(f"./{name}")
    UsdShade.MaterialBindingAPI.Apply(prim.GetPrim()).Bind(network.material)
    prim.CreateDoubleSidedAttr(bool(source.get("doubleSided")))


class _Network:
    """A material with one UsdPreviewSurface."""

    def __init__(self, stage: Usd.Stage, path: Sdf.Path, save_image: ImageSaver) -> None:
        self.save_image = save_image
        self.material = UsdShade.Material.Define(stage, path)
        self.surface = self._define_shader("Surface", "UsdPreviewSurface")
        self.material.CreateSurfaceOutput().ConnectToSource(self.surface.CreateOutput("surface", Types.Token))

    def add_texture(self, role: str, info: Json | None, scale: Any = (1, 1, 1, 1), bias: Any = None) -> Any:
        """Return a UsdUVTexture for an inlined glTF textureInfo, or None if that is None."""
        if info is None:
            return None
        image = info["index"]["source"]
        name = self.save_image(role, image["bufferView"], ".png" if image["mimeType"] == "image/png" else ".jpg")
        uvs = self._define_shader("UVs", "UsdPrimvarReader_float2")
        uvs.CreateInput("varname", Types.String).Set("st")
        texture = self._define_shader(role.capitalize(), "UsdUVTexture")
        texture.CreateInput("file", Types.Asset).Set(f"./{name}")
        texture.CreateInput("st", Types.Float2).ConnectToSource(uvs.CreateOutput("result", Types.Float2))
        texture.CreateInput("sourceColorSpace", Types.Token).Set("sRGB" if role == "albedo" else "raw")
        for axis in ("wrapS", "wrapT"):
            texture.CreateInput(axis, Types.Token).Set(WRAP_TOKENS[info["index"].get("sampler", {}).get(axis, REPEAT)])
        if tuple(scale) != (1, 1, 1, 1):
            texture.CreateInput("scale", Types.Float4).Set(Gf.Vec4f(*scale))
        if bias:
            texture.CreateInput("bias", Types.Float4).Set(Gf.Vec4f(*bias))
        return texture

    def set_input(self, name: str, type_name: Any, value: object, texture: Any = None, output: str = "") -> None:
        """Connect an input of the surface to `output` of `texture`, or set it to `value` if there is no texture."""
        surface_input = self.surface.CreateInput(name, type_name)
        if texture:
            surface_input.ConnectToSource(
                texture.CreateOutput(output, Types.Float3 if output == "rgb" else Types.Float)
            )
        else:
            surface_input.Set(value)

    def _define_shader(self, name: str, identifier: str) -> UsdShade.Shader:
        shader = UsdShade.Shader.Define(self.material.GetPrim().GetStage(), self.material.GetPath().AppendChild(name))
        shader.CreateIdAttr(identifier)
        return shader


def read_material(prim: Usd.Prim) -> tuple[Json | None, dict[str, tuple[bytes, str | None]]]:
    """Return a mesh prim's material as `Mesh.material`, and its images for `attach_images`."""
    binding = UsdShade.MaterialBindingAPI(prim)
    if binding.GetMaterialBindSubsets():
        log.warning("the per-face materials of %s are omitted", prim.GetPath())
    bound = binding.ComputeBoundMaterial()[0]
    surface = bound.ComputeSurfaceSource()[0] if bound else None
    if not surface:
        return None, {"texture": (encode_solid_colour(DEFAULT_DIFFUSE), None)}
    names = [each.GetBaseName() for each in surface.GetInputs()]
    textures = {name: found for name in names if (found := _find_texture(surface, name))}
    opacity = _get_input(surface, "opacity", 1)
    pbr: Json = {
        "baseColorFactor": [*_get_input(surface, "diffuseColor", DEFAULT_DIFFUSE), opacity],
        "metallicFactor": _get_input(surface, "metallic", 0),
        "roughnessFactor": _get_input(surface, "roughness", 0.5),
    }
    material = {"name": bound.GetPrim().GetName(), "pbrMetallicRoughness": pbr} | read_properties(bound.GetPrim())
    material["doubleSided"] = UsdGeom.Mesh(prim).GetDoubleSidedAttr().Get()
    if any(emissive := _get_input(surface, "emissiveColor", ())):
        material["emissiveFactor"] = [min(value, 1) for value in emissive]

    images: dict = {"texture": (encode_solid_colour(pbr["baseColorFactor"][:3]), None)}
    if (albedo := textures.pop("diffuseColor", None)) is not None:
        pbr["baseColorTexture"], images["texture"] = _read_texture(*albedo)
        pbr["baseColorFactor"][:3] = list(_get_input(albedo[0], "scale", (1, 1, 1)))[:3]
    has_alpha_channel = False
    if albedo is not None and (alpha := textures.pop("opacity", None)) is not None:
        images["alpha_map"] = _read_texture(*alpha)[1]
        if has_alpha_channel := images["alpha_map"][0] == images["texture"][0]:
            pbr["baseColorFactor"][3] = _get_input(alpha[0], "scale", (1, 1, 1, 1))[3]
    if has_alpha_channel or "alpha_map" not in images:
        if cutoff := _get_input(surface, "opacityThreshold", 0):
            material |= {"alphaMode": "MASK", "alphaCutoff": cutoff}
        elif has_alpha_channel or opacity < 1:
            material["alphaMode"] = "BLEND"
    if (normal := textures.pop("normal", None)) is not None:
        material["normalTexture"], images["normal_map"] = _read_texture(*normal)
    if (roughness := textures.pop("roughness", None)) is not None:
        pbr["metallicRoughnessTexture"], images["roughness_map"] = _read_texture(*roughness)
        _, pbr["roughnessFactor"], metallic_scale, _ = _get_input(roughness[0], "scale", (1, 1, 1, 1))
        if "metallic" in textures and textures["metallic"][0].GetPrim() == roughness[0].GetPrim():
            pbr["metallicFactor"] = metallic_scale
            del textures["metallic"]
    if location := _get_input(bound, ID_MAP_ATTRIBUTE, None):
        images["id_map"] = _read_file(location), "R"
    if textures:
        log.warning("these maps of %s are omitted: %s", bound.GetPath(), ", ".join(textures))
    pbr["baseColorFactor"] = [min(max(value, 0), 1) for value in pbr["baseColorFactor"]]
    return material, images


def _find_texture(surface: UsdShade.Shader, name: str) -> tuple[UsdShade.Shader, str] | None:
    """Return the shader with a `file` input that drives the input `name`, and its output's name."""
    sources = surface.GetInput(name).GetValueProducingAttributes(shaderOutputsOnly=True)
    shader = UsdShade.Shader(sources[0].GetPrim()) if sources else None
    return (shader, sources[0].GetBaseName()) if shader and shader.GetInput("file") else None


def _read_texture(shader: UsdShade.Shader, output: str) -> tuple[Json, tuple[bytes, Any]]:
    """Return an inlined glTF textureInfo without its image, and the image's bytes and channel."""
    wrap = {axis: _WRAP_MODES.get(_get_input(shader, axis, "repeat"), REPEAT) for axis in ("wrapS", "wrapT")}
    data = _read_file(_get_input(shader, "file", Sdf.AssetPath()))
    channel = output.upper() if output in ("r", "g", "b", "a") else None
    return {"index": {"sampler": TRILINEAR_SAMPLER | wrap, "source": {}}}, (data, channel)


def _read_file(location: Sdf.AssetPath) -> bytes:
    if not location.resolvedPath:
        raise AssetError(f"its texture {location.path} is missing")
    file = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(location.resolvedPath))
    return bytes(file.Read(file.GetSize(), 0))


def _get_input(shader: Any, name: str, default: Any) -> Any:
    sources = shader.GetInput(name).GetValueProducingAttributes() if shader.GetInput(name) else []
    value = sources[0].Get() if sources else None
    return default if value is None else value
