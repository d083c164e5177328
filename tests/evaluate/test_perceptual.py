"""The wiring of LPIPS and FID. The backbones get random weights, so that nothing is downloaded."""

from pathlib import Path

import numpy as np
import pytest

from toolkit.evaluate.perceptual import PerceptualMetrics


@pytest.fixture
def checkpoints(tmp_path, monkeypatch):
    pytest.importorskip("torchmetrics")
    pytest.importorskip("torch_fidelity")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr("torch.hub.download_url_to_file", lambda *_, **__: pytest.fail("tried to download"))
    directory = tmp_path / "hub" / "checkpoints"
    directory.mkdir(parents=True)
    return directory


def test_missing_weights_are_named_and_not_fetched(checkpoints):
    perceptual, image = PerceptualMetrics(), np.zeros((64, 64, 3), np.uint8)
    assert (perceptual.compute_lpips(image, image), perceptual.compute_fid()) == (None, None)
    assert all("--download-weights" in perceptual.unavailable_reasons[metric] for metric in ("lpips", "fid"))


def test_scores_are_zero_for_equal_images_and_grow_with_distortion(checkpoints):
    import torch
    from torch_fidelity import feature_extractor_inceptionv3 as inception
    from torchvision.models import AlexNet_Weights, alexnet

    torch.manual_seed(0)
    torch.save(alexnet().state_dict(), checkpoints / Path(AlexNet_Weights.DEFAULT.url).name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: None)
        patch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        network = inception.FeatureExtractorInceptionV3("random", ["2048"])
    for weight in (parameter for parameter in network.parameters() if parameter.ndim == 4):
        torch.nn.init.kaiming_normal_(weight)
    torch.save(network.state_dict(), checkpoints / Path(inception.URL_INCEPTION_V3).name)

    perceptual = PerceptualMetrics()
    assert not {"lpips", "fid"} & perceptual.unavailable_reasons.keys()
    images = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), dtype=np.uint8)
    same, dimmed, other = (
        perceptual.compute_lpips(image, images[0]) for image in (images[0], images[0] // 8 * 7, images[1])
    )
    assert same == 0 < dimmed < other
    for image in images:
        perceptual.update_fid(image, image)
    equal = perceptual.compute_fid()
    perceptual.update_fid(images[0] // 4, images[0])
    assert abs(equal) < 0.01 * perceptual.compute_fid()
