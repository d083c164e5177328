"""The operators of TensorRT's parser, from docs/operators.md of onnx/onnx-tensorrt 10.15, which version 11 continues.

Only the rows that networks like ours can produce are here. Add one after finding it in that table.
"""

import onnx

OPSETS = range(9, 25)
SUPPORTED = {
    *("Abs", "Add", "And", "AveragePool", "Cast", "CastLike", "Clip", "Concat", "Constant", "ConstantOfShape", "Conv"),
    *("Cos", "DepthToSpace", "Div", "Equal", "Erf", "Exp", "Expand", "Flatten", "Gather", "GatherND", "Gelu", "Gemm"),
    *("Identity", "InstanceNormalization", "IsNaN", "LayerNormalization", "MatMul", "Max", "Min", "Mod", "Mul", "Neg"),
    *("Pad", "Pow", "Range", "Reciprocal", "Relu", "Reshape", "Resize", "Shape", "Sigmoid", "Sin", "Slice", "Softmax"),
    *("SpaceToDepth", "Split", "Sqrt", "Squeeze", "Sub", "Tanh", "Tile", "Transpose", "Unsqueeze", "Where"),
    *("GlobalAveragePool", "GridSample", "HardSigmoid", "HardSwish", "Less", "Log", "LpNormalization", "MaxPool"),
    *("PRelu", "ReduceMax", "ReduceMean", "ReduceMin", "ScatterElements"),
}
RESIZE_SETTINGS = {
    "mode": {b"nearest", b"linear"},
    "coordinate_transformation_mode": {b"half_pixel", b"pytorch_half_pixel", b"asymmetric", b"align_corners"},
    "keep_aspect_ratio_policy": {b"stretch"},
    "antialias": {0},
}


def assert_tensorrt_compatible(path):
    onnx.checker.check_model(path, full_check=True)  # with types, which a strongly typed network needs to agree
    model = onnx.load(path, load_external_data=False)
    assert all(each.version in OPSETS for each in model.opset_import if each.domain == "")
    assert not model.functions and {node.domain for node in model.graph.node} == {""}
    assert not (unknown := {node.op_type for node in model.graph.node} - SUPPORTED), unknown
    constants = {each.name for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type in ("ReduceMean", "Squeeze", "Unsqueeze"):
            assert constants.issuperset(node.input[1:]), f"{node.name} has axes that are not constant"
        for each in node.attribute if node.op_type == "Resize" else ():
            value = onnx.helper.get_attribute_value(each)
            assert each.name not in RESIZE_SETTINGS or value in RESIZE_SETTINGS[each.name]
