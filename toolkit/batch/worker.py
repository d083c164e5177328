"""The worker, which is the same in a local process and in a Ray actor."""

import errno
import os
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from exporters.asset import AssetError
from safeio import RECORD_DIRECTORY, OutputError, OutputGuard, has_record
from toolkit.allocator import configure_allocator
from toolkit.avatar_directory import CORRECTION_OPTIONS, REPORT_FILE, AvatarDirectory, get_asset_names, read_report
from toolkit.batch.builder import ALTERNATIVE_THUMBNAIL_FILE, THUMBNAIL_FILE, Builder
from toolkit.batch.cache_keys import CacheKey
from toolkit.batch.job import Job
from toolkit.batch.migration import record_existing_avatar
from toolkit.batch.server_protocol import ServerClient
from toolkit.batch.store import Store
from toolkit.errors import ToolkitError
from toolkit.options import BuildOptions

_THREAD_COUNT_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "PXR_WORK_THREAD_LIMIT"),
)
_DISK_FULL_MESSAGES = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "not enough space on the disk"


@dataclass(frozen=True)
class Failure:
    """An error as a value, which reads the same from any kind of pool."""

    message: str
    kind: Literal["rejected", "crashed", "timeout", "disk_full"]

    @classmethod
    def from_error(cls, error: BaseException) -> Self:
        cause: BaseException | None = error
        while cause:
            for message in _DISK_FULL_MESSAGES:
                if message in str(cause):  # OpenUSD passes on the system's message, but not its errno
                    return cls(message, "disk_full")
            cause = cause.__cause__
        if isinstance(error, ToolkitError | AssetError | OutputError):
            return cls(str(error), "rejected")
        if isinstance(error, OSError) and error.filename:
            return cls(f"{error.filename}: {error.strerror}", "rejected")
        return cls(f"{type(error).__name__}: {error}", "crashed")


class Worker:
    def __init__(self, builder: Builder, store: Store, server: ServerClient | None) -> None:
        self._builder = builder
        self._store = store
        self._server = server

    def call_method(self, method: str, *arguments: Any) -> Failure | None:
        try:
            getattr(self, method)(*arguments)
        except (Exception, SystemExit) as error:
            return Failure.from_error(error)
        return None

    def load_builder(self) -> None:
        if not self._store.state_directory.is_dir():
            raise ToolkitError(f"a worker cannot see {self._store.directory}: mount it at the same path on every node")
        configure_allocator()
        if self._server:
            self._builder.connect_server(self._server.call_method)
        self._builder.load()
        if self._server:
            self._server.wait_until_ready()  # on a cluster, its GPU may not exist yet

    def warm_up(self, variants: Sequence[BuildOptions]) -> None:
        """Raise only if every variant fails: one row's invalid model is that row's failure."""
        errors = []
        for options in variants:
            try:
                self._builder.warm_up(options)
            except ToolkitError as error:
                errors.append(error)
        if len(errors) == len(variants):
            raise errors[0]

    def build_job(self, job: Job, key: CacheKey, staging: Path) -> None:
        """Build the formats that are missing or stale in `staging`, and commit them to the avatar's directory."""
        directory = self._store.open_avatar_directory(job, key)
        previous_report = self._store.read_report(job.name)
        backup_name = record_existing_avatar(directory, previous_report) if previous_report else None
        current_sizes = {}
        if previous_report and previous_report["batch"]["key"] == key.digest:
            current_sizes = self._store.find_intact_files(job, key, previous_report)
            formats = tuple(name for file, name in get_asset_names(job.formats).items() if file not in current_sizes)
        else:
            formats = directory.add_existing_formats(job.formats)
        directory.check_formats(formats)

        start_time = time.perf_counter()
        self._run_builder(replace(job, formats=formats), key, staging, directory)
        if not (report := read_report(staging)):
            raise ToolkitError(f"the builder wrote no {REPORT_FILE}")
        report = directory.complete_report(staging, report, current_sizes)
        if backup_name:
            report["warnings"].append(f"the files that this build replaced are kept in {backup_name}")
        sizes = {path.name: path.stat().st_size for path in sorted(staging.iterdir()) if path.name != REPORT_FILE}
        report["batch"] = {
            "key": key.digest,
            "photo_sha256": key.photo_digest,
            "seconds": round(time.perf_counter() - start_time, 2),
            "bytes": current_sizes | sizes,
            "corrections": [name for name in CORRECTION_OPTIONS if directory.guard.is_input(directory.path / name)],
        }
        directory.commit_build(staging, report)

    def _run_builder(self, job: Job, key: CacheKey, staging: Path, directory: AvatarDirectory) -> None:
        thumbnail = staging / THUMBNAIL_FILE
        failure_thumbnail = self._store.get_failure_thumbnail(job.name, key.photo_digest)
        thumbnail_guard = OutputGuard("batch", key.photo_digest)
        try:
            self._builder.build(job, staging)
        except ToolkitError:
            with suppress(OSError), thumbnail_guard.write_file(failure_thumbnail) as staged_path:
                shutil.copyfile(thumbnail, staged_path)
            raise
        thumbnail_guard.delete_outputs([failure_thumbnail])
        shutil.rmtree(staging / RECORD_DIRECTORY, ignore_errors=True)  # left by a builder that calls `Avatar.save`
        # The user's own photo may have the thumbnail's name, and is kept even with `overwrite`.
        target = directory.path / THUMBNAIL_FILE
        is_occupied = target.exists() and (directory.guard.is_input(target) or not has_record(target))
        if thumbnail.exists() and (is_occupied or directory.guard.find_conflict(target)):
            thumbnail.rename(staging / ALTERNATIVE_THUMBNAIL_FILE)


class WorkerHandle(Protocol):
    """A worker in another process, which runs one call at a time."""

    def submit_call(self, method: str, *arguments: Any) -> Future[Failure | None]:
        """Call a method of `Worker`. The future holds an exception only if the worker died."""

    def describe_exit(self, error: BaseException) -> str:
        """Return the cause of the worker's death, from that exception."""

    def kill_process(self) -> None: ...


class Pool(Protocol):
    size: int

    def start_worker(self, index: int) -> WorkerHandle: ...

    def close(self) -> None:
        """Stop the GPUs' servers."""


@dataclass(frozen=True)
class PoolSettings:
    job_count: int
    worker_count: int | None  # None: as many as the resources allow
    thread_count: int | None  # for each worker
    workers_per_gpu: int


def get_worker_environment(thread_count: int) -> dict[str, str]:
    """Return variables that stop each library in each worker from starting a thread for every core."""
    return dict.fromkeys(_THREAD_COUNT_VARIABLES, str(thread_count)) | {
        "TF_ENV_SETTING_ALERTS_ENABLED": "0"  # OpenUSD prints a banner when PXR_WORK_THREAD_LIMIT is set
    }
