"""The overwrite rule: by default, a command replaces or deletes only its own unmodified output for the same input.

Each output has a provenance record in a hidden directory beside it: the command, a digest of the input and a digest of
the output. Records hold no path, so they stay valid when the directory is copied or moved. Each is a file of its own,
so processes and machines that write different outputs into one directory need no lock.
"""

import errno
import json
import os
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from safeio.atomic import (
    OutputError,
    check_file_type,
    move_files,
    prepare_move,
    stage_directory,
    stage_file,
    write_atomically,
)
from safeio.hashing import hash_file, hash_json

RECORD_DIRECTORY = ".provenance"


@dataclass(frozen=True)
class OutputGuard:
    """Writes one command's outputs for one input, under the overwrite rule. Threads and processes may share it.

    Attributes:
        command: The command's name, such as "export".
        input_digest: Identifies the input by its content, never by its path: see `hash_path` and `hash_json`.
        overwrite: Whether any regular file may be replaced, except `inputs`.
        inputs: The files that the command reads. They are never replaced.
    """

    command: str
    input_digest: str
    _: KW_ONLY
    overwrite: bool = False
    inputs: Sequence[Path] = ()

    def check_paths(self, paths: Iterable[Path]) -> None:
        """Raise OutputError, naming the file, unless every path can be written. Call it before costly work."""
        paths = list(paths)
        self._check_conflicts(paths)
        for directory, path in {path.parent: path for path in paths}.items():
            with stage_directory(directory, path):
                pass

    @contextmanager
    def write_file(self, path: Path) -> Iterator[Path]:
        """As `write_atomically`, under the rule. `path` is checked on entry, and every staged file on exit."""
        self._check_conflicts([path])
        with stage_directory(path.parent, path) as staging:
            with stage_file(staging, path.name) as staged_path:
                yield staged_path
            self._prepare_commit(staging, path.parent)
            move_files(staging, path.parent, path.name)

    @contextmanager
    def write_files(self, directory: Path, *, marker: str | None = None) -> Iterator[Path]:
        """Yield an empty directory, and call `commit_files` on it if the block succeeds."""
        with stage_directory(directory, directory) as staging:
            yield staging
            self.commit_files(staging, directory, marker=marker)

    def commit_files(self, staging: Path, directory: Path, *, marker: str | None = None) -> None:
        """Move the files of `staging` into `directory`, or raise OutputError and move none. May be repeated if cut off.

        The file named `marker` is deleted first and moved last, so that it is present only beside a complete set.
        """
        self._prepare_commit(staging, directory)
        if marker is not None:
            (directory / marker).unlink(missing_ok=True)
        move_files(staging, directory, marker)

    def delete_outputs(self, paths: Iterable[Path]) -> None:
        """Delete those of `paths` for which `is_own_output` holds, and keep the rest, even with `overwrite`."""
        for path in paths:
            if self.is_own_output(path) and not self.is_input(path):
                path.unlink()
                _get_record_path(path).unlink()

    def record_outputs(self, paths: Iterable[Path]) -> None:
        """Record existing files as this command's outputs, when the caller has other evidence that they are."""
        for path in paths:
            with write_atomically(_get_record_path(path)) as staged_path:
                staged_path.write_text(json.dumps(self._create_record(path)), encoding="utf-8")

    def is_own_output(self, path: Path) -> bool:
        """Return whether `path` is this command's unmodified output for this input."""
        return path.is_file() and self._explain_provenance(path) is None

    def is_input(self, path: Path) -> bool:
        """Return whether `path` is one of `inputs`, under any name."""
        return path.exists() and any(each.exists() and path.samefile(each) for each in self.inputs)

    def find_conflict(self, path: Path) -> str | None:
        """Return why the rule forbids replacing `path`, or None if it is missing or may be replaced."""
        if self.is_input(path):
            return "it is an input of this command; choose another --out"
        if self.overwrite or not os.path.lexists(path) or (reason := self._explain_provenance(path)) is None:
            return None
        return f"{reason}; choose another --out, or pass --overwrite to replace it"

    def _check_conflicts(self, paths: Iterable[Path]) -> None:
        for path in paths:
            check_file_type(path)
            if conflict := self.find_conflict(path):
                raise OutputError(errno.EEXIST, conflict, str(path))

    def _explain_provenance(self, path: Path) -> str | None:
        record = _read_record(path)
        if path.is_symlink() or record.get("command") != self.command:
            return f"it exists and is not a recorded output of {self.command}"
        if record.get("input") != self.input_digest:
            return "it was written from a different input"
        if hash_file(path) not in (record.get("sha256"), record.get("previous_sha256")):
            return "it was modified after it was written"
        return None

    def _create_record(self, path: Path) -> dict[str, str]:
        return {"file": path.name, "command": self.command, "input": self.input_digest, "sha256": hash_file(path)}

    def _prepare_commit(self, staging: Path, directory: Path) -> None:
        targets = {path: directory / path.relative_to(staging) for path in _list_staged_files(staging)}
        self._check_conflicts(targets.values())
        with ThreadPoolExecutor() as pool:  # hashing overlaps the wait for the disk
            records = pool.map(self._create_record, targets)
            prepare_move(staging, directory)
        for (path, target), record in zip(targets.items(), records, strict=True):
            if not self.overwrite and target.exists():
                # Records move before their files. If the process dies in between, the old file is still recognised.
                record["previous_sha256"] = hash_file(target)
            record_path = _get_record_path(path)
            record_path.parent.mkdir(exist_ok=True)
            with suppress(OSError):  # every account that may write the outputs must be able to write their records
                shutil.copymode(target.parent, record_path.parent)
            record_path.write_text(json.dumps(record), encoding="utf-8")
        prepare_move(staging, directory)  # again, for the records


def has_record(path: Path) -> bool:
    """Return whether any command has recorded an output under this name, whatever the file holds now."""
    return bool(_read_record(path))


def _list_staged_files(staging: Path) -> list[Path]:
    """Return every file under `staging` except provenance records."""
    return [path for path in sorted(staging.rglob("*")) if path.is_file() and path.parent.name != RECORD_DIRECTORY]


def _get_record_path(path: Path) -> Path:
    # Hashed, so that the longest file name has a record too, and no search for the output's name finds it.
    return path.parent / RECORD_DIRECTORY / hash_json(unicodedata.normalize("NFC", path.name))[:20]


def _read_record(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_get_record_path(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
