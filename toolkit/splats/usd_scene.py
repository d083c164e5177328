"""A USD stage of several avatars, evaluated at any time code."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from pxr import Sdf, Tf, Usd, UsdGeom, UsdSkel, UsdVol

from exporters.asset import MAX_SPLATS, Asset, AssetError, Mesh, Splats, check_limit
from exporters.checks import require_valid
from exporters.files import PARSE_ERRORS
from exporters.gaussians import compute_bounds
from exporters.metadata import RECORD_KEY, apply_record
from exporters.skinning import Ellipsoids
from exporters.texture import decode_texture
from exporters.usd.geometry_reader import read_mesh, read_splats
from exporters.usd.reader import get_stage_to_world
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats.meshes import create_rigid_skin
from toolkit.splats.rendering import Rendering
from toolkit.splats.scene import Part, check_expression, pose_part, render_parts

_MAX_FRAMING_SAMPLES = 24  # times
_FRAMING_PADDING_METRES = 0.1  # for motion between those times


def open_stage(path: str | Path) -> Usd.Stage:
    """Open a USD file. Raises ToolkitError if it is missing or damaged."""
    if not Path(path).is_file():
        raise ToolkitError(f"cannot read {path}: there is no such file")
    try:
        return Usd.Stage.Open(str(path))
    except Tf.ErrorException as error:
        raise ToolkitError(f"cannot read {path}: it is truncated, damaged or not USD") from error


def get_frame_range(stage: Usd.Stage) -> range | None:
    """Return the stage's authored range of time codes."""
    if not stage.HasAuthoredTimeCodeRange():
        return None
    start, end = np.nan_to_num([stage.GetStartTimeCode(), stage.GetEndTimeCode()]).clip(-1e9, 1e9)
    return range(round(start), round(end) + 1)


@dataclass(frozen=True)
class _Drawable:
    prim: Usd.Prim
    root: Usd.Prim  # its avatar's SkelRoot
    part: Splats | Mesh
    skeleton: UsdSkel.Skeleton | None  # None for a rigid part


class UsdScene:
    """The avatars of a stage: its SkelRoots, which may be referenced, instanced or scattered by a PointInstancer."""

    def __init__(self, path: str | Path) -> None:
        self.stage = open_stage(path)
        prims = list(self.stage.Traverse(Usd.TraverseInstanceProxies(Usd.PrimIsActive & Usd.PrimIsLoaded)))
        self.instancers = [UsdGeom.PointInstancer(prim) for prim in prims if prim.IsA(UsdGeom.PointInstancer)]
        # An instancer's prototypes are often under an `over` or a class, which are otherwise not drawn.
        self.roots = [
            prim
            for prim in prims
            if prim.IsA(UsdSkel.Root) and (self.find_instancers(prim) or (prim.IsDefined() and not prim.IsAbstract()))
        ]
        self.frames = get_frame_range(self.stage)
        self.frames_per_second = self.stage.GetTimeCodesPerSecond()

    @property
    def has_several_avatars(self) -> bool:
        return len(self.roots) > 1 or any(map(self.find_instancers, self.roots))

    def list_files(self) -> list[Path]:
        """Return the files of all composed layers."""
        return sorted({Path(layer.realPath) for layer in self.stage.GetUsedLayers() if layer.realPath})

    def find_instancers(self, prim: Usd.Prim) -> list[tuple[UsdGeom.PointInstancer, int, Sdf.Path]]:
        """Return each instancer that has `prim` in a prototype, with the prototype's index and path."""
        return [
            (instancer, index, path)
            for instancer in self.instancers
            for index, path in enumerate(instancer.GetPrototypesRel().GetTargets())
            if prim.GetPath().HasPrefix(path)
        ]


class UsdScenePlayback:
    """Plays a UsdScene from its first time code. It has the methods of `Playback`, and is thread-safe."""

    is_cycle = False

    def __init__(self, scene: UsdScene, content: str, lighting: str, expression: Mapping[str, float]) -> None:
        self.scene = scene
        self.lighting = lighting
        self.expression = expression
        self.duration = (len(scene.frames or [0]) - 1) / scene.frames_per_second
        self._decode_texture = cache(decode_texture)
        self._parts: dict[Sdf.Path, Splats | Mesh] = {}
        self.drawables = [drawable for root in scene.roots for drawable in self._read_avatar(root, content)]
        if not self.drawables:
            raise ToolkitError(f"the stage's avatars have no {'splats or mesh' if content == 'auto' else content}")
        check_expression([drawable.part for drawable in self.drawables], expression)

    def draw(self, seconds: float, camera: Camera, device: str = "auto") -> Rendering:
        return render_parts(self._pose_parts(seconds), camera, self.lighting, device)

    def follow_root(self, camera: Camera, seconds: float) -> Camera:
        return camera

    def sample_framing_points(self) -> np.ndarray:
        corners: list[tuple[float, ...]] = []
        for seconds in np.linspace(0, self.duration, min(_MAX_FRAMING_SAMPLES, len(self.scene.frames or [0]))):
            for part in self._pose_parts(seconds):
                points = part.shapes[:, :, 3] if isinstance(part, Ellipsoids) else part.positions
                lower, upper = compute_bounds(points)
                bounds = np.column_stack([lower - _FRAMING_PADDING_METRES, upper + _FRAMING_PADDING_METRES])
                corners += itertools.product(*bounds)
        if not corners:
            raise ToolkitError("the stage has no visible avatar to frame")
        return np.array(corners)

    def _read_avatar(self, root: Usd.Prim, content: str) -> list[_Drawable]:
        prims = list(Usd.PrimRange(root, Usd.TraverseInstanceProxies(Usd.PrimIsActive)))
        # An avatar hides its splats from tools that cannot skin them, so their own visibility is ignored.
        selected = [prim for prim in prims if prim.IsA(UsdVol.ParticleField3DGaussianSplat) and content != "mesh"]
        if not selected and content != "splats":
            meshes = [UsdGeom.Imageable(prim) for prim in prims if prim.IsA(UsdGeom.Mesh)]
            selected = [mesh.GetPrim() for mesh in meshes if mesh.ComputePurpose() in ("default", "render")]
        drawables = []
        for prim in selected:
            skeleton = UsdSkel.BindingAPI(prim).GetInheritedSkeleton() or None
            source_path = (prim.GetPrimInPrototype() or prim).GetPath()  # instances share their data
            if source_path not in self._parts:
                self._parts[source_path] = self._read_part(prim, skeleton)
            part = self._parts[source_path]
            if part.skin is None:
                drawables.append(
                    _Drawable(prim, root, replace(part, skin=create_rigid_skin(0, len(part.positions))), None)
                )
            else:
                drawables.append(_Drawable(prim, root, part, skeleton))
        return drawables

    def _read_part(self, prim: Usd.Prim, skeleton: UsdSkel.Skeleton | None) -> Splats | Mesh:
        try:
            if prim.IsA(UsdGeom.Mesh):
                mesh = read_mesh(prim, skeleton, self._decode_texture)
                require_valid(Asset(mesh=replace(mesh, skin=None)))
                return mesh
            # The splats' flags are in the record of the layer that defines them.
            layers = [spec.layer for spec in (prim.GetPrimInPrototype() or prim).GetPrimStack()]
            record = json.loads(layers[-1].customLayerData.get(RECORD_KEY, "null"))
            splats = apply_record(Asset(read_splats(prim, skeleton)), record).splats
            assert splats is not None
            require_valid(Asset(replace(splats, skin=None)))
            return splats
        except (AssetError, *PARSE_ERRORS) as error:
            raise AssetError(f"cannot read {prim.GetPath()}: {error}") from error

    def _pose_parts(self, seconds: float) -> list[Part]:
        time = (self.scene.frames or [0])[0] + seconds * self.scene.frames_per_second
        transforms = UsdGeom.XformCache(time)
        skeletons = UsdSkel.Cache()
        parts = []
        splat_count = 0
        for drawable in self.drawables:
            is_splats = isinstance(drawable.part, Splats)
            if UsdGeom.Imageable(drawable.root if is_splats else drawable.prim).ComputeVisibility(time) == "invisible":
                continue
            bind_to_stage, weights = _evaluate_drawable(drawable, time, transforms, skeletons)
            for stage_to_world in self._list_placements(drawable.root, time, transforms):
                splat_count += is_splats * len(drawable.part.positions)
                check_limit(splat_count, MAX_SPLATS, "splats in the stage (use --content mesh, or a lower LOD)")
                parts.append(pose_part(drawable.part, stage_to_world @ bind_to_stage, {**weights, **self.expression}))
        return parts

    def _list_placements(self, root: Usd.Prim, time: float, transforms: UsdGeom.XformCache) -> list[np.ndarray]:
        """Return one transform [4, 4] from the stage's space to the world for each copy of the avatar."""
        stage_to_world = get_stage_to_world(self.scene.stage)
        instancers = self.scene.find_instancers(root)
        placements = [] if instancers else [stage_to_world]
        for instancer, prototype_index, path in instancers:
            to_world = stage_to_world @ np.array(transforms.GetLocalToWorldTransform(instancer.GetPrim())).T
            to_parent = np.linalg.inv(transforms.GetParentToWorldTransform(self.scene.stage.GetPrimAtPath(path))).T
            matrices = instancer.ComputeInstanceTransformsAtTime(
                time, time, instancer.ExcludeProtoXform, instancer.IgnoreMask
            )
            is_selected = np.array(instancer.GetProtoIndicesAttr().Get(time) or []) == prototype_index
            is_selected &= np.array(instancer.ComputeMaskAtTime(time) or True)
            placements += list(to_world @ np.array(matrices).reshape(-1, 4, 4)[is_selected].mT @ to_parent)
        return placements


def _evaluate_drawable(
    drawable: _Drawable, time: float, transforms: UsdGeom.XformCache, skeletons: UsdSkel.Cache
) -> tuple[np.ndarray, dict[str, float]]:
    """Return the transforms [J, 4, 4] from the prim's points to the stage's space, and the blendshape weights."""
    if drawable.skeleton is None:
        return np.array(transforms.GetLocalToWorldTransform(drawable.prim)).T[None], {}
    query = skeletons.GetSkelQuery(drawable.skeleton)
    if not (skinning := query.ComputeSkinningTransforms(time)):
        raise AssetError(f"the skeleton {drawable.skeleton.GetPath()} has no valid pose at time {time:g}")
    bind_to_stage = np.array(transforms.GetLocalToWorldTransform(drawable.skeleton.GetPrim())).T @ np.array(skinning).mT
    if (geometry_to_bind := UsdSkel.BindingAPI(drawable.prim).GetGeomBindTransformAttr().Get()) is not None:
        bind_to_stage = bind_to_stage @ np.array(geometry_to_bind).T
    if not (animation := query.GetAnimQuery()):
        return bind_to_stage, {}
    weights = animation.ComputeBlendShapeWeights(time) or ()
    return bind_to_stage, dict(zip(animation.GetBlendShapeOrder(), weights, strict=False))
