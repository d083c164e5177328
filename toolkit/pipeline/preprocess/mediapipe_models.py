"""Runs MediaPipe's detectors and landmark models with ONNX Runtime. `toolkit train landmarks` writes the files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from toolkit.models.onnx_files import run_onnx_file

MODEL_DIRECTORY = Path(__file__).with_name("mediapipe")
MODEL_NAMES = ("person_detector", "face_detector", "pose_landmarks", "face_landmarks", "hand_landmarks")
MIN_PRESENCE = 0.5  # the probability above which a landmark model's input holds its subject


def run_model(name: str, image: np.ndarray) -> Mapping[str, np.ndarray]:
    """Return the outputs, by name, of one of `MODEL_NAMES` for a float32 `image` [S, S, 3]. Thread-safe."""
    return run_onnx_file(get_model_file(name), {"image": image})


def get_model_file(name: str) -> Path:
    return MODEL_DIRECTORY / f"{name}.onnx"
