"""The TensorRT backend against NVIDIA's real Python bindings, with no GPU."""

import ctypes
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from unittest.mock import Mock, create_autospec

import onnx
import pytest
import torch

from tests.models.shipped_files import assert_batches_match_single_calls, for_each_file
from tests.trt.fake_tensorrt import CheckedObject, create_fake_tensorrt
from tests.trt.toy import create_toy_inputs, create_toy_module, create_toy_source
from toolkit.models.onnx_files import AXIS_RANGES
from toolkit.pipeline.preprocess.mediapipe_models import get_model_file
from trt import BackendError, Cache, MismatchError, Target, cuda, tensorrt_backend
from trt.file_engines import load_file_engine
from trt.metrics import compute_snr_db

FLOAT, HALF = (Target("tensorrt", "cuda", precision) for precision in ("float32", "float16"))
LIBRARIES = ("libnvinfer.so.11", "libnvinfer_plugin.so.11", "libnvonnxparser.so.11")
SYMBOLS = (
    *("createInferBuilder_INTERNAL", "createInferRefitter_INTERNAL", "createInferRuntime_INTERNAL"),
    *("createNvOnnxParser_INTERNAL", "createNvOnnxParserRefitter_INTERNAL", "getBuilderPluginRegistry"),
    *("getNvOnnxParserVersion", "getPluginRegistry", "initLibNvInferPlugins"),
)


@pytest.fixture(scope="session")
def bindings(tmp_path_factory):
    """Empty libraries of the right names let the 1 MB of bindings load without the gigabytes that they link."""
    if importlib.util.find_spec("tensorrt_libs") is None:
        if sys.platform != "linux" or not shutil.which("cc") or not importlib.util.find_spec("tensorrt_bindings"):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Linux, cc and tensorrt-cu13-bindings")
        directory = tmp_path_factory.mktemp("libraries")
        code = "".join(f"void *{n}() {{ return 0; }}" for n in SYMBOLS)
        for name in LIBRARIES:
            command = ["cc", "-shared", "-x", "c", "-", f"-Wl,-soname,{name}", "-o", directory / name]
            subprocess.run(command, input=code, text=True, check=True)
            ctypes.CDLL(str(directory / name))
    return importlib.import_module("tensorrt_bindings")


@pytest.fixture
def tensorrt(bindings, mock_streams, tmp_path, monkeypatch):
    module = create_fake_tensorrt(bindings, tmp_path / "parsed")
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    monkeypatch.setattr(tensorrt_backend, "_scratch", torch.empty(0))
    tensorrt_backend._get_runtime.cache_clear()
    yield module
    tensorrt_backend._get_runtime.cache_clear()


def build_and_load(source, target, directory):
    tensorrt_backend.build_network(source, target, directory, Cache(directory))
    return tensorrt_backend.load_network(source, target, directory)


def test_fake_rejects_calls_that_bindings_lack(bindings):
    context = CheckedObject(
        bindings, "IExecutionContext", execute_async_v2=print, set_tensor_address=lambda *_, **__: True
    )
    assert context.set_tensor_address("input", memory=8)
    with pytest.raises(AttributeError):
        context.execute_async_v2()
    for arguments, keywords in ((["input"], {}), ([0, 8], {}), (["input"], {"address": 8})):
        with pytest.raises(AssertionError, match="no overload"):
            context.set_tensor_address(*arguments, **keywords)


def test_float16_engine_normalises_in_float32_and_matches_torch(tensorrt, tmp_path):
    assert tensorrt_backend.get_unavailable_reason(HALF) is None
    engine = build_and_load(create_toy_source(), HALF, tmp_path)
    graph = onnx.load(tensorrt.log.graph).graph
    assert onnx.TensorProto.FLOAT16 in {each.data_type for each in graph.initializer if len(each.dims) == 4}
    types = {each.name: each.data_type for each in graph.initializer}
    normalisations = [node for node in graph.node if node.op_type.endswith("Normalization")]
    assert [types[node.input[1]] for node in normalisations] == [onnx.TensorProto.FLOAT] * 3
    assert tensorrt.log.shapes["input0"] == ((1, 2, 8, 12, 10), (2, 3, 8, 12, 10), (3, 5, 8, 12, 10))
    for case in (create_toy_inputs(1, 2), create_toy_inputs(3, 5)):
        assert 50 < compute_snr_db(engine(*case), create_toy_module()(*case)) < 100
    with pytest.raises(BackendError, match=r"could not set the shape \[1, 6, 8, 12, 10\]"):
        engine(*create_toy_inputs(1, 6))


def test_second_call_of_shape_is_captured_and_later_calls_replay(tensorrt, source, tmp_path, monkeypatch):
    graphs = []
    signature = create_autospec(torch.cuda.graph)

    @contextmanager
    def capture_graph(graph, *arguments, **keywords):
        signature(graph, *arguments, **keywords)
        graphs.append(graph)
        yield
        (plan,) = (plan for plan in engine._plans.values() if plan.graph is None and plan.output is not None)
        plan.output.fill_(torch.nan)  # a capture computes nothing
        graph.replay.side_effect = plan.launch

    graph_class = torch.cuda.CUDAGraph
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: create_autospec(graph_class, instance=True))
    monkeypatch.setattr(torch.cuda, "graph", capture_graph)
    engine = build_and_load(source, FLOAT, tmp_path)
    cases = [create_toy_inputs(2, 3 + seed % 2, seed) for seed in range(7)]
    for case, result in [(case, engine(*case)) for case in cases]:  # no result may be overwritten by a later call
        assert compute_snr_db(result, create_toy_module()(*case)) > 100
    assert [graph.replay.call_count for graph in graphs] == [3, 2] and tensorrt.log.contexts == 2
    # Seven calls, the build and the load.
    assert cuda.get_side_stream().wait_stream.call_count == torch.cuda.current_stream().wait_stream.call_count == 9


def test_capturing_thread_runs_eagerly_first(mock_streams, monkeypatch):
    events = []

    @contextmanager
    def capture_graph(*arguments, **keywords):
        events.append("capture")
        yield

    def launch_network():
        events.append(threading.current_thread())
        return torch.zeros(1)

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Mock)
    monkeypatch.setattr(torch.cuda, "graph", capture_graph)
    runner = cuda.CudaGraphRunner(lambda buffers: launch_network)
    runner(torch.zeros(1))
    thread = threading.Thread(target=runner, args=[torch.zeros(1)])
    thread.start()
    thread.join()
    assert events == [threading.current_thread(), thread, "capture", thread]


def test_timing_cache_is_reused_unless_rejected(tensorrt, source, tmp_path):
    for _ in range(2):
        build_and_load(source, FLOAT, tmp_path)
    next(tmp_path.glob("tensorrt-timings-*")).write_bytes(b"damaged")
    build_and_load(source, FLOAT, tmp_path)
    assert tensorrt.log.timings == [b"", b"timed", b"damaged", b""]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("parse_from_file", "parser rejected the graph: node 3 is unsupported"),
        ("build_serialized_network", "could not build an engine"),
        ("deserialize_cuda_engine", "could not load the engine"),
        ("set_tensor_address", "could not bind input0"),
        ("execute_async_v3", "could not run the engine"),
    ],
)
def test_failure_status_is_raised(tensorrt, source, tmp_path, method, message):
    tensorrt.failing.add(method)
    with pytest.raises(BackendError, match=message):
        build_and_load(source, FLOAT, tmp_path)(*create_toy_inputs())


def test_old_version_is_reported(tensorrt):
    tensorrt.__version__ = "10.16.0"
    assert tensorrt_backend.get_unavailable_reason(HALF) == "tensorrt 10.16.0 is older than 11"


@pytest.fixture
def load_file(tensorrt, cache, monkeypatch):
    monkeypatch.setattr(cuda, "get_unavailable_reason", lambda: None)
    cuda.get_side_stream().device = torch.device("cpu")
    return lambda path: load_file_engine(path, "tensorrt", "cuda", AXIS_RANGES, cache)


@for_each_file
def test_shipped_file_parses_and_runs_batches_in_one_context(tensorrt, load_file, path):
    engine = load_file(path)
    assert tensorrt.log.cleared_flags == [tensorrt.BuilderFlag.TF32]
    assert onnx.TensorProto.INT8 not in {each.data_type for each in onnx.load(tensorrt.log.graph).graph.initializer}
    context_count = tensorrt.log.contexts
    assert_batches_match_single_calls(engine, path, 1e-4, batch_sizes=(2, 1))
    assert tensorrt.log.contexts == context_count


def test_inaccurate_file_engine_is_rejected_without_a_second_build(tensorrt, load_file, monkeypatch):
    monkeypatch.setattr("trt.tensorrt_files.compute_snr_db", lambda actual, expected: 20.0)
    for _ in range(2):
        with pytest.raises(MismatchError, match="face_detector has an SNR of 20 dB; expected 55 dB"):
            load_file(get_model_file("face_detector"))
    assert len(tensorrt.log.timings) == 1
