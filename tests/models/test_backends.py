"""Backend selection for a checkpoint that the shipped graphs do not cover."""

import shutil
import sys
from dataclasses import replace

import pytest

from tests.models.small_models import SMALL_COMPACT, save_random_checkpoint
from tests.trt.operators import assert_tensorrt_compatible
from toolkit.cli import main
from toolkit.errors import ToolkitError
from toolkit.models import backends
from toolkit.models.engine_cache import CACHE_VARIABLE
from toolkit.models.loading import load_model
from trt import MismatchError, Target, engines, load_engine, onnx_backend


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    generator = replace(SMALL_COMPACT.generator, down_widths=(8,), up_widths=(8,))  # quick to export
    return save_random_checkpoint(replace(SMALL_COMPACT, generator=generator), tmp_path_factory.mktemp("model"))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "engines"))
    return tmp_path / "engines"


def test_auto_selects_fastest_compiled_backend_that_loads(checkpoint, cache_directory, capsys, caplog, monkeypatch):
    assert load_model(checkpoint, "auto", "cpu").backend == "torch"
    assert not cache_directory.exists()

    monkeypatch.setattr(engines, "measure_seconds", lambda call, device: 2 if hasattr(call.func, "module") else 1)
    assert main(["compile", "--model", str(checkpoint), "--device", "cpu"]) == 0
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [[network, backend] for backend in ("onnxruntime", "torch") for network in ("unet", "generator")]
    for path in cache_directory.glob("*/model.onnx"):
        assert_tensorrt_compatible(path)
    assert load_model(checkpoint, "auto", "cpu").backend == "onnxruntime float32"

    monkeypatch.setattr(onnx_backend, "load_network", lambda *_: 1 / 0)
    assert load_model(checkpoint, "auto", "cpu").backend == "torch"
    assert "the onnxruntime backend failed on the unet: division by zero" in caplog.text


def test_network_that_fails_validation_falls_back_to_float32(checkpoint, monkeypatch):
    def reject_float16_generator(source, target, cache):
        if (source.name, target.precision) == ("generator", "float16"):
            raise MismatchError
        return replace(load_engine(source, Target("torch", "cpu", "float32"), cache), target=target)

    monkeypatch.setattr(backends, "load_engine", reject_float16_generator)
    assert load_model(checkpoint, "tensorrt", "cuda").backend == "tensorrt float16 and float32"


def test_named_backend_never_falls_back(checkpoint, cache_directory, monkeypatch, capsys):
    assert main(["compile", "--model", str(checkpoint), "--backend", "tensorrt", "--device", "cpu"]) == 1
    assert "error: the tensorrt backend cannot run: it needs an NVIDIA GPU" in capsys.readouterr().err
    cache_directory.touch()
    with pytest.raises(ToolkitError, match=f"{CACHE_VARIABLE} moves the engine cache"):
        load_model(checkpoint, "onnxruntime", "cpu")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ToolkitError, match="onnxruntime is not installed"):
        load_model(checkpoint, "onnxruntime", "cpu")
    assert load_model(checkpoint, "auto", "cpu").backend == "torch"


@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
def test_corrupt_weights_are_reported_without_fallback(checkpoint, tmp_path, backend, caplog):
    directory = shutil.copytree(checkpoint, tmp_path / "model")
    (directory / "unet.safetensors").write_bytes(b"truncated")
    with pytest.raises(ToolkitError, match=r"^cannot read the weights .*unet.safetensors"):
        load_model(directory, backend, "cpu")
    assert not caplog.text
