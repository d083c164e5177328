"""Bakes the hair library from Rocketbox characters."""

from pathlib import Path

import cv2
import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.datasets.character import Character
from toolkit.datasets.glb import load_character
from toolkit.datasets.rendering import rasterise_character
from toolkit.geometry.camera import Camera
from toolkit.pipeline.preprocess.push_pull import fill_push_pull
from toolkit.pipeline.texture.hair_library import (
    CELL_SIZE_M,
    CHART_SHAPE,
    DETAIL_RANGE,
    HEAD_CENTRE_M,
    to_chart_pixels,
)

# Characters that are not held out, with a model-labelled kind and straightness.
_STYLES = {
    "male-adult-11": ("short", 0.5),
    "sports-male-02": ("short", 0.6),
    "male-adult-20": ("short", 0.7),
    "male-adult-01": ("short", 0.9),
    "male-adult-02": ("short", 0.2),
    "male-adult-04": ("short", 0.0),
    "female-adult-14": ("short", 1.0),
    "female-adult-17": ("tied", 1.0),
    "female-adult-07": ("tied", 0.8),
    "female-adult-09": ("tied", 0.9),
    "business-female-02": ("long", 1.0),
    "female-adult-08": ("long", 1.0),
    "female-adult-15": ("long", 0.6),
    "female-party-02": ("long", 0.0),
    "male-adult-18": ("cloth", 1.0),
}
_VIEWS = [(azimuth, 5) for azimuth in range(0, 360, 45)] + [(azimuth, 60) for azimuth in range(0, 360, 90)]  # degrees
_VIEW_SIZE_M = np.array([0.4, 0.6])
_VIEW_SHARPNESS = 16  # exponent of the cosine between a view and the direction from the head's centre
_BLACK_OFFSET = 0.03
_LOCAL_MEAN_SIGMA_M = 0.03
_HOLE_SIZE_CELLS = 13
_CLOTH_LENGTH_M = 0.3
_QUANTISATION_STEP = 4  # of a byte; coarser values compress better


def write_hair_library(rocketbox_directory: Path, path: Path) -> None:
    """Write the file that `toolkit.pipeline.texture.hair_library` reads."""
    charts = []
    traits = []
    for name, (kind, straightness) in _STYLES.items():
        chart, length, volume = _bake_style(load_character(rocketbox_directory / f"{name}.glb"), kind)
        charts.append(chart)
        traits.append((length, volume, straightness))
    np.savez_compressed(path, charts=charts, traits=traits, kinds=[kind for kind, _ in _STYLES.values()])


def _bake_style(character: Character, kind: str) -> tuple[np.ndarray, float, float]:
    """Return the chart, length and volume of a character's hair."""
    layers = _unwrap_head(character)
    colours = layers[..., :3]
    radii, on_cards, on_body = np.moveaxis(layers[..., 3:], 2, 0)
    height, width = CHART_SHAPE
    back_of_head = np.s_[height // 12 : height // 4, width // 4 : 3 * width // 4]
    hair_colour = np.median(colours[back_of_head], axis=(0, 1))
    skin_colour = np.median(colours[120:140, 25:45], axis=(0, 1))  # a cheek
    skin_fraction = (colours - hair_colour) @ (skin_colour - hair_colour) / np.sum((skin_colour - hair_colour) ** 2)
    coverage = np.maximum(on_cards, (1 - on_body) * (1.5 - 2 * skin_fraction).clip(0, 1))
    if kind == "cloth":
        coverage[:] = 0
        coverage[: round(_CLOTH_LENGTH_M / CELL_SIZE_M), width // 5 : -width // 5] = 1
    # Highlights look like skin, and eyebrows like hair, so holes are closed and each column ends at its first gap.
    closed = cv2.morphologyEx(coverage, cv2.MORPH_CLOSE, np.ones((_HOLE_SIZE_CELLS,) * 2))
    closed[: height // 12] = 1
    interior = cv2.erode(np.minimum.accumulate(closed), np.ones((_HOLE_SIZE_CELLS,) * 2))
    coverage = np.maximum(interior, np.minimum(coverage, cv2.dilate(interior, np.ones((_HOLE_SIZE_CELLS + 8,) * 2))))

    is_hair = cv2.erode(coverage, np.ones((3, 3))) > 0.8
    detail = np.log(colours.mean(axis=2) + _BLACK_OFFSET)
    detail -= _compute_local_mean(detail, is_hair)
    detail = _extend_by_reflection(detail / np.sqrt(_compute_local_mean(detail**2, is_hair) + 1e-6), is_hair)
    chart = np.dstack([0.5 + detail / (2 * DETAIL_RANGE), coverage]).clip(0, 1) * 255
    length = np.median(coverage[:, 2 * width // 5 : 3 * width // 5].sum(axis=0)) * CELL_SIZE_M
    return (chart // _QUANTISATION_STEP * _QUANTISATION_STEP).astype(np.uint8), length, radii[back_of_head].mean()


def _unwrap_head(character: Character) -> np.ndarray:
    """Return a chart [H, W, 6]: sRGB, distance from the head's centre, and masks of hair cards and of the body."""
    body = load_body()
    body_centre = body.joints[JOINT_INDEX["Head"]] + HEAD_CENTRE_M
    skin = next(part for part, name in zip(character.parts, character.material_names, strict=True) if "head" in name)
    head_y = character.frames[JOINT_INDEX["Head"], 1, 3]
    centre = _find_nose_tip(skin.positions, head_y) + body_centre - _find_nose_tip(body.vertices, body_centre[1] - 0.09)
    part_masks = np.array([["opacity" in name, "body" in name] for name in character.material_names])
    sums = np.zeros((CHART_SHAPE[0] * CHART_SHAPE[1], 7))
    width, height = (_VIEW_SIZE_M / (0.8 * CELL_SIZE_M)).astype(int)
    for azimuth, elevation in _VIEWS:
        target = centre - (0, 0.13 * (elevation < 45), 0)
        camera = Camera.from_orbit(
            target, 8, azimuth, elevation, focal_px=8 * height / _VIEW_SIZE_M[1], width=width, height=height
        )
        visible = rasterise_character(character, camera)
        points = visible.interpolate_vertices(character.positions) - centre
        outward = np.where(points[:, 1:2] > 0, points, points * (1, 0, 1))
        weights = (normalise_vectors(outward) @ -camera.world_to_camera[2, :3]).clip(0) ** _VIEW_SHARPNESS
        masks = part_masks.repeat([span.stop - span.start for span in visible.spans], axis=0)
        values = np.c_[visible.sample_albedo(), np.linalg.norm(outward, axis=1), masks, np.ones(len(points))]
        columns, rows = to_chart_pixels(points).astype(int).T
        cells = np.minimum(rows, CHART_SHAPE[0] - 1) * CHART_SHAPE[1] + columns % CHART_SHAPE[1]
        sums += np.column_stack([np.bincount(cells, weights * channel, len(sums)) for channel in values.T])
    means = (sums[:, :6] / sums[:, 6:].clip(1e-9)).reshape(*CHART_SHAPE, 6).astype(np.float32)
    is_known = sums[:, 6].reshape(CHART_SHAPE) > 0.05
    return np.dstack([fill_push_pull(np.ascontiguousarray(half), is_known) for half in np.split(means, 2, axis=2)])


def _find_nose_tip(positions: np.ndarray, head_y: float) -> np.ndarray:
    face = positions[(abs(positions[:, 0]) < 0.01) & (positions[:, 1] > head_y) & (positions[:, 1] < head_y + 0.11)]
    return face[face[:, 2].argmax()] * (0, 1, 1)


def _compute_local_mean(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    sums = cv2.GaussianBlur(
        np.dstack([image * mask, mask]).astype(np.float32), (0, 0), _LOCAL_MEAN_SIGMA_M / CELL_SIZE_M
    )
    return sums[..., 0] / sums[..., 1].clip(1e-4)


def _extend_by_reflection(image: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Fill the unknown cells by mirror tiling of the strands at the back, since another head has hair elsewhere."""
    height, width = image.shape
    left, right = 2 * width // 5, 3 * width // 5
    bottom = int(np.percentile(is_known[:, left:right].sum(axis=0), 10))
    top = min(height // 4, bottom - 40)
    tiled = np.pad(image[top:bottom, left:right], ((top, height - bottom), (left, width - right)), "reflect")
    return np.where(is_known, image, tiled)
