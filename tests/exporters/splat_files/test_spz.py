import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest
from compression import zstd

from exporters import read_asset
from exporters.asset import AssetError
from tests.exporters.splat_files.helpers import assert_same_splats, write_splats

RUB_EXTENSION = struct.pack("<III", 0xADBE0003, 4, 4)
ORBIT_EXTENSION = struct.pack("<II3f", 0xADBE0002, 12, 0, 1, 1)


@pytest.fixture
def path(splats, tmp_path):
    return write_splats(splats, tmp_path / "a.spz")


def convert_to_version_3(path, *, extensions=b"", sh_degree=3, compress=gzip.compress):
    """Repack a file of 300 splats with SH of degree 3. By default the result is what version 0.2.0 wrote."""
    attributes = zstd.decompress(path.read_bytes()[44 + 6 * 16 :])
    sh = np.frombuffer(attributes, np.uint8, offset=300 * 20).reshape(300, 45)
    sh = np.pad(sh, ((0, 0), (0, 3 * sh_degree * (sh_degree + 2) - 45)))
    header = struct.pack("<4sIIBBBx", b"NGSP", 3, 300, sh_degree, 12, 2 if extensions else 0)
    path.write_bytes(compress(header + attributes[: 300 * 20] + sh.tobytes() + extensions))


@pytest.mark.parametrize("antialiased", [False, True])
def test_round_trip_keeps_splats_and_flag(splats, tmp_path, caplog, antialiased):
    actual = read_asset(write_splats(replace(splats, antialiased=antialiased), tmp_path / "a.spz")).splats
    assert_same_splats(actual, splats, 0.01)
    assert actual.antialiased == antialiased
    assert_same_splats(read_asset(write_splats(actual, tmp_path / "b.spz")).splats, actual, 1e-3)
    assert not caplog.messages


@pytest.mark.parametrize("compress", [gzip.compress, bytes])
def test_untagged_version_3_has_ply_axes(splats, path, compress):
    convert_to_version_3(path, compress=compress)
    assert_same_splats(read_asset(path).splats, splats, 0.01)


def test_tag_and_option_give_the_same_axes(splats, path, tmp_path, caplog):
    original = path.read_bytes()
    convert_to_version_3(path)
    expected = read_asset(path, splat_axes="rub").splats
    np.testing.assert_allclose(expected.positions, splats.positions * (1, -1, -1), atol=1e-3)

    path.write_bytes(original[:32] + RUB_EXTENSION + original[44:])
    assert_same_splats(read_asset(path).splats, expected)
    convert_to_version_3(path, extensions=ORBIT_EXTENSION + RUB_EXTENSION)
    assert_same_splats(read_asset(path, splat_axes="LUF").splats, expected)
    assert "declares the axes RUB" in caplog.text
    assert "safe orbit camera" in caplog.text


def test_sh_degree_4_is_cut_with_a_warning(splats, path, caplog):
    convert_to_version_3(path, sh_degree=4)
    assert_same_splats(read_asset(path).splats, splats, 0.01)
    assert "degree 4 were cut to degree 3" in caplog.text


@pytest.mark.parametrize(
    ("field", "value", "description"),
    [("harmonics", 1.5, "SH coefficients"), ("colours", 1.6, "colours"), ("scales", 1e-6, "scales")],
)
def test_clipping_is_reported(splats, tmp_path, caplog, field, value, description):
    values = getattr(splats, field).copy()
    values[:7] = value
    write_splats(replace(splats, **{field: values}), tmp_path / "a.spz")
    (message,) = caplog.messages
    assert description in message
    assert "clipped in 7 of 300 splats" in message


def test_coordinate_out_of_range_is_rejected(splats, tmp_path):
    with pytest.raises(AssetError, match="SPZ holds 2047 m"):
        write_splats(replace(splats, positions=splats.positions + 3000), tmp_path / "a.spz")
