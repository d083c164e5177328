"""Stages of several avatars."""

from dataclasses import replace

import numpy as np
import pytest
from pxr import Gf, Sdf, Usd, UsdGeom

from exporters import read_asset, write_asset
from tests.exporters.conftest import build_avatar
from tests.splats.helpers import list_files, read_pixels
from tests.viewer.conftest import animated_avatar, create_clip, full_avatar  # noqa: F401
from toolkit.cli import main
from toolkit.geometry.camera import Camera
from toolkit.splats.playback import Playback
from toolkit.splats.usd_scene import UsdScene, UsdScenePlayback

CAMERA = Camera.from_orbit((0, 1, 0), 9, 0, focal_px=200, width=144, height=64)
OFFSETS = (-2, 0, 2)  # metres along X


@pytest.fixture
def avatar(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asset = build_avatar()
    clips = [create_clip(name, asset.skeleton, frames=5, metres=0, seed=seed) for seed, name in enumerate("ab")]
    asset = replace(asset, clips=tuple(clips))
    write_asset(asset, "avatar.usdz")
    return asset


def write_stage(mode):
    """Three visible avatars, the last with the second clip, and a hidden one."""
    stage = Usd.Stage.CreateNew("shot.usda")
    UsdGeom.SetStageUpAxis(stage, "Y")
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    stage.SetTimeCodesPerSecond(10)
    stage.SetStartTimeCode(0)
    stage.SetEndTimeCode(4)

    def add_avatar(path, clip_name):
        prim = stage.DefinePrim(path)
        prim.GetReferences().AddReference("./avatar.usdz")
        prim.GetVariantSet("clip").SetVariantSelection(clip_name)
        prim.SetInstanceable(mode == "instanced")
        return prim

    if mode == "scattered":
        instancer = UsdGeom.PointInstancer.Define(stage, "/Crowd")
        instancer.CreatePrototypesRel().SetTargets([add_avatar(f"/Crowd/Types/{n}", n).GetPath() for n in "ab"])
        stage.GetPrimAtPath("/Crowd/Types").SetSpecifier(Sdf.SpecifierOver)
        instancer.CreateProtoIndicesAttr([0, 0, 1, 0])
        instancer.CreatePositionsAttr([(x - 1, 0, 0) for x in (*OFFSETS, 1)])
        instancer.CreateInvisibleIdsAttr([3])
        instancer.AddTranslateOp().Set((1, 0, 0))
    else:
        for index, (x, clip_name) in enumerate(zip((*OFFSETS, 1), "aaba", strict=True)):
            xformable = UsdGeom.Xformable(add_avatar(f"/Avatar{index}", clip_name))
            xformable.AddTranslateOp().Set(Gf.Vec3d(x, 0, 0))
        xformable.MakeInvisible()
    stage.Save()


@pytest.mark.parametrize("content", ["auto", "mesh"])
@pytest.mark.parametrize("mode", ["referenced", "instanced", "scattered"])
def test_each_avatar_has_its_own_transform_and_clip(avatar, mode, content):
    write_stage(mode)
    actual = UsdScenePlayback(UsdScene("shot.usda"), content, "unlit", {}).draw(0.3, CAMERA, "cpu").colour
    expected = 0
    for x, clip_name in zip(OFFSETS, "aab", strict=True):
        camera = Camera.from_orbit((-x, 1, 0), 9, 0, focal_px=200, width=144, height=64)
        expected += Playback(avatar, [clip_name], content).draw(0.3, camera, "cpu").colour
    assert expected.mean() > 0.02
    assert abs(actual - expected).mean() < 5e-4


@pytest.mark.parametrize("content", ["splats", "mesh"])
def test_instances_keep_materials_normals_and_blendshapes(full_avatar, tmp_path, monkeypatch, content):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    write_asset(replace(full_avatar, clips=(replace(full_avatar.clips[0], name="a"),)), "avatar.usdz")
    write_stage("instanced")
    camera = Camera.from_orbit((0, 1, 0), 4, 0, focal_px=120, width=48, height=64)
    actual = UsdScenePlayback(UsdScene("shot.usda"), content, "studio", {}).draw(1.8, camera, "cpu").colour
    expected = Playback(read_asset("avatar.usdz"), ["a"], content, "studio").draw(1.8, camera, "cpu").colour
    assert abs(actual - expected).mean() < 1e-4


def test_render_frames_the_stage_and_takes_its_range(avatar):
    write_stage("instanced")
    assert main(["render", "shot.usda", "--size", "120x48", "--out", "out/f.#.png"]) == 0
    assert list_files("out") == [f"f.{frame}.png" for frame in range(5)]
    is_covered = read_pixels("out/f.4.png")[..., 3].max(axis=0) > 0
    assert np.count_nonzero(np.diff(is_covered.astype(int), prepend=0, append=0)) == 6
    assert not is_covered[[0, -1]].any()
    assert main(["render", "shot.usda", "--size", "48"]) == 0
    assert main(["render", "shot.usda", "--clip", "a"]) == 1
