"""The training loop, on Accelerate."""

import copy
import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from time import monotonic

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from PIL import Image
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from safeio import OutputGuard
from toolkit.device import resolve_device
from toolkit.errors import convert_os_errors
from toolkit.models.checkpoint import save_checkpoint
from toolkit.models.files import CONFIG_FILE
from toolkit.models.networks import AvatarNetworks
from toolkit.models.perceptual import load_perceptual_distance
from toolkit.training.diffusion.batches import ExampleDataset, ShardedBatches
from toolkit.training.diffusion.losses import Losses
from toolkit.training.diffusion.optimiser import create_optimisers, step_optimisers
from toolkit.training.diffusion.recipes import Recipe
from toolkit.training.diffusion.state import TrainingState
from toolkit.training.diffusion.validation import validate_networks

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    examples: Path
    output_directory: Path  # a checkpoint of the EMA weights, with the state and the logs in training/
    validation: Path | None = None  # by default, the training examples
    validation_count: int = 48  # examples
    device: str = "auto"
    seed: int = 0
    save_every: int = 250  # steps
    workers: int = 0  # processes that read examples
    overwrite: bool = False


@convert_os_errors()
def train_networks(
    networks: AvatarNetworks, recipe: Recipe, run: TrainingRun, *, on_save: Callable[[int], None] = lambda _: None
) -> None:
    """Train `networks` in place, resuming exactly from any state in `run.output_directory`.

    `on_save` receives the number of completed steps after each checkpoint.

    Raises:
        ToolkitError: The device, the examples or the state are unusable, or the overwrite rule forbids an output.
    """
    ddp_options = DistributedDataParallelKwargs(find_unused_parameters=True)
    device = resolve_device(run.device, may_compile=True)
    accelerator = Accelerator(cpu=device == "cpu", kwargs_handlers=[ddp_options])
    dataset = ExampleDataset(run.examples, networks.config)
    validation_dataset = dataset if run.validation is None else ExampleDataset(run.validation, networks.config)
    guard = OutputGuard("train diffusion", dataset.digest, overwrite=run.overwrite)
    file_names = [CONFIG_FILE, *(f"{name}.safetensors" for name, _ in networks.named_children())]
    guard.check_paths(run.output_directory / name for name in file_names)

    networks.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    ema = copy.deepcopy(networks).requires_grad_(False)
    perceptual = load_perceptual_distance(recipe.perceptual)
    losses = accelerator.prepare(Losses(networks, recipe, perceptual))
    log_directory = run.output_directory / "training"
    state = TrainingState(
        log_directory / "state.safetensors",
        {"seed": run.seed, "batch": recipe.batch_size},
        nn.ModuleDict({"live": networks, "averaged": ema}),
        create_optimisers(networks, use_muon=recipe.use_muon),
        accelerator.scaler or torch.amp.GradScaler(enabled=False),
    )
    first_step = state.load()
    if not first_step:  # a checkpoint without its state cannot be reproduced, so it counts as another run's
        replace(guard, input_digest="").check_paths(run.output_directory / name for name in file_names)
    accelerator.wait_for_everyone()
    writer = SummaryWriter(log_directory, purge_step=first_step) if accelerator.is_main_process else None

    def save_ema_checkpoint(step_count: int) -> None:
        stages = [recipe.get_stage(step) for step in range(min(step_count, recipe.steps))]
        initial_steps = networks.config.trained_steps
        trained_steps = {name: n + sum(name in stage.networks for stage in stages) for name, n in initial_steps.items()}
        ema.config = replace(networks.config, trained_steps=trained_steps)
        with guard.write_files(run.output_directory, marker=CONFIG_FILE) as staging:
            save_checkpoint(ema, staging)

    def log_validation(writer: SummaryWriter, step_count: int) -> str:
        means, sheet = validate_networks(Losses(ema, recipe, perceptual), validation_dataset, run.validation_count)
        for name, value in means.items():
            writer.add_scalar(f"validation/{name}", value, step_count)
        writer.add_image("validation/sheet", sheet, step_count, dataformats="HWC")
        with guard.write_file(log_directory / f"sheet-{step_count:06}.png") as staged_path:
            Image.fromarray(sheet).save(staged_path)
        return ", ".join(f"{name} {value:.4f}" for name, value in means.items())

    shards = ShardedBatches(dataset, recipe, run.seed, first_step, accelerator.process_index, accelerator.num_processes)
    batches = iter(DataLoader(shards, batch_size=None, num_workers=run.workers))
    start_time = monotonic()
    if writer is not None:
        _log.info("from step %d, on %d processes (%s)", first_step, accelerator.num_processes, accelerator.device.type)
        if first_step:  # the run may have been killed between saving its state and its checkpoint
            save_ema_checkpoint(first_step)
    for step in range(first_step, recipe.steps):
        for number, batch in enumerate(islice(batches, shards.batches_per_step), 1):
            with nullcontext() if number == shards.batches_per_step else accelerator.no_sync(losses):
                terms = losses(batch).terms
                accelerator.backward(sum(terms.values()) / shards.batches_per_step)
        step_optimisers(networks, state.optimisers, recipe.get_learning_rate(step), state.scaler)
        update_ema = get_ema_multi_avg_fn(min(recipe.ema_decay, (1 + step) / (10 + step)))
        update_ema(list(ema.parameters()), list(networks.parameters()), None)
        if writer is None:
            continue
        for name, value in terms.items():
            writer.add_scalar(f"training/{name}", value.item(), step)
        if (step_count := step + 1) % run.save_every == 0 or step_count == recipe.steps:
            state.save(step_count)
            save_ema_checkpoint(step_count)
            summary = log_validation(writer, step_count)
            seconds = monotonic() - start_time
            _log.info("step %d of %d (%s), %.0f s: %s", step_count, recipe.steps, batch.stage.name, seconds, summary)
            on_save(step_count)
    if writer is not None:
        writer.close()
    accelerator.end_training()
