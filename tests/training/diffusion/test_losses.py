from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from tests.models.small_models import SMALL_COMPACT, SMALL_PAPER, create_random_networks, create_synthetic_example
from toolkit.geometry.camera import Camera
from toolkit.training.diffusion.batches import Batch
from toolkit.training.diffusion.losses import Losses
from toolkit.training.diffusion.optimiser import create_optimisers, step_optimisers
from toolkit.training.diffusion.pixel_losses import compute_contrast_loss, compute_texture_loss
from toolkit.training.diffusion.recipes import RECIPES
from toolkit.training.diffusion.surface import compute_surface_loss


@pytest.mark.parametrize("config", [SMALL_COMPACT, SMALL_PAPER], ids=["compact", "paper"])
@torch.no_grad()
def test_autocast_applies_only_to_networks(config):
    networks = create_random_networks(config)
    unet_inputs = []
    output_types = []
    networks.unet.register_forward_pre_hook(lambda module, inputs: unet_inputs.append(inputs))
    networks.generator.conv.register_forward_hook(lambda module, inputs, output: output_types.append(output.dtype))
    recipe = RECIPES[config.preset]
    stage = replace(recipe.stages[-1], pure_noise_fraction=0, reference_count=1)
    batch = Batch(stage, [create_synthetic_example(config)], np.array([0]), False, np.array([True]), 0)
    losses = Losses(networks, recipe, None)
    expected = losses(batch).terms
    with torch.autocast("cpu", torch.bfloat16):
        actual = losses(batch).terms
    assert output_types == [torch.float32, torch.bfloat16]
    (expected_latents, expected_conditions, _), (latents, conditions, _) = unet_inputs
    assert torch.equal(conditions, expected_conditions)
    assert (latents - expected_latents).std() < 0.005  # a bfloat16 schedule would lose this timestep's noise of 0.029
    torch.testing.assert_close(actual, expected, rtol=0.1, atol=1e-3)


def test_scaled_gradients_are_unscaled_and_overflow_skips_every_optimiser():
    def train_step(scaler, bias_factor=1.0):
        torch.manual_seed(0)
        networks = nn.Sequential(nn.Linear(4, 4))
        optimisers = create_optimisers(networks, use_muon=True)
        scaler.scale(1e-3 * networks(torch.randn(3, 4)).square().mean()).backward()
        networks[0].bias.grad *= bias_factor
        step_optimisers(networks, optimisers, 0.1, scaler)
        return networks.state_dict(), [optimiser.state_dict()["state"] for optimiser in optimisers]

    scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    torch.testing.assert_close(train_step(scaler), train_step(torch.amp.GradScaler(enabled=False)), rtol=1e-5, atol=0)
    weights, states = train_step(scaler, torch.inf)
    assert states == [{}, {}]
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert scaler.get_scale() == 512


def test_texture_loss_prefers_shifted_pattern_to_flat_colour():
    stripes = (torch.arange(32) // 2 % 2).float().expand(1, 3, 32, 32)
    weights = torch.ones(1, 1, 32, 32)
    shifted, flat = (compute_texture_loss(image, stripes, weights, 8) for image in (1 - stripes, 0 * stripes + 0.5))
    assert shifted == 0 < flat


def test_surface_loss_prefers_one_flat_layer():
    camera = Camera.from_orbit((0, 0, 0), 1.5, 20, focal_px=120, width=32, height=32)
    flat = torch.tensor([0, 0, 0, 0.5, 0.015, 0.015, 0.001, 1, 0, 0, 0, 1, 1, 1]).repeat(1600, 1)
    flat[:, :2] = torch.cartesian_prod(*[torch.linspace(-0.3, 0.3, 40)] * 2)
    thick = flat.clone()
    thick[::2, 2] = 0.05
    tilted = flat.clone()
    tilted[:, 7:11] = torch.tensor([0.95, 0.3, 0, 0])
    assert min(compute_surface_loss(each, camera) for each in (thick, tilted)) > 3 * compute_surface_loss(flat, camera)


def test_contrast_loss_prefers_misplaced_folds_of_true_strength():
    folds, other_folds = 0.03 * torch.randn(2, 4, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    weights = torch.ones_like(folds)
    losses = [compute_contrast_loss(0.5 + gain * other_folds, 0.5 + folds, weights) for gain in (1, 0, 0.7, 1.4)]
    assert 3 * losses[0] < min(losses[1:])
