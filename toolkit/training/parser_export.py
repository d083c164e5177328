"""Writes the parser as an ONNX file with half-precision weights."""

import copy
import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch

from toolkit.pipeline.preprocess.parser import OUTPUT_NAMES
from toolkit.pipeline.preprocess.parser_inputs import build_parser_inputs
from toolkit.training.parser_network import FoldedConv, ParserNetwork
from trt.file_engines import BATCH_AXIS


def export_parser(network: ParserNetwork, out: Path) -> None:
    """The file takes a batch of images of any size that is a multiple of 32."""
    network = copy.deepcopy(network).eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, FoldedConv):
                setattr(parent, name, child.as_plain())
    inputs = build_parser_inputs(np.zeros((64, 64, 3), np.uint8), np.zeros((64, 64), np.float32), np.zeros((33, 2)))
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            tuple(torch.from_numpy(planes)[None] for planes in inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(OUTPUT_NAMES),
            dynamic_axes={
                name: {0: BATCH_AXIS, 2: f"{name}_height", 3: f"{name}_width"} for name in (*inputs, *OUTPUT_NAMES)
            },
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4:
            name = tensor.name
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("f2"), f"{name}.half")
            )
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    partial = out.with_name(out.name + ".part")
    partial.write_bytes(model.SerializeToString())
    partial.replace(out)
