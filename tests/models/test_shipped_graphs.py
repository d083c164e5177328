import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from tests.models.small_models import save_random_checkpoint
from toolkit.bench.synthetic_input import make_sampling_loop
from toolkit.cli import main
from toolkit.errors import ToolkitError
from toolkit.models.config import COMPACT, PAPER, SamplingConfig
from toolkit.models.files import find_model
from toolkit.models.loading import check_model, load_model
from toolkit.models.shipped_graphs import GRAPH_DIRECTORY, get_graph_name
from trt.metrics import compute_snr_db

STALE_GRAPHS = "the networks have changed: run `toolkit compile --graphs toolkit/models/graphs --overwrite`"


def test_numpy_sampler_on_shipped_graphs_matches_torch(tmp_path):
    names = {get_graph_name(COMPACT, name) for name in ("unet", "generator")}
    assert {path.name for path in GRAPH_DIRECTORY.glob("*.onnx")} == names, STALE_GRAPHS
    save_random_checkpoint(COMPACT, tmp_path)
    models = [load_model(tmp_path, backend, "cpu") for backend in ("auto", "torch")]
    assert [model.backend for model in models] == ["onnxruntime float32", "torch"]
    for actual, expected in zip(*(make_sampling_loop(model, 5000)() for model in models), strict=True):
        assert actual.dtype == np.float32
        assert expected.square().mean().sqrt() > 0.01
        assert compute_snr_db(torch.from_numpy(actual), expected) > 70, STALE_GRAPHS


def test_standard_build_needs_no_extra_and_writes_no_cache_or_telemetry(tmp_path):
    code = (
        "import sys; from toolkit import BuildOptions, build_avatar; from toolkit.example import EXAMPLE_PHOTO;"
        "options = BuildOptions(quality='standard', splats=10_000, motion=());"
        "print(build_avatar(EXAMPLE_PHOTO, options).report['backend'],"
        "*{'torch', 'diffusers', 'onnx', 'array_api_compat'} & {*sys.modules})"
    )
    environment = os.environ | {"HOME": str(tmp_path), "TOOLKIT_ENGINE_CACHE": str(tmp_path / "engines")}
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI"):
        environment.pop(name, None)
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=environment) == "onnxruntime float32\n"
    assert not [*tmp_path.rglob("*onnxruntime*"), *tmp_path.glob("engines")]


def test_torch_backend_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    assert check_model("compact", "auto", "cpu") == find_model("compact")
    with pytest.raises(ToolkitError, match=r"--backend torch on cpu needs diffusers: .*\[standard\]"):
        check_model("compact", "torch", "cpu")


@pytest.mark.parametrize("fault", ["missing", "unused", "shape", "truncated"])
def test_invalid_weights_are_reported(tmp_path, fault):
    path = shutil.copytree(find_model("compact"), tmp_path / "model") / "generator.safetensors"
    weights = load_file(path)
    bias = weights.pop("conv.bias")
    replacements = {"unused": {"conv.bias": bias, "stray": bias}, "shape": {"conv.bias": bias[1:]}}
    save_file(weights | replacements.get(fault, {}), path)
    if fault == "truncated":
        path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ToolkitError, match=r"(cannot read the weights|the tensors in) .*generator\.safetensors"):
        load_model(path.parent, "auto", "cpu")


def test_compile_has_nothing_to_build_for_shipped_graphs(capsys):
    assert main(["compile", "--device", "cpu"]) == 0
    assert "without compiling" in capsys.readouterr().err


def test_compile_keeps_foreign_graph_file(tmp_path, capsys):
    (path := tmp_path / get_graph_name(COMPACT, "generator")).write_text("edited")
    assert main(["compile", "--graphs", str(tmp_path)]) == 1
    assert path.name in capsys.readouterr().err
    assert path.read_text() == "edited"


def test_graph_name_depends_only_on_architecture():
    tuned = replace(COMPACT, sampling=SamplingConfig(steps=9), trained_steps={"unet": 5, "generator": 5})
    assert get_graph_name(tuned, "unet") == get_graph_name(COMPACT, "unet") != get_graph_name(PAPER, "unet")
