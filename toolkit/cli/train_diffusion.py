"""`toolkit train examples` and `toolkit train diffusion`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from toolkit.cli.arguments import Count, PositiveCount, enable_logging
from toolkit.dependencies import require_modules
from toolkit.device import Device
from toolkit.errors import ToolkitError
from toolkit.models.config import PRESETS

Preset = Annotated[str, Parameter(choices=tuple(PRESETS))]


def run_examples(
    *,
    out: Path,
    preset: Preset = "compact",
    synthetic: Path | None = None,
    count: Count = 1000,
    held_out: bool = False,
    models: Path | None = None,
    photos_each: Count = 4,
    captures: Path | None = None,
    processes: Count = 1,
    seed: Count = 0,
) -> None:
    """Prepare drafts and ground-truth views for the diffusion networks.

    Args:
        out: Receives one .npz file per photo; existing files are kept.
        preset: The networks that the examples are for.
        synthetic: The directory that holds characters/ and wardrobe/.
        count: The number of synthetic photos.
        held_out: Sample synthetic people from the held-out split.
        models: A directory of textured scans (.obj, .glb) and rigged characters (.glb).
        photos_each: Photos per model.
        captures: A directory of calibrated multi-view frames, laid out as in docs/training.md.
        processes: Worker processes.
        seed: Random seed.
    """
    require_modules("trimesh", extra="train", feature="toolkit train examples")
    from toolkit.datasets.examples import sources
    from toolkit.datasets.examples.prepare import ExampleSettings, prepare_examples
    from toolkit.training.diffusion.recipes import RECIPES

    subjects = sources.Loaders()
    if synthetic:
        subjects |= sources.list_synthetic_subjects(synthetic, count, held_out=held_out, seed=seed)
    if models:
        subjects |= sources.list_model_subjects(models, photos_each, seed=seed)
    if captures:
        subjects |= sources.list_capture_subjects(captures)
    if not subjects:
        raise ToolkitError("there is nothing to prepare: give --synthetic, --models or --captures")
    config = PRESETS[preset]
    settings = ExampleSettings(config.view_size, RECIPES[preset].reference_count, config.needs_condition_maps)
    enable_logging("toolkit.datasets")
    if not (count := prepare_examples(subjects, out, settings, seed=seed, processes=processes)):
        raise ToolkitError("every photo was rejected")
    print(f"{out} holds {count} of {len(subjects)} photos' examples", file=sys.stderr)


def run_training(
    examples: Path,
    /,
    *,
    out: Path,
    preset: Preset = "compact",
    start_from: str | None = None,
    stable_diffusion: Path | None = None,
    lgm: Path | None = None,
    steps: PositiveCount | None = None,
    batch: PositiveCount | None = None,
    validation: Path | None = None,
    perceptual: Literal["lpips", "mobilenet", "none"] | None = None,
    save_every: PositiveCount = 250,
    device: Device = "auto",
    workers: Count = 0,
    seed: Count = 0,
    overwrite: bool = False,
) -> None:
    """Train the U-Net and the generator; runs under `accelerate launch`.

    Args:
        examples: The directory that `toolkit train examples` wrote.
        out: The checkpoint directory; an interrupted run resumes from it.
        preset: The networks and their schedule.
        start_from: Start from this checkpoint's weights, such as compact.
        stable_diffusion: SD 1.5 in diffusers' layout, to initialise the paper preset.
        lgm: LGM's model_fp16_fixrot.safetensors, to initialise the paper preset.
        steps: Scales every stage of the schedule to this total.
        batch: Examples per step, over all processes.
        validation: A directory of other examples, for the curves and sample sheets.
        perceptual: Default: lpips for paper, mobilenet for compact.
        save_every: Steps between checkpoints.
        device: auto selects CUDA where it works.
        workers: Processes that read examples.
        seed: Random seed.
        overwrite: Replace a checkpoint that was edited, or that is from other examples or from version 0.2.0.
    """
    require_modules("torch", "accelerate", "diffusers", "tensorboard", extra="train", feature="toolkit train diffusion")

    import torch

    from toolkit.models.checkpoint import create_networks, load_checkpoint
    from toolkit.models.files import find_model
    from toolkit.models.paper import PaperNetworks
    from toolkit.training.diffusion.recipes import RECIPES
    from toolkit.training.diffusion.trainer import TrainingRun, train_networks

    if (stable_diffusion or lgm) and (preset != "paper" or start_from):
        raise ToolkitError("--stable-diffusion and --lgm need --preset paper, and exclude --start-from")
    if preset == "paper" and not (stable_diffusion or start_from):
        raise ToolkitError("--preset paper needs --stable-diffusion or --start-from, because its VAE is not trained")
    torch.manual_seed(seed)
    networks = load_checkpoint(find_model(start_from)) if start_from else create_networks(PRESETS[preset])
    if networks.config.preset != preset:
        raise ToolkitError(f"--start-from {start_from} is a {networks.config.preset} model, but --preset is {preset}")
    if stable_diffusion and isinstance(networks, PaperNetworks):
        networks.load_stable_diffusion(stable_diffusion)
        if lgm:
            networks.generator.load_lgm(lgm)
    recipe = RECIPES[preset].scale_to_steps(steps or RECIPES[preset].steps)
    recipe = replace(recipe, batch_size=batch or recipe.batch_size, perceptual=perceptual or recipe.perceptual)
    run = TrainingRun(
        examples=examples,
        output_directory=out,
        validation=validation,
        seed=seed,
        save_every=save_every,
        workers=workers,
        device=device,
        overwrite=overwrite,
    )
    enable_logging("toolkit.training")
    train_networks(networks, recipe, run)
