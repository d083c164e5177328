"""What a shot pipeline expects of a model: asset information, a bounds hint, and its content behind a payload."""

from pathlib import PurePath

from pxr import Sdf, Usd, UsdGeom

from exporters.usd.animation import LOD_VARIANT_SET
from exporters.usd.geometry_writer import ROOT

PAYLOAD = Sdf.Path("/AvatarPayload")  # an `over`, so that traversal skips it


def add_model_interface(stage: Usd.Stage, file_name: str, start_frame: int) -> None:
    """Move the root's content into an internal payload, offset to `start_frame`. Call it after all else is defined."""
    root = stage.GetDefaultPrim()
    layer = stage.GetRootLayer()
    time = Usd.TimeCode.EarliestTime()
    hint = UsdGeom.ModelAPI(root).ComputeExtentsHint(UsdGeom.BBoxCache(time, [UsdGeom.Tokens.default_]))
    with Sdf.ChangeBlock():
        Sdf.CopySpec(layer, ROOT, layer, PAYLOAD)
        layer.GetPrimAtPath(PAYLOAD).specifier = Sdf.SpecifierOver
        for key in ("kind", "customData", "variantSelection"):
            layer.GetPrimAtPath(PAYLOAD).ClearInfo(key)
        spec = layer.GetPrimAtPath(ROOT)
        if level := spec.variantSelections.get(LOD_VARIANT_SET):  # NVIDIA's validator rejects an `over` with no content
            layer.GetPrimAtPath(PAYLOAD).variantSelections[LOD_VARIANT_SET] = level
        for children in (spec.nameChildren, spec.variantSets):
            for name in list(children.keys()):
                del children[name]
        for attribute in list(spec.properties):
            spec.RemoveProperty(attribute)
        spec.ClearInfo("variantSetNames")
        spec.payloadList.Prepend(Sdf.Payload("", PAYLOAD, Sdf.LayerOffset(start_frame)))
    if stage.HasAuthoredTimeCodeRange():
        stage.SetStartTimeCode(start_frame)
        stage.SetEndTimeCode(stage.GetEndTimeCode() + start_frame)
    Usd.ModelAPI(root).SetAssetName(PurePath(file_name).stem)
    UsdGeom.ModelAPI.Apply(root).SetExtentsHint(hint)
