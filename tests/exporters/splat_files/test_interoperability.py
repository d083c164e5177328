"""Files exchanged with splat-transform, and the formats that are only read."""

from dataclasses import replace

import numpy as np
import pytest

from exporters import read_asset
from exporters.asset import AssetError
from tests.exporters.splat_files.helpers import assert_same_splats, read_ply_columns, write_splats


@pytest.fixture
def convert_file(run_reader, tmp_path):
    def convert_file(source, name, *options):
        run_reader("splat-transform", "--gpu", "cpu", *options, source, tmp_path / name)
        return tmp_path / name

    return convert_file


@pytest.mark.parametrize("name", ["a.spz", "a.compressed.ply"])
def test_splat_transform_decodes_written_files(splats, convert_file, tmp_path, name):
    path = write_splats(replace(splats, antialiased=True), tmp_path / name)
    actual = read_asset(convert_file(path, "decoded.ply")).splats
    assert_same_splats(actual, splats, 0.01)
    assert actual.antialiased


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.spz", ()),
        ("a.spz", ("--spz-version", 3)),
        ("a.compressed.ply", ()),
        ("a.sog", ("-i", 1)),
        ("a.sog", ("-i", 1, "--sog-version", 2)),
    ],
)
def test_splat_transform_output_decodes_identically(splats, convert_file, tmp_path, name, options):
    path = convert_file(write_splats(replace(splats, antialiased=True), tmp_path / "source.ply"), name, *options)
    actual = read_asset(path).splats
    assert_same_splats(actual, read_asset(convert_file(path, "decoded.ply")).splats, 1e-4)
    assert actual.antialiased

    (tmp_path / f"truncated.{name}").write_bytes(path.read_bytes()[:-200])
    with pytest.raises(AssetError, match="truncated"):
        read_asset(tmp_path / f"truncated.{name}")


@pytest.mark.parametrize("name", ["minimal-v2.spz", "minimal-v3.spz", "minimal-v4.spz"])
def test_reference_spz_files_decode_identically(shared_data, convert_file, name):
    path = shared_data / "splats" / name
    assert_same_splats(read_asset(path).splats, read_asset(convert_file(path, "decoded.ply")).splats, 1e-4)


def test_dot_splat_decodes_to_its_source(splats, convert_file, tmp_path):
    columns = read_ply_columns(write_splats(splats, tmp_path / "source.ply"))
    positions = np.column_stack([columns[name] for name in "xyz"])
    rotations = np.column_stack([columns[f"rot_{index}"] for index in range(4)])
    byte_fields = np.column_stack([splats.colours * 255, splats.opacities * 255, rotations * 128 + 128])
    records = np.hstack([np.hstack([positions, splats.scales]).view("u1"), byte_fields.clip(0, 255).astype("u1")])
    path = tmp_path / "a.splat"
    records.tofile(path)
    actual = read_asset(path).splats
    assert_same_splats(actual, replace(splats, harmonics=None), 0.005)
    assert_same_splats(actual, read_asset(convert_file(path, "decoded.ply")).splats, 0.003)

    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(AssetError, match="truncated"):
        read_asset(path)
