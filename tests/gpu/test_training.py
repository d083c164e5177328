"""Mixed-precision training on a GPU."""

import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.models.small_models import (
    SMALL_PAPER,
    create_synthetic_example,
    save_random_checkpoint,
    write_synthetic_examples,
)
from toolkit.device import get_cuda_unavailable_reason
from toolkit.models.checkpoint import create_networks
from toolkit.models.config import COMPACT, PAPER
from toolkit.training.diffusion.batches import Batch
from toolkit.training.diffusion.losses import Losses
from toolkit.training.diffusion.optimiser import create_optimisers, step_optimisers
from toolkit.training.diffusion.recipes import RECIPES

pytestmark = pytest.mark.skipif(bool(get_cuda_unavailable_reason()), reason=str(get_cuda_unavailable_reason()))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("config", [COMPACT, SMALL_PAPER], ids=["compact", "paper"])
def test_command_trains_both_networks(config, precision, tmp_path):
    examples = write_synthetic_examples(config, tmp_path / "examples")
    start = save_random_checkpoint(config, tmp_path / "start")
    command = [sys.executable, "-m", "toolkit", "train", "diffusion", examples, "--out", tmp_path / "out"]
    command += ["--preset", config.preset, "--start-from", start, "--steps", "60", "--batch", "2"]
    command += ["--perceptual", "none", "--device", "cuda"]
    subprocess.run(command, env=os.environ | {"ACCELERATE_MIXED_PRECISION": precision}, check=True)
    state = load_file(tmp_path / "out" / "training" / "state.safetensors")
    assert all(tensor.isfinite().all() for tensor in state.values())
    # Adam's moments exist only after a step that did not overflow, and are bounded only if gradients were unscaled.
    assert 0 < max(value.abs().max() for name, value in state.items() if name.endswith("exp_avg")) <= 1
    for network in ("unet", "generator"):
        initial = load_file(start / f"{network}.safetensors")
        assert any(not state[f"model.live.{network}.{name}"].equal(value.float()) for name, value in initial.items())


def test_full_size_paper_networks_train_in_bf16():
    with torch.device("cuda"):
        networks = create_networks(PAPER).to("cuda", memory_format=torch.channels_last)
    recipe = RECIPES["paper"]
    example = create_synthetic_example(PAPER, reference_count=recipe.reference_count)
    batch = Batch(recipe.stages[-1], [example], np.array([500]), False, np.array([True]), 0)
    losses = Losses(networks, recipe, None)
    optimisers = create_optimisers(networks, use_muon=False)
    for step in range(3):
        start = time.perf_counter()
        with torch.autocast("cuda", torch.bfloat16):
            terms = losses(replace(batch, noise_seed=step)).terms
        sum(terms.values()).backward()
        step_optimisers(networks, optimisers, recipe.learning_rate, torch.amp.GradScaler(enabled=False))
        values = {name: term.item() for name, term in terms.items()}
        print(f"{values}, {time.perf_counter() - start:.2f} s, {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
        assert np.isfinite(list(values.values())).all()
