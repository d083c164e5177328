"""Random inputs for the shipped ONNX files, and a comparison of any engine's batches with single CPU calls."""

from functools import cache

import numpy as np
import onnx
import pytest

from toolkit.models.onnx_files import AXIS_RANGES, SHIPPED_DIRECTORY, run_onnx_file
from trt.file_engines import PADDED_AXIS

for_each_file = pytest.mark.parametrize("path", sorted(SHIPPED_DIRECTORY.rglob("*.onnx")), ids=lambda path: path.stem)


@cache
def read_input_types(path):
    return {value.name: value.type.tensor_type for value in onnx.load(path).graph.input}


def create_item(path, seed):
    """The token count depends on `seed`. Other dynamic axes have their minimum size."""
    rng = np.random.default_rng(seed)
    sizes = {name: sizes[0] for name, sizes in AXIS_RANGES.items()} | {PADDED_AXIS: 20 + 7 * seed}
    item = {}
    for name, tensor_type in read_input_types(path).items():
        shape = [axis.dim_value or sizes[axis.dim_param] for axis in tensor_type.shape.dim[1:]]
        item[name] = {
            onnx.TensorProto.BOOL: np.ones(shape, bool),
            onnx.TensorProto.INT64: rng.permutation(1000)[: shape[0]],
            onnx.TensorProto.FLOAT: rng.random(shape, np.float32),
        }[tensor_type.elem_type]
    return item


def assert_batches_match_single_calls(engine, path, tolerance, batch_sizes=(3,)):
    """`tolerance` is relative to each output's largest value."""
    for batch_size in batch_sizes:
        items = [create_item(path, seed) for seed in range(batch_size)]
        assert len(set(map(engine.get_batch_key, items))) == 1
        for item, outputs in zip(items, engine.run_batch(items), strict=True):
            for name, expected in run_onnx_file(path, item).items():
                np.testing.assert_allclose(outputs[name], expected, 0, tolerance * abs(expected).max(), strict=True)
