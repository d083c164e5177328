"""One photo as cameras and editors save it, the stated limits, and damaged files."""

import io
import json
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms

from toolkit.errors import ToolkitError
from toolkit.evaluate.images import compute_iou
from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.preprocess import preprocess_photo, write_corrections
from toolkit.pipeline.preprocess.body_landmarks import transform_landmarks
from toolkit.pipeline.preprocess.colour_spaces import get_source_profile
from toolkit.pipeline.preprocess.corrections import read_landmarks
from toolkit.pipeline.preprocess.photo import MAX_FILE_BYTES, read_mask, read_photo

# From linear sRGB. These follow from the spaces' published primaries, not from the profiles under test.
TO_P3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
TO_ADOBE = [[0.7151, 0.2849, 0], [0, 1, 0], [0, 0.0412, 0.9588]]
P3_CODES = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6, "full_range_flag": 1}


def convert_colour_space(image, matrix, gamma=None):
    values = np.asarray(image, np.float32) / 255
    linear = np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4) @ np.transpose(matrix)
    curved = (
        linear ** (1 / gamma)
        if gamma
        else np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    )
    return Image.fromarray(np.round(255 * curved).clip(0, 255).astype(np.uint8))


def create_exif(orientation=1, interop="R98"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.IFD.Interop] = {ExifTags.Interop.InteropIndex: interop}
    return exif.tobytes()


def create_p3_profile():
    image = Image.new("RGB", (1, 1))
    image.info["nclx_profile"] = P3_CODES
    return get_source_profile(image, None).tobytes()


def save_16_bit(image, path):
    cv2.imencode(path.suffix, np.asarray(image)[..., ::-1].astype(np.uint16) * 257)[1].tofile(path)


SAVERS = {
    "ROTATED.JPG": lambda image, path: image.rotate(90, expand=True).save(path, quality=95, exif=create_exif(6)),
    "cmyk.jpg": lambda image, path: image.convert("CMYK").save(path, quality=95),
    "16 bits.png": save_16_bit,
    "16 bits.tif": save_16_bit,
    "palette.png": lambda image, path: image.quantize(method=Image.Quantize.MAXCOVERAGE).save(path),
    "opaque 写真.png": lambda image, path: image.convert("RGBA").save(path, compress_level=0),
    "p3.jpg": lambda image, path: convert_colour_space(image, TO_P3).save(
        path, quality=95, icc_profile=create_p3_profile()
    ),
    "p3.HEIC": lambda image, path: convert_colour_space(image, TO_P3).save(
        path, quality=90, save_nclx_profile=True, **P3_CODES
    ),
    "adobe.jpg": lambda image, path: convert_colour_space(image, TO_ADOBE, 2.2).save(
        path, quality=95, exif=create_exif(1, "R03")
    ),
    "camera.tif": lambda image, path: image.save(path, exif=create_exif()),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_encoding_reads_as_the_same_colours(tmp_path, name):
    colours = np.random.default_rng(0).integers(50, 256, size=(4, 6, 3), dtype=np.uint8)
    SAVERS[name](Image.fromarray(colours.repeat(16, 0).repeat(16, 1)), tmp_path / name)
    crop = read_photo(tmp_path / name).create_overview(1000)
    assert np.abs(crop.rgb[8::16, 8::16].astype(int) - colours).max() <= 4 and crop.alpha is None


@pytest.mark.parametrize("name", ["ROTATED.JPG", "palette.png", "grey.png", "48 megapixels.jpg"])
def test_encodings_that_change_the_pixels_show_the_same_person(example, corrections_directory, tmp_path, name):
    savers = SAVERS | {
        "grey.png": lambda image, path: image.convert("L").save(path),
        "48 megapixels.jpg": lambda image, path: image.resize((5657, 8485), Image.Resampling.BILINEAR).save(path),
    }
    with Image.open(EXAMPLE_PHOTO) as photo:
        savers[name](photo, tmp_path / name)
    observation = preprocess_photo(tmp_path / name)
    actual, expected = (
        transform_landmarks(each.landmarks, 1 / each.crop_scale, each.crop_origin_xy).body / each.photo_size[1]
        for each in (observation, example)
    )
    assert np.linalg.norm(actual - expected, axis=1).mean() < 0.01 and observation.landmarks.face is not None
    write_corrections(observation, tmp_path)
    mattes = (
        np.asarray(Image.open(directory / "matte.png").resize(photo.size)) > 127
        for directory in (tmp_path, corrections_directory)
    )
    assert compute_iou(*mattes) > 0.97


def test_concurrent_calls_match_a_serial_call(example):
    filters = list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        for observation in pool.map(preprocess_photo, [EXAMPLE_PHOTO] * 2):
            assert np.array_equal(observation.colour, example.colour) and np.array_equal(observation.limb, example.limb)
            assert np.array_equal(observation.landmarks.face, example.landmarks.face)
    assert ("ignore", None, Warning, None, 0) not in set(warnings.filters) - set(filters)


def test_mistyped_exif_tag_is_ignored(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = 6, "text"
    text_as_resolution = exif.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    assert text_as_resolution != exif.tobytes()
    Image.new("RGB", (8, 4)).save(tmp_path / "odd.jpg", exif=text_as_resolution, dpi=(72, 72))
    assert read_photo(tmp_path / "odd.jpg").image.size == (4, 8)


def test_limits_are_rejected_from_the_header_alone(tmp_path, monkeypatch):
    Image.new("1", (12_000, 11_000)).save(tmp_path / "megapixels.png")
    Image.new("1", (70_000, 1)).save(tmp_path / "px long.png")
    Image.new("RGB", (16, 16)).save(tmp_path / "HDR.heic", save_nclx_profile=True, transfer_characteristics=16)
    with (tmp_path / "over 1 GB.jpg").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    getattr(os, "mkfifo", os.mkdir)(tmp_path / "not a file.jpg")
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", None)
    monkeypatch.setattr(pillow_heif.HeifImageFile, "load", None)
    for path in tmp_path.iterdir():
        with pytest.raises(ToolkitError) as error_info:
            read_photo(path)
        assert path.stem in str(error_info.value).replace(str(path), "")


def corrupt_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):  # mostly in the headers, and to values that headers are sensitive to
        data[rng.integers(min(len(data), rng.choice([200, 600, len(data)])))] = rng.choice(
            [0, 1, 2, 5, 127, 255, rng.integers(256)]
        )
    return data


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("image_format", "mode"), [("JPEG", "RGB"), ("PNG", "P"), ("WEBP", "RGBA"), ("TIFF", "RGB"), ("HEIF", "RGB")]
)
def test_a_damaged_photo_or_mask_is_read_or_rejected_in_one_line(tmp_path, image_format, mode):
    rng = np.random.default_rng(0)
    encoded = io.BytesIO()
    path = tmp_path / "damaged"
    image = Image.fromarray(rng.integers(256, size=(24, 16, 3), dtype=np.uint8)).convert(mode)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image.save(encoded, image_format, exif=create_exif(6), icc_profile=profile)
    read_count = 0
    for _ in range(100):
        path.write_bytes(corrupt_bytes(encoded.getvalue(), rng))
        try:
            photo = read_photo(path)
            read_count += photo.create_overview(32).composite_over_grey().shape[2] == 3
            assert read_mask(path, photo.image.size).mode == "L"
        except ToolkitError as error:
            assert "\n" not in str(error)
    assert 0 < read_count < 100


def test_damaged_landmarks_are_read_or_rejected(example, corrections_directory, tmp_path):
    rng = np.random.default_rng(0)
    text = (corrections_directory / "landmarks.json").read_bytes()
    path = tmp_path / "damaged.json"
    bad_values = [
        None,
        "1",
        True,
        [],
        {},
        [[1], [1, 2]],
        [[[]], [1]],
        [1e999, 0],
        10**400,
        [10**400, 0],
        {"xy": {}},
    ]
    documents = [json.loads(text) | {key: value} for key in ("photo_size", "body", "face") for value in bad_values]
    for content in [
        *(json.dumps(each).encode() for each in documents),
        b"[" * 99_999,
        *(corrupt_bytes(text, rng) for _ in range(100)),
    ]:
        path.write_bytes(content)
        with suppress(ToolkitError):
            assert np.isfinite(read_landmarks(path, example.photo_size).body).all()
