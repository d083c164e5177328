from contextlib import nullcontext
from unittest.mock import create_autospec

import pytest
import torch

from tests.trt.toy import create_toy_source
from trt import Cache, cuda
from trt.export import export_graph


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "engines")


@pytest.fixture(scope="session")
def toy_graph():
    return export_graph(create_toy_source(seed=99))


@pytest.fixture
def source(toy_graph, monkeypatch):
    """A source whose float32 export is reused, since the graph does not depend on the weights."""
    monkeypatch.setattr("trt.export.export_graph", lambda source, precision: toy_graph)
    return create_toy_source()


@pytest.fixture
def mock_streams(monkeypatch):
    """Replace torch.cuda's streams by mocks with their real signatures, so that CUDA code runs on CPU tensors."""
    for name in ("Stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, create_autospec(getattr(torch.cuda, name)))
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: nullcontext())
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: None)
    monkeypatch.setattr(cuda, "describe_gpu", lambda: "a GPU")
    monkeypatch.setattr(cuda, "_GRAPHS", set())
    cuda.get_side_stream.cache_clear()
    cuda.get_side_stream().configure_mock(cuda_stream=7, device=torch.device("cuda", 0))
    yield
    cuda.get_side_stream.cache_clear()
