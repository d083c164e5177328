import numpy as np
import pytest
import torch

from toolkit.cli import main
from toolkit.datasets.people.outfits import sample_person
from toolkit.datasets.people.population import Population
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess.estimator import BACKBONE_NAME, MODEL_DIRECTORY
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.training.estimator.augmentation import Augmenter
from toolkit.training.estimator.samples import Sample, render_sample
from toolkit.training.estimator.scoring import score_estimator

BATCH_SIZE = 8


@pytest.fixture(scope="module")
def samples(shared_data):
    population = Population(shared_data, held_out=False)
    rng = RandomSampler(0)
    people = [sample_person(population.garments, rng) for _ in range(2)]
    rendered = [vars(render_sample(population, people[index % 2], rng)) for index in range(BATCH_SIZE)]
    return Sample(**{name: torch.from_numpy(np.stack([each[name] for each in rendered])) for name in rendered[0]})


def test_labelled_pixels_are_person_layers_with_unit_normals(samples):
    on_person = samples.labels[:, 1] > 0
    assert not (samples.labels[:, 0][on_person] & (1 << Layer.OBJECT)).any()
    assert torch.allclose(samples.surface[:, :3].float().norm(dim=1)[on_person], torch.tensor(1.0), atol=0.01)
    assert on_person[samples.matte[:, 0, ::2, ::2] > 200].float().mean() > 0.9


def test_augmented_targets_stay_aligned_and_normals_point_outwards(samples):
    torch.manual_seed(0)
    for photo in Augmenter(BATCH_SIZE, torch.device("cpu")).augment_samples(samples):
        on_person = photo.labels[1] > 0
        in_matte = photo.matte[0, ::2, ::2] > 0.5
        assert (on_person & in_matte).sum() > 0.6 * (on_person | in_matte).sum()
        is_right_edge = on_person & ~on_person.roll(-4, 1)
        is_left_edge = on_person & ~on_person.roll(4, 1)
        assert photo.surface[0][is_right_edge].mean() > 0 > photo.surface[0][is_left_edge].mean()


def test_shipped_estimator_labels_and_delights_held_out_people(shared_data):
    scores = score_estimator(shared_data, 8)
    assert min(scores[f"{layer} IoU"] for layer in ("skin", "trousers", "shoes")) > 0.6
    assert scores["albedo error in hard light, estimate"] < 0.8 * scores["albedo error in hard light, photo"]


@pytest.mark.slow
def test_command_trains_exports_and_scores(shared_data, tmp_path, capsys):
    options = "--examples 2 --steps 2 --device cpu --validation-count 1"
    assert main(["train", "estimator", str(shared_data), "--out", str(tmp_path), *options.split()]) == 0
    assert "skin IoU" in capsys.readouterr().out
    assert (tmp_path / BACKBONE_NAME).stat().st_size == pytest.approx(
        (MODEL_DIRECTORY / BACKBONE_NAME).stat().st_size, 0.01
    )
