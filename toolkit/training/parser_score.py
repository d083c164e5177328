"""Scores the shipped parser on synthetic photos that it was not trained on."""

from pathlib import Path

import cv2
import numpy as np

from toolkit.pipeline.preprocess.observation import Limb, Material
from toolkit.pipeline.preprocess.parser import parse_person
from toolkit.training.parser_examples import Sample, sample_files


def score_parser(samples: Path) -> dict[str, float]:
    """Intersection over union for the foreground and each label, summed over a directory, from MediaPipe's guesses."""
    overlaps: dict[str, np.ndarray] = {}
    for file in sample_files(samples):
        sample = Sample.from_file(file)
        parsed = parse_person(sample.rgb, sample.coarse_matte, sample.body)
        matte = parsed.compute_matte(sample.rgb.shape)
        pairs = {"foreground": (matte, sample.matte), "mediapipe_foreground": (sample.coarse_matte, sample.matte)}
        size = parsed.roi.width, parsed.roi.height
        material, limb = (
            (parsed.roi.paste_image(cv2.resize(logits, size), matte.shape).argmax(axis=2) + 1) * (matte >= 0.5)
            for logits in (parsed.material, parsed.limb)
        )
        for labels, actual, truth in ((Material, material, sample.material), (Limb, limb, sample.limb)):
            pairs |= {label.name.lower(): (actual == label, truth == label) for label in labels if label}
        for name, images in pairs.items():
            is_actual, is_true = (image >= 0.5 for image in images)
            overlaps[name] = overlaps.get(name, 0) + np.array(
                [(is_actual & is_true).sum(), (is_actual | is_true).sum()]
            )
    return {name: float(both / either) for name, (both, either) in overlaps.items() if either}
