"""A training example, and the .npz file that holds all examples of one photo."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from exporters.asset import Splats
from safeio import hash_json, write_atomically
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.pipeline.diffusion.scene import ALPHA
from toolkit.pipeline.diffusion.views import Views

FORMAT_VERSION = 1
MODES = ("reconstruction", "reposing")
ExampleKey = tuple[str, str]  # mode and part
_SPLAT_FIELDS = ("positions", "rotations_wxyz", "scales", "opacities", "colours")


@dataclass(frozen=True)
class Example:
    views: Views
    references: tuple[Camera, ...]  # extra cameras, for the rendering loss
    images: np.ndarray  # uint8 [K + R, H, W, 4]: the K targets then the R references, over white, with alpha
    depths: np.ndarray | None  # float16 [K, H, W], relative to the origin; captures have none
    splats: Splats | None  # the draft in orbit space, if the views have condition maps
    normals: np.ndarray | None  # [N, 3]

    @property
    def silhouette_ious(self) -> np.ndarray:
        """[K]: the intersection over union of the draft and the ground truth in each target view."""
        assert self.views.condition_maps is not None
        draft = self.views.condition_maps[1:, ..., ALPHA]
        truth = self.images[: len(draft), ..., 3]
        return np.minimum(draft, truth).sum(axis=(1, 2)) / np.maximum(draft, truth).sum(axis=(1, 2)).clip(1)


def write_examples(path: Path, examples: Mapping[ExampleKey, Example]) -> None:
    """Write one file. The parts of a mode share its splats."""
    arrays: dict[str, np.ndarray | None] = {"format_version": np.array(FORMAT_VERSION)}
    for (mode, part), example in examples.items():
        views = example.views
        part_arrays = {
            "cameras": np.array([camera.as_vector() for camera in (*views.cameras, *example.references)]),
            "photo": views.photo,
            "bones": views.bones,
            "depths": views.depths,
            "images": example.images,
            "true_depths": example.depths,
            # Planar channels compress better.
            "guides": None if views.condition_maps is None else np.moveaxis(views.condition_maps, 3, 1).copy(),
        }
        arrays |= {f"{mode}.{part}.{name}": values for name, values in part_arrays.items()}
        if example.splats is not None:
            shared = {name: getattr(example.splats, name) for name in _SPLAT_FIELDS} | {"normals": example.normals}
            arrays |= {f"{mode}.{name}": np.asarray(values, np.float16) for name, values in shared.items()}
    with write_atomically(path) as staged_path:
        np.savez_compressed(staged_path, allow_pickle=False, **{k: v for k, v in arrays.items() if v is not None})


def read_index(path: Path) -> tuple[list[ExampleKey], str]:
    """Return the file's keys, and a digest of its arrays' stored checksums. Raises ToolkitError for another file."""
    try:
        with np.load(path) as stored:
            if stored.get("format_version") != FORMAT_VERSION:
                raise ValueError(f"format_version is {stored.get('format_version')}; expected {FORMAT_VERSION}")
            keys = [(name.split(".")[0], name.split(".")[1]) for name in stored.files if name.endswith(".cameras")]
            return keys, hash_json([member.CRC for member in stored.zip.infolist()])
    except (ValueError, EOFError, BadZipFile) as error:
        raise ToolkitError(f"{path} is not a file from `toolkit train examples`: {error}") from error


def read_example(path: Path, mode: str, part: str, *, with_splats: bool = True) -> Example:
    with np.load(path) as stored:
        photo, bones, condition_maps, depths, camera_vectors, images, true_depths = (
            stored.get(f"{mode}.{part}.{name}")
            for name in ("photo", "bones", "guides", "depths", "cameras", "images", "true_depths")
        )
        splats = normals = None
        if with_splats and condition_maps is not None:
            splats = Splats(*(stored[f"{mode}.{name}"].astype(np.float32) for name in _SPLAT_FIELDS))
            normals = stored[f"{mode}.normals"].astype(np.float32)
    cameras = tuple(Camera.from_vector(vector) for vector in camera_vectors)
    condition_maps = None if condition_maps is None else np.moveaxis(condition_maps, 1, 3)
    views = Views(cameras[: len(bones)], photo, bones, condition_maps, depths)
    return Example(views, cameras[len(bones) :], images, true_depths, splats, normals)
