"""Runs the estimator: layers and shading, from DINOv2's features of the patches that show the person."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from toolkit.geometry.image import find_nearest_indices
from toolkit.models.onnx_files import run_onnx_file
from toolkit.pipeline.preprocess.framing import measure_person
from toolkit.pipeline.preprocess.roi import RotatedRoi

MODEL_DIRECTORY = Path(__file__).parent
BACKBONE_NAME = "estimator_backbone.onnx"
DECODER_NAME = "estimator_decoder.onnx"
PATCH_SIZE = 14
GRID_SIZE = 38  # patches along each side of the square input
INPUT_SIZE = GRID_SIZE * PATCH_SIZE
FRAME_SIZE = (392, INPUT_SIZE)  # width and height of the central part of the input that frames the person
FRAME_FILL = 0.94
_MIN_PATCH_COVERAGE = 0.08
_MATTE_DILATION = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class Estimate:
    """The maps have 2 x 2 cells for each patch. Cells outside the person repeat the nearest one inside."""

    roi: RotatedRoi  # of the maps
    layer: np.ndarray  # float32 [h, w, 13], logits
    log_shading: np.ndarray  # float32 [h, w, 3], the logarithm of the light's gain on sRGB values, up to a constant


def estimate_person(
    rgb: np.ndarray, matte: np.ndarray, body: np.ndarray, model_directory: Path = MODEL_DIRECTORY
) -> Estimate:
    """Run the estimator on uint8 `rgb` [H, W, 3], given a coarse `matte` [H, W] and landmarks `body` [33, 2]."""
    centre, up, extent = measure_person(matte, body)
    pixel_size = (extent / FRAME_SIZE).max() / FRAME_FILL
    roi = RotatedRoi(centre, up * pixel_size * INPUT_SIZE / 2, INPUT_SIZE, INPUT_SIZE)
    mask = cv2.dilate((roi.crop_image(matte, cv2.BORDER_CONSTANT) > 0.5).view(np.uint8), _MATTE_DILATION)
    is_selected = select_patches(mask)
    patches = split_into_patches(roi.crop_image(rgb).transpose(2, 0, 1))[is_selected]
    inputs = {
        "patches": patches * np.float32(1 / 255),
        "patch_indices": np.flatnonzero(is_selected),
        "is_valid": np.ones(len(patches), bool),
    }
    features = run_onnx_file(model_directory / BACKBONE_NAME, inputs)
    outputs = run_onnx_file(model_directory / DECODER_NAME, {**inputs, **features})

    is_valid = is_selected.repeat(2, axis=0).repeat(2, axis=1)
    nearest = find_nearest_indices(is_valid)
    layer, log_shading = (outputs[name].transpose(1, 2, 0)[is_valid][nearest] for name in ("layer", "log_shading"))
    roi = replace(roi, width=2 * GRID_SIZE, height=2 * GRID_SIZE)
    return Estimate(roi, layer, log_shading)


def select_patches(mask: np.ndarray) -> np.ndarray:
    """Return which patches [38, 38] the backbone reads, for a square `mask` of the person."""
    is_selected = split_into_patches(mask[None]).mean(axis=(2, 3, 4)) > _MIN_PATCH_COVERAGE
    is_selected[GRID_SIZE // 2, GRID_SIZE // 2] |= not is_selected.any()
    return is_selected


def split_into_patches(image: np.ndarray) -> np.ndarray:
    """Return the patches [38, 38, C, S / 38, S / 38] of a square `image` [C, S, S]."""
    size = image.shape[1] // GRID_SIZE
    return image.reshape(-1, GRID_SIZE, size, GRID_SIZE, size).transpose(1, 3, 0, 2, 4)
