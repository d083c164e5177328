"""The paper's view sampling. A batch depends only on the seed and its index, so a run resumes exactly."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset

from safeio import hash_json, list_files
from toolkit.datasets.examples.example import MODES, Example, ExampleKey, read_example, read_index
from toolkit.datasets.sampling import RandomSampler
from toolkit.errors import ToolkitError
from toolkit.models.config import TIMESTEP_COUNT, ModelConfig
from toolkit.pipeline.diffusion.scene import CONDITION_MAP_CHANNELS
from toolkit.training.diffusion.augmentation import crop_example, jitter_colours, mirror_example
from toolkit.training.diffusion.recipes import Recipe, Stage

_FULL_BODY_WEIGHT = 0.6  # relative to a local part, since most of its frame is empty
_THREE_TARGET_KEY = MODES[0], "full"  # every other key has four target views


@dataclass(frozen=True)
class Batch:
    stage: Stage
    examples: list[Example]  # with equal view counts
    timesteps: np.ndarray  # [B]
    is_pure_noise: bool
    has_photo: np.ndarray  # bool [B]; false where condition dropout applies
    noise_seed: int


class ExampleDataset:
    """The example files under a directory. Raises ToolkitError if there are none, or if they do not suit `config`."""

    def __init__(self, directory: Path, config: ModelConfig) -> None:
        self.files: dict[ExampleKey, list[Path]] = defaultdict(list)
        checksums = []
        for path in (path for path in list_files(directory) if path.suffix == ".npz"):
            keys, checksum = read_index(path)
            checksums.append(checksum)
            for key in keys:
                self.files[key].append(path)
        if not self.files:
            raise ToolkitError(f"there are no examples in {directory}: create them with `toolkit train examples`")
        self.digest = hash_json(checksums)
        views = read_example(self.files[_THREE_TARGET_KEY][0], *_THREE_TARGET_KEY).views
        actual = len(views.photo), 0 if views.condition_maps is None else views.condition_maps.shape[-1]
        expected = config.view_size, CONDITION_MAP_CHANNELS if config.needs_condition_maps else 0
        if actual != expected:
            raise ToolkitError(
                f"the examples in {directory} have {actual[0]} px views and {actual[1]} condition channels; expected "
                f"{expected[0]} and {expected[1]}: create them with `toolkit train examples --preset {config.preset}`"
            )

    def sample_batch(self, recipe: Recipe, seed: int, step: int, shard: int, size: int) -> Batch:
        """Return one shard of a step. All shards share a stage and a view count, so processes take equal time."""
        stage = recipe.get_stage(step)
        step_rng = RandomSampler(seed, step)
        rng = RandomSampler(seed, step, shard + 1)
        is_pure_noise = step_rng.sample_bernoulli(stage.pure_noise_fraction)
        keys = [self._sample_key(stage, step_rng)]
        while len(keys) < size:
            key = self._sample_key(stage, rng)
            if stage.use_crops or (key == _THREE_TARGET_KEY) == (keys[0] == _THREE_TARGET_KEY):
                keys.append(key)
        with_splats = stage.reference_count > 0
        examples = [read_example(rng.sample_item(self.files[key]), *key, with_splats=with_splats) for key in keys]
        if stage.use_crops:
            examples = [crop_example(example, rng) for example in examples]
        if recipe.use_augmentation:
            examples = [jitter_colours(mirror_example(e) if rng.sample_bernoulli(0.5) else e, rng) for e in examples]
        if not stage.use_pose_maps:
            examples = [replace(each, views=replace(each.views, bones=0 * each.views.bones)) for each in examples]
        timesteps = np.full(size, TIMESTEP_COUNT - 1) if is_pure_noise else rng.integers(TIMESTEP_COUNT, size=size)
        has_photo = rng.random(size) >= recipe.condition_dropout
        return Batch(stage, examples, timesteps, is_pure_noise, has_photo, int(rng.integers(2**62)))

    def _sample_key(self, stage: Stage, rng: RandomSampler) -> ExampleKey:
        """Scans have one pose, so a dataset of scans has no reposing examples."""
        part = rng.sample_weighted({part: _FULL_BODY_WEIGHT if part == "full" else 1.0 for part in stage.parts})
        return MODES[rng.sample_bernoulli(stage.reposing_fraction) and (MODES[1], part) in self.files], part


@dataclass(frozen=True)
class ShardedBatches(Dataset[Batch]):
    """One process's micro-batches, in order from `first_step`."""

    dataset: ExampleDataset
    recipe: Recipe
    seed: int
    first_step: int
    rank: int
    process_count: int

    @property
    def batch_size(self) -> int:
        return min(self.recipe.micro_batch_size, -(-self.recipe.batch_size // self.process_count))

    @property
    def batches_per_step(self) -> int:
        return -(-self.recipe.batch_size // (self.batch_size * self.process_count))

    def __len__(self) -> int:
        return max(self.recipe.steps - self.first_step, 0) * self.batches_per_step

    def __getitem__(self, index: int) -> Batch:
        step, micro_step = divmod(index, self.batches_per_step)
        shard = micro_step * self.process_count + self.rank
        return self.dataset.sample_batch(self.recipe, self.seed, self.first_step + step, shard, self.batch_size)
