"""Splat colour: the spherical harmonics of 3D Gaussian splatting, and the sRGB curve."""

import numpy as np

from exporters.asset import AssetError

DC_BASIS = 0.28209479177387814
DEGREE_BY_COUNT = {0: 0, 3: 1, 8: 2, 15: 3}  # by the number of coefficients above band 0


def colours_from_dc(dc: np.ndarray) -> np.ndarray:
    """Return sRGB colours from band 0 coefficients [..., 3]."""
    colours = dc * np.float32(DC_BASIS)
    colours += 0.5
    return colours


def dc_from_colours(colours: np.ndarray) -> np.ndarray:
    """Return float32 band 0 coefficients from sRGB colours [..., 3]."""
    dc = np.subtract(colours, 0.5, dtype=np.float32)
    dc /= DC_BASIS
    return dc


def get_sh_degree(coefficient_count: int) -> int:
    """Return the degree that has `coefficient_count` coefficients above band 0. Raises AssetError if none has."""
    if coefficient_count not in DEGREE_BY_COUNT:
        raise AssetError(f"{coefficient_count + 1} SH coefficients per splat are not whole bands of degree 3 or less")
    return DEGREE_BY_COUNT[coefficient_count]


def linear_from_srgb(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb.clip(0) + 0.055) / 1.055) ** 2.4)


def srgb_from_linear(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear.clip(0) ** (1 / 2.4) - 0.055)


def evaluate_sh_basis(directions: np.ndarray) -> np.ndarray:
    """Return bands 1 to 3 [..., 15] at unit view directions [..., 3]."""
    x, y, z = np.moveaxis(directions, -1, 0)
    xx, yy, zz = x * x, y * y, z * z
    functions = [
        -0.4886025119 * y,
        0.4886025119 * z,
        -0.4886025119 * x,
        1.0925484306 * x * y,
        -1.0925484306 * y * z,
        0.3153915653 * (2 * zz - xx - yy),
        -1.0925484306 * x * z,
        0.5462742153 * (xx - yy),
        -0.5900435899 * y * (3 * xx - yy),
        2.8906114426 * x * y * z,
        -0.4570457995 * y * (4 * zz - xx - yy),
        0.3731763326 * z * (2 * zz - 3 * xx - 3 * yy),
        -0.4570457995 * x * (4 * zz - xx - yy),
        1.4453057213 * z * (xx - yy),
        -0.5900435899 * x * (xx - 3 * yy),
    ]
    return np.stack(functions, axis=-1)


def rotate_harmonics(harmonics: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Transform coefficients [N, K, 3] by `linear` [N or 1, 3, 3]. Exact for rotations, reflections and uniform scales.

    The result is a least-squares fit to the input, sampled along a Fibonacci lattice of back-transformed directions.
    """
    count = harmonics.shape[1]
    heights = np.linspace(-0.95, 0.95, 24)
    angles = np.arange(len(heights)) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    directions = np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=1).astype(np.float32)
    source_directions = directions @ linear.astype(np.float32)
    source_directions /= np.maximum(np.linalg.norm(source_directions, axis=-1, keepdims=True), 1e-30)
    return (
        np.linalg.pinv(evaluate_sh_basis(directions)[:, :count])
        @ evaluate_sh_basis(source_directions)[..., :count]
        @ harmonics
    )
