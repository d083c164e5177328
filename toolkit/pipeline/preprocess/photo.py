"""Reads photos and masks."""

import stat
import struct
import threading
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageChops, ImageCms, ImageOps, UnidentifiedImageError

from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess.colour_spaces import get_source_profile, is_hdr
from toolkit.pipeline.preprocess.roi import RotatedRoi

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF")
MAX_MEGAPIXELS = 120
MAX_SIDE = 65_535
MAX_FILE_BYTES = 10**9  # the largest photo, at 16 bits with alpha and no compression
_MIN_TRANSPARENT_FRACTION = 0.02  # an alpha channel with less is ignored
_MIN_PAINT_FRACTION = 0.01  # of a mask's visible pixels, for black and for white
_MIN_BINARY_FRACTION = 0.9
BACKGROUND_GREY = 150
_FULL_FRAME_DIAGONAL_MM = 43.27
# What Pillow and libheif raise for damaged pixels or metadata.
_DECODE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    OverflowError,
    struct.error,
)
_DECODE_LOCK = threading.Lock()  # two threads in `catch_warnings` would leave every warning disabled

pillow_heif.register_heif_opener()


@dataclass(frozen=True)
class Crop:
    """Part of the upright photo, scaled: crop pixel = (photo pixel - origin_xy) * scale."""

    rgb: np.ndarray  # uint8 [H, W, 3], sRGB
    alpha: np.ndarray | None  # float32 [H, W]
    origin_xy: tuple[float, float]
    scale: float

    def composite_over_grey(self) -> np.ndarray:
        """Return the colours over a grey background, since the networks take no alpha."""
        if self.alpha is None:
            return self.rgb
        return cv2.blendLinear(self.rgb, np.full_like(self.rgb, BACKGROUND_GREY), self.alpha, 1 - self.alpha)

    def to_photo(self, points: np.ndarray) -> np.ndarray:
        return points / self.scale + self.origin_xy

    def from_photo(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin_xy) * self.scale

    def resample_from(self, image: np.ndarray, source: "Crop") -> np.ndarray:
        """Return `image`, which is aligned with the crop `source`, resampled to this crop."""
        height, width = self.rgb.shape[:2]
        centre, top = source.from_photo(self.to_photo(np.array([(width / 2, height / 2), (width / 2, 0)])))
        return RotatedRoi(centre, top - centre, width, height).crop_image(image, cv2.BORDER_CONSTANT)


@dataclass(frozen=True)
class Photo:
    """An upright photo. Colours are converted crop by crop, so that a large photo costs little more than decoding."""

    image: Image.Image  # L, RGB or CMYK
    alpha: Image.Image | None  # L
    to_srgb: ImageCms.ImageCmsTransform | None
    focal_px: float | None

    def create_crop(self, low_xy: np.ndarray, high_xy: np.ndarray, scale: float) -> Crop:
        """Return the part of the box from `low_xy` to `high_xy` that lies in the photo, resized by `scale`."""
        low = np.floor(low_xy).clip(0, np.subtract(self.image.size, 1))
        size = np.floor((np.minimum(np.ceil(high_xy), self.image.size) - low) * scale + 1e-6).clip(1)
        high = np.minimum(low + size / scale, self.image.size)

        def resize_channels(image: Image.Image, method: Image.Resampling) -> Image.Image:
            box = (low[0], low[1], high[0], high[1])
            return image.resize((int(size[0]), int(size[1])), method, box, reducing_gap=1.2)

        image = resize_channels(self.image, Image.Resampling.LANCZOS)
        rgb = np.array(self.to_srgb.apply(image) if self.to_srgb else image.convert("RGB"))
        alpha = (
            np.asarray(resize_channels(self.alpha, Image.Resampling.BICUBIC), np.float32) / 255 if self.alpha else None
        )
        return Crop(rgb, alpha, (float(low[0]), float(low[1])), scale)

    def create_overview(self, longest_side: int) -> Crop:
        """Return the whole photo, scaled down to at most `longest_side` pixels."""
        size = np.array(self.image.size)
        return self.create_crop(np.zeros(2), size, min(longest_side / size.max(), 1))


def read_photo(path: Path) -> Photo:
    """Decode a photo and apply its EXIF orientation. Raises ToolkitError if it is unreadable or over a limit."""
    image, camera = _decode_image(path)
    alpha = _extract_alpha(image)
    colour_mode = image.mode if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    try:
        to_srgb = None
        if source := get_source_profile(image, camera.get(ExifTags.Interop.InteropIndex)):
            colour_mode = "RGB" if source.profile.xcolor_space.strip() == "RGB" else colour_mode
            to_srgb = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), colour_mode, "RGB")
    except (ImageCms.PyCMSError, *_DECODE_ERRORS) as error:
        raise ToolkitError(f"cannot apply the colour profile of {path} ({error}): save it again as sRGB") from error
    colours = image if image.mode == colour_mode else image.convert(colour_mode)
    return Photo(colours, alpha, to_srgb, _compute_focal_px(camera, image.size))


def read_mask(path: Path, photo_size: tuple[int, int]) -> Image.Image:
    """Return an L image, white on the person: the file's alpha channel, or else its luminance. Raises ToolkitError."""
    image, _ = _decode_image(path)
    if image.size != photo_size:
        raise ToolkitError(
            f"the mask {path} is {image.width} x {image.height} px, "
            f"but the upright photo is {photo_size[0]} x {photo_size[1]}"
        )
    mask = image.convert("L")
    if alpha := _extract_alpha(image):
        # A black and white painting with erased parts is still a painting, not a cut-out.
        counts = np.array(mask.histogram(alpha))
        black, white = counts[[0, -1]] / max(counts.sum(), 1)
        is_painting = min(black, white) > _MIN_PAINT_FRACTION and black + white > _MIN_BINARY_FRACTION
        mask = ImageChops.multiply(mask, alpha) if is_painting else alpha
    if not any(mask.histogram()[128:]):
        raise ToolkitError(f"the mask {path} is empty: paint the person white")
    if not any(mask.histogram()[:128]):
        raise ToolkitError(f"the mask {path} covers the whole photo: paint the background black")
    return mask


def _decode_image(path: Path) -> tuple[Image.Image, dict[int, Any]]:
    """Return the upright image at 8 bits a channel, and its camera's EXIF tags."""
    size_error = f"{path} has more than {MAX_MEGAPIXELS} megapixels: crop it or scale it down"
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise ToolkitError(f"cannot read {path}: it is not a file")
        if status.st_size > MAX_FILE_BYTES:
            raise ToolkitError(f"{path} is over {MAX_FILE_BYTES / 1e9:g} GB: crop it or scale it down")
        with _DECODE_LOCK, warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            image: Image.Image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise ToolkitError(size_error)
            if max(image.size) > MAX_SIDE:
                raise ToolkitError(f"{path} is more than {MAX_SIDE:,} px long: crop it or scale it down")
            if is_hdr(image):
                raise ToolkitError(f"{path} is an HDR image (PQ or HLG): export it as an ordinary JPEG or PNG")
            image.load()
            camera = _read_camera_tags(image)  # a TIFF's tags need the open file
            for raw in ("exif", "Raw profile type exif"):  # Pillow would write these out again, and fail on odd tags
                image.info.pop(raw, None)
            ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError as error:
        raise ToolkitError(size_error) from error
    except UnidentifiedImageError as error:
        raise ToolkitError(f"{path} is not a readable JPEG, PNG, WebP, TIFF or HEIC image") from error
    except _DECODE_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or truncated ({' '.join(str(error).split())})"
        raise ToolkitError(f"cannot read {path}: {cause}") from error
    if image.mode in ("I", "F"):
        raise ToolkitError(f"{path} has 32-bit pixels, with no known white level: save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow would clip these instead of scaling them
        original = image
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image.info = {key: value for key, value in original.info.items() if key != "transparency"}
    if image.has_transparency_data and "A" not in image.getbands():  # a palette, or a colour key
        image = image.convert("RGBA")
    return image, camera


def _read_camera_tags(image: Image.Image) -> dict[int, Any]:
    exif = image.getexif()
    tags = {}
    with suppress(*_DECODE_ERRORS):  # editors corrupt these tags, which do not affect the pixels
        tags.update(exif.get_ifd(ExifTags.IFD.Exif))
        if ExifTags.IFD.Interop in tags:
            tags.update(exif.get_ifd(ExifTags.IFD.Interop))
    return tags


def _extract_alpha(image: Image.Image) -> Image.Image | None:
    if "A" not in image.getbands() or image.mode == "LAB":
        return None
    alpha = image.getchannel("A")
    return alpha if sum(alpha.histogram()[:128]) > _MIN_TRANSPARENT_FRACTION * image.width * image.height else None


def _compute_focal_px(camera: dict[int, Any], size: tuple[int, int]) -> float | None:
    equivalent_mm = camera.get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not isinstance(equivalent_mm, int) or equivalent_mm <= 0:
        return None
    return equivalent_mm / _FULL_FRAME_DIAGONAL_MM * float(np.hypot(*size))
