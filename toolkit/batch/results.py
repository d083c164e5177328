"""Each photo's result, and the log that all runs on one output directory share."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Self

from safeio import write_atomically
from toolkit.avatar_directory import CORRECTION_OPTIONS, Report
from toolkit.batch.cache_keys import CacheKey
from toolkit.batch.job import LOG_FILE, Job
from toolkit.batch.store import Store
from toolkit.errors import ToolkitError

_DIRECTORY_PREFIX = re.compile(r"(?<![\w./\\])(?:[A-Za-z]:)?(?:[\\/]+[^\s\\/'\":]+)+[\\/]+")
_PER_PHOTO_OPTION = re.compile(r"--(person|mask|landmarks|labels|back|side|face|shape|allow-partial)\b")
_LINE_PREFIX = b'{"name": '


@dataclass(frozen=True, kw_only=True)
class Result:
    """One line of results.jsonl."""

    name: str
    photo: str  # its file name alone
    status: str  # built, skipped (it was up to date) or failed
    error: str | None = None
    seconds: float | None = None
    fit: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    source: str = ""  # the name of the input directory or manifest
    photo_sha256: str = ""  # empty if an input was unreadable
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))

    @classmethod
    def from_report(cls, job: Job, key: CacheKey, status: str, report: Report, store: Store) -> Self:
        directory = store.directory / job.name
        sizes = report["batch"]["bytes"]
        files = sorted({*sizes, *CORRECTION_OPTIONS}.intersection(path.name for path in directory.iterdir()))
        edit_warnings = [
            f"{name} was modified after the build, and was kept"
            for name in files
            if name.startswith("avatar") and (directory / name).stat().st_size != sizes[name]
        ]
        return cls(
            name=job.name,
            photo=job.photo.name,
            photo_sha256=key.photo_digest,
            status=status,
            seconds=report["batch"]["seconds"],
            fit=report.get("fit", {}),
            warnings=[*map(_name_manifest_columns, report.get("warnings", ())), *edit_warnings],
            files=files,
        )

    @classmethod
    def from_failure(cls, job: Job, key: CacheKey | None, message: str, store: Store) -> Self:
        """Logs and sheets are shared, so `message` keeps file names and loses their directories."""
        directories = {store.directory, *(path.parent for path in job.inputs)}
        for directory in sorted(directories, key=lambda path: -len(str(path))):
            message = message.replace(f"{directory}{os.sep}", "") if directory.name else message
        error = _name_manifest_columns(" ".join(_DIRECTORY_PREFIX.sub("", message).split()))
        photo_digest = key.photo_digest if key else ""
        return cls(name=job.name, photo=job.photo.name, photo_sha256=photo_digest, status="failed", error=error)

    def encode_line(self) -> bytes:
        # A name that is not valid Unicode becomes a JSON escape.
        return json.dumps(asdict(self), ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


@dataclass(frozen=True)
class Progress:
    """What `build_batch` passes to its `progress` callback."""

    done: int
    total: int  # the photos that were not up to date at the start
    result: Result | None  # the latest; None before the first


def read_log(store: Store) -> list[Result]:
    """Return the log's results, without lines that a kill or a full disk cut short.

    Raises:
        ToolkitError: The log holds something that a batch did not write, and the store may not overwrite it.
    """
    path = store.directory / LOG_FILE
    results = []
    for line_number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            results.append(Result(**json.loads(line)))
        except (ValueError, TypeError) as error:
            is_truncated = isinstance(error, ValueError) and _LINE_PREFIX.startswith(line.strip(b"\0")[:9])
            if not (is_truncated or store.overwrite):
                advice = "move the file, or pass --overwrite to replace it"
                raise ToolkitError(f"line {line_number} of {path} was not written by a batch: {advice}") from error
    return results


def append_to_log(store: Store, result: Result) -> None:
    with store.create_lock(LOG_FILE), (store.directory / LOG_FILE).open("a+b") as log:
        log.seek(max(log.tell() - 1, 0))
        is_mid_line = log.read(1) not in (b"", b"\n")
        log.write(b"\n" * is_mid_line + result.encode_line())


def merge_log(store: Store, results: Iterable[Result], source: str, job_names: Collection[str]) -> list[Result]:
    """Rewrite the log with each photo's latest result, and return those. Needs the log's lock.

    The lines of other shards and other sources stay. A line is dropped once its avatar has been deleted, or its failed
    photo has left `source`.
    """
    by_name = defaultdict[str, list[Result]](list)
    for result in sorted([*read_log(store), *results], key=lambda result: result.time):
        by_name[result.name] = [*(old for old in by_name[result.name] if not _is_superseded(old, result)), result]

    def is_relevant(result: Result) -> bool:
        if result.name in job_names:
            return True
        return result.source != source if result.status == "failed" else store.read_report(result.name) is not None

    merged = [result for name in sorted(by_name) for result in by_name[name] if is_relevant(result)]
    with write_atomically(store.directory / LOG_FILE) as staged_path:
        staged_path.write_bytes(b"".join(result.encode_line() for result in merged))
    return merged


def _is_superseded(old: Result, new: Result) -> bool:
    """For results of one name. Different photos may have that name, and each keeps its own line."""
    if old.photo_sha256 == new.photo_sha256:
        return True
    return old.source == new.source if old.status == "failed" else new.status != "failed"


def _name_manifest_columns(message: str) -> str:
    """On the command line, an option such as --person would apply to every photo of the batch."""
    if not (options := dict.fromkeys(_PER_PHOTO_OPTION.findall(message))):
        return message
    columns = " and ".join(f"`{option}`" for option in options)
    label = "columns" if len(options) > 1 else "column"
    return _PER_PHOTO_OPTION.sub(r"`\1`", message) + f" (set the manifest {label} {columns} in this photo's row)"
