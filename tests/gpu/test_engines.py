"""Every backend's CUDA path. These tests do not need gsplat."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.models.shipped_files import assert_batches_match_single_calls, for_each_file
from tests.models.small_models import SMALL_PAPER, save_random_checkpoint
from tests.trt.toy import create_toy_inputs, create_toy_module, create_toy_source
from toolkit.models.backends import compile_model
from toolkit.models.config import COMPACT
from toolkit.models.engine_cache import CACHE_VARIABLE, get_engine_cache
from toolkit.models.engine_sources import load_sources
from toolkit.models.files import find_model
from toolkit.models.loading import load_model
from toolkit.models.onnx_files import load_onnx_file
from trt import Target, get_unavailable_reason, load_engine
from trt.metrics import compute_snr_db
from trt.source import tile_inputs


def skip_unavailable(*backends):
    reasons = {name: get_unavailable_reason(Target(name, "cuda", "float16")) for name in backends}
    return [pytest.param(name, marks=pytest.mark.skipif(bool(why), reason=str(why))) for name, why in reasons.items()]


def upload_tensors(tensors):
    return [tensor.cuda() for tensor in tensors]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "engines"))


@pytest.fixture(params=skip_unavailable("torch", "torch.compile", "onnxruntime", "tensorrt"))
def backend(request):
    torch.compiler.reset()  # torch stops compiling after eight variants of one forward
    return request.param


@pytest.fixture
def engine(backend):
    return load_engine(create_toy_source(), Target(backend, "cuda", "float16"), get_engine_cache())


@pytest.mark.parametrize("precision", ["float16", "float32"])
def test_eager_captured_and_replayed_calls_match_cpu(backend, precision):
    engine = load_engine(create_toy_source(), Target(backend, "cuda", precision), get_engine_cache())
    cases = [create_toy_inputs(*shape, seed) for seed, shape in enumerate([(1, 2), (2, 3), (7, 5)] * 4)]
    for case, result in [(case, engine(*upload_tensors(case))) for case in cases]:
        assert result.is_cuda and result.dtype == torch.float32
        assert compute_snr_db(result.cpu(), create_toy_module()(*case)) > 45


def test_misaligned_slice_is_read_correctly(engine):
    views, steps = create_toy_inputs()
    misaligned = torch.zeros(views.numel() + 1, device="cuda")[1:].view_as(views).copy_(views)
    assert compute_snr_db(engine(misaligned, steps.cuda()).cpu(), create_toy_module()(views, steps)) > 45


def test_warm_call_does_not_block_host(engine):
    inputs = upload_tensors(create_toy_inputs())
    for _ in range(3):
        engine(*inputs)
    torch.cuda.synchronize()
    torch.cuda._sleep(10**9)
    engine(*inputs)
    assert not torch.cuda.current_stream().query()


def test_threads_on_separate_streams_get_their_own_results(engine):
    def call_engine(case):
        with torch.cuda.stream(torch.cuda.Stream()):
            views, steps = upload_tensors(case)
            torch.cuda._sleep(10**7)  # the engine must wait for the sum behind this
            return engine(views + 1, steps).cpu()

    cases = [create_toy_inputs(1 + seed % 3, seed=seed) for seed in range(18)]
    module = create_toy_module()
    with ThreadPoolExecutor(2) as pool:
        for (views, steps), result in zip(cases, pool.map(call_engine, cases), strict=True):
            assert compute_snr_db(result, module(views + 1, steps)) > 45


def test_new_thread_captures_shape_that_another_thread_ran_first(engine):
    case = create_toy_inputs(3, 4)
    expected = engine(*upload_tensors(case)).cpu()
    with ThreadPoolExecutor(1) as pool:
        assert compute_snr_db(pool.submit(lambda: engine(*upload_tensors(case)).cpu()).result(), expected) > 45


@pytest.mark.parametrize("preset", ["shipped", "compact", "paper"])
@pytest.mark.parametrize("name", skip_unavailable("torch", "onnxruntime", "tensorrt"))
def test_networks_match_cpu_at_build_shapes(name, preset, tmp_path):
    config = {"compact": COMPACT, "paper": SMALL_PAPER}.get(preset)
    directory = save_random_checkpoint(config, tmp_path / "model") if config else find_model("compact")
    model = load_model(directory, name, "cuda")
    assert (model.backend, model.torch_device) == (f"{name} float16", "cuda")
    for network, source in load_sources(directory, "cuda").items():
        for sizes in [(1, 4), (3, 5), (14, 5)]:
            inputs = tile_inputs(source.samples()[0], [sizes[: len(axes)] for axes in source.axes])
            with torch.no_grad():
                expected = source.module()(*inputs)
            scores = [
                compute_snr_db(getattr(model, network)(*upload_tensors(inputs)).cpu(), expected) for _ in range(3)
            ]
            print(f"{preset} {network} {sizes}: {min(scores):.1f} dB")
            assert min(scores) > 35


@pytest.mark.parametrize("name", skip_unavailable("tensorrt"))
def test_auto_selects_engine_only_after_compile(name):
    directory = find_model("compact")
    assert load_model(directory, "auto", "cuda").backend == "torch float16"
    totals = {}
    for engine in compile_model(directory, "auto", "cuda"):
        totals[engine.target.backend] = totals.get(engine.target.backend, 0) + engine.validation.milliseconds
    assert name in totals
    assert load_model(directory, "auto", "cuda").backend == f"{min(totals, key=totals.get)} float16"


@pytest.mark.parametrize("name", skip_unavailable("onnxruntime", "tensorrt"))
@for_each_file
def test_onnx_files_match_cpu(path, name):
    assert_batches_match_single_calls(load_onnx_file(path, name, "cuda"), path, 1e-3, batch_sizes=(1, 3, 8, 1))
