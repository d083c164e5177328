"""Renders augmented photos of synthetic people, and reduces each to its backbone features and sparse targets."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, count, islice
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from toolkit.datasets.people.population import Population
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess.estimator import FRAME_SIZE, INPUT_SIZE, select_patches, split_into_patches
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.training.estimator.augmentation import Augmenter, TrainingPhoto
from toolkit.training.estimator.backbone import Backbone
from toolkit.training.estimator.samples import Sample, render_sample

RARE_LAYERS = frozenset({Layer.BEARD, Layer.HAT, Layer.HEAD_COVERING, Layer.GLASSES})
_LOGGER = logging.getLogger(__name__)
_AUGMENTED_TOGETHER = 8  # the photos of a group are each other's bystanders and backgrounds
_MATTE_DILATIONS_PX = (3, 3, 7, 21)  # a build's first matte can be too wide
_BACKGROUND_POINT_FRACTION = 0.15
_MARGIN_PX = (INPUT_SIZE - FRAME_SIZE[0]) // 2


@dataclass(frozen=True)
class Example:
    """About 1.2 MB. The first three fields are the decoder's inputs; the others have `Sample`'s meanings."""

    features: Tensor  # float16 [N, F]
    patches: Tensor  # uint8 [N, 3, 14, 14]
    patch_indices: Tensor  # [N]
    points: Tensor  # [P, 2], where the targets are; -1..1 across the input
    layer_bits: Tensor  # int16 [P, 1]
    surface: Tensor  # float16 [P, 6]
    is_on_person: Tensor  # [P, 1]
    is_photographic: Tensor


def generate_examples(
    data_directory: Path, example_count: int, backbone: Backbone, worker_count: int, seed: int
) -> list[Example]:
    """Return examples on the backbone's device, of training people whom `worker_count` processes render."""
    device = backbone.mean.device
    rng = np.random.default_rng(seed)
    augmenter = Augmenter(_AUGMENTED_TOGETHER, device)
    loader = DataLoader(_SampleGroups(data_directory, seed), None, num_workers=worker_count, in_order=False)
    photos = (
        photo
        for group in loader
        for photo in augmenter.augment_samples(Sample(**{name: each.to(device) for name, each in group.items()}))
    )
    examples = []
    for photo in islice(photos, example_count):
        examples.append(_create_example(photo, backbone, rng))
        if len(examples) % 200 == 0:
            _LOGGER.info("%d of %d examples", len(examples), example_count)
    return examples


class _SampleGroups(IterableDataset):
    def __init__(self, data_directory: Path, seed: int) -> None:
        self.data_directory = data_directory
        self.seed = seed

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        cv2.setNumThreads(1)
        threadpool_limits(1)
        for group in batched(map(vars, self._render_samples()), _AUGMENTED_TOGETHER):
            yield {name: torch.from_numpy(np.stack([sample[name] for sample in group])) for name in group[0]}

    def _render_samples(self) -> Iterator[Sample[np.ndarray]]:
        worker = get_worker_info()
        assert worker is not None
        population = Population(
            self.data_directory, held_out=False, shard_index=worker.id, shard_count=worker.num_workers
        )
        for person_index in count():
            rng = RandomSampler(self.seed, worker.id, person_index)
            try:
                person = population.sample_person(rng)
                is_rare = any(piece.layer in RARE_LAYERS or piece.layer is Layer.COAT_TAIL for piece in person.pieces)
                yield from (render_sample(population, person, rng) for _ in range(2 + is_rare))
            except (ValueError, IndexError):  # a random cut can leave a garment empty
                _LOGGER.warning("worker %d skips person %d", worker.id, person_index, exc_info=True)


def _create_example(photo: TrainingPhoto, backbone: Backbone, rng: np.random.Generator) -> Example:
    device = photo.image.device
    image, matte = (F.pad(planes, (_MARGIN_PX, _MARGIN_PX)).cpu().numpy() for planes in (photo.image, photo.matte))
    mask = cv2.dilate((matte[0] > 0.5).view(np.uint8), np.ones([rng.choice(_MATTE_DILATIONS_PX)] * 2, np.uint8))
    is_selected = select_patches(mask)
    patches = torch.tensor(split_into_patches(image)[is_selected], device=device)
    patch_indices = torch.tensor(np.flatnonzero(is_selected), device=device)

    layer_bits, limb = photo.labels
    in_patches = F.interpolate(torch.tensor(is_selected, device=device).float()[None, None], INPUT_SIZE // 2)[0, 0]
    in_matte = F.avg_pool2d(photo.matte, 2)[0] > 0.5
    is_target = in_matte | (limb > 0) | (torch.rand(in_matte.shape, device=device) < _BACKGROUND_POINT_FRACTION)
    is_target &= in_patches[:, _MARGIN_PX // 2 : -_MARGIN_PX // 2] > 0
    offset_xy = torch.tensor([_MARGIN_PX, 0], device=device)
    return Example(
        features=backbone(patches[None], patch_indices[None], torch.ones_like(patch_indices[None]).bool())[0].half(),
        patches=(255 * patches).round().byte(),
        patch_indices=patch_indices,
        points=(2 * is_target.nonzero().flip(1) + 1 + offset_xy) * (2 / INPUT_SIZE) - 1,
        layer_bits=layer_bits[is_target, None].short(),
        surface=photo.surface[:, is_target].T.half(),
        is_on_person=(in_matte & (limb > 0))[is_target, None],
        is_photographic=photo.is_photographic,
    )
