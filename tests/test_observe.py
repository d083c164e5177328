"""The public preprocess-only API."""

import subprocess
import sys
from dataclasses import replace

import pytest

from toolkit.errors import ToolkitError
from toolkit.example import EXAMPLE_PHOTO
from toolkit.observe import observe, save_corrections


@pytest.fixture(scope="module")
def observation():
    return observe(str(EXAMPLE_PHOTO))


def test_own_unmodified_corrections_are_replaced(observation, tmp_path):
    for _ in range(2):
        save_corrections(observation, tmp_path / "new")
    assert sorted(path.name for path in (tmp_path / "new").glob("[!.]*")) == [
        "labels.png",
        "landmarks.json",
        "matte.png",
    ]


def test_edited_correction_is_replaced_only_with_overwrite(observation, tmp_path):
    save_corrections(observation, tmp_path)
    (tmp_path / "matte.png").write_bytes(b"edited")
    with pytest.raises(ToolkitError, match=r"matte\.png.*modified"):
        save_corrections(observation, tmp_path)
    assert (tmp_path / "matte.png").read_bytes() == b"edited"
    save_corrections(observation, tmp_path, overwrite=True)
    assert (tmp_path / "matte.png").read_bytes().startswith(b"\x89PNG")


def test_corrections_of_another_photo_are_kept(observation, tmp_path):
    save_corrections(observation, tmp_path)
    with pytest.raises(ToolkitError, match="different input"):
        save_corrections(replace(observation, colour=255 - observation.colour), tmp_path)


def test_observe_prints_nothing_imports_no_torch_and_disables_telemetry():
    code = """
import os, sys, threading
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
from toolkit.example import EXAMPLE_PHOTO
from toolkit.observe import observe, warm_up
assert "onnxruntime" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
threading.Thread(target=warm_up).start()
observe(EXAMPLE_PHOTO)
assert "torch" not in sys.modules
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
