"""Exports a module as an ONNX graph whose weights keep their names."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from trt.graphs import GraphEditor
from trt.source import OUTPUT_NAME, PrecisionWrapper, Source, get_input_names, tile_inputs

OPSET = 21  # the first with a GroupNormalization that matches torch's


def get_weights(module: nn.Module) -> dict[str, np.ndarray]:
    """Return the parameters and buffers, keyed by their input names in the graph."""
    tensors = (*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False))
    return {name: tensor.detach().numpy() for name, tensor in tensors}


def build_graph(source: Source, precision: str) -> GraphEditor:
    """Export the graph, and bind the weights as constants."""
    return GraphEditor(export_graph(source, precision), get_weights(PrecisionWrapper(source.module(), precision)))


def export_graph(source: Source, precision: str = "float32") -> onnx.ModelProto:
    """Return a graph whose inputs are `input0`, `input1` and so on, followed by the weights."""
    from onnxscript import optimizer

    module = PrecisionWrapper(source.module(), precision)
    # The tracer specialises an axis of size 1, so every dynamic axis is traced at size 2 or more.
    inputs = tile_inputs(source.samples()[0], [[max(axis.usual, 2) for axis in axes] for axes in source.axes])
    dynamic_shapes = tuple(dict.fromkeys(range(len(axes)), torch.export.Dim.AUTO) for axes in source.axes)
    with _suppress_exporter_warnings(), torch.no_grad():
        program = torch.onnx.export(
            module,
            inputs,
            input_names=get_input_names(inputs),
            output_names=[OUTPUT_NAME],
            dynamic_shapes=(dynamic_shapes,),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,  # it would fold the weights into unnamed constants
            verbose=False,
        )
        assert program is not None
        graph = program.model.graph
        for name in sorted(get_weights(module).keys() & graph.initializers.keys()):
            weight = graph.initializers.pop(name)
            weight.const_value = None
            graph.inputs.append(weight)
        optimizer.optimize(program.model)
    return _strip_metadata(program.model_proto)


def _strip_metadata(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter's metadata is most of the file, and contains local paths."""
    graph = model.graph
    messages: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for message in messages:
        message.ClearField("metadata_props")
        message.ClearField("doc_string")
    graph.ClearField("value_info")
    return model


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
