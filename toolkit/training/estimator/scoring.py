"""Scores an exported estimator on photos of held-out synthetic people, given their true mattes and limbs."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from toolkit.body import skeleton
from toolkit.datasets.people.population import Population
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.delighting import remove_shading
from toolkit.pipeline.preprocess.estimator import MODEL_DIRECTORY, estimate_person
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.training.estimator.samples import Sample, render_sample

_MIN_HARD_LIGHT_STD = 0.2  # of the log shading over the person; sunlight gives this


def score_estimator(data_directory: Path, count: int, model_directory: Path = MODEL_DIRECTORY) -> dict[str, float]:
    """Return mean errors and each layer's intersection over union on `count` people, by name."""
    population = Population(data_directory, held_out=True)
    values = defaultdict(list)
    confusion = np.zeros((len(Layer), len(Layer)))
    for index in range(count):
        rng = RandomSampler(index)
        sample = render_sample(population, population.sample_person(rng), rng)
        transmitted = (255 - sample.foreground[3:]) * (sample.shadow / np.float32(255**2))
        rgb = cv2.convertScaleAbs((sample.foreground[:3] + sample.background * transmitted).transpose(1, 2, 0))
        body = np.tile(sample.joint_pixels[0], (len(lm.LANDMARK_NAMES), 1))
        body[lm.SHOULDERS] = sample.joint_pixels[skeleton.SHOULDERS]
        matte = sample.matte[0] / np.float32(255)
        estimate = estimate_person(rgb, matte, body, model_directory)

        bits = sample.labels[0]
        is_known = (bits & (bits - 1) == 0) & (matte[::2, ::2] > 0.5)
        layer = estimate.roi.paste_image(estimate.layer, matte.shape).argmax(axis=2).astype(np.uint8) * (matte > 0.5)
        np.add.at(confusion, (np.log2(bits[is_known]).astype(int), layer[::2, ::2][is_known]), 1)
        limb = sample.labels[1].repeat(2, axis=0).repeat(2, axis=1) * (matte > 0.5)
        for name, error in _score_albedo(sample, rgb, remove_shading(rgb, layer, limb, estimate)).items():
            values[f"albedo error in hard light, {name}"].append(error)
    overlaps = confusion.diagonal() / (confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()).clip(1)
    scores = {name: float(np.mean(each)) for name, each in values.items()}
    return scores | {f"{layer.name.lower()} IoU": float(overlaps[layer]) for layer in Layer if confusion[layer].any()}


def _score_albedo(sample: Sample[np.ndarray], photo: np.ndarray, delit: np.ndarray) -> dict[str, float]:
    """Return both images' mean absolute errors in sRGB at the albedo's exposure, or nothing if the light is soft."""
    is_scored = (sample.matte[0, ::2, ::2] > 127) & (sample.labels[1] > 0)
    log_shading = sample.surface[3:6, is_scored].T.astype(np.float32)
    if sample.is_photographic or log_shading.std() < _MIN_HARD_LIGHT_STD:
        return {}
    colours = {
        name: cv2.resize(image, is_scored.shape[::-1], interpolation=cv2.INTER_AREA)[is_scored] / 255
        for name, image in (("photo", photo), ("estimate", delit))
    }
    albedo = colours["photo"] / np.exp(log_shading)
    return {name: abs(each * albedo.mean() / each.mean() - albedo).mean() for name, each in colours.items()}
