"""An avatar referenced into a shot."""

from dataclasses import replace

import numpy as np
from pxr import Usd, UsdGeom, UsdSkel

from exporters.clips import create_clip_from_world
from tests.exporters.helpers import get_clip_poses, save_asset
from toolkit.cli import main


def reference_into_shot(path, load=Usd.Stage.LoadAll):
    stage = Usd.Stage.CreateInMemory(load=load)
    stage.SetTimeCodesPerSecond(24)
    prim = stage.DefinePrim("/Shot/Hero")
    prim.GetReferences().AddReference(str(path))
    return stage, prim


def test_unloaded_avatar_has_its_name_and_bounds_and_no_geometry(avatar, tmp_path):
    stage, prim = reference_into_shot(save_asset(avatar, tmp_path / "hero.usdz"), Usd.Stage.LoadNone)
    assert (Usd.ModelAPI(prim).GetAssetName(), prim.GetAllChildren()) == ("hero", [])
    lower, upper, *_ = UsdGeom.ModelAPI(prim).GetExtentsHint()  # a pair for each purpose
    assert (np.array(lower) <= avatar.mesh.positions + 1e-5).all()
    assert (np.array(upper) >= avatar.mesh.positions - 1e-5).all()
    prim.Load()
    prim.GetVariantSet("representation").SetVariantSelection("proxy")
    splats, body = (UsdGeom.Imageable.Get(stage, f"/Shot/Hero/{name}") for name in ("Splats", "Body"))
    assert (splats.ComputePurpose(), body.ComputePurpose()) == ("render", "proxy")
    assert splats.GetProxyPrimRel().GetTargets() == [body.GetPath()]


def test_clip_repeats_over_the_frame_range_and_its_travel_accumulates(animated_avatar, tmp_path):
    poses = get_clip_poses(animated_avatar)
    poses[-1] = poses[0]
    poses[-1, :, 2, 3] += 0.5
    clip = create_clip_from_world("walk", 12, animated_avatar.skeleton.parents, poses)
    source = save_asset(replace(animated_avatar, clips=(clip,)), tmp_path / "hero.glb")
    assert main(["export", str(source), "--frames", "1001-1040", "--fps", "24"]) == 0
    stage, _ = reference_into_shot(tmp_path / "hero_1001-1040.usdc")
    query = UsdSkel.Cache().GetSkelQuery(UsdSkel.Skeleton.Get(stage, "/Shot/Hero/Skeleton"))
    for frame in (0, 4, 16, 38):
        expected = poses[frame % 12 // 2].copy()
        expected[:, 2, 3] += 0.5 * (frame // 12)
        np.testing.assert_allclose(np.array(query.ComputeJointSkelTransforms(1001 + frame)).mT, expected, atol=1e-5)
