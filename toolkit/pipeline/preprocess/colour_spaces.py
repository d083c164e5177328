"""An image file's colour space: its ICC profile, or else the space that its tags name."""

import io
import struct

from PIL import Image, ImageCms

# Red, green and blue in XYZ, adapted to D50 as ICC profiles hold them.
_DISPLAY_P3 = ((0.51512, 0.24120, -0.00105), (0.29198, 0.69225, 0.04189), (0.15710, 0.06657, 0.78407))
_ADOBE_RGB = ((0.60974, 0.31111, 0.01947), (0.20528, 0.62567, 0.06087), (0.14919, 0.06322, 0.74457))
_ADOBE_GAMMA = 563 / 256
# The code points of ITU-T H.273, which HEIC files use.
_P3_PRIMARIES = 12
_HDR_TRANSFERS = (16, 18)


def get_source_profile(image: Image.Image, interop_index: object) -> ImageCms.ImageCmsProfile | None:
    """Return the profile of `image`, or None for sRGB. Raises OSError if an embedded profile is unreadable."""
    if profile := image.info.get("icc_profile"):
        return ImageCms.ImageCmsProfile(io.BytesIO(profile))
    if image.mode not in ("RGB", "RGBA"):
        return None
    if image.info.get("nclx_profile", {}).get("color_primaries") == _P3_PRIMARIES:
        return _create_rgb_profile(_DISPLAY_P3)
    if interop_index == "R03":  # a camera set to Adobe RGB embeds no profile, and says so only in this EXIF tag
        return _create_rgb_profile(_ADOBE_RGB, _ADOBE_GAMMA)
    return None


def is_hdr(image: Image.Image) -> bool:
    return image.info.get("nclx_profile", {}).get("transfer_characteristics") in _HDR_TRANSFERS


def _create_rgb_profile(
    primaries: tuple[tuple[float, ...], ...], gamma: float | None = None
) -> ImageCms.ImageCmsProfile:
    """Patch `primaries` and `gamma` into the sRGB profile, the only RGB profile that Pillow can create."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())

    def write_tag(tag: bytes, offset: int, values: tuple[float, ...]) -> None:
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(f">{len(values)}i", profile, start + offset, *(round(value * 65536) for value in values))

    for channel, xyz in zip((b"r", b"g", b"b"), primaries, strict=True):
        write_tag(channel + b"XYZ", 8, xyz)
        if gamma:
            write_tag(channel + b"TRC", 12, (gamma, 1, 0, 0, 0))
    return ImageCms.ImageCmsProfile(io.BytesIO(profile))
