"""The full-size networks. This takes minutes, and gigabytes of memory and of disk, which it frees."""

import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from diffusers import AutoencoderKL

from tests.models.small_models import SMALL_PAPER, save_random_checkpoint
from tests.trt.operators import assert_tensorrt_compatible
from toolkit.bench.synthetic_input import make_sampling_loop
from toolkit.models.config import COMPACT, PAPER
from toolkit.models.engine_sources import create_sources, load_sources
from toolkit.models.loading import load_model
from toolkit.models.paper import PaperGenerator
from toolkit.models.sample_inputs import create_sample_inputs
from toolkit.models.unet import MultiViewUNet
from toolkit.models.vae import VaeDecoder, VaeEncoder
from trt import Cache, Target, onnx_backend
from trt.engines import MIN_SNR_DB
from trt.export import build_graph
from trt.metrics import compute_snr_db
from trt.rewrites import fuse_attention, rewrite_group_norm

MODULES = {
    "unet": lambda: MultiViewUNet(PAPER),
    "generator": lambda: PaperGenerator(PAPER),
    "encode": lambda: VaeEncoder(AutoencoderKL(**PAPER.vae)),
    "decode": lambda: VaeDecoder(AutoencoderKL(**PAPER.vae)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODULES)
@torch.no_grad()
def test_full_size_graph_suits_tensorrt_and_matches_torch(name):
    torch.manual_seed(0)
    module = MODULES[name]().eval()
    for parameter in module.parameters():
        if not parameter.any():
            parameter.normal_(0, 0.02)
    # The VAE's graph is the same for smaller images, at a quarter of the work.
    config, count = (replace(PAPER, view_size=256), 1) if name in ("encode", "decode") else (PAPER, 2)
    source = create_sources(config, lambda: SimpleNamespace(**{name: module}), "random", "cuda")[name]
    inputs = create_sample_inputs(config, name, count)
    target = Target("onnxruntime", "cpu", "float32")
    expected = module(*inputs)
    with tempfile.TemporaryDirectory() as directory:
        onnx_backend.build_network(source, target, Path(directory), Cache(Path(directory)))
        assert_tensorrt_compatible(Path(directory, onnx_backend.GRAPH_FILE))
        score = compute_snr_db(onnx_backend.load_network(source, target, Path(directory))(*inputs), expected)
    print(f"{name}: {sum(each.numel() for each in module.parameters()):,} parameters, {score:.0f} dB")
    assert score > MIN_SNR_DB[target.device, target.precision]


@pytest.mark.slow
def test_sampling_with_vae_and_guidance_matches_torch(tmp_path):
    directory = save_random_checkpoint(SMALL_PAPER, tmp_path)
    model = load_model(directory, "onnxruntime", "cpu")
    assert model.backend == "onnxruntime float32"
    results = (make_sampling_loop(each, 2000)() for each in (model, load_model(directory, "torch", "cpu")))
    for actual, expected in zip(*results, strict=True):
        assert compute_snr_db(actual, expected) > 50


@pytest.mark.slow
@pytest.mark.parametrize("config", [COMPACT, SMALL_PAPER], ids=["compact", "paper"])
def test_float16_graphs_match_torch(config, tmp_path):
    for source in load_sources(save_random_checkpoint(config, tmp_path / "model"), "cuda").values():
        editor = build_graph(source, "float16")
        editor.replace_nodes("GroupNormalization", rewrite_group_norm)
        assert_tensorrt_compatible(editor.save(tmp_path / onnx_backend.GRAPH_FILE))
        editor.replace_nodes("MatMul", fuse_attention)
        editor.save(tmp_path / onnx_backend.GRAPH_FILE)
        run = onnx_backend.load_network(source, Target("onnxruntime", "cpu", "float16"), tmp_path)
        inputs = source.samples()[0]
        with torch.no_grad():
            assert compute_snr_db(run(*inputs), source.module()(*inputs)) > 40
