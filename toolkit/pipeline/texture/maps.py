"""The atlas's material maps other than colour."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.pipeline.texture.texels import Texels

_CLOTH_ROUGHNESS = 0.85
_ROUGHNESS = {Layer.SKIN: 0.6, Layer.HAIR: 0.8, Layer.BEARD: 0.8, Layer.GLASSES: 0.15, Layer.SHOES: 0.5}
_MAX_SLOPE = 1.0  # of the relief


@dataclass(frozen=True)
class MaterialMaps:
    """The fields of `Mesh` with the same names. All are uint8."""

    alpha_map: np.ndarray | None  # None if every texel is opaque
    normal_map: np.ndarray  # half of the texture's size
    roughness_map: np.ndarray  # a quarter
    id_map: np.ndarray  # half; values are of `Layer`

    @classmethod
    def from_texels(
        cls, surface: Surface, texels: Texels, size: int, *, layers: np.ndarray, alpha: np.ndarray, height: np.ndarray
    ) -> Self:
        """`layers`, `alpha` in 0..1 and the relief's `height` in metres are [N]. `size` is the texture's, in pixels."""
        id_map = texels.as_image(layers)
        roughness = np.array([255 * _ROUGHNESS.get(layer, _CLOTH_ROUGHNESS) for layer in Layer]).astype(np.uint8)
        opacity = (alpha * 255 + 0.5).astype(np.uint8)
        return cls(
            alpha_map=None if opacity.min() == 255 else cv2.resize(texels.as_image(opacity), (size, size)),
            normal_map=_compute_normal_map(surface, texels, height, size // 2),
            roughness_map=cv2.resize(roughness.take(id_map), (size // 4,) * 2, interpolation=cv2.INTER_AREA),
            id_map=cv2.resize(id_map, (size // 2,) * 2, interpolation=cv2.INTER_NEAREST_EXACT),
        )


def _compute_normal_map(surface: Surface, texels: Texels, height: np.ndarray, size: int) -> np.ndarray:
    image = texels.as_image(height.astype(np.float32))
    tangents = surface.compute_uv_tangents(surface.vertices)
    texel_sizes = np.sqrt(np.einsum("fti,fti->tf", tangents, tangents)).clip(1e-2).astype(np.float32) / len(image)
    triangle = texels.as_image(texels.triangle)
    slope_u, slope_v = (
        (cv2.Sobel(image, -1, 1 - axis, axis, scale=1 / 8) / sizes.take(triangle)).clip(-_MAX_SLOPE, _MAX_SLOPE)
        for axis, sizes in enumerate(texel_sizes)
    )
    z = 1 / np.sqrt(1 + slope_u * slope_u + slope_v * slope_v)
    channels = [cv2.convertScaleAbs(each, alpha=127.5, beta=127.6) for each in (-slope_u * z, slope_v * z, z)]  # +Y up
    return cv2.resize(cv2.merge(channels), (size, size))
