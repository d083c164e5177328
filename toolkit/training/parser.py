"""Trains the parser on synthetic photos."""

import math
import sys
import time
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, load_model, save_file
from torch import Tensor
from torch.nn import functional

from toolkit.training.parser_examples import make_example, sample_files
from toolkit.training.parser_export import export_parser
from toolkit.training.parser_network import BACKBONE, ParserNetwork

BATCH_SIZE = 8
DECODER_RATE, ENCODER_RATE = 3e-3, 2.5e-4
WARM_UP_STEPS = 60
SAVE_SECONDS = 180
# Small parts count for more, in the order of Material and Limb.
MATERIAL_WEIGHTS = (1.6, 1.3, 1.0, 1.0, 1.0, 1.5, 1.5)
LIMB_WEIGHTS = (1.0, 1.0, 1.3, 1.3, 2.2, 2.2, 0.8, 0.8)


def train_parser(samples: Path, out: Path, minutes: float, *, checkpoint: Path | None = None, seed: int = 0) -> None:
    """Train on a directory of synthetic photos, which may still be filling, and write the ONNX file `out`.

    The ImageNet backbone is fetched from the Hugging Face hub. `checkpoint` names a safetensors file that is kept up
    to date, and that training starts from if it exists.
    """
    files = sample_files(samples)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = ParserNetwork(load_file(hf_hub_download(BACKBONE, "model.safetensors")))
    if checkpoint and checkpoint.exists():
        load_model(network, checkpoint)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    encoder = [weight for weight in network.encoder.parameters() if weight.requires_grad]
    decoder = [weight for name, weight in network.named_parameters() if not name.startswith("encoder.")]
    optimiser = torch.optim.AdamW([{"params": encoder}, {"params": decoder}], weight_decay=0.02, fused=True)

    start = saved = time.monotonic()
    step, progress, history = 0, 0.0, []
    while progress < 1:
        step += 1
        decay = min(step / WARM_UP_STEPS, 1) * min(1.5 * (1 - progress), 1)
        for group, rate in zip(optimiser.param_groups, (ENCODER_RATE, DECODER_RATE), strict=True):
            group["lr"] = rate * decay
        losses = _compute_losses(network, _sample_batch(files, rng))
        optimiser.zero_grad()
        losses.sum().backward()
        if math.isfinite(torch.nn.utils.clip_grad_norm_(encoder + decoder, 2.0)):
            optimiser.step()
        history.append(losses.tolist())
        progress = (time.monotonic() - start) / (60 * minutes)
        if step % 50 == 0:
            files = sample_files(samples)
        if progress >= 1 or time.monotonic() - saved > SAVE_SECONDS:
            export_parser(network, out)
            if checkpoint:
                save_file({name: value.contiguous() for name, value in network.state_dict().items()}, checkpoint)
            means = "foreground {:.3f}, material {:.3f}, limb {:.3f}".format(*np.mean(history, axis=0))
            print(f"step {step} on {len(files)} photos: {means}", file=sys.stderr)
            saved, history = time.monotonic(), []


def _sample_batch(files: list[Path], rng: np.random.Generator) -> dict[str, Tensor]:
    examples = [make_example(files, rng) for _ in range(BATCH_SIZE)]
    stacked = {name: torch.from_numpy(np.stack([example[name] for example in examples])) for name in examples[0]}
    return {name: planes.contiguous(memory_format=torch.channels_last) for name, planes in stacked.items()}


def _compute_losses(network: ParserNetwork, batch: dict[str, Tensor]) -> Tensor:
    """Foreground, material and limb [3]. Labels are judged on the person alone, so they run on past the outline."""
    with torch.autocast("cpu", torch.bfloat16):
        foreground, material, limb = network(batch["image"], batch["cues"], batch["skeleton"])
    losses = [6 * functional.binary_cross_entropy_with_logits(foreground.float(), batch["foreground"])]
    for logits, fractions, weights in (
        (material, batch["material"], MATERIAL_WEIGHTS),
        (limb, batch["limb"], LIMB_WEIGHTS),
    ):
        weighted = fractions * torch.tensor(weights).view(1, -1, 1, 1)
        losses.append(-(weighted * logits.float().contiguous().log_softmax(1)).sum() / weighted.sum().clamp(min=1))
    return torch.stack(losses)
