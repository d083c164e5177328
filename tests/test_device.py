"""Device selection, against a fake gsplat package and a fake GPU."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from filelock import FileLock, Timeout

from tests.models.small_models import SMALL_PAPER, save_random_checkpoint
from toolkit import BuildOptions, device
from toolkit.errors import ToolkitError
from toolkit.models.loading import select_build_device

CACHED_FUNCTIONS = device._load_gsplat_kernels, device._warn_about_cpu_fallback


@pytest.fixture
def install_gsplat(tmp_path, monkeypatch):
    """Return a function that installs a gsplat whose loader module has the given source."""

    def write_package(loader_source):
        (tmp_path / "gsplat" / "cuda").mkdir(parents=True)
        (tmp_path / "gsplat" / "__init__.py").touch()
        (tmp_path / "gsplat" / "cuda" / "_backend.py").write_text(loader_source)
        monkeypatch.syspath_prepend(tmp_path)

    def remove_gsplat_modules():
        for function in CACHED_FUNCTIONS:
            function.cache_clear()
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "gsplat"}

    monkeypatch.setattr(device, "get_gpu_unavailable_reason", lambda: None)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "extensions"))
    monkeypatch.setenv("PATH", os.environ["PATH"])
    original_modules = remove_gsplat_modules()
    yield write_package
    remove_gsplat_modules()
    sys.modules.update(original_modules)


def test_unknown_device_is_rejected():
    with pytest.raises(ToolkitError, match="device is 'gpu'; expected one of auto, cpu, cuda"):
        device.resolve_device("gpu")


def test_auto_selects_cpu_silently_without_gpu(monkeypatch, caplog):
    monkeypatch.setattr(device, "get_gpu_unavailable_reason", lambda: "there is no NVIDIA driver")
    assert device.resolve_device("auto") == "cpu"
    assert not caplog.text
    with pytest.raises(ToolkitError, match="cannot run on CUDA: there is no NVIDIA driver"):
        device.resolve_device("cuda")


@pytest.mark.parametrize(
    ("loader_source", "cause"), [("raise RuntimeError('nvcc fatal')", "nvcc fatal"), ("_C = None", "no CUDA toolkit")]
)
def test_auto_warns_once_if_gsplat_fails_on_gpu(install_gsplat, caplog, loader_source, cause):
    install_gsplat(loader_source)
    assert [device.resolve_device("auto", may_compile=True) for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count(cause) == 1
    with pytest.raises(ToolkitError, match=cause):
        device.resolve_device("cuda")


def test_auto_selects_cuda_only_after_gsplat_is_compiled(install_gsplat, tmp_path, caplog):
    install_gsplat("_C = 'kernels'")
    assert device.resolve_device("auto") == "cpu"
    assert "gsplat.cuda._backend" not in sys.modules
    assert "toolkit compile --device cuda" in caplog.text
    (tmp_path / "extensions" / "gsplat_cuda" / "gsplat_cuda.so").touch()
    assert device.resolve_device("auto") == "cuda"


@pytest.mark.parametrize(
    ("settings", "is_resident", "expected"),
    [
        ({}, False, "cpu"),
        ({"quality": "draft"}, False, "cpu"),
        ({}, True, "cuda"),
        ({"device": "cpu"}, True, "cpu"),
        ({"device": "cuda"}, False, "cuda"),
        ({"backend": "tensorrt"}, False, "cuda"),
    ],
)
def test_compact_needs_no_gsplat_and_auto_uses_gpu_only_in_batches(install_gsplat, settings, is_resident, expected):
    install_gsplat("raise RuntimeError('nvcc fatal')")
    assert select_build_device(BuildOptions(**settings), is_resident=is_resident) == expected


@pytest.mark.parametrize(("has_gpu_package", "expected"), [(True, "cuda"), (False, "cpu")])
def test_draft_reports_the_device_of_its_only_networks(install_gsplat, monkeypatch, caplog, has_gpu_package, expected):
    monkeypatch.setattr("toolkit.models.onnx_files.has_provider", lambda name: has_gpu_package)
    assert select_build_device(BuildOptions(quality="draft", device="cuda")) == expected
    assert ("need onnxruntime-gpu" in caplog.text) != has_gpu_package


def test_paper_needs_gsplat_on_gpu(install_gsplat, tmp_path):
    install_gsplat("raise RuntimeError('nvcc fatal')")
    options = BuildOptions(model=save_random_checkpoint(SMALL_PAPER, tmp_path / "model"), device="cuda")
    with pytest.raises(ToolkitError, match="nvcc fatal"):
        select_build_device(options)


def test_gsplat_compiles_under_file_lock(install_gsplat, tmp_path, monkeypatch):
    def acquire_lock():
        with FileLock(tmp_path / "extensions" / "gsplat.lock", timeout=0):
            pass

    def compile_kernels():
        with ThreadPoolExecutor() as pool, pytest.raises(Timeout):
            pool.submit(acquire_lock).result()
        return "kernels"

    monkeypatch.setitem(sys.modules, "fake_compiler", Mock(compile_kernels=compile_kernels))
    install_gsplat("import fake_compiler; _C = fake_compiler.compile_kernels()")
    assert device.resolve_device("cuda") == "cuda"
    acquire_lock()


def test_ninja_is_found_without_activated_environment(install_gsplat, tmp_path, monkeypatch):
    install_gsplat("from torch.utils.cpp_extension import verify_ninja_availability as f; f(); _C = 'kernels'")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert shutil.which("ninja") is None
    assert device.resolve_device("cuda") == "cuda"
