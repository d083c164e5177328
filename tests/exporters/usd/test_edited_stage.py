"""What users add to a USD file is kept or named."""

import numpy as np
from pxr import Sdf, Usd, UsdGeom, UsdLux

from exporters import read_asset
from tests.exporters.helpers import round_trip, save_asset


def test_default_stage_shows_only_the_mesh_and_reads_completely_in_any_variant(avatar, tmp_path):
    path = save_asset(avatar, tmp_path / "avatar.usdc")
    stage = Usd.Stage.Open(str(path))
    gprims = [UsdGeom.Gprim(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Gprim)]
    assert [prim.GetPath() for prim in gprims if prim.ComputeVisibility() != "invisible"] == ["/Avatar/Body"]
    stage.GetDefaultPrim().GetVariantSet("representation").SetVariantSelection("splats")
    stage.Save()
    asset = read_asset(path)
    assert (len(asset.splats), len(asset.mesh.triangles)) == (len(avatar.splats), len(avatar.mesh.triangles))


def test_xforms_and_custom_data_are_kept_and_other_prims_are_named(avatar, tmp_path, caplog):
    path = save_asset(avatar, tmp_path / "avatar.usdc")
    stage = Usd.Stage.Open(str(path))
    stage.GetRootLayer().customLayerData = stage.GetRootLayer().customLayerData | {"show": "pilot"}
    stage.GetPrimAtPath("/Avatar/Body").SetCustomDataByKey("lod", 2)
    locator = UsdGeom.Xform.Define(stage, "/Avatar/Locator")
    locator.AddTranslateOp().Set((1, 2, 3))
    locator.GetPrim().CreateAttribute("userProperties:size", Sdf.ValueTypeNames.Float2).Set((1, 2))
    UsdLux.SphereLight.Define(stage, "/Light")
    stage.Save()

    asset = read_asset(path)
    assert caplog.messages == ["/Light is omitted: an asset cannot hold a SphereLight"]
    for name in ("copy.usda", "copy.glb"):
        copy = round_trip(asset, tmp_path / name)
        assert copy.properties == {"asset": {"extras": {"show": "pilot"}}, "mesh": {"extras": {"lod": 2}}}
        [node] = copy.nodes
        assert (node.name, node.properties) == ("Locator", {"extras": {"userProperties:size": [1, 2]}})
        np.testing.assert_allclose(node.node_to_parent[:3, 3], (1, 2, 3))
    stage = Usd.Stage.Open(str(tmp_path / "copy.usda"))
    assert stage.GetPrimAtPath("/Avatar/Body").GetCustomDataByKey("lod") == 2
