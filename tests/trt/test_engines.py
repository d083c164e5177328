from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import onnx
import onnxruntime
import pytest
import torch

from tests.trt.toy import create_toy_inputs, create_toy_module, create_toy_source
from trt import Axis, BackendError, MismatchError, Target, find_validation_result, load_engine, onnx_backend
from trt.metrics import compute_snr_db, measure_seconds
from trt.source import tile_inputs

FLOAT32, INT8 = (Target("onnxruntime", "cpu", precision) for precision in ("float32", "int8"))
TORCH = Target("torch", "cpu", "float32")


def list_operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize(("target", "min_snr_db"), [(FLOAT32, 100), (INT8, 28), (TORCH, 100)])
def test_engine_matches_module(source, cache, target, min_snr_db):
    engine = load_engine(source, target, cache)
    for shape in ((1, 2), (3, 5), (7, 4)):  # the last exceeds the maximum batch size
        views, steps = create_toy_inputs(*shape, seed=50)
        strided = views.transpose(3, 4).contiguous().transpose(3, 4)
        assert compute_snr_db(engine(strided, steps), create_toy_module()(views, steps)) > min_snr_db


def test_int8_graph_has_quantised_convolutions(source, cache):
    load_engine(source, INT8, cache)
    operators = list_operators(*cache.directory.glob("toy-onnxruntime-int8-*/model.onnx"))
    assert operators.count("QuantizeLinear") >= operators.count("Conv") == 3


def test_cached_engine_needs_no_module_and_is_thread_safe(source, cache):
    assert find_validation_result(source, INT8, cache) is None
    built = load_engine(source, INT8, cache)
    engine = load_engine(replace(source, module=pytest.fail, samples=pytest.fail), INT8, cache)
    assert engine.validation == built.validation == find_validation_result(source, INT8, cache)
    cases = [create_toy_inputs(1 + seed % 3, seed=seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for case, result in zip(cases, pool.map(lambda case: engine(*case), cases), strict=True):
            assert torch.equal(result, built(*case))


def test_cache_key_includes_weights_axes_precision_and_version(source, cache, monkeypatch):
    load_engine(source, FLOAT32, cache)
    others = create_toy_source(1), replace(source, axes=((Axis(1, 1, 9),),))
    assert [find_validation_result(other, FLOAT32, cache) for other in others] == [None] * 2
    assert find_validation_result(source, INT8, cache) is None
    assert find_validation_result(source, FLOAT32, cache)
    monkeypatch.setattr(onnx_backend, "get_version", lambda: "another")
    assert find_validation_result(source, FLOAT32, cache) is None


def test_engine_is_validated_and_timed_at_optimal_sizes(source, cache):
    shapes = []
    source.module().register_forward_hook(lambda module, inputs, output: shapes.append(tuple(inputs[0].shape[:2])))
    load_engine(replace(source, samples=lambda: [tile_inputs(create_toy_inputs(), [(1, 5), (1,)])]), TORCH, cache)
    assert shapes[:4] == [(2, 3), (2, 3), (1, 2), (1, 2)]
    assert set(shapes[4:]) == {(2, 3)}


@pytest.mark.parametrize("target", [FLOAT32, INT8])
def test_mismatching_engine_is_rejected_and_not_rebuilt(source, cache, target):
    source.module().register_forward_hook(lambda module, inputs, output: 1.01 * output)  # not in the graph
    with pytest.raises(MismatchError, match="float32 toy has an SNR of 40 dB against torch; expected 55 dB"):
        load_engine(source, target, cache)
    with pytest.raises(MismatchError):
        load_engine(replace(source, module=pytest.fail), target, cache)
    assert not list(cache.directory.glob("*/model.onnx"))


def test_snr_is_negative_for_non_finite_values_or_wrong_shape():
    ones = torch.ones(3)
    assert compute_snr_db(1.1 * ones, ones) == pytest.approx(20, abs=1e-4)
    assert max(compute_snr_db(actual, ones) for actual in (ones / 0, 0 * ones / 0, ones[:1])) < 0


def test_timing_synchronises_only_callers_stream(mock_streams, monkeypatch):
    monkeypatch.setattr(torch.cuda, "synchronize", pytest.fail)
    measure_seconds(lambda: None, "cuda")
    assert torch.cuda.current_stream().synchronize.call_count == 2


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (Target("tensorrt", "cpu", "float32"), "needs an NVIDIA GPU"),
        (Target("torch", "cpu", "int8"), "no int8 on cpu"),
        (Target("onnx", "cpu", "float32"), "the backends are"),
    ],
)
def test_unavailable_target_reports_cause(cache, target, cause):
    with pytest.raises(BackendError, match=cause):
        load_engine(create_toy_source(), target, cache)


def test_wrong_shape_is_reported_in_one_line(source, cache):
    engine = load_engine(source, FLOAT32, cache)
    with pytest.raises(BackendError, match=r"\Athe onnxruntime backend failed on the toy: .*Expected: 8.*\Z"):
        engine(torch.zeros(1, 3, 7, 12, 10), torch.zeros(1, dtype=torch.int64))


def test_cuda_graph_has_fused_attention_and_runs_with_io_binding(source, cache, mock_streams, tmp_path):
    """The CUDA path's graph and calls, on the CPU provider."""
    onnx_backend.build_network(source, replace(FLOAT32, device="cuda"), tmp_path, cache)
    operators = list_operators(tmp_path / onnx_backend.GRAPH_FILE)
    assert "MultiHeadAttention" in operators
    assert "Softmax" not in operators
    network = onnx_backend._IoBindingRunner(onnx_backend._create_session(tmp_path / onnx_backend.GRAPH_FILE, "cpu"))
    for seed, view_count in enumerate((3, 3, 4)):
        case = create_toy_inputs(2, view_count, seed)
        assert compute_snr_db(network(*case), create_toy_module()(*case)) > 100


@pytest.mark.skipif(torch.cuda.is_available(), reason="the CUDA provider may load here")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_provider_is_preloaded_and_never_falls_back(source, cache, mock_streams, tmp_path, monkeypatch):
    monkeypatch.setattr(onnxruntime, "preload_dlls", Mock(spec=onnxruntime.preload_dlls))
    onnx_backend.build_network(source, FLOAT32, tmp_path, cache)
    with pytest.raises(BackendError, match="could not load it"):
        onnx_backend.load_network(source, replace(FLOAT32, device="cuda"), tmp_path)
    onnxruntime.preload_dlls.assert_called_once()
