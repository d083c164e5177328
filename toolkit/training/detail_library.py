"""Bakes the garment detail library from Rocketbox characters' colour and normal maps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from exporters.meshes import compute_area_normals
from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.datasets.character import sum_joint_weights
from toolkit.datasets.glb import load_character
from toolkit.datasets.people.person import ARMS, HANDS
from toolkit.datasets.people.textures import read_rgb
from toolkit.datasets.rendering import sample_texture
from toolkit.geometry.image import find_nearest_indices
from toolkit.geometry.raster import interpolate_attributes
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.texture.detail_library import (
    CHART_SHAPES,
    CROTCH_BELOW_HIPS_M,
    FOLD_CELL_SIZE_M,
    HEIGHT_RANGE_M,
    SHADING_RANGE,
    SLEEVE_START_M,
    compute_leg_knots,
    flatten_shoulders,
    measure_chest_width,
    measure_fold_direction,
    measure_radius,
    to_chart_pixels,
)
from toolkit.pipeline.texture.unwrap import ARM_JOINTS, LEG_JOINTS, unwrap_feet, unwrap_limb, unwrap_torso

# Plain garments of characters that are not held out, with model-labelled kinds and extents.
TOPS = (  # kinds, character, the hem's height in metres, the sleeve's fraction of the arm
    ("tee", "male-adult-09", 0.92, 0.26),
    ("tee", "female-adult-17", 0.99, 0.2),
    ("shirt", "business-male-06", 1.03, 0.95),
    ("shirt", "business-male-07", 1.03, 0.9),
    ("shirt+sweater", "female-adult-01", 0.98, 0.48),
    ("sweater+jacket", "male-adult-06", 0.92, 0.95),
    ("tee+shirt+sweater", "male-adult-08", 0.91, 0.6),
    ("jacket", "female-adult-07", 0.96, 0.92),
    ("blazer", "male-adult-07", 0.89, 0.95),
    ("blazer", "business-female-03", 0.95, 0.95),
    ("coat", "male-adult-15", 0.9, 0.92),
)
TROUSERS = (  # kind, character, the heights in metres between which they are uncovered
    ("jeans", "business-male-07", 0.07, 0.97),
    ("jeans", "male-adult-20", 0.07, 0.94),
    ("jeans", "female-adult-08", 0.09, 0.95),
    ("jeans", "female-adult-13", 0.09, 0.94),
    ("jeans", "female-adult-17", 0.09, 0.96),
    ("trousers", "male-adult-14", 0.07, 0.975),
    ("trousers", "business-male-06", 0.07, 0.97),
    ("leggings", "female-adult-03", 0.09, 0.9),
)
SKIRTS = (
    ("skirt", "female-adult-15", 0.47, 0.88),
    ("skirt", "male-adult-15", 0.56, 0.98),
    ("skirt", "male-adult-19", 0.13, 0.95),
)
SHOES = (
    ("shoes", "male-adult-04", 0, 0.07),
    ("shoes", "business-male-04", 0, 0.07),
    ("shoes", "female-adult-11", 0, 0.38),
)

_SAMPLES_PER_M2 = 450_000
_LAYER_THICKNESS_M = 0.003  # surfaces this far beneath the outermost are hidden
_BLACK_OFFSET = 0.04
_MAX_TINT = 0.17  # distance between unit colours, beyond which a cell is skin or another garment
_HIGH_PASS_SIGMA_M = 0.06
_RELIEF_WAVELENGTH_M = 0.15  # longer waves are attenuated
_SLOPE_SHADING = 0.55  # log shading per unit of upward slope
_CAVITY_SHADING_PER_M = 45
_MAX_HIGHLIGHT = 2.5  # standard deviations; brighter cells are buttons and labels
_SHARPENING = 0.8  # offsets the blur of resampling into the atlas, and then into splats
_SHARPENING_SIGMA_M = 0.006
_WAIST_FADE_ROWS = 10
_BACK_AZIMUTH_DEG = 125
_SHOULDER_BLADE_FRACTION = 0.75  # of the way from the hem to the neckline
_SEAM_SIGMA_CELLS = 1.2
_SEAM_ENERGY_PERCENTILE = 80
_SEAM_BLEACHING = 4.0
_FRONT_GAIN = 0.8
_PLACKET_EDGES_DEG = (30, 55)


@dataclass(frozen=True)
class _ClothSamples:
    """Random points on a character's body material."""

    joints: np.ndarray  # [52, 3]
    points: np.ndarray  # [N, 3]
    colours: np.ndarray  # [N, 3], sRGB in 0..1
    tilts: np.ndarray  # [N, 3]: the normal map's deviation from the surface normal, in world space
    normals: np.ndarray  # [N, 3]
    arm_weights: np.ndarray  # [N]

    @classmethod
    def from_file(cls, path: Path) -> Self:
        character = load_character(path).move_to_ground()
        name = next(name for name in character.material_names if "body" in name)
        mesh = character.parts[character.material_names.index(name)]
        rng = np.random.default_rng(0)
        area_normals = compute_area_normals(mesh.positions, mesh.triangles)
        areas = np.linalg.norm(area_normals, axis=1)
        triangle = np.arange(len(areas)).repeat(np.ceil(areas * _SAMPLES_PER_M2).astype(int))
        barycentric = rng.dirichlet(np.ones(3), len(triangle))
        attributes = np.column_stack([mesh.positions, mesh.uvs, sum_joint_weights(mesh, [*ARMS, *HANDS])])
        points, uvs, arm = np.hsplit(interpolate_attributes(mesh.triangles, attributes, triangle, barycentric), [3, 5])
        edges, uv_edges = (np.diff(values[mesh.triangles], axis=1) for values in (mesh.positions, mesh.uvs))
        tangents = normalise_vectors(np.linalg.pinv(uv_edges) @ edges)[triangle]
        normals = sample_texture(read_rgb(path.parent / "normals" / f"{path.stem}.{name}.webp"), uvs) / 127.5 - 1
        tilts = normals[:, :1] * tangents[:, 0] - normals[:, 1:2] * tangents[:, 1]
        colours = sample_texture(mesh.texture, uvs) / 255
        return cls(
            character.frames[:, :3, 3], points, colours, tilts, normalise_vectors(area_normals)[triangle], arm[:, 0]
        )


def write_detail_library(rocketbox_directory: Path, path: Path) -> None:
    """Write the file that `toolkit.pipeline.texture.detail_library` reads."""
    arrays: dict[str, np.ndarray] = {}
    tables = (TOPS, _bake_top), (TROUSERS, _bake_trousers), (SKIRTS, _bake_skirt), (SHOES, _bake_shoes)
    garments = [(name, kind, bake, extents) for table, bake in tables for kind, name, *extents in table]
    load_samples = lru_cache(1)(_ClothSamples.from_file)
    for name, kind, bake, extents in sorted(garments, key=lambda garment: garment[0]):
        baked = bake(load_samples(rocketbox_directory / f"{name}.glb"), *extents)
        if kind == "jeans":
            baked |= {key: _bleach_seams(chart) for key, chart in baked.items() if key != "traits"}
        arrays |= {f"{kind}.{name}.{key}": array for key, array in baked.items()}
    np.savez_compressed(path, allow_pickle=False, **arrays)


def _bake_top(samples: _ClothSamples, hem: float, sleeve_fraction: float) -> dict[str, np.ndarray]:
    joints = samples.joints

    def unwrap_body(points: np.ndarray) -> np.ndarray:
        return flatten_shoulders(unwrap_torso(points, joints), joints[JOINT_INDEX["Neck"], 1])

    local = unwrap_body(samples.points)
    selected = (samples.arm_weights < 0.7) & (local[:, 1] > hem)
    neckline = np.percentile(local[selected & (local[:, 2] < 0) & (abs(local[:, 0]) < 0.03), 1], 99)
    arrays = {"torso": _bake_chart(samples, unwrap_body, selected, [hem, neckline], "torso")}
    for side, sign in zip(SIDES, (1, -1), strict=True):
        cuff = -sleeve_fraction * np.linalg.norm(joints[JOINT_INDEX[side + "Hand"]] - joints[JOINT_INDEX[side + "Arm"]])
        on_arm = (samples.arm_weights > 0.25) & (sign * samples.points[:, 0] > 0)
        unwrap = partial(unwrap_limb, joints=joints, side=side, names=ARM_JOINTS)
        arrays[side + "arm"] = _bake_chart(samples, unwrap, on_arm, [cuff, SLEEVE_START_M], "arm")
    chest_width = measure_chest_width(local[samples.arm_weights < 0.3], joints[JOINT_INDEX["Neck"], 1])
    size = np.array([2 * np.pi * measure_radius(local[selected]), neckline - hem]) / FOLD_CELL_SIZE_M
    shading = cv2.resize(arrays["torso"][..., 0].astype(np.float32), size.astype(int), interpolation=cv2.INTER_AREA)
    on_back = abs(np.linspace(-180, 180, shading.shape[1])) > _BACK_AZIMUTH_DEG
    on_back = np.outer(np.linspace(0, 1, len(shading)) < _SHOULDER_BLADE_FRACTION, on_back)
    arrays["torso"] = _fill_front(arrays["torso"])
    return arrays | {"traits": np.array([chest_width, measure_fold_direction(shading, on_back)])}


def _fill_front(chart: np.ndarray) -> np.ndarray:
    """Copy the back's folds to the blank front of a torso's `chart`, for photos in which arms or a bag cover it."""
    weights = _FRONT_GAIN * (1 - smoothstep(abs(np.linspace(-180, 180, chart.shape[1])), *_PLACKET_EDGES_DEG))
    weights = np.outer(smoothstep(np.linspace(0, 1, len(chart)), 1, _SHOULDER_BLADE_FRACTION), weights)
    back = np.roll(chart, chart.shape[1] // 2, axis=1) - 128.0
    return (chart + weights[..., None] * back).round().clip(0, 255).astype(np.uint8)


def _bake_trousers(samples: _ClothSamples, hem: float, waist: float) -> dict[str, np.ndarray]:
    hip = samples.joints[JOINT_INDEX["LeftUpLeg"], 1]
    arrays = {}
    for side, sign in zip(SIDES, (1, -1), strict=True):
        selected = (samples.arm_weights < 0.1) & (sign * samples.points[:, 0] > 0)
        unwrap = partial(unwrap_limb, joints=samples.joints, side=side, names=LEG_JOINTS)
        arrays[side + "leg"] = _bake_chart(samples, unwrap, selected, compute_leg_knots(hem - hip, waist - hip), "leg")
    local = unwrap(samples.points[selected])
    on_leg = (local[:, 1] < -2 * CROTCH_BELOW_HIPS_M) & (local[:, 1] > hem - hip)
    return arrays | {"traits": np.array([measure_radius(local[on_leg])])}


def _bleach_seams(chart: np.ndarray) -> np.ndarray:
    """Lighten denim's seams, as wear does. Their light and dark lines are too fine for splats, and would cancel."""
    shading = chart[..., 0].astype(np.float32)
    energy = gaussian_filter(abs(shading - gaussian_filter(shading, _SEAM_SIGMA_CELLS)), _SEAM_SIGMA_CELLS)
    shading += _SEAM_BLEACHING * (energy - np.percentile(energy, _SEAM_ENERGY_PERCENTILE)).clip(0)
    return np.dstack([shading.clip(0, 255).astype(np.uint8), chart[..., 1]])


def _bake_skirt(samples: _ClothSamples, hem: float, waist: float) -> dict[str, np.ndarray]:
    unwrap = partial(unwrap_torso, joints=samples.joints)
    chart = _bake_chart(samples, unwrap, samples.arm_weights < 0.1, [hem, waist], "skirt")
    return {"skirt": chart, "traits": np.array([waist - hem])}


def _bake_shoes(samples: _ClothSamples, sole: float, collar: float) -> dict[str, np.ndarray]:
    unwrap = partial(unwrap_feet, joints=samples.joints)
    chart = _bake_chart(samples, unwrap, samples.points[:, 0] > 0, [sole, collar], "foot")
    brightness = np.median(samples.colours[samples.points[:, 1] < collar])
    return {"foot": chart, "traits": np.array([collar, brightness / 10])}


def _bake_chart(
    samples: _ClothSamples, unwrap: Callable[[np.ndarray], np.ndarray], selected: np.ndarray, knots: list, part: str
) -> np.ndarray:
    """Return uint8 [H, W, 2], as `load_chart` decodes it, from the `selected` [N] samples between the `knots`."""
    local = unwrap(samples.points)
    selected = selected & (local[:, 1] > knots[0]) & (local[:, 1] < knots[-1])
    step = 1e-3
    outward = unwrap(samples.points + step * samples.normals) - local
    selected &= np.vecdot(outward[:, ::2], local[:, ::2]) > 0  # not the inside of a collar or a hem
    local = local[selected]
    x, y, z = ((unwrap(samples.points[selected] + step * samples.tilts[selected]) - local) / step).T
    radii = np.hypot(local[:, 0], local[:, 2])
    around = (x * local[:, 2] - z * local[:, 0]) / radii
    shape = CHART_SHAPES[part]
    columns, rows = to_chart_pixels(local, knots, part).astype(int).T
    cells = rows * shape[1] + columns % shape[1]
    outermost = np.zeros(shape[0] * shape[1])
    np.maximum.at(outermost, cells, radii)
    # A cell that only a hidden layer's samples fall in takes the radius of its neighbours.
    closed = cv2.morphologyEx(outermost.reshape(shape), cv2.MORPH_CLOSE, np.ones((3, 3))).ravel()
    weights = radii > closed[cells] - _LAYER_THICKNESS_M
    channels = (*samples.colours[selected].T, around, y, 1)
    sums = np.dstack([np.bincount(cells, weights * values, len(outermost)).reshape(shape) for values in channels])
    has_samples = sums[..., 5] > 0
    image = (sums[has_samples, :5] / sums[has_samples, 5:])[find_nearest_indices(has_samples)]
    mask = cv2.morphologyEx(has_samples * 1.0, cv2.MORPH_CLOSE, np.ones((5, 5)))
    if part != "foot":
        tints = normalise_vectors(image[..., :3] + _BLACK_OFFSET)
        mask *= np.linalg.norm(tints - np.median(tints, axis=(0, 1)), axis=2) < _MAX_TINT
    mask = cv2.GaussianBlur(cv2.erode(mask, np.ones((5, 5))), (0, 0), 1)
    if part == "torso":  # buttons, lapels and chest pockets belong to the photo
        mask *= smoothstep(abs(np.linspace(-180, 180, shape[1])), *_PLACKET_EDGES_DEG)

    cell_sizes = (knots[-1] - knots[0]) / shape[0], 2 * np.pi * measure_radius(local) / shape[1]

    def filter_high_pass(values: np.ndarray) -> np.ndarray:
        sigmas = _HIGH_PASS_SIGMA_M / np.array(cell_sizes)
        total, weight = (gaussian_filter(v, sigmas, mode=("reflect", "wrap")) for v in (values * mask, mask))
        return (values - total / weight.clip(1e-4)) * mask

    tilt_around, tilt_up = filter_high_pass(image[..., 3]), filter_high_pass(image[..., 4])
    height = _integrate_slopes(-tilt_up, -tilt_around, cell_sizes)
    shading = filter_high_pass(np.log(image[..., :3].mean(axis=2) + _BLACK_OFFSET))
    shading += _SLOPE_SHADING * tilt_up + _CAVITY_SHADING_PER_M * filter_high_pass(height)
    shading += _SHARPENING * (shading - gaussian_filter(shading, _SHARPENING_SIGMA_M / np.array(cell_sizes)))
    if part == "leg":  # the last row repeats over the waistband
        fade = smoothstep(np.arange(shape[0]), shape[0] - 2, shape[0] - _WAIST_FADE_ROWS)[:, None]
        shading *= fade
        height *= fade
    shading /= np.sqrt(np.sum(shading**2) / mask.sum())
    shading = _MAX_HIGHLIGHT * np.tanh(shading.clip(0) / _MAX_HIGHLIGHT) + shading.clip(max=0)
    return (128 + 128 * np.dstack([shading / SHADING_RANGE, height / HEIGHT_RANGE_M])).round().clip(0, 255).astype("u1")


def _integrate_slopes(along: np.ndarray, around: np.ndarray, cell_sizes: tuple[float, float]) -> np.ndarray:
    """Return the heights [H, W], in metres, whose slopes best fit `along` the rows' axis and `around` it."""
    shape = 2 * len(along), along.shape[1]  # padded, since only columns wrap
    row_waves = 2 * np.pi * np.fft.fftfreq(shape[0], cell_sizes[0])[:, None]
    column_waves = 2 * np.pi * np.fft.fftfreq(shape[1], cell_sizes[1])
    divergence = row_waves * np.fft.fft2(along, shape) + column_waves * np.fft.fft2(around, shape)
    screening = (2 * np.pi / _RELIEF_WAVELENGTH_M) ** 2
    return np.fft.ifft2(-1j * divergence / (row_waves**2 + column_waves**2 + screening)).real[: len(along)]
