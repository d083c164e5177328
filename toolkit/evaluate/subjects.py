"""Finding subjects in files and directories, and reading their orientations."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from exporters.files import FORMATS
from toolkit.datasets.scans.orientation import Orientation
from toolkit.datasets.split import HELD_OUT_IDENTITIES, is_held_out
from toolkit.errors import ToolkitError
from toolkit.options import PHOTO_SUFFIXES

SCAN_SUFFIXES = (".obj", *(suffix for suffix, file_format in FORMATS.items() if file_format.reader))
GENERIC_NAMES = ("model", "mesh", "scene", "scan", "avatar", "point_cloud")
SPLITS = ("held-out", "training", "all")


@dataclass(frozen=True)
class Subject:
    name: str  # unique within a run, ignoring letter case
    path: Path

    @property
    def is_photo(self) -> bool:
        return self.path.suffix.lower() in PHOTO_SUFFIXES


def find_subjects(inputs: Iterable[Path], split: str = "held-out", *, ignore: Path | None = None) -> list[Subject]:
    """List the scans and photos among `inputs`, searching directories recursively.

    Args:
        inputs: Files and directories.
        split: One of `SPLITS`: which of a directory of VALID characters to include.
        ignore: A subdirectory to skip, such as the output directory.

    Raises:
        ToolkitError: An input is missing or holds no subject.
    """
    if split not in SPLITS:
        raise ToolkitError(f"split is {split!r}; expected one of {', '.join(SPLITS)}")
    paths: list[Path] = []
    for path in map(Path, inputs):
        if not path.exists():
            raise ToolkitError(f"{path} does not exist")
        if path.is_dir():
            matches = _search_directory(path, split, ignore and ignore.resolve())
        else:
            matches = _filter_by_suffix([path], SCAN_SUFFIXES + PHOTO_SUFFIXES)
        if not matches:
            raise ToolkitError(f"no model ({' '.join(SCAN_SUFFIXES)}) or photo in {path}")
        paths += matches
    subjects = []
    name_counts = Counter[str]()
    for path in dict.fromkeys(paths):
        name = path.stem.removesuffix(".compressed").strip(". ") or "subject"
        name = path.resolve().parent.name if name.lower() in GENERIC_NAMES else name
        while name_counts[name.lower()]:
            name_counts[name.lower()] += 1
            name = f"{name}-{name_counts[name.lower()]}"
        name_counts[name.lower()] = 1
        subjects.append(Subject(name, path))
    return subjects


def read_orientations(path: Path) -> dict[str, Orientation]:
    """Read a JSON object that maps subject names to their `up` and `turn`."""
    try:
        return {name: Orientation(**entry) for name, entry in json.loads(Path(path).read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise ToolkitError(f'{path}: expected JSON like {{"name": {{"up": "z", "turn": 90}}}}: {error}') from error


def _search_directory(root: Path, split: str, ignore: Path | None) -> list[Path]:
    """Images beside or below a scan are its textures, not photos."""
    matches: list[Path] = []
    scan_directories: list[Path] = []
    for directory, children, names in root.walk():
        children[:] = sorted(name for name in children if name[0] != "." and (directory / name).resolve() != ignore)
        files = [directory / name for name in sorted(names) if name[0] != "."]
        if scans := _filter_by_suffix(files, SCAN_SUFFIXES):
            scan_directories.append(directory)
            if split != "all" and any(scan.stem.rpartition("_")[0] in HELD_OUT_IDENTITIES for scan in scans):
                scans = [scan for scan in scans if is_held_out(scan) == (split == "held-out")]
            matches += scans
        elif not any(map(directory.is_relative_to, scan_directories)):
            matches += _filter_by_suffix(files, PHOTO_SUFFIXES)
    return matches


def _filter_by_suffix(paths: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]
