"""The scheduler on a Ray cluster that the test starts on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from toolkit import ToolkitError
from toolkit.batch.ray_cluster import _import_ray_for_loopback, connect_to_cluster
from toolkit.batch.ray_pool import allocate_workers
from toolkit.batch.worker import PoolSettings


@pytest.fixture(scope="module")
def address(require_module):
    require_module("ray", "the farm extra")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)  # for the fake builder
        with connect_to_cluster("local") as address:
            yield address


def test_killed_and_hung_actors_affect_no_other_photo(batch, address):
    assert address.startswith("127.0.0.1:")
    batch.add_photos({"a.jpg": "flaky", "b.jpg": "hang", "c.jpg": "reject", "d.jpg": "good", "e.jpg": "good"})
    script = batch.create_script(ray=address, timeout=3)
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=280)
    assert run.returncode == 0, run.stderr.decode()
    errors = {line["name"]: line["error"] for line in batch.read_log() if line["error"]}
    assert errors.keys() == {"b.jpg", "c.jpg"}
    assert "no result after 3 s" in errors["b.jpg"]
    assert all(map(batch.is_complete, ["a.jpg", "d.jpg", "e.jpg"]))
    assert {call["threads"] for call in batch.builder.list_calls()} == {"1"}


def test_actors_share_a_gpu_server_which_restarts(batch, require_module):
    require_module("ray", "the farm extra")
    photos = {"a.jpg": "await_second_call", "b.jpg": "await_second_call", "c.jpg": "reject_photo"}
    batch.add_photos(photos | {"d.jpg": "exit_process", "e.jpg": "good"})
    script = (  # a cluster with one logical GPU
        "from functools import partial; from toolkit.batch.ray_cluster import _import_ray_for_loopback\n"
        "ray = _import_ray_for_loopback(); ray.init = partial(ray.init, num_cpus=2, num_gpus=1)\n"
    )
    script += batch.create_script(ray="local", timeout=90)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, timeout=280)
    assert run.returncode == 0, run.stderr.decode()
    errors = {line["name"]: line["error"] for line in batch.read_log() if line["error"]}
    assert errors == {"c.jpg": "the server rejected it"}
    servers = [call["server"] for call in batch.builder.list_calls()]
    assert len({server["pid"] for server in servers}) > 1
    assert {server["gpu"] for server in servers} == {"0"}


def test_closed_port_is_rejected_without_retries(batch, require_module):
    require_module("ray", "the farm extra")
    batch.add_good_photos(1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        script = batch.create_script(ray=f"127.0.0.1:{unused.getsockname()[1]}")
        run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert "ToolkitError: cannot join the Ray cluster" in run.stderr.splitlines()[-1]


def test_local_cluster_is_rejected_if_ray_was_imported_for_multiple_nodes(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", object())
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")
    with pytest.raises(ToolkitError, match="loopback"):
        _import_ray_for_loopback.__wrapped__()


@pytest.mark.parametrize(
    ("resources", "worker_count", "device", "expected"),
    [
        ({"CPU": 32, "GPU": 2}, None, "auto", (8, 2)),
        ({"CPU": 4, "GPU": 2}, None, "auto", (4, 2)),
        ({"CPU": 32, "GPU": 2}, 2, "auto", (2, 2)),
        ({"CPU": 32, "GPU": 2}, 1, "auto", (1, 1)),
        ({"CPU": 32, "GPU": 2}, 40, "auto", (40, 10)),  # 10 GPUs, so an autoscaler adds 8
        ({}, 40, "cuda", (40, 10)),
        ({"CPU": 32, "GPU": 2}, None, "cpu", (32, 0)),
        ({"CPU": 32}, None, "auto", (32, 0)),
    ],
)
def test_workers_beyond_the_capacity_request_more_gpus(resources, worker_count, device, expected):
    assert allocate_workers(resources, PoolSettings(100, worker_count, None, 4), [device]) == expected
