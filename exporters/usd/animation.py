"""Clips as UsdSkel animations. A skeleton binds one at a time, so a variant set selects it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdSkel, Vt

from exporters.asset import MAX_CLIPS, MAX_KEYS, AssetError, Clip, check_limit, log
from exporters.blendshapes import stack_blendshape_weights
from exporters.clips import local_to_world, make_unique_names
from exporters.scene import SampledAnimation, compute_sample_times
from exporters.vectors import normalise_vectors

LOD_VARIANT_SET = "lod"
VARIANT_SET = "clip"
REST_VARIANT = "rest"
NAME_KEY = "clipName"  # in customData, because a prim's name must be an identifier


def to_quatf_array(rotations_wxyz: np.ndarray) -> Vt.QuatfArray:
    return Vt.QuatfArray.FromNumpy(np.ascontiguousarray(np.roll(rotations_wxyz, -1, axis=1), np.float32))


def to_vec3f_array(vectors: np.ndarray) -> Vt.Vec3fArray:
    return Vt.Vec3fArray.FromNumpy(np.ascontiguousarray(vectors, np.float32))


def add_clips(skeleton: UsdSkel.Skeleton, clips: Sequence[Clip], joint_ops: Mapping[int, UsdGeom.XformOp]) -> None:
    """Add the clips, if any, with the extents and the `joint_ops` that follow them, by joint index.

    The first clip is selected and sets the stage's frame rate. The stage lasts as long as the longest.
    """
    stage = skeleton.GetPrim().GetStage()
    if not clips:
        _sample_pose(skeleton, joint_ops, [Usd.TimeCode.Default()])
        return
    rate = clips[0].frames_per_second
    stage.SetTimeCodesPerSecond(rate)
    stage.SetFramesPerSecond(rate)
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(float(np.ceil(max(clip.duration for clip in clips) * rate - 1e-6)))
    root = stage.GetDefaultPrim()
    scope = UsdGeom.Scope.Define(stage, root.GetPath().AppendChild("Clips")).GetPath()
    variants = root.GetVariantSets().AddVariantSet(VARIANT_SET)
    names = make_unique_names([REST_VARIANT, *(Tf.MakeValidIdentifier(clip.name) for clip in clips)])
    for name, clip in zip(names, [None, *clips], strict=True):
        times = [Usd.TimeCode.Default()]
        if clip is not None:
            times = (np.arange(len(clip)) * (rate / clip.frames_per_second)).tolist()
            _add_animation(stage, scope.AppendChild(name), skeleton, clip, times)
        variants.AddVariant(name)
        variants.SetVariantSelection(name)
        with variants.GetVariantEditContext():
            if clip is not None:
                UsdSkel.BindingAPI(skeleton).CreateAnimationSourceRel().SetTargets([scope.AppendChild(name)])
            _sample_pose(skeleton, joint_ops, times)
    variants.SetVariantSelection(names[1])


def _sample_pose(skeleton: UsdSkel.Skeleton, joint_ops: Mapping[int, UsdGeom.XformOp], times: Sequence) -> None:
    """Author what depends on the bound animation. Values are computed first, since each edit clears USD's caches."""
    _sample_extent(skeleton, times)
    root = UsdSkel.Root.Find(skeleton.GetPrim())
    levels = root.GetPrim().GetVariantSet(LOD_VARIANT_SET).GetVariantNames()
    if not levels:
        _sample_extent(root, times)
    stage = root.GetPrim().GetStage()
    for level in levels:  # the root's extent depends on the level too, so it goes in variants nested in the clip's
        variants = root.GetPrim().GetVariantSets().AddVariantSet(LOD_VARIANT_SET)
        variants.AddVariant(level)
        with Usd.EditContext(stage, stage.GetSessionLayer()):
            variants.SetVariantSelection(level)
        with variants.GetVariantEditContext():
            _sample_extent(root, times)
    stage.GetSessionLayer().Clear()
    if joint_ops:
        query = UsdSkel.Cache().GetSkelQuery(skeleton)
        for time, pose in zip(times, [query.ComputeJointSkelTransforms(time) for time in times], strict=True):
            for joint, op in joint_ops.items():
                op.Set(Gf.Matrix4d(pose[joint]), time)


def _sample_extent(prim: UsdGeom.Boundable, times: Sequence) -> None:
    extents = [UsdGeom.Boundable.ComputeExtentFromPlugins(prim, time) for time in times]
    attribute = prim.CreateExtentAttr()
    for time, extent in zip(times, extents, strict=True):
        attribute.Set(extent, time)


def _add_animation(stage: Usd.Stage, path: Sdf.Path, skeleton: UsdSkel.Skeleton, clip: Clip, times: list) -> None:
    joints = skeleton.GetJointsAttr().Get()
    animation = UsdSkel.Animation.Define(stage, path)
    animation.GetPrim().SetCustomDataByKey(NAME_KEY, clip.name)
    animation.CreateJointsAttr(joints)
    animation.CreateScalesAttr(Vt.Vec3hArray(len(joints), (1, 1, 1)))
    rotations = animation.CreateRotationsAttr()
    translations = animation.CreateTranslationsAttr()
    for time, wxyz, offsets in zip(times, normalise_vectors(clip.rotations_wxyz), clip.translations, strict=True):
        rotations.Set(to_quatf_array(wxyz), time)
        translations.Set(to_vec3f_array(offsets), time)
    if names := list(clip.blendshape_weights):
        animation.CreateBlendShapesAttr(names)
        for time, weights in zip(times, stack_blendshape_weights(clip, names).tolist(), strict=True):
            animation.CreateBlendShapeWeightsAttr().Set(weights, time)


def read_animations(
    skeleton: UsdSkel.Skeleton, prims: Sequence[Usd.Prim], stage_to_world: np.ndarray
) -> Iterator[SampledAnimation]:
    """Yield every animation among `prims`, bound or not. Joints that an animation omits stay at rest."""
    paths = list(skeleton.GetJointsAttr().Get())
    rest = np.array(skeleton.GetRestTransformsAttr().Get()).mT
    parents = np.array(UsdSkel.Topology(paths).GetParentIndices())
    prims = [prim for prim in prims if prim.IsA(UsdSkel.Animation)]
    check_limit(len(prims), MAX_CLIPS, "animations")
    names = make_unique_names([str(prim.GetCustomDataByKey(NAME_KEY) or prim.GetName()) for prim in prims])
    cache = UsdSkel.Cache()
    rate = skeleton.GetPrim().GetStage().GetTimeCodesPerSecond()
    key_count = 0
    for name, prim in zip(names, prims, strict=True):
        query = cache.GetAnimQuery(prim)
        animated_paths = list(query.GetJointOrder())
        rows = [row for row, path in enumerate(animated_paths) if path in paths]
        shape_names = list(query.GetBlendShapeOrder())
        if not rows and not shape_names:
            log.warning("the animation %s is omitted: it moves no joint", prim.GetPath())
            continue
        key_times = np.unique([*query.GetJointTransformTimeSamples(), *query.GetBlendShapeWeightTimeSamples()] or [0.0])
        seconds, frames_per_second = compute_sample_times([key_times / rate])
        key_count += len(seconds) * len(paths)
        check_limit(key_count, MAX_KEYS, "keys (frames times joints)")
        local = np.tile(rest, (len(seconds), 1, 1, 1))
        joints = [paths.index(animated_paths[row]) for row in rows]
        to_stage = np.empty((len(seconds), 1, 4, 4))
        weights = np.zeros((len(seconds), len(shape_names)))
        for frame, time in enumerate((seconds * rate).tolist()):
            transforms = np.array(query.ComputeJointLocalTransforms(time) or [])
            if len(transforms) != len(animated_paths) or not np.isfinite(transforms).all():
                raise AssetError(f"{prim.GetPath()} does not have a finite transform for each joint at time {time:g}")
            local[frame, joints] = transforms.reshape(-1, 4, 4)[rows].mT
            weights[frame] = query.ComputeBlendShapeWeights(time) or 0
            to_stage[frame] = np.array(skeleton.ComputeLocalToWorldTransform(time)).T
        frames = stage_to_world @ to_stage @ local_to_world(local, parents)
        yield SampledAnimation(name, frames_per_second, frames, dict(zip(shape_names, weights.T, strict=True)))
