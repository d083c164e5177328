"""One avatar to build, and the name of its directory."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from toolkit.avatar_directory import get_asset_names
from toolkit.errors import ToolkitError
from toolkit.options import DEFAULT_FORMATS, NAMED_POSES, BuildOptions

LOG_FILE = "results.jsonl"
SHEET_FILE = "review.html"
IMAGE_DIRECTORY = "review_images"
STATE_DIRECTORY = ".batch"
MAX_JOBS = 100_000
# The options that take either a path or one of these keywords.
KEYWORDS = {"pose": NAMED_POSES, "motion": ("idle", "walk", "walk-forward"), "model": (BuildOptions.model,)}


@dataclass(frozen=True)
class Job:
    """One photo with its options. Paths are made absolute, since workers on other machines start in other directories.

    Raises:
        ToolkitError: `name` is not a free relative path, or a format is unknown.
    """

    photo: Path
    name: str  # its directory inside the output directory, with / between the levels
    options: BuildOptions = field(default_factory=BuildOptions)
    formats: tuple[str, ...] = DEFAULT_FORMATS

    def __post_init__(self) -> None:
        parts = re.split(r"[/\\]", self.name)
        if {"", ".", ".."} & set(parts) or Path(self.name).anchor or "\0" in self.name:
            raise ToolkitError(f"the name {self.name!r} must be a directory inside the output directory")
        if parts[0].lower() in (LOG_FILE, SHEET_FILE, IMAGE_DIRECTORY, STATE_DIRECTORY):
            raise ToolkitError(f"the name {self.name!r} is reserved for the batch's own files")
        get_asset_names(self.formats)
        try:
            os.fsencode(f"{self.photo}{self.name}")
        except UnicodeError as error:
            raise ToolkitError(f"this system's locale cannot encode {self.name!a}: set PYTHONUTF8=1") from error
        object.__setattr__(self, "photo", Path(self.photo).absolute())
        if (values := map_paths(self.options, Path.absolute)) != vars(self.options):
            object.__setattr__(self, "options", replace(self.options, **values))

    @property
    def id(self) -> str:
        """A short, flat file name that stands for `name`."""
        return hash_name(self.name)

    @property
    def network_options(self) -> BuildOptions:
        """Only the options that select the networks and their backend. Most batches have one such set."""
        return BuildOptions(**{name: getattr(self.options, name) for name in ("quality", "model", "backend", "device")})

    @property
    def inputs(self) -> list[Path]:
        """The photo, then every path that the options name."""
        paths = [self.photo]
        map_paths(self.options, paths.append)
        return paths


def hash_name(name: str) -> str:
    return hashlib.sha256(normalise_name(name).encode(errors="backslashreplace")).hexdigest()[:20]


def normalise_name(name: str) -> str:
    """Return the same string for names that Windows or macOS would treat as one file."""
    return unicodedata.normalize("NFC", name).casefold()


def strip_clip_name(path: Path) -> Path:
    """Return FILE for a motion source FILE#CLIP, and any other path unchanged."""
    file = str(path).rpartition("#")[0]
    return Path(file) if os.path.isfile(file) and not os.path.exists(path) else path  # noqa: PTH110, PTH113


def map_paths(options: BuildOptions, function: Callable[[Path], Any]) -> dict[str, Any]:
    """Return the options by name, with `function` applied to each file or directory among them."""

    def map_value(option: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map_value(option, item) for item in value)
        # A string that names no file, such as a Hub model, is left for the pipeline to interpret.
        may_be_path = isinstance(value, str) and option in KEYWORDS and value not in KEYWORDS[option]
        is_path = isinstance(value, Path) or (may_be_path and os.path.exists(strip_clip_name(Path(value))))  # noqa: PTH110
        return function(Path(value)) if is_path else value

    return {option: map_value(option, value) for option, value in vars(options).items()}


def check_names(jobs: Sequence[Job]) -> None:
    """Raise ToolkitError if two jobs would write into the same directory, or one into another's."""
    names: set[str] = set()
    for job in jobs:
        if normalise_name(job.name) in names:
            raise ToolkitError(f"two avatars have the name {job.name!r}")
        names.add(normalise_name(job.name))
    for job in jobs:
        for parent in PurePosixPath(job.name).parents:
            if normalise_name(str(parent)) in names:
                raise ToolkitError(f"the avatar {job.name!r} would lie inside the avatar {str(parent)!r}")


def select_shard(jobs: Sequence[Job], shard: tuple[int, int]) -> Sequence[Job]:
    """Return every Nth job for `shard` (I, N). Shard 0 is shard N, so that a farm may count from either 0 or 1."""
    index, count = shard
    if count < 1 or not 0 <= index <= count:
        raise ToolkitError(f"--shard I/N needs N of at least 1 and I from 0 to N, not {index}/{count}")
    return jobs[(index - 1) % count :: count]
