import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tests.models.small_models import SMALL_COMPACT, SMALL_PAPER, create_random_networks
from toolkit.bench.synthetic_input import create_tasks
from toolkit.errors import ToolkitError
from toolkit.pipeline import network_server
from toolkit.pipeline.diffusion.sampler import COARSE, denoise_views
from toolkit.pipeline.network_server import NetworkServer


@pytest.fixture(autouse=True)
def exit_process(monkeypatch):
    monkeypatch.setattr(sys, "setswitchinterval", Mock())
    monkeypatch.setattr(network_server, "_exit_process", Mock())
    return network_server._exit_process


@pytest.mark.parametrize("config", [SMALL_COMPACT, SMALL_PAPER], ids=["compact", "paper"])
def test_queued_photos_share_one_sampling_loop_and_keep_their_own_maps(config, monkeypatch):
    model = create_random_networks(config).requires_grad_(False).as_model()
    monkeypatch.setattr(network_server, "load_trained_model", lambda *_: model)
    monkeypatch.setattr(network_server, "denoise_views", Mock(wraps=denoise_views))
    server = NetworkServer("cpu")
    released = threading.Event()
    server._batcher.submit_call(released.wait)
    splat_counts = 300, 500
    with ThreadPoolExecutor() as pool:
        requests = [create_tasks(config, ["full"], count, np.asarray) for count in splat_counts]
        futures = [pool.submit(server.denoise_views, "model", "torch", tasks, COARSE, 3) for tasks in requests]
        while len(server._batcher._queue) < len(futures) and not any(future.done() for future in futures):
            time.sleep(0.01)
        released.set()
    assert network_server.denoise_views.call_count == 1
    for count, future in zip(splat_counts, futures, strict=True):
        expected = denoise_views(model, create_tasks(config, ["full"], count, model.to_array), COARSE)
        np.testing.assert_allclose(future.result(), expected, atol=1e-3 * float(abs(expected).max()))


@pytest.mark.parametrize("fault", [None, RuntimeError("CUDA error: an illegal memory access\nDetails")])
def test_error_ends_the_process_only_if_the_gpu_has_failed(fault, exit_process, monkeypatch):
    monkeypatch.setattr(torch.cuda, "synchronize", Mock(side_effect=fault))
    with pytest.raises(ToolkitError, match="missing"):
        NetworkServer().load_model("./missing/model/directory", "auto")
    assert [call.args[0] for call in exit_process.call_args_list] == ["CUDA error: an illegal memory access"] * bool(
        fault
    )


def test_stalled_gpu_ends_the_process(exit_process, monkeypatch):
    monkeypatch.setattr(network_server, "STALL_TIMEOUT_SECONDS", 0.05)
    released = threading.Event()
    exit_process.side_effect = lambda reason: released.set()
    server = NetworkServer("cpu")
    server._batcher.submit_call(released.wait)
    server.load_model("compact", "auto")
    exit_process.assert_called_once_with("the GPU gave no result after 0.05 s")
