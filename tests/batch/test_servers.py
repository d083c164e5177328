"""The process that owns a GPU, in a local pool. tests/batch/test_ray.py has the same on Ray."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client

import numpy as np
import psutil
import pytest
from PIL import Image

from exporters import read_asset
from tests.batch.cpu_server import CpuServerPipeline
from toolkit import BuildOptions, ToolkitError, build_avatar
from toolkit.batch import build_batch
from toolkit.batch.local_server import LocalServer
from toolkit.example import EXAMPLE_PHOTO

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no CUDA, and no abstract sockets")


def test_workers_share_one_server_which_ends_with_the_run(batch):
    batch.add_photos({"a.jpg": "await_second_call", "b.jpg": "await_second_call", "c.jpg": "reject_photo"})
    batch.configure_builder(gpus=1)
    results = batch.run_batch(workers=2)
    assert [result.error for result in results.values()] == [None, None, "the server rejected it"]
    (server_id,) = {call["server"]["pid"] for call in batch.builder.list_calls()}
    assert len({server_id, *(call["pid"] for call in batch.builder.list_calls())}) == 3
    assert not psutil.pid_exists(server_id)


def test_server_that_exits_is_restarted_and_fails_no_photo(batch, caplog):
    batch.add_photos({"a.jpg": "good", "b.jpg": "exit_process", "c.jpg": "good", "d.jpg": "good"})
    batch.configure_builder(gpus=1)
    assert batch.run_for_statuses(workers=2) == ["built"] * 4
    assert "restarting a GPU's server (EXIT(1): illegal memory access)" in caplog.text


def test_server_that_cannot_start_fails_the_run_with_its_cause(batch, caplog):
    batch.add_good_photos(1)
    batch.configure_builder(gpus=1, load_behaviour="no server")
    with pytest.raises(ToolkitError, match=r"no worker could start: .*the GPU's server exited"):
        batch.run_batch()
    assert "libcuda is missing" in caplog.text


def test_server_exits_with_a_killed_run(batch):
    batch.add_photos({"a.jpg": "hang"})
    batch.configure_builder(gpus=1)
    process = batch.start_process()
    batch.wait_until(lambda: batch.builder.list_calls("hang"))
    server = psutil.Process(batch.builder.list_calls("hang")[0]["server"]["pid"])
    process.kill()
    batch.wait_until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


def test_client_without_the_key_is_rejected_and_blocks_no_other(batch):
    server = LocalServer(batch.builder, {})
    server.ensure_running()
    try:
        with pytest.raises(AuthenticationError):
            Client(server._address, authkey=b"wrong")
        with closing(Client(server._address)), ThreadPoolExecutor() as pool:
            assert pool.submit(server.client.call_method, "describe_process").result(30)["pid"]
    finally:
        server.kill_process()


def test_served_builds_match_local_ones_and_import_no_torch(tmp_path):
    (tmp_path / "photos").mkdir()
    with Image.open(EXAMPLE_PHOTO) as photo:
        photo.save(tmp_path / "photos" / "a.jpg")
        photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(tmp_path / "photos" / "b.jpg")
    options = BuildOptions(splats=20_000, texture_size=512, motion=())
    results = build_batch(
        tmp_path / "photos", tmp_path / "out", options, formats=["glb"], workers=2, builder=CpuServerPipeline()
    )
    assert [result.error for result in results] == [None, None]
    expected = build_avatar(tmp_path / "photos" / "b.jpg", replace(options, device="cpu")).asset.splats
    actual = read_asset(tmp_path / "out" / "b.jpg" / "avatar.glb").splats
    np.testing.assert_allclose(actual.positions, expected.positions, atol=1e-5)
    np.testing.assert_allclose(actual.colours, expected.colours, atol=1e-2)
