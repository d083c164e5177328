"""Clips in glb and USD: interpolation, validation and variants."""

from dataclasses import replace

import numpy as np
import pytest
from pxr import Usd, UsdSkel
from scipy.spatial.transform import Rotation, Slerp

from exporters import write_asset
from exporters.asset import AssetError
from exporters.clips import joint_to_world_at
from tests.exporters.helpers import get_clip_poses


def test_interpolation_matches_scipy_slerp(animated_avatar):
    clip = animated_avatar.clips[0]
    times = np.linspace(0, clip.duration, 17)
    expected = Slerp(clip.times, Rotation.from_quat(clip.rotations_wxyz[:, 0], scalar_first=True))(times).as_matrix()
    np.testing.assert_allclose(
        joint_to_world_at(animated_avatar.skeleton, clip, times)[:, 0, :3, :3], expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda clip: {"name": "rest"}, "two clips"),
        (lambda clip: {"frames_per_second": 0}, "frame rate"),
        (lambda clip: {"translations": clip.translations[:, 1:]}, "shape"),
        (lambda clip: {"translations": clip.translations * np.nan}, "NaN"),
        (lambda clip: {"rotations_wxyz": clip.rotations_wxyz * 2}, "unit quaternion"),
    ],
)
def test_invalid_clips_are_not_written(animated_avatar, change, cause, tmp_path):
    first, *others = animated_avatar.clips
    with pytest.raises(AssetError, match=cause):
        write_asset(replace(animated_avatar, clips=(replace(first, **change(first)), *others)), tmp_path / "a.glb")


def test_usdskel_plays_each_variant(animated_avatar, tmp_path):
    write_asset(animated_avatar, tmp_path / "a.usdc")
    stage = Usd.Stage.Open(str(tmp_path / "a.usdc"))
    variants = stage.GetDefaultPrim().GetVariantSet("clip")
    for name, expected in (
        ("rest", animated_avatar.skeleton.joint_to_world),
        ("rest_2", get_clip_poses(animated_avatar, 1)[5]),
    ):
        variants.SetVariantSelection(name)
        query = UsdSkel.Cache().GetSkelQuery(UsdSkel.Skeleton.Get(stage, "/Avatar/Skeleton"))
        actual = query.ComputeJointSkelTransforms(5 / 29.97 * stage.GetTimeCodesPerSecond())
        np.testing.assert_allclose(np.array(actual).mT, expected, atol=1e-5)
