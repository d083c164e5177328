"""Accumulates the ONNX graph that corresponds to a TFLite graph."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from toolkit.training.landmarks.tflite_reader import TfliteGraph
from trt.file_engines import BATCH_AXIS

INPUT_NAME = "image"
NHWC_TO_NCHW = [0, 3, 1, 2]
NCHW_TO_NHWC = [0, 2, 3, 1]
_OPSET = helper.make_opsetid("", 17)
_IR_VERSION = 9


class OnnxBuilder:
    """Every `add_*` method returns the name of the ONNX value that it created.

    TFLite stores rank-4 tensors as NHWC, and ONNX convolves NCHW. `values` holds them as NCHW throughout.
    TFLite's graphs take one image. Here the first axis of every value that depends on the image is a batch of any size.
    """

    def __init__(self, source: TfliteGraph) -> None:
        self.source = source
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[TensorProto] = []
        self.values = {source.input: self.add_node("Transpose", INPUT_NAME, perm=NHWC_TO_NCHW)}

    def add_node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def add_constant(self, array: np.ndarray) -> str:
        """A float16 `array` is stored as such and cast to float32, which ONNX Runtime does once, on loading."""
        name = f"c{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(array, name))
        return self.add_node("Cast", name, to=TensorProto.FLOAT) if array.dtype == np.float16 else name

    def add_integers(self, values: ArrayLike) -> str:
        return self.add_constant(np.array(values, np.int64))

    def add_floats(self, values: ArrayLike) -> str:
        return self.add_constant(np.array(values, np.float32))

    def add_reshape(self, value: str, shape: list[int]) -> str:
        """`shape` is that of one item of the batch."""
        return self.add_node("Reshape", value, self.add_integers([-1, *shape]))

    def add_gather(self, value: str, indices: ArrayLike, axis: int) -> str:
        return self.add_node("Gather", value, self.add_integers(indices), axis=axis)

    def get_tensor(self, tensor: int) -> str:
        """Return the value of the TFLite tensor with index `tensor`; NCHW if its rank is 4."""
        return self.values[tensor] if tensor in self.values else self.add_constant(self.source.constants[tensor])

    def get_nhwc_tensor(self, tensor: int) -> str:
        """Return the value of the TFLite tensor with index `tensor`, in TFLite's own axis order."""
        value = self.get_tensor(tensor)
        return self.add_node("Transpose", value, perm=NCHW_TO_NHWC) if len(self.source.shapes[tensor]) == 4 else value

    def build_model(self, name: str, outputs: dict[str, tuple[str, list[int]]]) -> onnx.ModelProto:
        """Return the checked model. `outputs` maps each output's name to its value and the shape of one item."""
        output_infos = []
        for output_name, (value, shape) in outputs.items():
            self._nodes.append(helper.make_node("Reshape", [value, self.add_integers([-1, *shape])], [output_name]))
            output_infos.append(helper.make_tensor_value_info(output_name, TensorProto.FLOAT, [BATCH_AXIS, *shape]))
        image_shape: list[str | int] = [BATCH_AXIS, *self.source.shapes[self.source.input][1:]]
        image = helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, image_shape)
        graph = helper.make_graph(self._nodes, name, [image], output_infos, self._initializers)
        model = helper.make_model(graph, opset_imports=[_OPSET], ir_version=_IR_VERSION)
        onnx.checker.check_model(model, full_check=True)
        return model
