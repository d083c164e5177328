"""gsplat against the CPU rasteriser, alone and inside the sampler."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.models.small_models import SMALL_PAPER, save_random_checkpoint
from toolkit.bench.synthetic_input import make_sampling_loop
from toolkit.device import get_cuda_unavailable_reason
from toolkit.geometry.camera import Camera
from toolkit.models.config import COMPACT
from toolkit.models.loading import load_model
from toolkit.splats import render
from toolkit.splats.packed import COLOUR, OPACITY, POSITION, ROTATION, SCALE, unpack_gaussians
from toolkit.splats.tensors import render_tensors
from trt.metrics import compute_snr_db

pytestmark = pytest.mark.skipif(bool(get_cuda_unavailable_reason()), reason=str(get_cuda_unavailable_reason()))

FULL_CAMERA = Camera.from_orbit((0, 0, 0), 1.5, 35, 10, focal_px=420, width=384, height=384)
CAMERAS = [FULL_CAMERA, FULL_CAMERA.crop_image(120, 60, 250, 203, 2.5)]


def create_gaussians(count):
    values = torch.rand(count, 14, generator=torch.Generator().manual_seed(0))
    values[:, POSITION] -= 0.5
    values[:, ROTATION] -= 0.5
    values[:, OPACITY] *= 0.95
    values[:, SCALE] = 0.001 * 20 ** values[:, SCALE]
    return values


def compute_psnr(actual, expected):
    psnr = -10 * np.log10(np.mean(np.square(np.asarray(actual) - np.asarray(expected))) + 1e-20)
    print(f"PSNR {psnr:.1f} dB")
    return psnr


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("camera", CAMERAS)
def test_render_matches_cpu(camera, antialiased):
    splats = replace(unpack_gaussians(create_gaussians(50_000).numpy()), antialiased=antialiased)
    expected, actual = (render(splats, camera, device=device) for device in ("cpu", "cuda"))
    assert expected.alpha.mean() > 0.3
    assert min(compute_psnr(actual.colour, expected.colour), compute_psnr(actual.alpha, expected.alpha)) > 45


@pytest.mark.parametrize("camera", CAMERAS)
def test_tensor_render_and_gradients_match_cpu(camera):
    weights = torch.randn(camera.height, camera.width, 5, generator=torch.Generator().manual_seed(1))
    images = {}
    gradients = {}
    for device in ("cpu", "cuda"):
        values = create_gaussians(5000).to(device).requires_grad_()
        image = torch.cat(render_tensors(values, camera), dim=2).cpu()
        (image * weights).sum().backward()
        images[device] = image.detach()
        gradients[device] = values.grad.cpu()
    assert compute_psnr(images["cuda"], images["cpu"]) > 45
    columns = POSITION, OPACITY, SCALE, ROTATION, COLOUR
    scores = [compute_snr_db(gradients["cuda"][:, each], gradients["cpu"][:, each]) for each in columns]
    print("gradient SNR", scores)
    assert gradients["cpu"].any(dim=0).all()
    assert min(scores) > 25


@pytest.mark.parametrize("config", [COMPACT, SMALL_PAPER], ids=["compact", "paper"])
def test_sampler_matches_cpu(config, tmp_path):
    save_random_checkpoint(config, tmp_path)
    expected, actual = (
        make_sampling_loop(load_model(tmp_path, "torch", device), 20_000)() for device in ("cpu", "cuda")
    )
    scores = [compute_snr_db(first.cpu(), second) for first, second in zip(actual, expected, strict=True)]
    print("sampler SNR", scores)
    assert min(scores) > 25
