"""Blendshapes as UsdSkelBlendShape prims under their mesh or splats."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pxr import Sdf, Tf, Usd, UsdSkel, Vt

from exporters.asset import MAX_BLENDSHAPES, AssetError, Blendshape, check_limit, log
from exporters.blendshapes import create_blendshape, get_offsets, pad_empty_blendshape
from exporters.clips import make_unique_names
from exporters.usd.animation import to_vec3f_array

# By field of a Blendshape. The schema has none for scales, so that attribute is custom.
_ATTRIBUTES = {"position_offsets": "offsets", "normal_offsets": "normalOffsets", "scale_offsets": "scaleOffsets"}


def add_blendshapes(prim: Usd.Prim, shapes: Sequence[Blendshape]) -> None:
    """Define and bind `shapes`, whose indices refer to the prim's points."""
    if not shapes:
        return
    names = make_unique_names([Tf.MakeValidIdentifier(shape.name) for shape in shapes])
    paths = [prim.GetPath().AppendChild(name) for name in names]
    for path, shape in zip(paths, map(pad_empty_blendshape, shapes), strict=True):
        target = UsdSkel.BlendShape.Define(prim.GetStage(), path)
        target.CreatePointIndicesAttr(Vt.IntArray.FromNumpy(shape.indices.astype(np.int32)))
        for field, offsets in get_offsets(shape).items():
            attribute = target.GetPrim().GetAttribute(_ATTRIBUTES[field])
            attribute = attribute or target.GetPrim().CreateAttribute(
                _ATTRIBUTES[field], Sdf.ValueTypeNames.Float3Array
            )
            attribute.Set(to_vec3f_array(offsets))
    binding = UsdSkel.BindingAPI.Apply(prim)
    binding.CreateBlendShapesAttr([shape.name for shape in shapes])
    binding.CreateBlendShapeTargetsRel().SetTargets(paths)


def read_blendshapes(prim: Usd.Prim, point_count: int) -> tuple[Blendshape, ...]:
    """Return the blendshapes bound to a prim, on its points."""
    binding = UsdSkel.BindingAPI(prim)
    names = binding.GetBlendShapesAttr().Get() or ()
    check_limit(len(names), MAX_BLENDSHAPES, "blendshapes")
    shapes = []
    for name, path in zip(names, binding.GetBlendShapeTargetsRel().GetTargets(), strict=False):
        target = UsdSkel.BlendShape(prim.GetStage().GetPrimAtPath(path))
        if target.GetInbetweens():
            log.warning("the inbetweens of %s are omitted", path)
        indices = np.array(target.GetPointIndicesAttr().Get() or np.arange(point_count))
        values = {field: target.GetPrim().GetAttribute(attribute).Get() for field, attribute in _ATTRIBUTES.items()}
        offsets: dict = {field: np.array(array) for field, array in values.items() if array}
        if not 0 <= indices.min() <= indices.max() < point_count or any(
            len(a) != len(indices) for a in offsets.values()
        ):
            raise AssetError(f"{path} does not have one offset for each of its points, among {point_count:,}")
        indices, rows = np.unique(indices, return_index=True)
        offsets = {"position_offsets": np.zeros((len(rows), 3))} | {field: a[rows] for field, a in offsets.items()}
        shape = create_blendshape(name, **offsets)
        shapes.append(replace(shape, indices=indices[shape.indices].astype(np.int32)))
    return tuple(shapes)
