import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess.photo import read_mask, read_photo


@pytest.fixture
def quadrants():
    """Four flat quadrants, so that any rotation or reflection is detected."""
    colours = np.array([[(200, 40, 40), (40, 180, 60)], [(50, 60, 200), (220, 210, 90)]], np.uint8)
    return Image.fromarray(colours.repeat(48, axis=0).repeat(32, axis=1))


def read_full_crop(path):
    photo = read_photo(path)
    return photo.create_crop(np.zeros(2), np.array(photo.image.size), 1.0)


def compute_mean_difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("jpg", "RGB"), ("jpg", "CMYK"), ("png", "P"), ("png", "RGBA"), ("webp", "RGB"), ("tif", "CMYK"), ("heic", "RGB")],
)
def test_formats_and_modes_give_the_same_colours(tmp_path, quadrants, suffix, mode):
    path = tmp_path / f"фото 1.{suffix}"
    (quadrants.quantize() if mode == "P" else quadrants.convert(mode)).save(path)
    crop = read_full_crop(path)
    assert compute_mean_difference(crop.rgb, quadrants) < 6
    assert crop.alpha is None


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_grey_is_scaled_not_clipped(tmp_path, quadrants, suffix):
    grey = np.asarray(quadrants.convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / f"deep.{suffix}")
    assert compute_mean_difference(read_full_crop(tmp_path / f"deep.{suffix}").rgb, grey[..., None]) < 0.5


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
def test_exif_orientation_is_applied_once(tmp_path, quadrants, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    quadrants.transpose(Image.Transpose.ROTATE_90).save(tmp_path / f"rotated.{suffix}", exif=exif.tobytes())
    assert compute_mean_difference(read_full_crop(tmp_path / f"rotated.{suffix}").rgb, quadrants) < 6


def test_colour_profile_is_applied(tmp_path, quadrants):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    quadrants.save(tmp_path / "swapped.png", icc_profile=swapped)
    assert compute_mean_difference(read_full_crop(tmp_path / "swapped.png").rgb, np.asarray(quadrants)[..., ::-1]) < 1


def test_focal_length_comes_from_exif(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 50
    Image.new("RGB", (240, 360)).save(tmp_path / "photo.jpg", exif=exif)
    assert read_photo(tmp_path / "photo.jpg").focal_px == pytest.approx(500, rel=1e-3)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_kept(tmp_path, quadrants, mode):
    alpha = np.zeros((96, 64), np.uint8)
    alpha[:48] = 255
    quadrants.putalpha(Image.fromarray(alpha))
    (quadrants.quantize() if mode == "P" else quadrants.convert(mode)).save(tmp_path / "cut.png")
    assert np.array_equal(read_full_crop(tmp_path / "cut.png").alpha, alpha / 255)


def test_a_scaled_crop_keeps_features_at_their_photo_position(tmp_path):
    pixels = np.zeros((400, 300), np.uint8)
    pixels[200:220, 100:120] = 255
    Image.fromarray(pixels).save(tmp_path / "spot.png")
    for scale in (0.23, 1.0, 3.7):
        crop = read_photo(tmp_path / "spot.png").create_crop(np.array([33.4, -20]), np.array([500, 351.7]), scale)
        weights = crop.rgb[..., 0] / crop.rgb[..., 0].sum()
        centre = (np.indices(weights.shape) * weights).sum(axis=(1, 2))[::-1] + 0.5
        assert crop.to_photo(centre) == pytest.approx((110, 210), abs=0.15)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
def test_truncated_files_are_rejected_in_one_line(tmp_path, capfd, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ToolkitError, match=r"truncated|not a readable") as error_info:
        read_photo(path)
    assert "\n" not in str(error_info.value)
    assert capfd.readouterr().err == ""


def test_other_unusable_files_name_their_cause(tmp_path):
    (tmp_path / "text.jpg").write_text("not a photo")
    Image.new("1", (12_000, 11_000)).save(tmp_path / "huge.png")
    Image.new("F", (8, 8)).save(tmp_path / "float.tif")
    causes = {"text.jpg": "not a readable", "huge.png": "megapixels", "float.tif": "32-bit", "absent.png": "No such"}
    for name, cause in causes.items():
        with pytest.raises(ToolkitError, match=cause):
            read_photo(tmp_path / name)


@pytest.mark.parametrize(
    ("size", "level", "cause"), [((8, 9), 255, "8 x 9"), ((8, 8), 0, "empty"), ((8, 8), 255, "whole")]
)
def test_unusable_masks_are_rejected(tmp_path, size, level, cause):
    Image.new("L", size, level).save(tmp_path / "mask.png")
    with pytest.raises(ToolkitError, match=cause):
        read_mask(tmp_path / "mask.png", (8, 8))


@pytest.mark.parametrize("person_level", [0, 255])
def test_transparent_parts_of_a_mask_are_background(tmp_path, person_level):
    pixels = np.zeros((8, 8, 2), np.uint8)
    pixels[:2] = (0, 255) if person_level else (255, 0)  # painted black, or erased
    pixels[2:4] = (person_level, 255)
    Image.fromarray(pixels).save(tmp_path / "mask.png")
    assert np.asarray(read_mask(tmp_path / "mask.png", (8, 8)))[:, 0].tolist() == [0, 0, 255, 255, 0, 0, 0, 0]
