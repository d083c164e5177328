"""Lists the jobs in a directory or a manifest. Every photo or row becomes a job, or is named in a warning."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from safeio import RECORD_DIRECTORY, has_record
from toolkit.avatar_directory import CORRECTION_OPTIONS, PREVIEW_FILE, REPORT_FILE, read_report
from toolkit.batch.job import (
    IMAGE_DIRECTORY,
    LOG_FILE,
    MAX_JOBS,
    SHEET_FILE,
    STATE_DIRECTORY,
    Job,
    check_names,
    hash_name,
    normalise_name,
)
from toolkit.batch.manifest import read_rows
from toolkit.batch.manifest_fields import parse_cells
from toolkit.errors import ToolkitError
from toolkit.options import DEFAULT_FORMATS, PHOTO_SUFFIXES, BuildOptions

# Metadata of the toolkit, operating systems and file servers, which holds none of the user's photos.
_METADATA_PREFIXES = (
    *(STATE_DIRECTORY, RECORD_DIRECTORY, ".partial-", ".backup-"),
    *("._", ".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini", "$RECYCLE.BIN", "@eaDir"),
)
_MAX_NAMES_PER_WARNING = 20
_log = logging.getLogger(__name__)
Skipped = defaultdict[str, list[str]]  # the names of skipped files or rows, by reason


def read_jobs(
    source: str | Path, options: BuildOptions | None = None, formats: Iterable[str] = DEFAULT_FORMATS
) -> list[Job]:
    """Return a job for each photo under a directory, or for each row of a manifest.

    A manifest's cells override `options` and `formats`. What is skipped is logged as a warning.

    Raises:
        ToolkitError: `source` is unreadable or ambiguous, or has no photos or more than MAX_JOBS.
    """
    source = Path(source)
    if source.suffix.lower() in PHOTO_SUFFIXES and not source.is_dir():
        raise ToolkitError(f"{source} is one photo: give a directory or a manifest, or use build-avatar")
    list_jobs = _list_directory_jobs if source.is_dir() else _list_manifest_jobs
    skipped: Skipped = defaultdict(list)
    identities: dict[
        Job, str | None
    ] = {}  # what distinguishes a job from others of its name; None if the user named it
    for job, label, identity in list_jobs(source, options or BuildOptions(), tuple(formats), skipped):
        if job in identities:
            skipped["a duplicate of an earlier row"].append(label)
        identities[job] = identity
        if len(identities) > MAX_JOBS:
            raise ToolkitError(f"{source} has more than {MAX_JOBS:,} photos: split it into several batches")
    for reason, names in skipped.items():
        excess = len(names) - _MAX_NAMES_PER_WARNING
        listing = ", ".join(names[:_MAX_NAMES_PER_WARNING]) + (f" and {excess} more" if excess > 0 else "")
        _log.warning("warning: skipped %s: %s", listing, reason)
    if not identities:
        raise ToolkitError(f"there are no photos in {source}")
    name_counts = Counter(normalise_name(job.name) for job in identities)
    jobs = [
        replace(job, name=f"{job.name}~{hash_name(ascii(identity).encode().hex())[:8]}")
        if identity and name_counts[normalise_name(job.name)] > 1
        else job
        for job, identity in identities.items()
    ]
    check_names(jobs)
    return jobs


def _list_directory_jobs(
    root: Path, options: BuildOptions, formats: tuple[str, ...], skipped: Skipped
) -> Iterator[tuple[Job, str, str | None]]:
    option_paths = set(Job(root, "any", options).inputs)
    for path in _walk_files(root, skipped):
        name = path.relative_to(root).as_posix()
        if path.suffix.lower() not in PHOTO_SUFFIXES:
            skipped[f"{path.suffix.lower() or 'no suffix'} is not JPEG, PNG, WebP, TIFF or HEIC"].append(name)
        elif path.absolute() in option_paths:
            skipped["it is the value of an option"].append(name)
        else:
            yield Job(path, name, options, formats), name, name


def _walk_files(root: Path, skipped: Skipped) -> Iterator[Path]:
    """Yield the user's files, in an order that every machine agrees on, since shards depend on it."""

    def record_error(error: OSError) -> None:
        skipped[str(error.strerror)].append(os.path.relpath(error.filename, root))

    visited = set()
    for parent, subdirectories, files in os.walk(root, onerror=record_error, followlinks=True):
        directory = Path(parent)
        if directory.resolve() in visited:
            skipped["another link leads to the same directory"].append(os.path.relpath(directory, root))
            subdirectories.clear()
            continue
        visited.add(directory.resolve())
        outputs = _list_outputs(directory, files)
        names = {name for name in (*subdirectories, *files) if not name.startswith(_METADATA_PREFIXES)} - outputs
        for name in sorted(name for name in names if name.startswith(".")):
            skipped["it is hidden"].append(os.path.relpath(directory / name, root))
            names.remove(name)
        subdirectories[:] = sorted(names.intersection(subdirectories))
        yield from (directory / name for name in sorted(names.intersection(files)))


def _list_outputs(directory: Path, files: list[str]) -> set[str]:
    """Return the names in `directory` that a build or a batch wrote. A user's photos beside them are still input."""
    outputs = {LOG_FILE, SHEET_FILE} if LOG_FILE in files and SHEET_FILE in files else set()
    if directory.name == IMAGE_DIRECTORY:
        outputs |= {name for name in files if has_record(directory / name)}
    report = read_report(directory) if REPORT_FILE in files else {}
    match report:
        case {"batch": {"bytes": dict(names)}} | {"photo": {"sha256": _}, "files": list(names)}:
            outputs |= {REPORT_FILE, *CORRECTION_OPTIONS, *map(str, names)}
        case _ if PREVIEW_FILE in files:  # a build that is being replaced has no report
            outputs |= {name for name in files if has_record(directory / name)}
    return outputs


def _list_manifest_jobs(
    path: Path, options: BuildOptions, formats: tuple[str, ...], skipped: Skipped
) -> Iterator[tuple[Job, str, str | None]]:
    for line_number, cells in read_rows(path):
        if not cells:
            skipped["it names no photo"].append(f"line {line_number}")
            continue
        try:
            values = parse_cells(cells, path.parent)
            if "photo" not in values:
                raise ToolkitError("it names no photo")
            photo = values.pop("photo")
            name = values.pop("name", None)
            row_formats = values.pop("export", formats)
            is_inside = photo.is_relative_to(path.parent) and ".." not in photo.relative_to(path.parent).parts
            default_name = photo.relative_to(path.parent).as_posix() if is_inside else photo.name
            job = Job(photo, name or default_name, replace(options, **values), row_formats)
        except ToolkitError as error:
            raise ToolkitError(f"{path}, line {line_number}: {error}") from error
        yield job, f"line {line_number}", None if name else repr(sorted(cells.items()))
