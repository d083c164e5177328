from dataclasses import replace

import numpy as np
import pytest

from exporters import read_asset, write_asset
from exporters.asset import Asset, AssetError
from exporters.splat_files.repair import select_splats
from tests.exporters.splat_files.helpers import assert_same_splats, read_ply_columns, write_ply_columns, write_splats


@pytest.fixture
def path(tmp_path):
    return tmp_path / "edited.ply"


@pytest.fixture
def columns(splats, tmp_path):
    return read_ply_columns(write_splats(splats, tmp_path / "original.ply"))


@pytest.mark.parametrize(("name", "tolerance"), [("a.ply", 1e-5), ("a.compressed.ply", 0.01)])
def test_round_trip_keeps_splats_flag_and_copyright(splats, tmp_path, caplog, name, tolerance):
    notice = "© 2027 Zoë &amp; <Co>\nend_header"
    write_asset(Asset(replace(splats, antialiased=True), copyright=notice), tmp_path / name)
    asset = read_asset(tmp_path / name)
    assert_same_splats(asset.splats, splats, tolerance)
    assert asset.splats.antialiased
    assert asset.copyright == notice
    assert not caplog.messages


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_encoding_property_order_and_type_do_not_matter(splats, columns, path, encoding):
    write_ply_columns({name: columns[name].astype(float) for name in reversed(columns)}, path, encoding)
    assert_same_splats(read_asset(path).splats, splats)


def test_text_with_bom_crlf_and_blank_lines_reads_the_same(splats, columns, path):
    write_ply_columns(columns, path, "ascii")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert_same_splats(read_asset(path).splats, splats)


@pytest.mark.parametrize("has_third_scale", [False, True])
def test_2d_gaussians_have_no_thickness(splats, columns, path, has_third_scale):
    if not has_third_scale:
        del columns["scale_2"]
    write_ply_columns(columns, path, comment="SplatRenderMode: 2dgs" if has_third_scale else "none")
    assert_same_splats(read_asset(path).splats, replace(splats, scales=splats.scales * np.float32([1, 1, 0])))


@pytest.mark.parametrize(("dtype", "maximum"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_rgb_properties_are_colours(splats, columns, path, dtype, maximum):
    columns = {name: column for name, column in columns.items() if not name.startswith("f_")}
    columns |= dict(zip(("red", "green", "blue"), (splats.colours.T * maximum).astype(dtype), strict=True))
    assert_same_splats(read_asset(write_ply_columns(columns, path)).splats, replace(splats, harmonics=None), 0.005)


def test_linear_opacity_above_one_is_clipped_with_a_warning(columns, path, caplog):
    del columns["opacity"]
    columns["opacity_linear"] = np.linspace(0, 1.5, 300, dtype=np.float32)
    opacities = read_asset(write_ply_columns(columns, path)).splats.opacities
    np.testing.assert_array_equal(opacities, columns["opacity_linear"].clip(max=1))
    assert "100 splats were above 1" in caplog.text


def test_sh_degree_4_is_cut_with_a_warning(splats, columns, path, caplog):
    channels = np.reshape([columns.pop(f"f_rest_{index}") for index in range(45)], (3, 15, -1))
    extended = np.pad(channels, ((0, 0), (0, 9), (0, 0)), constant_values=1).reshape(72, -1)
    write_ply_columns(columns | {f"f_rest_{index}": column for index, column in enumerate(extended)}, path)
    assert_same_splats(read_asset(path).splats, splats)
    assert "degree 4 were cut to degree 3" in caplog.text


def test_unknown_properties_are_named(columns, path, caplog):
    read_asset(write_ply_columns(columns | {"nx": columns["x"], "label": columns["x"]}, path))
    assert caplog.messages == ["ignored these PLY properties: label"]


@pytest.mark.parametrize(
    "edits",
    [{"x": np.nan}, {"z": np.inf}, {"scale_1": 1e4}, {"f_rest_7": np.nan}, {f"rot_{index}": 0 for index in range(4)}],
)
def test_few_invalid_splats_are_dropped_and_many_are_rejected(splats, columns, path, caplog, edits):
    for name, value in edits.items():
        columns[name][:3] = value
    assert_same_splats(read_asset(write_ply_columns(columns, path)).splats, select_splats(splats, np.arange(3, 300)))
    assert "dropped 3 of 300 splats" in caplog.text
    for name, value in edits.items():
        columns[name][:100] = value
    with pytest.raises(AssetError, match="100 of 300 splats have"):
        read_asset(write_ply_columns(columns, path))


def test_point_cloud_is_rejected_with_the_missing_property(columns, path):
    with pytest.raises(AssetError, match="no Gaussian splats: its vertices have no rot_0"):
        read_asset(write_ply_columns({name: columns[name] for name in "xyz"}, path))


def test_compressed_ply_without_colour_bounds_has_absolute_colours(splats, tmp_path):
    colours = splats.colours.round()  # every chunk's bounds are then 0 and 1
    path = write_splats(replace(splats, colours=colours), tmp_path / "a.compressed.ply")
    expected = read_asset(path).splats
    header, body = path.read_bytes().split(b"end_header\n", 1)
    lines = [line for line in header.splitlines(keepends=True) if not line.endswith((b"_r\n", b"_g\n", b"_b\n"))]
    chunks = np.frombuffer(body, "<f4", 2 * 18).reshape(2, 18)
    path.write_bytes(b"".join(lines) + b"end_header\n" + chunks[:, :12].tobytes() + body[chunks.nbytes :])
    assert_same_splats(read_asset(path).splats, expected)


def test_linear_scales_give_a_warning(columns, path, caplog):
    columns |= {name: np.exp(columns[name]) for name in ("scale_0", "scale_1", "scale_2")}
    columns["x"][0] = 300  # a floater must not hide the finding
    read_asset(write_ply_columns(columns, path))
    assert "exponentiated twice" in caplog.text


def test_block_size_changes_neither_splats_nor_warnings(columns, path, caplog, monkeypatch):
    rest = {f"f_rest_{index}": columns["x"] + index for index in range(3 * 24)}  # degree 4
    write_ply_columns(columns | rest | {"confidence": columns["x"]}, path)
    expected = read_asset(path).splats
    monkeypatch.setattr("exporters.splat_files.ply.BLOCK_ROW_COUNT", len(expected) // 3 - 1)
    np.testing.assert_equal(vars(read_asset(path).splats), vars(expected))
    assert len(caplog.messages) == 4
    assert caplog.messages[:2] == caplog.messages[2:]
