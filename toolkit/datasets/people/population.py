"""Every source of synthetic people in a data directory, on one side of the split."""

from functools import cache
from pathlib import Path

import numpy as np

from toolkit.datasets.glb import load_character
from toolkit.datasets.people.garment_library import GarmentLibrary
from toolkit.datasets.people.labelling import label_character
from toolkit.datasets.people.outfits import sample_person
from toolkit.datasets.people.person import Person
from toolkit.datasets.people.rocketbox import load_rocketbox_person
from toolkit.datasets.people.textures import TextureLibrary
from toolkit.datasets.sampling import RandomSampler
from toolkit.datasets.split import list_character_files
from toolkit.errors import ToolkitError

_POSES_FILE = "poses/cmu_poses.npy"
_REQUIRED_PATHS = ("characters", "rocketbox/normals", "wardrobe", "wardrobe_extra", "fabrics", "panoramas", _POSES_FILE)
_SOURCE_WEIGHTS = {"anny": 6.4, "rocketbox": 2.6, "valid": 1.0}


class Population:
    """Samples people from `data_directory`, whose layout docs/estimator.md gives.

    Characters stay in memory once read, so each of `shard_count` workers takes only its own `shard_index` of them.
    Raises ToolkitError if a part of the data is missing.
    """

    def __init__(self, data_directory: Path, *, held_out: bool, shard_index: int = 0, shard_count: int = 1) -> None:
        if missing := [name for name in _REQUIRED_PATHS if not (data_directory / name).exists()]:
            raise ToolkitError(f"the data directory {data_directory} lacks {', '.join(missing)}")
        self.garments = GarmentLibrary(data_directory, held_out=held_out)
        self.textures = TextureLibrary.from_directory(data_directory)
        self.recorded_poses: np.ndarray = np.load(data_directory / _POSES_FILE)
        self._character_files = {
            source: list_character_files(data_directory / name, held_out=held_out)[shard_index::shard_count]
            for source, name in (("rocketbox", "rocketbox"), ("valid", "characters"))
        }
        self._load_character = cache(self._read_character)

    def sample_person(self, rng: RandomSampler, source_weights: dict[str, float] = _SOURCE_WEIGHTS) -> Person:
        weights = {source: weight for source, weight in source_weights.items() if self._character_files.get(source, 1)}
        source = rng.sample_weighted(weights)
        if source == "anny":
            return sample_person(self.garments, rng)
        return self._load_character(source, rng.sample_item(self._character_files[source]))

    @staticmethod
    def _read_character(source: str, path: Path) -> Person:
        if source == "rocketbox":
            return load_rocketbox_person(path)
        return label_character(load_character(path), feminine="_F_" in path.name)
