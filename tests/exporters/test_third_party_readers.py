"""Written files in third-party validators and readers."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pxr import Usd, UsdGeom, UsdSkel, UsdValidation, Vt

from exporters import read_asset
from exporters.asset import Asset, Node
from exporters.skinning import get_local_bind_transforms, pose_asset
from exporters.usd.bake import write_baked
from tests.exporters.helpers import (
    READERS,
    assert_blender_played,
    compute_covariances,
    find_khronos_messages,
    get_clip_poses,
    save_asset,
)

CONTENTS = {
    "both": lambda asset: asset,
    "splats": lambda asset: replace(asset, mesh=None),
    "mesh": lambda asset: replace(asset, splats=None),
    "unskinned": lambda asset: Asset(replace(asset.splats, skin=None)),
}
# Apart from the splat extension, which the validator does not know.
EXPECTED_KHRONOS_MESSAGES = {
    "both": [("UNUSED_OBJECT", "/meshes/0")],
    "splats": [("NODE_SKINNED_MESH_WITHOUT_SKIN", "/nodes/5"), ("UNUSED_OBJECT", "/skins/0")],
}


@pytest.fixture(scope="module")
def scene(full_avatar):
    """With a socket on a joint, and a prop on the socket."""
    offset = np.eye(4)
    offset[:3, 3] = 0.1, 0.2, 0.3
    prop = replace(full_avatar.mesh, skin=None, blendshapes=())
    nodes = Node("Socket", "LeftHand", offset), Node("Prop", 0, np.diag([0.1, 0.1, 0.1, 1]), (prop,))
    return replace(full_avatar, nodes=nodes)


@pytest.mark.parametrize("content", CONTENTS)
def test_khronos_validator_reports_only_expected_messages(full_avatar, content, run_reader, tmp_path):
    path = save_asset(CONTENTS[content](full_avatar), tmp_path / "avatar.glb")
    messages = [
        (code, pointer)
        for code, pointer in find_khronos_messages(run_reader, path)
        if code != "MESH_PRIMITIVE_GENERATED_TANGENT_SPACE" and not pointer.startswith("/images")  # the ID map
    ]
    assert messages == EXPECTED_KHRONOS_MESSAGES.get(content, [])


@pytest.mark.parametrize("content", ["both", "splats"])
def test_splat_transform_converts_the_splats_in_both_directions(sh_avatar, content, run_reader, tmp_path):
    source = save_asset(CONTENTS[content](sh_avatar), tmp_path / "source.glb")
    for name in ("converted.ply", "converted.glb"):
        run_reader("splat-transform", source, tmp_path / name)
        assert_splats_equal(read_asset(tmp_path / name).splats, sh_avatar.splats)


def test_splat_transform_reads_quantised_splats(avatar, run_reader, tmp_path):
    source = save_asset(replace(avatar, splats=replace(avatar.splats, is_quantised=True)), tmp_path / "source.glb")
    run_reader("splat-transform", source, tmp_path / "converted.ply")
    assert_splats_equal(read_asset(tmp_path / "converted.ply").splats, read_asset(source).splats, has_harmonics=False)
    assert find_khronos_messages(run_reader, source) == EXPECTED_KHRONOS_MESSAGES["both"]


def test_usd_convert_gsplat_output_is_read(sh_avatar, run_reader, tmp_path):
    source = save_asset(sh_avatar, tmp_path / "source.ply")
    run_reader("usd-convert-gsplat", "-i", source, "-o", tmp_path / "converted.usdc", "--rotate-z", 180)
    assert_splats_equal(read_asset(tmp_path / "converted.usdc").splats, sh_avatar.splats, has_harmonics=False)


def assert_splats_equal(actual, expected, *, has_harmonics=True):
    for field in ("positions", "colours", "opacities", *["harmonics"] * has_harmonics):
        np.testing.assert_allclose(getattr(actual, field), getattr(expected, field), atol=1e-4)
    np.testing.assert_allclose(compute_covariances(actual), compute_covariances(expected), atol=1e-7)


@pytest.mark.parametrize("suffix", [".usdz", ".usdc"])
@pytest.mark.parametrize("content", CONTENTS)
def test_usd_validation_is_clean(scene, content, suffix, tmp_path):
    stage = Usd.Stage.Open(str(save_asset(CONTENTS[content](scene), tmp_path / f"avatar{suffix}")))
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert len(validators) > 10
    assert [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)] == []


def test_nvidia_validation_is_clean(scene, run_reader, tmp_path):
    paths = [save_asset(select(scene), tmp_path / f"{name}.usdz") for name, select in CONTENTS.items()]
    paths.append(tmp_path / "baked.usdc")
    write_baked(scene, paths[-1], 12, start_frame=1001)
    assert json.loads(run_reader("usd-validation-python", READERS / "nvidia.py", *paths)) == []


def test_usdskel_skinning_matches_pose_asset(avatar, pose, tmp_path):
    stage = Usd.Stage.Open(str(save_asset(avatar, tmp_path / "avatar.usdz")))
    stage.SetEditTarget(stage.GetSessionLayer())
    posed = pose_asset(avatar, pose)
    skeleton = UsdSkel.Skeleton.Get(stage, "/Avatar/Skeleton")
    animation = UsdSkel.Animation.Define(stage, "/Avatar/Pose")
    animation.CreateJointsAttr(skeleton.GetJointsAttr().Get())
    animation.SetTransforms(Vt.Matrix4dArray.FromNumpy(get_local_bind_transforms(posed.skeleton).mT.copy()), 0)
    UsdSkel.BindingAPI(skeleton).CreateAnimationSourceRel().SetTargets([animation.GetPath()])
    cache = UsdSkel.Cache()
    cache.Populate(UsdSkel.Root(stage.GetDefaultPrim()), Usd.PrimDefaultPredicate)
    transforms = cache.GetSkelQuery(skeleton).ComputeSkinningTransforms(0)

    def compute_skinned_points(path, attribute):
        points = stage.GetAttributeAtPath(f"{path}.{attribute}").Get()
        assert cache.GetSkinningQuery(stage.GetPrimAtPath(path)).ComputeSkinnedPoints(transforms, points, 0)
        return np.array(points)

    np.testing.assert_allclose(compute_skinned_points("/Avatar/Splats", "positions"), posed.splats.positions, atol=1e-4)
    corners = compute_skinned_points("/Avatar/Body", "points")[
        UsdGeom.Mesh.Get(stage, "/Avatar/Body").GetFaceVertexIndicesAttr().Get()
    ]
    np.testing.assert_allclose(corners, posed.mesh.positions[posed.mesh.triangles.ravel()], atol=1e-4)


def test_blender_plays_the_clip_with_its_socket_and_imports_splat_only_files(scene, run_reader, tmp_path):
    paths = [save_asset(scene, tmp_path / name) for name in ("avatar.glb", "avatar.usdz", "avatar.usda")]
    splat_asset = replace(scene, mesh=None, nodes=())
    splat_paths = [save_asset(splat_asset, tmp_path / name) for name in ("splats.glb", "splats.usdz")]
    run_reader("blender-python", READERS / "blender.py", 24, "0,3,6", *paths, *splat_paths)
    expected_socket = (get_clip_poses(scene)[[0, 3, 6], 3] @ scene.nodes[0].node_to_parent)[:, :3, 3]
    for path in paths:
        result = assert_blender_played(path, (0, 3, 6))
        assert len(result["drawables"]) == 2
        np.testing.assert_allclose(result["socket"], expected_socket, atol=1e-4)
    for path in splat_paths:
        assert list(np.load(f"{path}.npz")["drawables"]) == ["Splats"]
