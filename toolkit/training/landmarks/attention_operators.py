"""ONNX equivalents of the face model's custom operators, which crop the lips and eyes out of a feature map.

Each crop's transform is a matrix [B, 4, 4] from crop pixels to feature-map pixels. Only its first two rows are read.
"""

import math
from collections.abc import Callable

import numpy as np

from toolkit.training.landmarks.onnx_builder import OnnxBuilder
from toolkit.training.landmarks.tflite_reader import Operator, TfliteGraph

_CROP_OPERATOR = "Landmarks2TransformMatrix"


def _convert_crop_transform(builder: OnnxBuilder, operator: Operator) -> str:
    """The crop is the scaled bounding box of a subset of the landmarks, with its x axis along two of them."""
    options = operator.options
    crop_size = [options["output_width"], options["output_height"]]
    landmarks = operator.inputs[0]
    point_count = math.prod(builder.source.shapes[landmarks]) // 3
    points = builder.add_gather(builder.add_reshape(builder.get_tensor(landmarks), [point_count, 3]), [0, 1], axis=2)
    right, left = (builder.add_gather(points, [options[f"{side}_rotation_idx"]], axis=1) for side in ("right", "left"))
    x_axis = builder.add_node("LpNormalization", builder.add_node("Sub", right, left))
    y_axis = builder.add_node("MatMul", x_axis, builder.add_floats([[0, 1], [-1, 0]]))
    axes = builder.add_node("Concat", x_axis, y_axis, axis=1)  # [B, 2, 2]

    subset = builder.add_gather(points, options["subset_idxs"], axis=1)
    projections = builder.add_node("MatMul", axes, builder.add_node("Transpose", subset, perm=[0, 2, 1]))  # [B, 2, N]
    low, high = (builder.add_node(kind, projections, axes=[2]) for kind in ("ReduceMin", "ReduceMax"))  # [B, 2, 1]
    margins = builder.add_floats([[options["scale_x"]], [options["scale_y"]]])
    extent = builder.add_node("Mul", builder.add_node("Sub", high, low), margins)
    twice_corner = builder.add_node("Sub", builder.add_node("Add", low, high), extent)
    corner = builder.add_reshape(builder.add_node("Mul", twice_corner, builder.add_floats(0.5)), [1, 2])
    pixel_size = builder.add_node("Div", extent, builder.add_floats(np.c_[crop_size]))
    scaled_axes = builder.add_node("Mul", axes, pixel_size)
    origin = builder.add_node("MatMul", corner, axes)
    columns = builder.add_node("Concat", scaled_axes, origin, origin, axis=1)  # [B, 4, 2]; the third is never read
    rows = builder.add_node("Transpose", columns, perm=[0, 2, 1])
    return builder.add_node("Concat", rows, rows, axis=1)


def _add_point_transform(builder: OnnxBuilder, points: str, transform_tensor: int) -> str:
    """Return the crop pixels `points` [B or 1, N, 2] in the feature map."""
    rows = builder.add_gather(builder.get_tensor(transform_tensor), [0, 1], axis=1)
    columns = builder.add_node("Transpose", rows, perm=[0, 2, 1])
    offsets = builder.add_node("MatMul", points, builder.add_gather(columns, [0, 1], axis=1))
    return builder.add_node("Add", offsets, builder.add_gather(columns, [3], axis=1))


def _convert_feature_crop(builder: OnnxBuilder, operator: Operator) -> str:
    features, transform = operator.inputs
    _, height, width, _ = builder.source.shapes[features]
    crop_shape = builder.source.shapes[operator.output][1:3]
    rows, columns = np.indices(crop_shape).reshape(2, -1) + 0.5
    pixels = _add_point_transform(builder, builder.add_floats(np.dstack([columns, rows])), transform)
    scaled = builder.add_node("Mul", pixels, builder.add_floats([2 / width, 2 / height]))
    grid = builder.add_reshape(builder.add_node("Sub", scaled, builder.add_floats(1)), [*crop_shape, 2])
    return builder.add_node("GridSample", builder.get_tensor(features), grid)


def _convert_landmark_transform(builder: OnnxBuilder, operator: Operator) -> str:
    points, transform = operator.inputs
    return _add_point_transform(builder, builder.get_tensor(points), transform)


def get_crop_landmark_indices(source: TfliteGraph) -> list[int]:
    """Return the indices of the landmarks that the crops refine, crop by crop in execution order."""
    crops = [operator for operator in source.operators if operator.kind == _CROP_OPERATOR]
    return [index for crop in crops for index in crop.options["subset_idxs"]]


ATTENTION_CONVERTERS: dict[str, Callable[[OnnxBuilder, Operator], str]] = {
    _CROP_OPERATOR: _convert_crop_transform,
    "TransformLandmarks": _convert_landmark_transform,
    "TransformTensorBilinear": _convert_feature_crop,
}
