from dataclasses import replace

import numpy as np
import pytest
from pxr import Usd

from exporters import read_asset
from exporters.asset import AssetError
from exporters.validation import validate_file
from tests.exporters.helpers import load_glb, round_trip, save_asset, save_glb


def corrupt_accessor(path, mesh_index, attribute, values):
    document, binary = load_glb(path)
    primitive = document["meshes"][mesh_index]["primitives"][0]
    accessor = document["accessors"][(primitive | primitive["attributes"])[attribute]]
    start = document["bufferViews"][accessor["bufferView"]]["byteOffset"]
    binary[start : start + values.nbytes] = values.tobytes()
    save_glb(path, document, binary)


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("POSITION", np.float32("nan"), "NaN or infinite position"),
        ("KHR_gaussian_splatting:SCALE", np.float32(-5), "negative scale"),
        ("KHR_gaussian_splatting:OPACITY", np.float32(4), "opacity outside"),
        ("KHR_gaussian_splatting:ROTATION", np.float32(3), "unit quaternion"),
        ("WEIGHTS_0", np.float32(6), "do not sum to 1"),
        ("JOINTS_0", np.uint8(99), "joint outside"),
    ],
)
def test_invalid_splat_values_are_reported_and_rejected(avatar, attribute, value, message, tmp_path):
    path = save_asset(avatar, tmp_path / "avatar.glb")
    assert validate_file(path).errors == validate_file(path).warnings == []
    corrupt_accessor(path, 0, attribute, np.full(len(avatar.splats), value))
    assert message in validate_file(path).errors[0]
    with pytest.raises(AssetError, match=message):
        read_asset(path)


def test_every_error_in_a_usd_is_reported(avatar, tmp_path):
    path = save_asset(avatar, tmp_path / "avatar.usdc")
    stage = Usd.Stage.Open(str(path))
    for name, value in (("Body.primvars:skel:jointIndices", 65536), ("Splats.primvars:skel:jointWeights", 6)):
        attribute = stage.GetAttributeAtPath(f"/Avatar/{name}")
        attribute.Set([value, *attribute.Get()[1:]])
    stage.GetAttributeAtPath("/Avatar/Splats.opacities").Set([1.0])
    stage.Save()
    errors = validate_file(path).errors
    assert len(errors) == 3
    assert all(text in " ".join(errors) for text in ("opacity array", "sum to 1", "joint outside"))


def test_repeated_vertex_index_is_reported_and_never_written(avatar, tmp_path):
    path = save_asset(avatar, tmp_path / "avatar.glb")
    corrupt_accessor(path, 1, "indices", np.array([5, 9, 5], np.uint16))
    assert validate_file(path).errors == ["1 of 1,536 triangles have a repeated vertex index, first at index 0"]
    assert len(round_trip(read_asset(path), tmp_path / "copy.glb").mesh.triangles) == 1535


def test_oversized_splats_are_reported_despite_an_outlier(avatar, tmp_path, caplog):
    positions = avatar.splats.positions.copy()
    positions[0] = 1000
    splats = replace(avatar.splats, positions=positions, scales=np.exp(avatar.splats.scales))
    path = save_asset(replace(avatar, splats=splats), tmp_path / "avatar.glb")
    [warning] = validate_file(path).warnings
    read_asset(path)
    assert "as large as the whole asset" in warning
    assert caplog.messages == [warning]
