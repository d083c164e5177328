"""Compressed, quantised, sparse and interpolated data. gltfpack is meshoptimizer's own encoder."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from exporters import read_asset
from exporters.asset import AssetError
from exporters.clips import joint_to_world_at
from exporters.skinning import pose_asset
from tests.exporters.helpers import append_buffer_view, get_clip_poses, load_glb, save_asset, save_glb


@pytest.fixture
def compress_glb(animated_avatar, run_reader, tmp_path):
    def run_gltfpack(*options):
        asset = replace(animated_avatar, splats=None, clips=animated_avatar.clips[:1])
        path = tmp_path / "packed.glb"
        run_reader("gltfpack", "-i", save_asset(asset, tmp_path / "plain.glb"), "-o", path, "-af", 24, *options)
        return path

    return run_gltfpack


@pytest.mark.parametrize(("vendor", "options"), [("EXT", ["-cc"]), ("KHR", ["-cz", "-ce", "khr"])])
def test_meshopt_with_quantisation_decodes_to_the_source(animated_avatar, compress_glb, vendor, options):
    path = compress_glb(*options)
    assert {f"{vendor}_meshopt_compression", "KHR_mesh_quantization"} <= set(load_glb(path)[0]["extensionsRequired"])
    assets = read_asset(path), animated_avatar
    actual, expected = (pose_asset(asset, get_clip_poses(asset)[4]).mesh for asset in assets)
    assert len(actual.triangles) == len(expected.triangles)
    features = [np.hstack([mesh.positions, mesh.uvs, mesh.normals / 10]) for mesh in (actual, expected)]
    assert KDTree(features[1]).query(features[0])[0].max() < 0.01  # gltfpack reorders the vertices


def test_corrupt_meshopt_data_is_rejected(compress_glb):
    path = compress_glb("-cc")
    document, binary = load_glb(path)
    for view in document["bufferViews"]:
        for encoding in view.get("extensions", {}).values():
            encoding["byteLength"] //= 2
    save_glb(path, document, binary)
    with pytest.raises(AssetError, match="damaged"):
        read_asset(path)


def test_sparse_accessor_replaces_its_rows(avatar, tmp_path):
    path = save_asset(avatar, tmp_path / "avatar.glb")
    document, binary = load_glb(path)
    indices = append_buffer_view(document, binary, np.uint16(7).tobytes())
    values = append_buffer_view(document, binary, np.float32([1, 2, 3]).tobytes())
    sparse = {"count": 1, "indices": {"bufferView": indices, "componentType": 5123}, "values": {"bufferView": values}}
    document["accessors"][document["meshes"][0]["primitives"][0]["attributes"]["POSITION"]]["sparse"] = sparse
    save_glb(path, document, binary)
    expected = avatar.splats.positions.copy()
    expected[7] = 1, 2, 3
    np.testing.assert_array_equal(read_asset(path).splats.positions, expected)


@pytest.mark.parametrize(
    ("interpolation", "values", "expected"),
    [("LINEAR", [0, 1], 0.25), ("STEP", [0, 1], 0), ("CUBICSPLINE", [0, 0, 0, 0, 1, 0], 0.15625)],
)
def test_two_keys_keep_their_interpolation(avatar, tmp_path, interpolation, values, expected):
    path = save_asset(avatar, tmp_path / "avatar.glb")
    document, binary = load_glb(path)
    for array, accessor_type in ((np.float32([0, 2]), "SCALAR"), (np.float32(np.outer(values, (1, 0, 0))), "VEC3")):
        view = append_buffer_view(document, binary, array.tobytes())
        accessor = {"bufferView": view, "componentType": 5126, "count": len(array), "type": accessor_type}
        document["accessors"].append(accessor)
    count = len(document["accessors"])
    sampler = {"input": count - 2, "output": count - 1, "interpolation": interpolation}
    channel = {"sampler": 0, "target": {"node": 0, "path": "translation"}}
    document["animations"] = [{"samplers": [sampler], "channels": [channel]}]
    save_glb(path, document, binary)
    asset = read_asset(path)
    assert joint_to_world_at(asset.skeleton, asset.clips[0], 0.5)[0, 0, 3] == pytest.approx(expected)
