from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest

from exporters.threads import run_concurrently
from tests.models.shipped_files import assert_batches_match_single_calls, create_item, for_each_file
from toolkit.errors import ToolkitError
from toolkit.models import onnx_files
from toolkit.models.onnx_files import AXIS_RANGES, load_onnx_file, run_local_file, run_onnx_file, use_file_runner
from toolkit.pipeline.preprocess import parser
from toolkit.pipeline.preprocess.estimator import GRID_SIZE
from toolkit.pipeline.preprocess.mediapipe_models import get_model_file
from trt import file_engines
from trt.sessions import CPU_PROVIDER, CUDA_PROVIDER, create_session

DETECTOR = get_model_file("face_detector")


@for_each_file
def test_items_of_a_batch_are_independent(path):
    assert_batches_match_single_calls(load_onnx_file(path, "onnxruntime", "cpu"), path, 1e-4)


def test_images_of_different_sizes_do_not_share_a_batch():
    engine = load_onnx_file(parser.WEIGHTS, "onnxruntime", "cpu")
    item = create_item(parser.WEIGHTS, 0)
    assert engine.get_batch_key(item) != engine.get_batch_key({name: np.tile(a, (2, 1)) for name, a in item.items()})


def test_per_shape_runner_reuses_a_session_for_each_power_of_two(monkeypatch):
    engine = load_onnx_file(DETECTOR, "onnxruntime", "cpu")
    monkeypatch.setattr(file_engines, "create_session", Mock(wraps=create_session))
    run = file_engines.create_per_shape_runner(DETECTOR, {CPU_PROVIDER: {}}, engine.padded_names)
    assert_batches_match_single_calls(replace(engine, run=run), DETECTOR, 1e-4, batch_sizes=(1, 3, 4, 1, 5, 7))
    assert file_engines.create_session.call_count == 3


@pytest.mark.parametrize("size", [(900, 3), (3, 900), (700, 700), (2, 2)])
def test_axis_ranges_cover_any_person(size):
    prior = np.zeros((1000, 1000), np.float32)
    prior[50 : 50 + size[0], 50 : 50 + size[1]] = 1
    body = np.column_stack([np.full(33, 51), np.linspace(50, 50 + size[0], 33)])
    roi = parser._compute_roi(prior, body)
    for name, length in (("image_width", roi.width), ("image_height", roi.height)):
        assert AXIS_RANGES[name][0] <= length <= AXIS_RANGES[name][2]
    assert AXIS_RANGES[file_engines.PADDED_AXIS][2] == GRID_SIZE**2


@pytest.mark.parametrize(
    ("backend", "device", "has_gpu_package", "expected"),
    [
        ("torch", "cpu", True, ("onnxruntime", "cpu")),
        ("auto", "cuda", False, ("onnxruntime", "cpu")),
        ("auto", "cuda", True, ("onnxruntime", "cuda")),
        ("tensorrt", "cuda", False, ("tensorrt", "cuda")),
    ],
)
def test_target_follows_the_builds(monkeypatch, backend, device, has_gpu_package, expected):
    monkeypatch.setattr(onnx_files, "has_provider", lambda name: has_gpu_package)
    assert onnx_files.select_file_target(backend, device) == expected


def test_runner_reaches_helper_threads_and_ends_with_its_context():
    item = create_item(DETECTOR, 0)
    with use_file_runner(lambda path, inputs: path):
        assert run_concurrently(*[partial(run_onnx_file, DETECTOR, item)] * 4) == [DETECTOR] * 4
    assert run_onnx_file(DETECTOR, item).keys() == {"regressions", "logits"}


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif(CUDA_PROVIDER in onnxruntime.get_available_providers(), reason="the provider may load")
def test_provider_that_does_not_load_is_reported(monkeypatch):
    monkeypatch.setattr(onnxruntime, "preload_dlls", Mock(spec=onnxruntime.preload_dlls))
    with pytest.raises(ToolkitError, match=f"{CUDA_PROVIDER} but could not load"):
        run_local_file(DETECTOR, create_item(DETECTOR, 0), "onnxruntime", "cuda")
