"""The losses of one batch: equations 6 to 8, and the compact preset's own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.datasets.examples.example import Example
from toolkit.models.config import PATCH_SIZE, TIMESTEP_COUNT
from toolkit.models.model import Model, Network
from toolkit.models.networks import AvatarNetworks
from toolkit.models.schedule import NoiseSchedule
from toolkit.pipeline.diffusion.conditions import Conditions, convert_images
from toolkit.pipeline.diffusion.gaussians import create_decoder
from toolkit.pipeline.diffusion.rendering import render_rgba_views
from toolkit.pipeline.diffusion.sampler import apply_per_view, run_generator
from toolkit.training.diffusion.batches import Batch
from toolkit.training.diffusion.pixel_losses import PixelTargets
from toolkit.training.diffusion.recipes import Recipe
from toolkit.training.diffusion.surface import compute_surface_loss

_HUBER_DELTA = 0.4  # in latents, a tenth of the colour range
_HUBER_WEIGHT = 10


class LossOutput(NamedTuple):
    terms: dict[str, Tensor]  # weighted, to be summed
    clean_latents: Tensor  # [B, K, C, h, w], as given to the generator
    maps: Tensor | None  # the generator's, if it ran


class Losses(nn.Module):
    """Wraps both networks, so that distributed training has one forward pass.

    The caller's autocast applies to the networks only. Rays, the noise schedule, rendering and the losses need float32.
    """

    def __init__(self, networks: AvatarNetworks, recipe: Recipe, perceptual: nn.Module | None) -> None:
        super().__init__()
        self.networks = networks
        self.recipe = recipe
        self.perceptual = perceptual
        self.schedule = NoiseSchedule.from_config(networks.config)

    def forward(self, batch: Batch) -> LossOutput:
        model = self.networks.as_model()
        device_type = next(self.networks.parameters()).device.type
        autocast = torch.autocast(device_type, enabled=torch.is_autocast_enabled(device_type))

        def apply_autocast(network: Network) -> Network:
            return lambda *inputs: autocast(network)(*inputs).float()

        model = replace(model, unet=apply_autocast(model.unet), generator=apply_autocast(model.generator))
        model = replace(model, encode=apply_autocast(model.encode), decode=apply_autocast(model.decode))
        with torch.autocast(device_type, enabled=False):
            return self._compute_losses(model, batch)

    def _compute_losses(self, model: Model, batch: Batch) -> LossOutput:
        stage = batch.stage
        config = model.config
        conditions = Conditions.from_views([example.views for example in batch.examples], model)
        target_count = conditions.unet.shape[1] - 1
        images = np.array([example.images[:target_count, ..., :3] for example in batch.examples])
        with torch.no_grad():
            photo = apply_per_view(model.encode, conditions.photo)
            truth = apply_per_view(model.encode, convert_images(images, model))
        rng = torch.Generator().manual_seed(batch.noise_seed)
        noise = torch.randn(truth.shape, generator=rng).to(truth.device)
        timesteps = batch.timesteps * (not stage.use_clean_views)
        noisy = self.schedule.add_noise(truth, noise, timesteps)
        pixel_targets = None
        if config.needs_condition_maps:
            pixel_targets = PixelTargets.from_examples(batch.examples, model.to_array)

        terms = {}
        clean = truth
        if not stage.use_clean_views:
            latents = torch.cat([photo * model.to_array(batch.has_photo).view(-1, 1, 1, 1, 1), noisy], dim=1)
            with torch.set_grad_enabled(torch.is_grad_enabled() and "unet" in stage.networks):
                prediction = model.unet(latents, conditions.unet, model.to_array(timesteps))[:, 1:]
            expected = noise if config.prediction_type == "epsilon" else truth
            terms["diffusion"] = _compute_diffusion_loss(prediction, expected, pixel_targets)
            clean = self.schedule.predict_clean(prediction.detach(), noisy, timesteps)
        if "generator" not in stage.networks or (stage.pure_noise_fraction and not batch.is_pure_noise):
            return LossOutput(terms, clean, None)

        if batch.is_pure_noise:  # simulate a later sampling step, whose noisy views come from this prediction
            timesteps = torch.randint(TIMESTEP_COUNT, timesteps.shape, generator=rng).numpy()
            noisy = self.schedule.add_noise(clean, noise, timesteps)
        maps = run_generator(model, conditions, clean, noisy, model.to_array(timesteps))
        if pixel_targets is not None:
            terms |= pixel_targets.compute_losses(maps[:, 1:].flatten(0, 1), self.perceptual)
        if stage.reference_count:
            # Pixel targets, where there are any, already supervise the target views.
            view_range = slice(0 if pixel_targets is None else target_count, target_count + stage.reference_count)
            rows = [
                self._compute_rendering_losses(model, *pair, view_range)
                for pair in zip(maps, batch.examples, strict=True)
            ]
            terms |= {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}
        return LossOutput(terms, clean, maps)

    def _compute_rendering_losses(
        self, model: Model, maps: Tensor, example: Example, view_range: slice
    ) -> dict[str, Tensor]:
        cameras = (*example.views.target_cameras, *example.references)[view_range]
        gaussians = create_decoder(example.views, example.splats, example.normals, model.to_array).decode(maps)
        images = render_rgba_views(gaussians, cameras)
        truth = convert_images(example.images[view_range], model)
        terms = {"rendered": self.recipe.mse_weight * functional.mse_loss(images, truth)}
        if self.perceptual is not None:
            terms["perceptual"] = self.recipe.perceptual_weight * self.perceptual(images[:, :3], truth[:, :3])
        if self.recipe.surface_weight:
            terms["surface"] = self.recipe.surface_weight * compute_surface_loss(gaussians, cameras[-1])
        return terms


def _compute_diffusion_loss(prediction: Tensor, expected: Tensor, pixel_targets: PixelTargets | None) -> Tensor:
    """Return the MSE or, with pixel targets, a Huber loss that is weighted towards occluded regions."""
    if pixel_targets is None:
        return functional.mse_loss(prediction, expected)
    weights = functional.pixel_unshuffle(pixel_targets.occlusion_weights, PATCH_SIZE).repeat(1, 3, 1, 1)
    errors = functional.smooth_l1_loss(prediction, expected, beta=_HUBER_DELTA, reduction="none")
    return _HUBER_WEIGHT * (errors.flatten(0, 1) * weights).mean()
