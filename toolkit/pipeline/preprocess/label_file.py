"""labels.png: the garment layers in a fixed palette, in pixels of the upright photo, for an artist to repaint."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageColor
from scipy.spatial import KDTree

from toolkit.errors import ToolkitError
from toolkit.geometry.image import find_nearest_indices
from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.observation import MATERIAL_OF_LAYER, Layer, Limb, Material, Observation
from toolkit.pipeline.preprocess.photo import read_photo

LAYER_COLOURS = {
    Layer.OBJECT: "#808080",
    Layer.SKIN: "#ffc080",
    Layer.HAIR: "#804000",
    Layer.BEARD: "#ff8000",
    Layer.HAT: "#ffff00",
    Layer.HEAD_COVERING: "#8000ff",
    Layer.GLASSES: "#ffffff",
    Layer.INNER_TOP: "#ff0000",
    Layer.OUTER_TOP: "#00c000",
    Layer.COAT_TAIL: "#006060",
    Layer.TROUSERS: "#0040ff",
    Layer.SKIRT: "#ff40c0",
    Layer.SHOES: "#00ffff",
}
_BACKGROUND = len(Layer)  # the last palette index: black, or transparent
_PALETTE = np.array([*(ImageColor.getrgb(LAYER_COLOURS[layer]) for layer in Layer), (0, 0, 0)], np.uint8)
_MAX_COLOUR_DISTANCE = 44  # Euclidean, in 8-bit sRGB
_MAX_FLAT_RANGE = 16  # 8-bit levels over 3 x 3 pixels
_MAX_BLEND_WIDTH = 0.02  # of the person's longer side: a wider area outside the palette is an error, not a soft edge
_LIMB_BONES = {
    Limb.HEAD: (lm.EARS[0], lm.EARS[1]),
    Limb.LEFT_ARM: (lm.SHOULDERS[0], lm.ELBOWS[0], lm.WRISTS[0]),
    Limb.RIGHT_ARM: (lm.SHOULDERS[1], lm.ELBOWS[1], lm.WRISTS[1]),
    Limb.LEFT_LEG: (lm.HIPS[0], lm.KNEES[0], lm.ANKLES[0]),
    Limb.RIGHT_LEG: (lm.HIPS[1], lm.KNEES[1], lm.ANKLES[1]),
    Limb.TORSO: (*lm.TRUNK_POLYGON, lm.SHOULDERS[0]),
}
_LIMB_OF_MATERIAL = {Material.CARRIED: Limb.BACKGROUND, Material.HAIR: Limb.HEAD, Material.SKIRT: Limb.TORSO}


def render_labels(observation: Observation) -> Image.Image:
    """Return labels.png: a palette image of the photo's size, black outside the matte."""
    indices = np.where(observation.matte >= 0.5, observation.layer, _BACKGROUND).astype(np.uint8)
    left, top, right, bottom = observation.photo_box
    image = Image.new("L", observation.photo_size, _BACKGROUND)
    image.paste(Image.fromarray(indices).resize((right - left, bottom - top), Image.Resampling.NEAREST), (left, top))
    image.putpalette(_PALETTE.tobytes())
    return image


def apply_labels(observation: Observation, path: Path) -> Observation:
    """Return `observation` with the layers that the image at `path` changes. Black and transparent change nothing.

    Raises:
        ToolkitError: The file is unreadable, is not of the photo's size, or has an area outside the palette.
    """
    current = _crop_to_person(render_labels(observation), observation)
    painted = _read_indices(observation, path, current)
    is_changed = (painted != current) & (painted != _BACKGROUND)
    size = observation.matte.shape[::-1]
    # The margin removes the slivers that the file's coarser pixels would leave along a repainted area.
    is_changed = cv2.dilate(is_changed.view(np.uint8), np.ones((3, 3), np.uint8))
    is_changed, painted = (
        cv2.resize(each, size, interpolation=cv2.INTER_NEAREST_EXACT) for each in (is_changed, painted)
    )
    is_changed = (is_changed > 0) & (observation.matte >= 0.5)
    if not is_changed.any():
        return observation
    painted = painted[painted != _BACKGROUND][find_nearest_indices(painted != _BACKGROUND)]
    layer = np.where(is_changed, painted, observation.layer)
    return replace(observation, layer=layer, limb=_update_limbs(observation, layer))


def _crop_to_person(image: Image.Image, observation: Observation) -> np.ndarray:
    """Return the working image's part of a photo-sized `image`, at the coarser of their two resolutions."""
    crop = image.crop(observation.photo_box)
    size = min(crop.size, observation.matte.shape[::-1])
    return np.array(crop.resize(size, Image.Resampling.NEAREST))


def _read_indices(observation: Observation, path: Path, current: np.ndarray) -> np.ndarray:
    """Return the file's palette indices, cropped like the `current` ones [h, w]."""
    file = read_photo(path)
    if file.image.size != observation.photo_size:
        sizes = (f"{width} x {height}" for width, height in (file.image.size, observation.photo_size))
        raise ToolkitError("the labels {} are {} px, but the upright photo is {}".format(path, *sizes))
    # An editor may have converted the colours to the embedded profile, or only have assigned it.
    images = [file.image.convert("RGB"), *([file.to_srgb.apply(file.image)] if file.to_srgb else [])]
    candidates = [_crop_to_person(image, observation) for image in images]
    if file.alpha is not None:
        candidates = [rgb * (_crop_to_person(file.alpha, observation) >= 128)[..., None] for rgb in candidates]
    matches = [(rgb, *KDTree(_PALETTE).query(rgb)) for rgb in candidates]
    rgb, distances, indices = min(matches, key=lambda match: match[1].mean())
    indices = indices.astype(np.uint8)
    # On a soft edge, a blend of two colours can equal a third, so a new label counts only where the image is flat.
    is_flat = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2) <= _MAX_FLAT_RANGE
    is_known = (distances <= _MAX_COLOUR_DISTANCE) & (is_flat | (indices == current))
    widths = 2 * cv2.distanceTransform(np.pad(~is_known, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    if widths.max() > _MAX_BLEND_WIDTH * max(widths.shape):
        row, column = np.unravel_index(widths.argmax(), widths.shape)
        left, top, right, _ = observation.photo_box
        x, y = np.array([column, row]) * (right - left) / widths.shape[1] + (left, top)
        raise ToolkitError(
            f"the labels {path} have the colour #{rgb[row, column].tobytes().hex()} at ({x:.0f}, {y:.0f}), expected "
            + ", ".join(f"{colour} {layer.name.lower().replace('_', ' ')}" for layer, colour in LAYER_COLOURS.items())
        )
    return indices[is_known][find_nearest_indices(is_known)]


def _update_limbs(observation: Observation, layer: np.ndarray) -> np.ndarray:
    """Return limb labels for the new `layer`. Where the old material had fixed the limb, the nearest bone gives it."""
    material = MATERIAL_OF_LAYER[layer]
    is_changed = (material != observation.material) & (observation.matte >= 0.5)
    fractions = np.linspace(0.2, 0.8, 7)[:, None, None]
    bones = {
        limb: (fractions * points[1:] + (1 - fractions) * points[:-1]).reshape(-1, 2)
        for limb, chain in _LIMB_BONES.items()
        for points in [observation.landmarks.body[list(chain)]]
    }
    bone_limbs = np.repeat(list(bones), [len(points) for points in bones.values()])
    is_released = is_changed & np.isin(observation.material, list(_LIMB_OF_MATERIAL))
    limb = observation.limb.copy()
    limb[is_released] = bone_limbs[KDTree(np.vstack(list(bones.values()))).query(np.argwhere(is_released)[:, ::-1])[1]]
    for fixed_material, fixed_limb in _LIMB_OF_MATERIAL.items():
        limb[is_changed & (material == fixed_material)] = fixed_limb
    return limb
