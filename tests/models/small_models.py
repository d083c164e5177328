"""Small configs, random weights and synthetic training examples, for the tests of models, training and the GPU."""

from dataclasses import replace

import numpy as np
import torch

from toolkit.bench.synthetic_input import create_ellipsoid, create_views
from toolkit.datasets.examples.example import MODES, Example, write_examples
from toolkit.models.checkpoint import create_networks, save_checkpoint
from toolkit.models.config import COMPACT, PAPER, GeneratorConfig, SamplingConfig
from toolkit.options import LOCAL_PARTS
from toolkit.pipeline.diffusion.scene import ALPHA

_GENERATOR = GeneratorConfig(
    size=32, down_widths=(8, 16, 16), up_widths=(16, 8), attention_levels=1, blocks_per_level=1, heads=2, groups=4
)
_UNET = {
    "block_out_channels": [8, 16],
    "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    "layers_per_block": 1,
    "norm_num_groups": 4,
    "attention_head_dim": 2,
    "cross_attention_dim": 8,
}
SMALL_PAPER = replace(
    PAPER,
    view_size=64,
    unet=_UNET,
    vae=PAPER.vae | {"block_out_channels": [8] * 4, "layers_per_block": 1, "norm_num_groups": 4},
    context_tokens=3,
    generator=_GENERATOR,
    sampling=SamplingConfig(steps=5),
)
SMALL_COMPACT = replace(
    COMPACT,
    view_size=64,
    unet=_UNET | {"conv_in_kernel": 1, "down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2},
    generator=replace(_GENERATOR, size=64, up_widths=(16, 8, 8)),
)


def create_random_networks(config, seed=0):
    """Return networks with no layer at zero, since a zero output layer would hide every fault."""
    torch.manual_seed(seed)
    networks = create_networks(config).eval()
    with torch.no_grad():
        for parameter in networks.parameters():
            if parameter.ndim == 1 or not parameter.any():
                parameter += (0.05 if parameter.ndim == 1 else parameter[0].numel() ** -0.5) * torch.randn_like(
                    parameter
                )
    return networks


def save_random_checkpoint(config, directory):
    save_checkpoint(create_random_networks(config), directory)
    return directory


def create_synthetic_example(config, part="full", reference_count=2):
    """Return an example of an ellipsoid, whose ground truth is a tinted copy of its draft."""
    splats, normals = create_ellipsoid(3000)
    views = create_views(splats, part, replace(COMPACT, view_size=config.view_size))
    rgba = views.condition_maps[1:, ..., : ALPHA + 1].copy()
    rgba[..., :3] = rgba[..., :3] * (1 - rgba[..., 3:] / 255 * (0.6, 0.1, 0.4))
    indices = np.arange(reference_count) % len(rgba)
    references = tuple(views.target_cameras[index] for index in indices)
    example = Example(views, references, np.concatenate([rgba, rgba[indices]]), views.depths[1:], splats, normals)
    if config.needs_condition_maps:
        return example
    return replace(example, views=replace(views, condition_maps=None, depths=None), splats=None, normals=None)


def write_synthetic_examples(config, directory):
    parts = ("full", *LOCAL_PARTS)
    write_examples(directory / "a.npz", {(MODES[0], part): create_synthetic_example(config, part) for part in parts})
    return directory
