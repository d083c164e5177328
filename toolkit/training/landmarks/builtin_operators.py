"""ONNX equivalents of the TFLite builtin operators, in the forms that MediaPipe's five models use."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from tflite import ActivationFunctionType, Padding

from toolkit.training.landmarks.onnx_builder import NHWC_TO_NCHW, OnnxBuilder
from toolkit.training.landmarks.tflite_reader import Operator


def _convert_convolution(builder: OnnxBuilder, operator: Operator) -> str:
    image, kernel, bias = operator.inputs
    is_depthwise = operator.kind == "DEPTHWISE_CONV_2D"
    # ONNX kernels are OIHW. TFLite's are OHWI, or 1HWO if depthwise.
    weights = builder.source.constants[kernel].transpose((3, 0, 1, 2) if is_depthwise else NHWC_TO_NCHW)
    inputs = builder.get_tensor(image), builder.add_constant(weights), builder.get_tensor(bias)
    attributes = _compute_kernel_attributes(builder, operator, list(weights.shape[2:]))
    convolved = builder.add_node("Conv", *inputs, group=len(weights) if is_depthwise else 1, **attributes)
    return _add_activation(builder, operator, convolved)


def _convert_max_pool(builder: OnnxBuilder, operator: Operator) -> str:
    kernel_shape = [operator.options.FilterHeight(), operator.options.FilterWidth()]
    attributes = _compute_kernel_attributes(builder, operator, kernel_shape)
    return _add_activation(
        builder, operator, builder.add_node("MaxPool", builder.get_tensor(operator.inputs[0]), **attributes)
    )


def _compute_kernel_attributes(builder: OnnxBuilder, operator: Operator, kernel_shape: list[int]) -> dict[str, Any]:
    strides = [operator.options.StrideH(), operator.options.StrideW()]
    totals = [0, 0]
    if operator.options.Padding() == Padding.SAME:
        sizes = builder.source.shapes[operator.inputs[0]][1:3]
        totals = [
            max(kernel - (size % stride or stride), 0)
            for size, kernel, stride in zip(sizes, kernel_shape, strides, strict=True)
        ]
    pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return {"kernel_shape": kernel_shape, "strides": strides, "pads": pads}


def _add_activation(builder: OnnxBuilder, operator: Operator, value: str) -> str:
    match operator.options.FusedActivationFunction():
        case ActivationFunctionType.NONE:
            return value
        case ActivationFunctionType.RELU:
            return builder.add_node("Relu", value)
        case ActivationFunctionType.RELU6:
            return builder.add_node("Clip", value, builder.add_floats(0), builder.add_floats(6))
        case code:
            raise NotImplementedError(f"{operator.kind} has fused activation {code}, expected NONE, RELU or RELU6")


def _convert_fused(kind: str, builder: OnnxBuilder, operator: Operator, **attributes: Any) -> str:
    value = builder.add_node(kind, *map(builder.get_tensor, operator.inputs), **attributes)
    return _add_activation(builder, operator, value)


def _convert_prelu(builder: OnnxBuilder, operator: Operator) -> str:
    image, slopes = operator.inputs
    channel_slopes = builder.add_constant(builder.source.constants[slopes].reshape(-1, 1, 1))
    return builder.add_node("PRelu", builder.get_tensor(image), channel_slopes)


def _convert_logistic(builder: OnnxBuilder, operator: Operator) -> str:
    return builder.add_node("Sigmoid", builder.get_tensor(operator.inputs[0]))


def _convert_pad(builder: OnnxBuilder, operator: Operator) -> str:
    image, paddings = operator.inputs
    pads = builder.source.constants[paddings][NHWC_TO_NCHW].T.ravel()
    return builder.add_node("Pad", builder.get_tensor(image), builder.add_integers(pads))


def _convert_resize(builder: OnnxBuilder, operator: Operator) -> str:
    if not operator.options.HalfPixelCenters():
        raise NotImplementedError("RESIZE_BILINEAR has half_pixel_centers=false, expected true")
    image = operator.inputs[0]
    scales = np.divide(builder.source.shapes[operator.output], builder.source.shapes[image])[NHWC_TO_NCHW]
    return builder.add_node("Resize", builder.get_tensor(image), "", builder.add_floats(scales), mode="linear")


def _convert_depth_to_space(builder: OnnxBuilder, operator: Operator) -> str:
    image = builder.get_tensor(operator.inputs[0])
    return builder.add_node("DepthToSpace", image, blocksize=operator.options.BlockSize())


def _convert_spatial_mean(builder: OnnxBuilder, operator: Operator) -> str:
    pooled = builder.add_node("GlobalAveragePool", builder.get_tensor(operator.inputs[0]))
    return builder.add_reshape(pooled, builder.source.shapes[operator.output][1:])


def _convert_reshape(builder: OnnxBuilder, operator: Operator) -> str:
    shape = builder.source.shapes[operator.output]
    reshaped = builder.add_reshape(builder.get_nhwc_tensor(operator.inputs[0]), shape[1:])
    return builder.add_node("Transpose", reshaped, perm=NHWC_TO_NCHW) if len(shape) == 4 else reshaped


def _convert_concatenation(builder: OnnxBuilder, operator: Operator) -> str:
    axis = operator.options.Axis()
    if len(builder.source.shapes[operator.output]) == 4:
        axis = NHWC_TO_NCHW.index(axis % 4)
    return _convert_fused("Concat", builder, operator, axis=axis)


BUILTIN_CONVERTERS: dict[str, Callable[[OnnxBuilder, Operator], str]] = {
    "ADD": partial(_convert_fused, "Add"),
    "CONCATENATION": _convert_concatenation,
    "CONV_2D": _convert_convolution,
    "DEPTHWISE_CONV_2D": _convert_convolution,
    "DEPTH_TO_SPACE": _convert_depth_to_space,
    "FULLY_CONNECTED": partial(_convert_fused, "Gemm", transB=1),
    "LOGISTIC": _convert_logistic,
    "MAX_POOL_2D": _convert_max_pool,
    "MEAN": _convert_spatial_mean,
    "MUL": partial(_convert_fused, "Mul"),
    "PAD": _convert_pad,
    "PRELU": _convert_prelu,
    "RESHAPE": _convert_reshape,
    "RESIZE_BILINEAR": _convert_resize,
}
