import pytest
import torch

from tests.models.small_models import SMALL_COMPACT, SMALL_PAPER
from toolkit.bench.synthetic_input import make_sampling_loop
from toolkit.models.checkpoint import create_networks


@pytest.mark.parametrize("config", [SMALL_COMPACT, SMALL_PAPER], ids=["compact", "paper"])
def test_sampler_reads_no_value_from_device(config, monkeypatch):
    """Reading a meta tensor raises. Only `paper`'s rasteriser, which is replaced here, may synchronise."""

    def render_empty_views(gaussians, cameras):
        return [gaussians.new_empty(len(cameras), cameras[0].height, cameras[0].width, count) for count in (3, 1, 1)]

    monkeypatch.setattr("toolkit.splats.tensors.render_views", render_empty_views)
    model = create_networks(config).requires_grad_(False).to("meta").as_model()
    run_loop = make_sampling_loop(model, 500)
    if config is SMALL_COMPACT:
        monkeypatch.undo()
    full_body, local_parts = run_loop()
    assert full_body.device == local_parts.device == torch.device("meta")
    assert (len(full_body), len(local_parts)) == (1, 3)
