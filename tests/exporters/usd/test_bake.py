import numpy as np
import pytest
from pxr import Usd, UsdGeom, UsdSkel

from exporters.gaussians import compute_covariance_factors
from exporters.skinning import pose_asset
from tests.exporters.helpers import compute_covariances, get_clip_poses, list_names, save_asset
from toolkit.cli import main
from toolkit.errors import ToolkitError
from toolkit.export import export_asset


@pytest.fixture
def source(animated_avatar, tmp_path):
    return save_asset(animated_avatar, tmp_path / "avatar.glb")


def test_baked_splats_follow_the_skinning_rule_after_the_directory_moves(source, animated_avatar, tmp_path):
    export_asset(source, [tmp_path / "here" / "shot.usdc"], bake_fps=12)
    stage = Usd.Stage.Open(str((tmp_path / "here").rename(tmp_path / "there") / "shot.usdc"))
    prim = stage.GetPrimAtPath("/Avatar/Splats")
    assert (stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (3, 12)
    assert not prim.HasAPI(UsdSkel.BindingAPI)
    visibilities = [UsdGeom.Imageable.Get(stage, f"/Avatar/{name}").ComputeVisibility() for name in ("Splats", "Body")]
    assert visibilities == ["inherited", "invisible"]
    for frame in range(4):
        expected = pose_asset(animated_avatar, get_clip_poses(animated_avatar)[2 * frame]).splats
        positions, xyzw, scales = (
            np.array(prim.GetAttribute(name).Get(frame)) for name in ("positions", "orientations", "scales")
        )
        factors = compute_covariance_factors(np.roll(xyzw, 1, axis=1), scales)
        np.testing.assert_allclose(positions, expected.positions, atol=1e-5)
        np.testing.assert_allclose(factors @ factors.mT, compute_covariances(expected), atol=1e-7)


def test_bake_prints_no_warning(source, capfd):
    assert main(["export", str(source), "--clip", "rest", "--bake", "5"]) == 0
    [line] = capfd.readouterr().err.splitlines()
    assert line.startswith("wrote")


def test_second_bake_replaces_only_its_own_unmodified_frames(source, tmp_path):
    frames = tmp_path / "shot_frames"
    export_asset(source, [tmp_path / "shot.usdc"], bake_fps=12)
    (frames / "notes.txt").write_text("mine")
    export_asset(source, [tmp_path / "shot.usdc"], bake_fps=4)
    assert list_names(frames) == ["frame.0000.usdc", "frame.0001.usdc", "manifest.usdc", "notes.txt"]
    (frames / "frame.0001.usdc").write_text("edited")
    with pytest.raises(ToolkitError, match=r"frame\.0001\.usdc: it was modified"):
        export_asset(source, [tmp_path / "shot.usdc"], bake_fps=4)
