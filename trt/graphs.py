"""Edits an exported graph, and saves it with its weights."""

import io
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

WEIGHTS_FILE = "weights.bin"
CONTRIB_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators
_ALIGNMENT_BYTES = 4096  # lets a runtime memory-map the weights
_MAX_INLINE_BYTES = 1024


class GraphEditor:
    """Replaces nodes in a copy of a graph."""

    def __init__(self, model: onnx.ModelProto, weights: Mapping[str, np.ndarray]) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        graph = self.model.graph
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer} | dict(weights)
        for index, value in reversed(list(enumerate(graph.input))):
            if value.name in weights:
                del graph.input[index]
        graph.ClearField("initializer")
        self.producers = {node.output[0]: node for node in model.graph.node}  # of the unedited graph
        self._nodes: list[onnx.NodeProto] = []
        self._name_count = 0

    def add_node(self, operator: str, *inputs: str | np.ndarray | np.generic | list[int], **attributes: Any) -> str:
        """Append a node, and return its output's name. An input that is not a name becomes a constant."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else self._create_name())
            if not isinstance(value, str):
                self.constants[names[-1]] = np.asarray(value, np.int64 if isinstance(value, list) else None)
        output = self._create_name()
        node = helper.make_node(operator, names, [output], name=output, **attributes)
        if node.domain and all(opset.domain != node.domain for opset in self.model.opset_import):
            self.model.opset_import.add(domain=node.domain, version=1)
        self._nodes.append(node)
        return output

    def replace_nodes(self, operator: str, rewrite: Callable[["GraphEditor", onnx.NodeProto], object]) -> None:
        """Replace each `operator` node by the nodes that `rewrite` adds, if any. The last one produces its output."""
        self._nodes = []
        for node in self.model.graph.node:
            node_count = len(self._nodes)
            if node.op_type == operator:
                rewrite(self, node)
            if len(self._nodes) == node_count:
                self._nodes.append(node)
            else:
                self._nodes[-1].output[0] = node.output[0]
        self.model.graph.ClearField("node")
        self.model.graph.node.extend(self._nodes)

    def save(self, path: Path) -> Path:
        """Save the graph. Weights go to `WEIGHTS_FILE` beside `path`, since a protobuf is limited to 2 GB."""
        large_names = {name for name, array in self.constants.items() if array.nbytes > _MAX_INLINE_BYTES}
        with path.with_name(WEIGHTS_FILE).open("wb") as file:
            path.write_bytes(self._serialise_graph(large_names, file))
        return path

    def save_without_weights(self, path: Path, weight_names: Collection[str]) -> None:
        """Save the graph with `weight_names` as external data that has no file, for a session's options to supply."""
        path.write_bytes(self._serialise_graph(weight_names, io.BytesIO()))

    def _serialise_graph(self, external_names: Collection[str], weights_file: BinaryIO) -> bytes:
        """Dead nodes and unused constants are omitted."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        used_names = {output.name for output in model.graph.output}
        for index, node in reversed(list(enumerate(model.graph.node))):
            if used_names.intersection(node.output):
                used_names.update(node.input)
            else:
                del model.graph.node[index]
        for name, array in self.constants.items():
            if name in used_names and name not in external_names:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
            elif name in used_names:
                weights_file.write(bytes(-weights_file.tell() % _ALIGNMENT_BYTES))
                tensor = model.graph.initializer.add(name=name, dims=array.shape)
                tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
                tensor.data_location = tensor.EXTERNAL
                location = {"location": WEIGHTS_FILE, "offset": weights_file.tell(), "length": array.nbytes}
                for key, value in location.items():
                    tensor.external_data.add(key=key, value=str(value))
                weights_file.write(np.ascontiguousarray(array).data)
        return model.SerializeToString()

    def _create_name(self) -> str:
        self._name_count += 1
        return f"edit{self._name_count}"


def get_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
