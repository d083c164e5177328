import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.models.small_models import SMALL_COMPACT, SMALL_PAPER, create_synthetic_example, write_synthetic_examples
from toolkit import ToolkitError
from toolkit.datasets.examples.example import write_examples
from toolkit.models.checkpoint import create_networks, load_checkpoint, save_checkpoint
from toolkit.training.diffusion.batches import ExampleDataset
from toolkit.training.diffusion.losses import Losses
from toolkit.training.diffusion.recipes import COMPACT, PAPER
from toolkit.training.diffusion.trainer import TrainingRun, train_networks
from toolkit.training.diffusion.validation import validate_networks

RECIPE = replace(COMPACT, batch_size=2, warm_up_steps=2, learning_rate=0.01, use_augmentation=False, perceptual="none")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return write_synthetic_examples(SMALL_COMPACT, tmp_path_factory.mktemp("examples"))


def train_compact(examples, directory, steps=1, on_save=lambda step: None, **options):
    """Return the saved state."""
    torch.manual_seed(0)
    run = TrainingRun(examples=examples, output_directory=directory, validation_count=1, device="cpu", **options)
    train_networks(create_networks(SMALL_COMPACT), RECIPE.scale_to_steps(steps), run, on_save=on_save)
    return load_file(directory / "training" / "state.safetensors")


def test_training_learns_and_resumes_exactly(examples, tmp_path):
    def interrupt_training(step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_compact(examples, tmp_path / "resumed", 24, interrupt_training, save_every=20)
    resumed, uninterrupted = (train_compact(examples, tmp_path / name, 24) for name in ("resumed", "uninterrupted"))
    torch.testing.assert_close(resumed, uninterrupted, atol=0, rtol=0)

    trained = load_checkpoint(tmp_path / "resumed")
    assert trained.config.trained_steps == {"unet": 8, "generator": 24}
    before, after = (
        validate_networks(Losses(networks, RECIPE, None), ExampleDataset(examples, SMALL_COMPACT), 3)[0]
        for networks in (create_networks(SMALL_COMPACT), trained)
    )
    assert after["colour"] < 0.9 * before["colour"]
    assert after["diffusion"] < before["diffusion"]
    events = EventAccumulator(str(tmp_path / "uninterrupted" / "training")).Reload()
    assert len(events.Scalars("training/diffusion")) == 24
    assert events.Images("validation/sheet")
    with pytest.raises(ToolkitError, match=r"--seed is 1, but .* is from a run with 0"):
        train_compact(examples, tmp_path / "resumed", seed=1)


@pytest.mark.parametrize("change", ["edited config", "other examples", "deleted state"])
def test_checkpoint_is_replaced_only_with_overwrite(examples, tmp_path, change):
    directory = tmp_path / "out"
    train_compact(examples, directory)
    if change == "edited config":
        (directory / "config.json").write_text((directory / "config.json").read_text().replace("0.25", "0.5"))
    elif change == "other examples":
        examples = shutil.copytree(examples, tmp_path / "other")
        write_examples(examples / "b.npz", {("reposing", "head"): create_synthetic_example(SMALL_COMPACT)})
    else:
        shutil.rmtree(directory / "training")
    contents = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    with pytest.raises(ToolkitError, match=r"cannot write .*config\.json.*--overwrite"):
        train_compact(examples, directory, 2)
    assert {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()} == contents
    train_compact(examples, directory, 2, overwrite=True)
    assert load_checkpoint(directory).config.trained_steps["generator"] == 2


def test_cuda_training_requires_gsplat(examples, tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.device.get_cuda_unavailable_reason", lambda **_: "gsplat found no CUDA toolkit")
    run = TrainingRun(examples=examples, output_directory=tmp_path, device="cuda")
    with pytest.raises(ToolkitError, match="gsplat found no CUDA toolkit"):
        train_networks(create_networks(SMALL_COMPACT), RECIPE, run)


def test_dataset_skips_staged_files_and_names_unusable_ones(examples, tmp_path):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    (tmp_path / ".partial").mkdir()
    (tmp_path / ".partial" / "next.npz").write_bytes(b"PK")
    assert len(ExampleDataset(tmp_path, SMALL_COMPACT).files["reconstruction", "head"]) == 1
    with pytest.raises(ToolkitError, match=r"23 condition channels; expected 64 and 0: .* --preset paper"):
        ExampleDataset(tmp_path, SMALL_PAPER)
    (tmp_path / "truncated.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:100])
    with pytest.raises(ToolkitError, match=r"truncated\.npz is not a file from"):
        ExampleDataset(tmp_path, SMALL_COMPACT)


def test_paper_schedule_trains_both_networks_but_not_vae(tmp_path):
    examples = write_synthetic_examples(SMALL_PAPER, tmp_path / "examples")
    networks = create_networks(SMALL_PAPER)
    before = {name: value.clone() for name, value in networks.state_dict().items()}
    recipe = replace(PAPER, stages=tuple(replace(s, steps=1) for s in PAPER.stages), batch_size=2, perceptual="none")
    run = TrainingRun(examples=examples, output_directory=tmp_path / "out", validation_count=1, device="cpu")
    train_networks(networks, recipe, run)
    changed = {name.split(".")[0] for name, value in networks.state_dict().items() if not value.equal(before[name])}
    assert changed == {"unet", "generator"}
    assert load_checkpoint(tmp_path / "out").config.trained_steps == {"unet": 4, "generator": 4}


def test_two_processes_train_together(examples, tmp_path):
    save_checkpoint(create_networks(SMALL_COMPACT), tmp_path / "start")
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command += ["--nproc-per-node=2", "-m", "toolkit", "train", "diffusion", examples, "--out", tmp_path / "out"]
    command += ["--start-from", tmp_path / "start", "--steps", "6", "--batch", "2", "--perceptual", "none"]
    result = subprocess.run([*command, "--device", "cpu"], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "on 2 processes" in result.stderr
    assert load_checkpoint(tmp_path / "out").generator.conv.weight.any()
