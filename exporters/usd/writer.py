"""Writes an asset as USD: a ParticleField3DGaussianSplat and a Mesh under one SkelRoot, both bound to its Skeleton."""

import hashlib
import shutil
from functools import partial
from pathlib import Path

from pxr import Gf, Kind, Sdf, Tf, Usd, UsdGeom, UsdSkel

from exporters.asset import Asset, AssetError, Mesh, Splats, log
from exporters.metadata import create_record
from exporters.usd.animation import LOD_VARIANT_SET, add_clips
from exporters.usd.geometry_writer import BODY, ROOT, SKELETON, SPLATS, add_mesh, add_skeleton, add_splats
from exporters.usd.model import add_model_interface
from exporters.usd.package import write_package
from exporters.usd.properties import to_custom_data, write_properties

REPRESENTATION = "representation"  # the variant set that selects splats, mesh, both, or splats with the mesh as proxy
OWNER_PATHS = {"scene": ROOT, "skin": SKELETON, "splats": SPLATS, "mesh": BODY}  # by key of `Asset.properties`
TEXTURE_DIGEST_LENGTH = 16


def write_usd(asset: Asset, path: Path, *, start_frame: int = 0) -> None:
    """Write a valid asset, with its clips from `start_frame`. Textures go inside a usdz, and beside other layers."""
    try:
        if path.suffix.lower() != ".usdz":
            _LayerWriter(path, f"{path.stem}_texture").write(asset, path.name, start_frame)
            return
        directory = path.with_name(f"{path.name}.contents")
        directory.mkdir()
        try:
            layer = directory / "avatar.usdc"
            _LayerWriter(layer, None).write(asset, path.name, start_frame)
            write_package([layer, *sorted(set(directory.iterdir()) - {layer})], path)
        finally:
            shutil.rmtree(directory, ignore_errors=True)
    except Tf.ErrorException as error:
        raise AssetError(error.args[0].commentary) from error


class _LayerWriter:
    def __init__(self, path: Path, texture_stem: str | None) -> None:
        self.directory = path.parent
        self.texture_stem = texture_stem
        self.body_digests: dict[str, str] = {}  # by role, of the images that have no digest in their names
        self.stage = Usd.Stage.CreateNew(str(path))

    def write(self, asset: Asset, file_name: str, start_frame: int) -> None:
        stage = self.stage
        UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
        UsdGeom.SetStageMetersPerUnit(stage, UsdGeom.LinearUnits.meters)
        is_deformed = asset.skeleton or any(part.blendshapes for part in (asset.splats, asset.mesh) if part)
        root = (UsdSkel.Root if is_deformed else UsdGeom.Xform).Define(stage, ROOT)
        stage.SetDefaultPrim(root.GetPrim())
        Usd.ModelAPI(root).SetKind(Kind.Tokens.component)
        skeleton = None if asset.skeleton is None else add_skeleton(stage, asset.skeleton)
        if asset.lods:
            self._add_lods(asset)
        else:
            self.add_geometry(asset.splats, asset.mesh)
        if asset.splats is not None and asset.mesh is not None:
            # A tool that draws splats without skinning them would show them at rest over the animated mesh.
            self._add_representations("both" if asset.splats.skin is None else "mesh")
        joint_ops = self._add_nodes(asset)
        if skeleton is not None:
            add_clips(skeleton, asset.clips, joint_ops)
        self._add_properties(asset)
        add_model_interface(stage, file_name, start_frame)
        stage.Save()

    def add_geometry(self, splats: Splats | None, mesh: Mesh | None) -> None:
        """Define the splats, the mesh and its material in the current edit target."""
        if splats is not None:
            add_splats(self.stage, splats)
        if mesh is not None:
            self._add_textured_mesh(mesh, BODY)

    def _add_lods(self, asset: Asset) -> None:
        """Define each level's geometry, under the same prim paths, in a variant of its own."""
        variants = self.stage.GetDefaultPrim().GetVariantSets().AddVariantSet(LOD_VARIANT_SET)
        for level, (splats, mesh) in enumerate(
            [(asset.splats, asset.mesh), *((lod.splats, lod.mesh) for lod in asset.lods)]
        ):
            variants.AddVariant(f"lod{level}")
            variants.SetVariantSelection(f"lod{level}")
            with variants.GetVariantEditContext():
                self.add_geometry(splats, mesh)
        variants.SetVariantSelection("lod0")

    def _add_textured_mesh(self, mesh: Mesh, path: Sdf.Path) -> None:
        from exporters.usd.material import add_material

        looks = UsdGeom.Scope.Define(self.stage, ROOT.AppendChild("Looks")).GetPath()
        material_path = self._get_unused_path(looks, path.GetParentPath().name if path.name == "Mesh" else path.name)
        add_material(add_mesh(self.stage, mesh, path), mesh, material_path, partial(self._save_image, path == BODY))

    def _save_image(self, is_body: bool, role: str, data: bytes, suffix: str) -> str:
        """Blender unpacks every usdz into one namespace, so a packaged texture is named by its content."""
        parts = [role, hashlib.sha256(data).hexdigest()[:TEXTURE_DIGEST_LENGTH]]
        if self.texture_stem is not None:
            is_first = is_body and self.body_digests.setdefault(role, parts[1]) == parts[1]
            parts = [self.texture_stem, *([] if role == "albedo" else [role]), *([] if is_first else parts[1:])]
        name = "_".join(parts) + suffix
        (self.directory / name).write_bytes(data)
        return name

    def _add_representations(self, default: str) -> None:
        variants = self.stage.GetDefaultPrim().GetVariantSets().AddVariantSet(REPRESENTATION)
        for name, hidden_paths in (("splats", [BODY]), ("mesh", [SPLATS]), ("both", [])):
            variants.AddVariant(name)
            variants.SetVariantSelection(name)
            with variants.GetVariantEditContext():
                for path in hidden_paths:
                    UsdGeom.Imageable.Get(self.stage, path).CreateVisibilityAttr(UsdGeom.Tokens.invisible)
        variants.AddVariant("proxy")
        variants.SetVariantSelection("proxy")
        with variants.GetVariantEditContext():
            splats, body = (UsdGeom.Imageable.Get(self.stage, path) for path in (SPLATS, BODY))
            splats.CreatePurposeAttr(UsdGeom.Tokens.render)
            body.CreatePurposeAttr(UsdGeom.Tokens.proxy)
            splats.SetProxyPrim(body)
        variants.SetVariantSelection(default)

    def _add_nodes(self, asset: Asset) -> dict[int, UsdGeom.XformOp]:
        """Joints are not prims, so each one with children gets an Xform. Return those Xforms' ops by joint index."""
        if not asset.nodes:
            return {}
        scope = UsdGeom.Scope.Define(self.stage, ROOT.AppendChild("Nodes")).GetPath()
        paths: dict[int | str | None, Sdf.Path] = {None: scope}
        joint_ops = {}
        for index, node in enumerate(asset.nodes):
            if isinstance(node.parent, str) and node.parent not in paths and asset.skeleton is not None:
                joint = UsdGeom.Xform.Define(self.stage, self._get_unused_path(scope, node.parent))
                write_properties(joint.GetPrim(), {"joint": node.parent})
                joint_ops[asset.skeleton.names.index(node.parent)] = joint.AddTransformOp()
                paths[node.parent] = joint.GetPath()
            paths[index] = self._get_unused_path(paths[node.parent], node.name)
            name = {} if paths[index].name == node.name else {"name": node.name}
            if len(node.meshes) == 1 and node.meshes[0].skin is not None:
                self._add_textured_mesh(node.meshes[0], paths[index])
                write_properties(self.stage.GetPrimAtPath(paths[index]), name | node.properties)
                continue
            xform = UsdGeom.Xform.Define(self.stage, paths[index])
            xform.AddTransformOp().Set(Gf.Matrix4d(node.node_to_parent.T.tolist()))
            write_properties(xform.GetPrim(), name | node.properties)
            if "camera" in node.properties or "KHR_lights_punctual" in node.properties.get("extensions", {}):
                log.warning("USD output has the camera or light of node %s only as custom data", node.name)
            for mesh in node.meshes:
                self._add_textured_mesh(mesh, self._get_unused_path(paths[index], "Mesh"))
        return joint_ops

    def _add_properties(self, asset: Asset) -> None:
        properties = dict(asset.properties)
        for owner, path in OWNER_PATHS.items():
            values = properties.pop(owner, {})
            if prim := self.stage.GetPrimAtPath(path):
                write_properties(prim, values)
        record = create_record(asset) | ({"properties": properties} if properties else {})
        if asset.lods:
            record["lodScreenHeights"] = [lod.screen_height for lod in asset.lods]
        layer_data = to_custom_data(record, properties.get("asset", {}).get("extras"))
        if asset.copyright is not None:
            layer_data["copyright"] = asset.copyright
        self.stage.GetRootLayer().customLayerData = layer_data

    def _get_unused_path(self, parent: Sdf.Path, name: str) -> Sdf.Path:
        path = parent.AppendChild(Tf.MakeValidIdentifier(name))
        while self.stage.GetPrimAtPath(path):
            path = parent.AppendChild(f"{path.name}_{len(self.stage.GetPrimAtPath(parent).GetChildrenNames())}")
        return path
