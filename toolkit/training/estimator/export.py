"""Writes the estimator's backbone and decoder as ONNX files."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from toolkit.pipeline.preprocess.estimator import PATCH_SIZE
from toolkit.training.estimator.backbone import FEATURE_WIDTH, Backbone
from toolkit.training.estimator.decoder import Decoder, Prediction
from trt.file_engines import BATCH_AXIS, PADDED_AXIS

_EXAMPLE_SHAPE = (2, 300)  # people and patches
_INT8_LIMIT = 127


def export_backbone(backbone: Backbone, path: Path) -> None:
    """Write `backbone` with 8-bit matrices, which are widened as it loads: int8 products are no faster with AVX2."""
    model = _convert_module(backbone, _create_patch_inputs(), ["features"])
    _quantise_matrices(model.graph)
    onnx.save(model, path)


def export_decoder(decoder: Decoder, path: Path) -> None:
    inputs = {"features": torch.zeros(*_EXAMPLE_SHAPE, FEATURE_WIDTH), **_create_patch_inputs()}
    onnx.save(_convert_module(decoder, inputs, list(Prediction._fields)), path)


def _create_patch_inputs() -> dict[str, Tensor]:
    return {
        "patches": torch.zeros(*_EXAMPLE_SHAPE, 3, PATCH_SIZE, PATCH_SIZE),
        "patch_indices": torch.zeros(_EXAMPLE_SHAPE, dtype=torch.int64),
        "is_valid": torch.ones(_EXAMPLE_SHAPE, dtype=torch.bool),
    }


def _convert_module(module: nn.Module, inputs: dict[str, Tensor], output_names: list[str]) -> onnx.ModelProto:
    program = torch.onnx.export(
        module.cpu().eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=output_names,
        dynamic_shapes=[{0: BATCH_AXIS, 1: PADDED_AXIS}] * len(inputs),
        opset_version=20,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the exporting machine
    return model


def _quantise_matrices(graph: onnx.GraphProto) -> None:
    """Store each matrix as int8 with a scale for each column, behind a Cast and a Mul that ONNX Runtime folds."""
    for tensor in [each for each in graph.initializer if len(each.dims) == 2 and min(each.dims) > 1]:
        name = tensor.name
        matrix = numpy_helper.to_array(tensor)
        scales = abs(matrix).max(axis=0).clip(1e-12) / np.float32(_INT8_LIMIT)
        tensor.CopyFrom(numpy_helper.from_array(np.round(matrix / scales).astype(np.int8), f"{name}_int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}_scales"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}_steps", f"{name}_scales"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [tensor.name], [f"{name}_steps"], to=onnx.TensorProto.FLOAT))
