"""What a worker does with a job. The pipeline is imported inside the methods, so that only workers load it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from toolkit.avatar_directory import write_report
from toolkit.batch.job import Job
from toolkit.device import count_gpus
from toolkit.errors import ToolkitError
from toolkit.options import BuildOptions

if TYPE_CHECKING:
    from numpy import ndarray

    from toolkit.pipeline.preprocess import Observation

THUMBNAIL_FILE = "photo.jpg"
ALTERNATIVE_THUMBNAIL_FILE = "thumbnail.jpg"  # where the directory has a photo.jpg of the user's
LABELS_THUMBNAIL_FILE = "labels_thumbnail.png"
_THUMBNAIL_SIZE = 512  # pixels


class Builder(Protocol):
    """Subclass `Pipeline` to add a studio's own steps. Workers get a copy, so its class must be importable."""

    def version(self, options: BuildOptions) -> str:
        """Return a string that changes whenever the same inputs would give another avatar."""

    def gpu_count(self, options: BuildOptions) -> int:
        """Return how many of this machine's GPUs a build can use."""

    def create_server(self) -> object:
        """Return the thread-safe object that owns one GPU. Runs in that GPU's own process."""

    def connect_server(self, call_server: Callable[..., Any]) -> None:
        """Runs in each worker that has a GPU. `call_server` takes the name of a server method, and its arguments."""

    def load(self) -> None:
        """Runs next, in all workers at once."""

    def warm_up(self, options: BuildOptions) -> None:
        """Runs in one worker alone, which fills the caches, and then in the others."""

    def build(self, job: Job, folder: Path) -> None:
        """Write files, report.json among them, into the empty `folder`. Raise ToolkitError to reject the photo."""


class Pipeline:
    """`build_avatar`, with a thumbnail and a colour score for the review sheet."""

    def version(self, options: BuildOptions) -> str:
        from toolkit.models.version import get_model_version

        return get_model_version(options)

    def gpu_count(self, options: BuildOptions) -> int:
        from toolkit.models.loading import select_build_device

        # This also compiles gsplat if the model needs it, before any server does.
        return count_gpus() if select_build_device(options, is_resident=True) == "cuda" else 0

    def create_server(self) -> object:
        from toolkit.pipeline.network_server import NetworkServer

        return NetworkServer()

    def connect_server(self, call_server: Callable[..., Any]) -> None:
        from toolkit.pipeline.runtime import connect_server

        connect_server(call_server)

    def load(self) -> None:
        import toolkit.pipeline.reconstruction  # noqa: F401  (the networks load at first use, on the build's device)

    def warm_up(self, options: BuildOptions) -> None:
        from toolkit.pipeline.build import warm_up
        from toolkit.pipeline.kernels import load_kernels

        warm_up(options)
        load_kernels()

    def build(self, job: Job, folder: Path) -> None:
        from toolkit.batch.colour_match import score_colour_match
        from toolkit.pipeline.build import build_avatar
        from toolkit.pipeline.preprocess.photo import Crop, read_photo

        try:
            avatar = build_avatar(job.photo, job.options)
        except ToolkitError:
            with suppress(ToolkitError, OSError):
                _write_thumbnail(read_photo(job.photo).create_overview(_THUMBNAIL_SIZE).composite_over_grey(), folder)
            raise
        avatar.write_files(folder, job.formats)
        observation = avatar.observation
        cutout = Crop(observation.colour, observation.matte, observation.crop_origin_xy, observation.crop_scale)
        _write_thumbnail(cutout.composite_over_grey(), folder)
        _write_labels_thumbnail(observation, folder)
        write_report(folder, avatar.report | {"fit": avatar.report["fit"] | score_colour_match(avatar)})


def _write_thumbnail(rgb: "ndarray", directory: Path) -> None:
    from PIL import Image

    image = Image.fromarray(rgb)
    image.thumbnail((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
    image.save(directory / THUMBNAIL_FILE, quality=85)


def _write_labels_thumbnail(observation: "Observation", directory: Path) -> None:
    """Crop labels.png, which has the photo's size, as the cut-out is cropped."""
    from PIL import Image

    if not (directory / "labels.png").exists():
        return
    left, top = observation.crop_origin_xy
    height, width = (side / observation.crop_scale for side in observation.matte.shape)
    with Image.open(directory / "labels.png") as labels:
        image = labels.crop((left, top, left + width, top + height))
    image.thumbnail((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), Image.Resampling.NEAREST)
    image.save(directory / LABELS_THUMBNAIL_FILE)
