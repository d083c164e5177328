"""Validation on fixed examples, in one step from pure noise."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from toolkit.datasets.examples.example import Example
from toolkit.models.model import Model
from toolkit.pipeline.diffusion.gaussians import create_decoder
from toolkit.pipeline.diffusion.rendering import render_rgba_views
from toolkit.splats.sheets import LabelledImage, contact_sheet
from toolkit.training.diffusion.batches import ExampleDataset
from toolkit.training.diffusion.losses import Losses
from toolkit.training.diffusion.recipes import Stage

_SHEET_ROW_COUNT = 8


@torch.no_grad()
def validate_networks(losses: Losses, dataset: ExampleDataset, count: int) -> tuple[dict[str, float], np.ndarray]:
    """Return the mean losses of `count` examples, and a contact sheet of the first ones' side and back views."""
    stage = Stage(name="validation", steps=count, reposing_fraction=0.5, pure_noise_fraction=1.0, reference_count=1)
    recipe = replace(losses.recipe, stages=(stage,), use_augmentation=False, condition_dropout=0)
    model = losses.networks.as_model()
    results = []
    rows = []
    for index in range(count):
        batch = dataset.sample_batch(recipe, seed=0, step=index, shard=0, size=1)
        terms, clean_latents, maps = losses(batch)
        results.append(terms)
        if index < _SHEET_ROW_COUNT:
            rows.append(_create_row(model, batch.examples[0], model.decode(clean_latents[0]), maps[0]))
    return {name: fmean(float(terms[name]) for terms in results) for name in results[0]}, contact_sheet(rows)


def _create_row(model: Model, example: Example, predictions: Tensor, maps: Tensor) -> list[LabelledImage]:
    views = example.views
    gaussians = create_decoder(views, example.splats, example.normals, model.to_array).decode(maps)
    renders = render_rgba_views(gaussians, views.target_cameras)
    row = [("photo", views.photo)]
    for index in range(len(predictions) - 3, len(predictions) - 1):
        if views.condition_maps is not None:
            row.append(("draft", views.condition_maps[index + 1, ..., :3]))
        for label, image in (("U-Net", predictions[index]), ("splats", renders[index, :3])):
            row.append((label, (image.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy()))
        row.append(("truth", example.images[index, ..., :3]))
    return row
