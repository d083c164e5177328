"""The TFLite to ONNX converter, against NumPy and SciPy references."""

import os
import zipfile
from pathlib import Path
from types import SimpleNamespace

import flatbuffers
import numpy as np
import pytest
import tflite
from onnx.reference import ReferenceEvaluator
from scipy import ndimage, signal

from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess.mediapipe_models import MODEL_DIRECTORY
from toolkit.training.landmarks.attention_operators import ATTENTION_CONVERTERS
from toolkit.training.landmarks.builtin_operators import BUILTIN_CONVERTERS
from toolkit.training.landmarks.convert import SOURCE_MODELS, convert_landmark_models
from toolkit.training.landmarks.onnx_builder import OnnxBuilder
from toolkit.training.landmarks.tflite_reader import Operator, TfliteGraph, _densify_rows


def run_operators(image, operators, shapes, constants):
    """Convert and run a graph whose tensor 0 is `image`. Returns its last tensor, and the model."""
    builder = OnnxBuilder(TfliteGraph(0, [], [list(image.shape), *shapes], constants, operators))
    for operator in operators:
        builder.values[operator.output] = (BUILTIN_CONVERTERS | ATTENTION_CONVERTERS)[operator.kind](builder, operator)
    model = builder.build_model("test", {"output": (builder.get_nhwc_tensor(len(shapes)), shapes[-1][1:])})
    return ReferenceEvaluator(model).run(None, {"image": image})[0], model


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_strided_convolution_pads_at_the_end_and_keeps_float16(kind):
    rng = np.random.default_rng(0)
    image = rng.normal(0, 3, (1, 6, 8, 2)).astype(np.float32)
    kernel = rng.normal(size=(2 if kind == "CONV_2D" else 1, 3, 3, 2)).astype(np.float16)
    bias = np.array([1, -1], np.float16)
    options = SimpleNamespace(
        StrideH=lambda: 2,
        StrideW=lambda: 2,
        Padding=lambda: tflite.Padding.SAME,
        FusedActivationFunction=lambda: tflite.ActivationFunctionType.RELU6,
    )
    shapes = [list(kernel.shape), [2], [1, 3, 4, 2]]
    actual, model = run_operators(image, [Operator(kind, [0, 1, 2], 3, options)], shapes, {1: kernel, 2: bias})
    padded = np.pad(image[0], ((0, 1), (0, 1), (0, 0)))
    filters = kernel if kind == "CONV_2D" else kernel * np.eye(2)[:, None, None]
    expected = np.dstack([signal.correlate(padded, each.astype(float), "valid")[::2, ::2] for each in filters]) + bias
    np.testing.assert_allclose(actual[0], expected.clip(0, 6), atol=1e-4)
    assert len(model.graph.initializer[0].raw_data) == kernel.nbytes


def test_attention_crop_samples_the_rotated_bounding_box_of_its_landmarks():
    image = np.random.default_rng(0).normal(size=(1, 12, 16, 1)).astype(np.float32)
    x_axis, y_axis = np.array([(0.8, 0.6), (-0.6, 0.8)])
    centre = np.array([8.0, 6.0])
    points = centre + np.array([-2 * x_axis, 2 * x_axis, y_axis, -y_axis])
    options = {"left_rotation_idx": 0, "right_rotation_idx": 1, "subset_idxs": [0, 1, 2, 3]}
    options |= {"output_width": 4, "output_height": 4, "scale_x": 1.5, "scale_y": 1.5}
    operators = [
        Operator("Landmarks2TransformMatrix", [1], 2, options),
        Operator("TransformTensorBilinear", [0, 2], 3, {}),
    ]
    landmarks = np.pad(points, ((0, 0), (0, 1)))[None].astype(np.float32)
    actual, _ = run_operators(image, operators, [[1, 4, 3], [1, 4, 4], [1, 4, 4, 1]], {1: landmarks})
    rows, columns = (np.indices((4, 4))[..., None] + 0.5) / 4 - 0.5
    positions = centre + 6 * columns * x_axis + 3 * rows * y_axis - 0.5
    expected = ndimage.map_coordinates(image[0, ..., 0], [positions[..., 1], positions[..., 0]], order=1)
    np.testing.assert_allclose(actual[0, ..., 0], expected, atol=1e-4)


def test_sparse_rows_are_densified_exactly():
    def create_index_vector(values):
        builder = flatbuffers.Builder()
        vector = builder.CreateNumpyVector(np.array(values, np.uint8))
        tflite.Uint8VectorStart(builder)
        tflite.Uint8VectorAddValues(builder, vector)
        builder.Finish(tflite.Uint8VectorEnd(builder))
        return tflite.Uint8Vector.GetRootAs(builder.Output())._tab

    axis = SimpleNamespace(
        ArraySegments=lambda: create_index_vector([0, 2, 2, 3]),
        ArrayIndices=lambda: create_index_vector([0, 2, 1]),
        ArraySegmentsType=lambda: tflite.SparseIndexVector.Uint8Vector,
        ArrayIndicesType=lambda: tflite.SparseIndexVector.Uint8Vector,
    )
    dense = _densify_rows(np.array([0.1, 2, -3], np.float16), SimpleNamespace(DimMetadata=lambda _: axis), [3, 1, 1, 3])
    np.testing.assert_array_equal(dense, np.array([(0.1, 0, 2), (0, 0, 0), (0, -3, 0)], np.float16), strict=True)


def test_other_files_and_other_models_are_rejected(tmp_path):
    wheel = tmp_path / "mediapipe.whl"
    wheel.write_text("not a zip file")
    with pytest.raises(ToolkitError, match=r"as the mediapipe 0\.10\.14 wheel"):
        convert_landmark_models(wheel, tmp_path / "models")
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("mediapipe-0.10.14.dist-info/LICENSE", "")
        for model in SOURCE_MODELS.values():
            archive.writestr(f"mediapipe/modules/{model.path}", "")
    with pytest.raises(ToolkitError, match="SHA-256"):
        convert_landmark_models(wheel, tmp_path / "models")
    assert not (tmp_path / "models").exists()


@pytest.mark.skipif("MEDIAPIPE_WHEEL" not in os.environ, reason="MEDIAPIPE_WHEEL must name the mediapipe 0.10.14 wheel")
def test_conversion_reproduces_the_shipped_models(tmp_path):
    convert_landmark_models(Path(os.environ["MEDIAPIPE_WHEEL"]), tmp_path)
    for name in SOURCE_MODELS:
        assert (tmp_path / f"{name}.onnx").read_bytes() == (MODEL_DIRECTORY / f"{name}.onnx").read_bytes()
