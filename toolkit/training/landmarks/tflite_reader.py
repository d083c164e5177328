"""Reads a TFLite flatbuffer into operators and NumPy constants."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from flatbuffers import flexbuffers
from scipy.sparse import csr_array

_DTYPES = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.FLOAT16: "<f2", tflite.TensorType.INT32: "<i4"}
_OPTION_CLASS_NAMES = {code: name for name, code in vars(tflite.BuiltinOptions).items() if name.endswith("Options")}
_INDEX_VECTOR_CLASSES = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


@dataclass(frozen=True)
class Operator:
    """One TFLite operator. `inputs` and `output` are tensor indices."""

    kind: str
    inputs: list[int]
    output: int
    options: Any  # the schema's options table, a dict for a custom operator, or None


@dataclass(frozen=True)
class TfliteGraph:
    """A graph with one NHWC image input. `names` and `shapes` are indexed by tensor."""

    input: int
    names: list[str]
    shapes: list[list[int]]
    constants: dict[int, np.ndarray]  # dense, in the stored precision
    operators: list[Operator]  # in execution order

    def select_operators(self, outputs: list[int]) -> list[Operator]:
        """Return the operators on which the tensors `outputs` depend, in execution order."""
        required = set(outputs)
        for operator in reversed(self.operators):
            if operator.output in required:
                required.update(operator.inputs)
        return [operator for operator in self.operators if operator.output in required]


def read_tflite(content: bytes) -> TfliteGraph:
    """Parse a model, and fold its DENSIFY and DEQUANTIZE operators into the constants."""
    model = tflite.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    tensors = [graph.Tensors(index) for index in range(graph.TensorsLength())]
    shapes = [[tensor.Shape(axis) for axis in range(tensor.ShapeLength())] for tensor in tensors]
    constants = {}
    for index, tensor in enumerate(tensors):
        buffer = model.Buffers(tensor.Buffer())
        if buffer.DataLength():
            values = buffer.DataAsNumpy().view(_DTYPES[tensor.Type()])
            if sparsity := tensor.Sparsity():
                values = _densify_rows(values, sparsity, shapes[index])
            constants[index] = values.reshape(shapes[index])
    operators = []
    for index in range(graph.OperatorsLength()):
        operator = _read_operator(model, graph.Operators(index))
        if operator.kind in ("DENSIFY", "DEQUANTIZE"):
            constants[operator.output] = constants[operator.inputs[0]]
        else:
            operators.append(operator)
    return TfliteGraph(graph.Inputs(0), [tensor.Name().decode() for tensor in tensors], shapes, constants, operators)


def _read_operator(model: tflite.Model, table: tflite.Operator) -> Operator:
    code = model.OperatorCodes(table.OpcodeIndex())
    options = None
    if table.CustomOptionsLength():
        options = flexbuffers.Loads(table.CustomOptionsAsNumpy().tobytes())
    elif table.BuiltinOptionsType():
        options = _cast_union(table.BuiltinOptions(), getattr(tflite, _OPTION_CLASS_NAMES[table.BuiltinOptionsType()]))
    kind = code.CustomCode().decode() if code.CustomCode() else tflite.opcode2name(code.BuiltinCode())
    return Operator(kind, table.InputsAsNumpy().tolist(), table.Outputs(0), options)


def _densify_rows(values: np.ndarray, sparsity: tflite.SparsityParameters, shape: list[int]) -> np.ndarray:
    """Expand a tensor whose last axis is in CSR form and whose other axes are dense."""
    axis = sparsity.DimMetadata(len(shape) - 1)
    row_starts = _cast_union(axis.ArraySegments(), _INDEX_VECTOR_CLASSES[axis.ArraySegmentsType()]).ValuesAsNumpy()
    columns = _cast_union(axis.ArrayIndices(), _INDEX_VECTOR_CLASSES[axis.ArrayIndicesType()]).ValuesAsNumpy()
    matrix = csr_array((values.astype(np.float32), columns, row_starts), shape=(len(row_starts) - 1, shape[-1]))
    return matrix.toarray().astype(values.dtype)  # SciPy has no float16; the round trip is exact


def _cast_union(union: Any, table_class: type) -> Any:
    table = table_class()
    table.Init(union.Bytes, union.Pos)
    return table
