"""Rules for `GraphEditor.replace_nodes` that adapt a graph to a runtime's kernels."""

import numpy as np
import onnx

from trt.graphs import CONTRIB_DOMAIN, GraphEditor, get_attributes

_DEFAULT_EPSILON = 1e-5  # of ONNX's normalisation operators


def rewrite_group_norm(editor: GraphEditor, node: onnx.NodeProto) -> None:
    """Express GroupNormalization by InstanceNormalization, for which every runtime has a fast kernel."""
    add = editor.add_node
    maps, scale, bias = node.input
    attributes = get_attributes(node)
    epsilon = attributes.get("epsilon", _DEFAULT_EPSILON)
    ones = np.ones(attributes["num_groups"], editor.constants[scale].dtype)
    normalised = add("InstanceNormalization", add("Reshape", maps, [0, len(ones), -1]), ones, 0 * ones, epsilon=epsilon)
    scaled = add("Mul", add("Reshape", normalised, [0, len(editor.constants[scale]), -1]), add("Unsqueeze", scale, [1]))
    add("Reshape", add("Add", scaled, add("Unsqueeze", bias, [1])), add("Shape", maps))


def upcast_normalisation(editor: GraphEditor, node: onnx.NodeProto) -> None:
    """Compute a float16 normalisation in float32, since its sum of squares can overflow.

    TensorRT 11 computes each layer in its inputs' type, and has no other way to set the precision.
    """
    weights = [editor.constants.get(name) for name in node.input[1:]]
    float32_weights = [each.astype(np.float32) for each in weights if each is not None and each.dtype == np.float16]
    if len(float32_weights) == len(weights):
        maps = editor.add_node("Cast", node.input[0], to=onnx.TensorProto.FLOAT)
        maps = editor.add_node(node.op_type, maps, *float32_weights, **get_attributes(node))
        editor.add_node("Cast", maps, to=onnx.TensorProto.FLOAT16)


def fuse_attention(editor: GraphEditor, node: onnx.NodeProto) -> None:
    """Replace the MatMul in softmax(Q K^T) V by ONNX Runtime's MultiHeadAttention, which stores no score matrix.

    Heads are folded into the batch axis, so the rule needs no shapes.
    """
    softmax = editor.producers.get(node.input[0])
    if softmax is None or softmax.op_type != "Softmax" or get_attributes(softmax).get("axis", -1) != -1:
        return
    scores = editor.producers.get(softmax.input[0])
    if scores is None or scores.op_type != "MatMul":
        return
    add = editor.add_node
    query, transposed_key, value = (
        add("Reshape", name, add("Concat", [-1], add("Shape", name, start=-2), axis=0))
        for name in (*scores.input, node.input[1])
    )
    key = add("Transpose", transposed_key, perm=[0, 2, 1])
    output = add("MultiHeadAttention", query, key, value, domain=CONTRIB_DOMAIN, num_heads=1, scale=1.0)
    add("Reshape", output, add("Concat", add("Shape", scores.input[0], end=-1), [-1], axis=0))
