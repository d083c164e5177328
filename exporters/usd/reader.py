"""Reads a USD stage at its earliest time as an asset, converted to metres and +Y up."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from pxr import Sdf, Tf, Usd, UsdGeom, UsdSkel, UsdVol

from exporters.asset import Asset, AssetError, Json, Lod, Mesh, Splats, log
from exporters.metadata import RECORD_KEY, apply_record, check_record
from exporters.nodes import NodeCollector
from exporters.scene import SourceSkeleton, assemble_asset, is_prop, transform_part
from exporters.texture import decode_texture
from exporters.usd.animation import LOD_VARIANT_SET, read_animations
from exporters.usd.geometry_reader import TIME, has_skin, read_mesh, read_splats
from exporters.usd.geometry_writer import BODY, SPLATS
from exporters.usd.properties import merge_custom_data, read_properties
from exporters.usd.writer import REPRESENTATION

Z_UP_TO_Y_UP = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def read_usd(path: Path) -> Asset:
    """Return the asset in a USD file. Content that an asset cannot hold is named in warnings."""
    try:
        stage = Usd.Stage.Open(str(path))
        layer_data = dict(stage.GetRootLayer().customLayerData)
        record = json.loads(layer_data.get(RECORD_KEY, "null"))
        check_record(record)
        root = stage.GetDefaultPrim()
        if record is not None and root and root.GetVariantSets().HasVariantSet(REPRESENTATION):
            stage.SetEditTarget(stage.GetSessionLayer())
            root.GetVariantSet(REPRESENTATION).SetVariantSelection("both")
        lods = _read_lods(stage, (record or {}).get("lodScreenHeights", []))
        asset = replace(_StageReader(stage).read_asset(), lods=lods)
    except Tf.ErrorException as error:
        raise AssetError(f"it is truncated, damaged or not USD ({error.args[0].commentary[:160]})") from error
    copyright_text = layer_data.pop("copyright", None)
    properties = (record or {}).get("properties", {}) | asset.properties
    properties["asset"] = merge_custom_data(properties.get("asset", {}), layer_data)
    properties = {owner: values for owner, values in properties.items() if values}
    return apply_record(replace(asset, copyright=copyright_text, properties=properties), record)


def _read_lods(stage: Usd.Stage, screen_heights: list[float]) -> tuple[Lod, ...]:
    """Read the lower levels of one of our own files, and leave level 0 selected."""
    lods = []
    stage.SetEditTarget(stage.GetSessionLayer())
    for level, screen_height in enumerate(screen_heights, 1):
        variants = stage.GetDefaultPrim().GetVariantSet(LOD_VARIANT_SET)
        variants.SetVariantSelection(f"lod{level}")
        asset = _StageReader(stage).read_geometry()
        lods.append(Lod(asset.splats, asset.mesh, screen_height))
        variants.SetVariantSelection("lod0")
    return tuple(lods)


def get_stage_to_world(stage: Usd.Stage) -> np.ndarray:
    """Return the transform [4, 4] from the stage's units and axes to metres and +Y up."""
    scaling = np.diag([UsdGeom.GetStageMetersPerUnit(stage)] * 3 + [1])
    return Z_UP_TO_Y_UP @ scaling if UsdGeom.GetStageUpAxis(stage) == UsdGeom.Tokens.z else scaling


def _get_part_type(prim: Usd.Prim) -> type | None:
    return Splats if prim.IsA(UsdVol.ParticleField3DGaussianSplat) else Mesh if prim.IsA(UsdGeom.Mesh) else None


class _StageReader:
    def __init__(self, stage: Usd.Stage) -> None:
        self.stage_to_world = get_stage_to_world(stage)
        self.root = stage.GetDefaultPrim()
        self.prims = list(stage.Traverse(Usd.TraverseInstanceProxies()))
        skeletons = [UsdSkel.Skeleton(prim) for prim in self.prims if prim.IsA(UsdSkel.Skeleton)]
        if len(skeletons) > 1:
            raise AssetError(f"it has {len(skeletons)} skeletons; expected one")
        self.skeleton = skeletons[0] if skeletons else None
        self.source_skeleton = self._read_skeleton()
        self.skinned_types = {t for prim in self.prims if skeletons and (t := _get_part_type(prim)) and has_skin(prim)}
        self.decode_texture = cache(decode_texture)
        self.collector = NodeCollector()
        self.collector.skip_node(Sdf.Path.absoluteRootPath, None, self.stage_to_world)
        self.splats: list[Splats] = []
        self.meshes: list[tuple[Mesh, Json]] = []
        self.properties: dict[str, Json] = {}

    def read_geometry(self) -> Asset:
        """Return only the splats and the mesh of one of our own files."""
        for prim in self.prims:
            if prim.GetPath() in (SPLATS, BODY):
                self._read_prim(prim)
        return assemble_asset(self.splats, self.meshes, (), self.source_skeleton, ())

    def read_asset(self) -> Asset:
        for prim in self.prims:
            self._read_prim(prim)
        animations = () if self.skeleton is None else read_animations(self.skeleton, self.prims, self.stage_to_world)
        asset = assemble_asset(self.splats, self.meshes, self.collector.nodes, self.source_skeleton, animations)
        return replace(asset, properties=self.properties | asset.properties)

    def _read_prim(self, prim: Usd.Prim) -> None:
        path = prim.GetPath()
        parent = path.GetParentPath()
        local = np.eye(4)
        if xformable := UsdGeom.Xformable(prim):
            local = np.array(xformable.GetLocalTransformation(TIME)).T
        self.collector.skip_node(path, parent, local)
        if prim == self.root:
            self.properties["scene"] = read_properties(prim)
        if prim.IsA(UsdSkel.Skeleton):
            self.properties["skin"] = read_properties(prim)
        elif prim.IsA(UsdSkel.Animation) and self.skeleton is None:
            log.warning("the animation %s is omitted: there is no skeleton", path)
        elif not xformable or prim.IsA(UsdSkel.Root):
            return
        elif xformable.ComputeVisibility(TIME) == UsdGeom.Tokens.invisible:
            log.warning("%s is omitted: it is invisible", path)
        elif _get_part_type(prim) is Splats:
            self.splats.append(self._transform_part(prim, read_splats(prim, self.skeleton)))
            self.properties.setdefault("splats", read_properties(prim))
        elif _get_part_type(prim) is Mesh:
            mesh = read_mesh(prim, self.skeleton, self.decode_texture)
            if mesh.skin is not None or not is_prop(path.name, self.skinned_types):
                name = {} if path.name == BODY.name else {"name": path.name}
                self.meshes.append((self._transform_part(prim, mesh), name | read_properties(prim)))
            elif not np.array_equal(local, np.eye(4)) or not self.collector.attach_mesh(parent, mesh):
                self._add_node(prim, local, [mesh])
        elif not prim.IsA(UsdGeom.Xform):
            log.warning("%s is omitted: an asset cannot hold a %s", path, prim.GetTypeName())
        elif prim != self.root:
            self._add_node(prim, local, [])

    def _add_node(self, prim: Usd.Prim, local: np.ndarray, meshes: list[Mesh]) -> None:
        path = prim.GetPath()
        properties = read_properties(prim)
        joint = properties.pop("joint", None)
        if self.source_skeleton is not None and joint in self.source_skeleton.names:
            self.collector.add_joint(path, joint, self._compute_to_world(prim.GetParent()))  # only its scale matters
            return
        if UsdGeom.Xformable(prim).TransformMightBeTimeVarying():
            log.warning("only the first time sample of the transform of %s is kept", path)
        self.collector.add_node(
            path, path.GetParentPath(), local, properties.pop("name", path.name), meshes, properties
        )

    def _compute_to_world(self, prim: Usd.Prim) -> np.ndarray:
        return self.stage_to_world @ np.array(UsdGeom.XformCache(TIME).GetLocalToWorldTransform(prim)).T

    def _read_skeleton(self) -> SourceSkeleton | None:
        if self.skeleton is None:
            return None
        paths = self.skeleton.GetJointsAttr().Get()
        topology = UsdSkel.Topology(paths)
        rest = UsdSkel.ConcatJointTransforms(topology, self.skeleton.GetRestTransformsAttr().Get())
        names = self.skeleton.GetJointNamesAttr().Get() or [Sdf.Path(path).name for path in paths]
        joint_to_world = self._compute_to_world(self.skeleton.GetPrim()) @ np.array(rest).mT
        return SourceSkeleton(list(names), list(topology.GetParentIndices()), joint_to_world)

    def _transform_part[Part: (Splats, Mesh)](self, prim: Usd.Prim, part: Part) -> Part:
        if part.skin is None or self.source_skeleton is None or self.skeleton is None:
            return transform_part(part, self._compute_to_world(prim))
        joint_to_bind = np.array(self.skeleton.GetBindTransformsAttr().Get()).mT
        to_world = self.source_skeleton.joint_to_world @ np.linalg.inv(joint_to_bind)
        if (geometry_to_bind := UsdSkel.BindingAPI(prim).GetGeomBindTransformAttr().Get()) is not None:
            to_world = to_world @ np.array(geometry_to_bind).T
        return transform_part(part, to_world)
