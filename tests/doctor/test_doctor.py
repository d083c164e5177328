import json
import os
import subprocess
import sys
from importlib import metadata

import pytest

from toolkit import doctor
from toolkit.cli import main


def test_working_install_passes(capsys):
    assert main(["doctor", "--json"]) == 0
    results = {result["feature"]: result for result in json.loads(capsys.readouterr().out)}
    assert all(result["usable"] for result in results.values() if result["required"])
    assert f"smplx {metadata.version('smplx')}" in results["--body smpl|smplh|smplx"]["detail"]
    assert f"onnxruntime {metadata.version('onnxruntime')}" in results["--backend onnxruntime"]["detail"]
    assert results["CUDA rendering"]["usable"] or "needs an NVIDIA GPU" in results["--backend tensorrt"]["detail"]


def test_missing_extra_is_reported_with_exit_code_0(monkeypatch, capsys):
    get_installed_version = metadata.version

    def get_version(name):
        return get_installed_version("no-such-distribution" if name == "smplx" else name)

    monkeypatch.setattr(doctor.metadata, "version", get_version)
    assert main(["doctor"]) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "--body" in line)
    assert line.startswith("absent") and 'needs smplx: run pip install ".[smpl]"' in line


def test_broken_library_is_reported_without_a_traceback(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('invalid ELF header')")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    result = subprocess.run(
        [sys.executable, "-m", "toolkit", "doctor"], capture_output=True, text=True, env=environment
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "BROKEN" in result.stdout and "invalid ELF header" in result.stdout


@pytest.mark.parametrize("has_gpu_package", [True, False])
def test_gpu_report_explains_the_automatic_device(monkeypatch, has_gpu_package):
    monkeypatch.setattr("toolkit.doctor.get_gpu_unavailable_reason", lambda: None)
    monkeypatch.setattr("toolkit.models.onnx_files.has_provider", lambda name: has_gpu_package)
    detail = doctor._check_cuda_networks()
    assert "CUDA for batches, and the CPU for one default build" in detail
    assert ("without onnxruntime-gpu" in detail) != has_gpu_package
