import subprocess
import sys
from pathlib import Path

import pytest

import trt
from trt.cache import MANIFEST_FILE

# Loads only the cache's module, since importing torch in each worker would take most of the time.
WORKER = """
import os, runpy, sys, time
from pathlib import Path
cache = runpy.run_path(sys.argv[1])["Cache"](Path(sys.argv[2]))
def build(directory):
    (cache.directory / f"built-by-{os.getpid()}").touch()
    (directory / "plan").write_bytes(b"partial")
    if sys.argv[3] == "crash":
        os._exit(3)
    time.sleep(0.5)
    (directory / "plan").write_bytes(b"complete")
    return {"pid": os.getpid()}
entry = cache.get_entry_path("net", {})
print(cache.fetch_entry(entry, build)["pid"], (entry / "plan").read_text())
"""
CORRUPTIONS = {
    "truncated file": lambda entry: (entry / "plan").write_bytes(b"co"),
    "changed byte": lambda entry: (entry / "plan").write_bytes(b"compleat"),
    "missing file": lambda entry: (entry / "plan").unlink(),
    "missing manifest": lambda entry: (entry / MANIFEST_FILE).unlink(),
    "empty manifest": lambda entry: (entry / MANIFEST_FILE).write_bytes(b""),
    "manifest of another type": lambda entry: (entry / MANIFEST_FILE).write_bytes(b"[1]"),
    "changed metadata": lambda entry: (entry / MANIFEST_FILE).write_text(
        (entry / MANIFEST_FILE).read_text().replace(": 12", ": 13")
    ),
}


def start_worker(cache, mode="succeed"):
    command = [sys.executable, "-c", WORKER, Path(trt.__file__).with_name("cache.py"), cache.directory, mode]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def write_plan(directory):
    (directory / "plan").write_bytes(b"complete")
    return {"speed": 12}


def test_concurrent_fetch_builds_entry_once(cache):
    outputs = {worker.communicate()[0] for worker in [start_worker(cache) for _ in range(5)]}
    (marker,) = cache.directory.glob("built-by-*")
    assert outputs == {f"{marker.name.removeprefix('built-by-')} complete\n"}


def test_crashed_build_leaves_no_entry_lock_or_staging_directory(cache):
    worker = start_worker(cache, "crash")
    worker.communicate()
    entry = cache.get_entry_path("net", {})
    assert worker.returncode == 3
    assert cache.read_metadata(entry) is None
    assert cache.fetch_entry(entry, write_plan) == {"speed": 12}
    assert not list(cache.directory.rglob(".*"))


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_entry_is_rebuilt(cache, corruption):
    entry = cache.get_entry_path("net", {"size": 1})
    cache.fetch_entry(entry, write_plan)
    CORRUPTIONS[corruption](entry)
    assert cache.fetch_entry(entry, lambda path: write_plan(path) | {"rebuilt": True}) == {"speed": 12, "rebuilt": True}
    assert (entry / "plan").read_bytes() == b"complete"
    assert cache.fetch_entry(entry, pytest.fail)["rebuilt"]


def test_failed_build_leaves_no_files(cache):
    entry = cache.get_entry_path("net", {})
    with pytest.raises(ZeroDivisionError):
        cache.fetch_entry(entry, lambda directory: (write_plan(directory), 1 / 0))
    assert not list(entry.iterdir())
