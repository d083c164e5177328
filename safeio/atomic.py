"""Atomic writes: files are written in a staging directory, flushed to the disk, then renamed into their directory."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class OutputError(OSError):
    """Writing `filename` failed, or was rejected by the overwrite rule (`errno` is then EEXIST)."""

    def __str__(self) -> str:
        return f"cannot write {self.filename}: {self.strerror}"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a staged path, which replaces `path` if the block succeeds. Raises OutputError.

    Files written beside the staged path, such as a layer's textures, are moved beside `path` first. A staged directory
    is merged into an existing one, so nothing is ever deleted. Missing parent directories are created.
    """
    with stage_directory(path.parent, path) as staging:
        with stage_file(staging, path.name) as staged_path:
            yield staged_path
        prepare_move(staging, path.parent)
        move_files(staging, path.parent, path.name)


@contextmanager
def write_files_atomically(directory: Path, *, last: str | None = None) -> Iterator[Path]:
    """Yield an empty directory, whose files are moved into `directory` if the block succeeds. Raises OutputError.

    A new `directory` appears in one step. In an existing one, the file named `last` is replaced after the others.
    """
    with stage_directory(directory, directory) as staging:
        yield staging
        prepare_move(staging, directory)
        move_files(staging, directory, last)


@contextmanager
def stage_directory(directory: Path, target: Path) -> Iterator[Path]:
    """Yield a temporary directory on the file system of `directory`. An OSError becomes an OutputError for `target`.

    It is made by a plain `mkdir`: on Windows, `tempfile` sets an owner-only ACL, which renamed files keep.
    """
    staging = directory
    try:
        parent = next(path for path in (directory, *directory.absolute().parents) if path.exists())
        staging = parent.absolute() / f".partial-{os.urandom(6).hex()}"
        staging.mkdir()
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        has_other_file = isinstance(error.filename, str | Path) and not Path(error.filename).is_relative_to(staging)
        if has_other_file:  # an input that the block read, or a target that is already named
            raise
        raise OutputError(error.errno, error.strerror or str(error), str(target)) from error


@contextmanager
def stage_file(staging: Path, name: str) -> Iterator[Path]:
    """Yield a path for `name` with a lower-case suffix, since libraries select the format by it."""
    staged_path = (staging / name).with_suffix(Path(name).suffix.lower())
    yield staged_path
    staged_path.rename(staging / name)


def prepare_move(staging: Path, directory: Path) -> None:
    """Do everything that can be expected to fail, before the first file is replaced."""
    for path in staging.rglob("*"):
        check_file_type(directory / path.relative_to(staging), is_directory=path.is_dir())
        if path.is_file():  # network file systems and quotas report a failed write only at the flush
            _flush_path(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)


def check_file_type(target: Path, *, is_directory: bool = False) -> None:
    """Raise OutputError if `target` exists as another type of file, such as a directory or a device."""
    if target.exists() and not (target.is_dir() if is_directory else target.is_file()):
        actual = "a directory" if target.is_dir() else "not a directory" if is_directory else "not a regular file"
        raise OutputError(errno.EEXIST, f"it exists and is {actual}", str(target))


def move_files(staging: Path, directory: Path, last: str | None = None) -> None:
    """Rename `staging` to `directory` or, if that exists, merge into it: hidden entries first and `last` at the end."""
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # another process created it meanwhile; any other error recurs in the merge
            staging.rename(directory)
            _flush_directory(directory.parent)
            return
        directory.mkdir(exist_ok=True)
    for path in sorted(staging.iterdir(), key=lambda path: (path.name == last, not path.name.startswith("."))):
        if path.is_dir():
            move_files(path, directory / path.name)
            continue
        try:
            path.replace(directory / path.name)
        except OSError as error:
            raise OutputError(error.errno, error.strerror, str(directory / path.name)) from error
    _flush_directory(directory)


def _flush_directory(directory: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot flush a directory
        _flush_path(directory, os.O_RDONLY)


def _flush_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
