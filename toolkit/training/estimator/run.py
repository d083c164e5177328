"""Trains, exports and scores the estimator under the overwrite rule."""

from dataclasses import dataclass
from pathlib import Path

import torch

from safeio import OutputGuard, hash_json
from toolkit.device import resolve_device
from toolkit.pipeline.preprocess.estimator import BACKBONE_NAME, DECODER_NAME
from toolkit.training.estimator.backbone import Backbone
from toolkit.training.estimator.examples import generate_examples
from toolkit.training.estimator.export import export_backbone, export_decoder
from toolkit.training.estimator.scoring import score_estimator
from toolkit.training.estimator.trainer import train_decoder


@dataclass(frozen=True)
class TrainingSettings:
    """`toolkit train estimator` documents the fields."""

    example_count: int
    step_count: int
    device: str
    worker_count: int
    validation_count: int
    backbone_file: Path | None
    seed: int


def produce_estimator(
    data_directory: Path, output_directory: Path, settings: TrainingSettings, *, overwrite: bool
) -> dict[str, float]:
    """Write the two ONNX files, and return their scores on held-out people."""
    guard = OutputGuard("train estimator", hash_json(settings.seed), overwrite=overwrite)
    guard.check_paths([output_directory / BACKBONE_NAME, output_directory / DECODER_NAME])
    torch.manual_seed(settings.seed)
    device = resolve_device(settings.device, needs_gsplat=False)
    backbone = Backbone(settings.backbone_file).to(device)
    examples = generate_examples(data_directory, settings.example_count, backbone, settings.worker_count, settings.seed)
    decoder = train_decoder(examples, settings.step_count)
    with guard.write_file(output_directory / DECODER_NAME) as staged:
        export_decoder(decoder, staged)
    with guard.write_file(output_directory / BACKBONE_NAME) as staged:
        export_backbone(backbone, staged)
    return score_estimator(data_directory, settings.validation_count, output_directory)
