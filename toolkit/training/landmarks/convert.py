"""`toolkit train landmarks`: converts the five models in Google's mediapipe 0.10.14 wheel to ONNX."""

import hashlib
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from safeio import OutputGuard
from toolkit.errors import ToolkitError
from toolkit.training.landmarks.attention_operators import ATTENTION_CONVERTERS, get_crop_landmark_indices
from toolkit.training.landmarks.builtin_operators import BUILTIN_CONVERTERS
from toolkit.training.landmarks.onnx_builder import OnnxBuilder
from toolkit.training.landmarks.tflite_reader import read_tflite

_VERSION = "0.10.14"
_CONVERTERS = BUILTIN_CONVERTERS | ATTENTION_CONVERTERS


@dataclass(frozen=True)
class SourceModel:
    path: str  # under mediapipe/modules/ in the wheel
    sha256: str
    outputs: dict[str, tuple[str, list[int]]]  # by ONNX output name: the TFLite tensor, and the shape of one item
    refinements: tuple[str, ...] = ()  # TFLite tensors that replace x and y of `landmarks`, one for each attention crop


SOURCE_MODELS = {
    "person_detector": SourceModel(
        "pose_detection/pose_detection.tflite",
        "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
        {"regressions": ("Identity", [2254, 6, 2]), "logits": ("Identity_1", [2254])},
    ),
    "face_detector": SourceModel(
        "face_detection/face_detection_full_range_sparse.tflite",
        "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
        {"regressions": ("Identity", [2304, 8, 2]), "logits": ("Identity_1", [2304])},
    ),
    "pose_landmarks": SourceModel(
        "pose_landmark/pose_landmark_full.tflite",
        "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
        {
            "landmarks": ("Identity", [39, 5]),
            "presence": ("Identity_1", []),
            "mask_logits": ("Identity_2", [256, 256]),
            "heatmap_logits": ("Identity_3", [39, 64, 64]),
            "world_landmarks": ("Identity_4", [39, 3]),
        },
    ),
    "face_landmarks": SourceModel(
        "face_landmark/face_landmark_with_attention.tflite",
        "e06a804e0144f9929eda782122916b35d60c697c3c9344013ca2bbe76a6ce2b4",
        {"landmarks": ("reshape", [468, 3]), "presence_logit": ("conv_faceflag", [])},
        ("output_lips", "output_left_eye", "output_right_eye"),
    ),
    "hand_landmarks": SourceModel(
        "hand_landmark/hand_landmark_full.tflite",
        "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
        {"landmarks": ("Identity", [21, 3]), "presence": ("Identity_1", []), "handedness": ("Identity_2", [])},
    ),
}


def convert_landmark_models(wheel: Path, output_directory: Path, *, overwrite: bool = False) -> None:
    """Write the five ONNX files and LICENSE.txt that ship in toolkit/pipeline/preprocess/mediapipe.

    Args:
        wheel: Any platform's mediapipe 0.10.14 wheel. It is read as a zip file, and nothing in it is executed.
        output_directory: Created if it is missing.
        overwrite: Whether files that this command did not write may be replaced.

    Raises:
        ToolkitError: `wheel` is unreadable, or holds other models.
        OutputError: A file cannot be written or replaced.
    """
    try:
        with zipfile.ZipFile(wheel) as archive:
            licence = archive.read(f"mediapipe-{_VERSION}.dist-info/LICENSE")
            contents = {name: archive.read(f"mediapipe/modules/{model.path}") for name, model in SOURCE_MODELS.items()}
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise ToolkitError(f"cannot read {wheel} as the mediapipe {_VERSION} wheel: {error}") from error
    for name, model in SOURCE_MODELS.items():
        if (digest := hashlib.sha256(contents[name]).hexdigest()) != model.sha256:
            raise ToolkitError(f"{model.path} in {wheel} has SHA-256 {digest}, expected {model.sha256}")
    guard = OutputGuard("train landmarks", _VERSION, overwrite=overwrite, inputs=[wheel])
    with guard.write_files(output_directory) as staging:
        (staging / "LICENSE.txt").write_bytes(licence)
        for name, content in contents.items():
            onnx.save(_convert_model(name, content), staging / f"{name}.onnx")


def _convert_model(name: str, content: bytes) -> onnx.ModelProto:
    model = SOURCE_MODELS[name]
    source = read_tflite(content)
    builder = OnnxBuilder(source)
    tensors = {output: source.names.index(tensor_name) for output, (tensor_name, _) in model.outputs.items()}
    refinements = [source.names.index(tensor_name) for tensor_name in model.refinements]
    for operator in source.select_operators([*tensors.values(), *refinements]):
        builder.values[operator.output] = _CONVERTERS[operator.kind](builder, operator)
    if refinements:
        builder.values[tensors["landmarks"]] = _add_refined_landmarks(builder, tensors["landmarks"], refinements)
    outputs = {output: (builder.values[tensors[output]], shape) for output, (_, shape) in model.outputs.items()}
    converted = builder.build_model(name, outputs)
    converted.doc_string = f"Converted from {model.path} of MediaPipe {_VERSION} (Google LLC, Apache-2.0)."
    return converted


def _add_refined_landmarks(builder: OnnxBuilder, mesh: int, refinements: list[int]) -> str:
    """Return the tensor `mesh` as [B, 468 * 3], with x and y replaced where an attention crop refines them."""
    tensors = [mesh, *refinements]
    sizes = [math.prod(builder.source.shapes[tensor]) for tensor in tensors]
    rows = (builder.add_reshape(builder.values[tensor], [size]) for tensor, size in zip(tensors, sizes, strict=True))
    columns = np.arange(sizes[0]).reshape(-1, 3)
    columns[get_crop_landmark_indices(builder.source), :2] = np.arange(sizes[0], sum(sizes)).reshape(-1, 2)
    return builder.add_gather(builder.add_node("Concat", *rows, axis=1), columns.ravel(), axis=1)
