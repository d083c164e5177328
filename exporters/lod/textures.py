"""Texture levels of detail."""

from dataclasses import replace

import numpy as np
from PIL import Image

from exporters.asset import Mesh
from exporters.texture import encode_image


def downsample_maps(mesh: Mesh, size: int, jpeg_quality: int) -> Mesh:
    """Return `mesh` with a base colour of at most `size` pixels a side, and with roughness and IDs at half that."""
    texture = _resize_map(mesh.texture, size)
    maps = {
        "normal_map": _resize_map(mesh.normal_map, size),
        "roughness_map": _resize_map(mesh.roughness_map, size // 2),
    }
    files = {
        name: encode_image(pixels, jpeg_quality)
        for name, pixels in ({"texture": texture} | maps).items()
        if pixels is not None and pixels is not getattr(mesh, name)
    }
    return replace(
        mesh,
        **{name: file.pixels for name, file in files.items()},  # type: ignore[arg-type]
        texture_file=files.pop("texture", mesh.texture_file),
        map_files=(*mesh.map_files, *files.values()),
        alpha_map=_resize_map(mesh.alpha_map, size),
        id_map=_resize_map(mesh.id_map, size // 2, Image.Resampling.NEAREST),
    )


def _resize_map(
    pixels: np.ndarray | None, size: int, resampling: Image.Resampling = Image.Resampling.BOX
) -> np.ndarray | None:
    """A box filter reads no texel outside its footprint, so neighbouring charts bleed the least."""
    if pixels is None or max(pixels.shape[:2]) <= size:
        return pixels
    image = Image.fromarray(pixels)
    width, height = (max(round(side * size / max(image.size)), 1) for side in image.size)
    return np.asarray(image.resize((width, height), resampling))
