"""A batch's output directory. An avatar is complete when its report.json has a `batch` record.

A worker builds in a private directory, and commits the files under the overwrite rule while its run holds the job's
lock. The report is removed first and moved last, so an interrupted commit is simply built again.
"""

import json
import shutil
import uuid
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import SoftFileLease

from safeio import OutputGuard, has_record, hash_json, write_atomically
from toolkit.avatar_directory import CORRECTION_OPTIONS, AvatarDirectory, Report, get_asset_names, read_report
from toolkit.batch.cache_keys import CacheKey, CacheKeyStore
from toolkit.batch.job import IMAGE_DIRECTORY, STATE_DIRECTORY, Job
from toolkit.batch.migration import get_photo_digest, matches_version_0_2_key
from toolkit.errors import ToolkitError

LEASE_SECONDS = 60.0  # how long a dead node's lock lasts; every run on a directory must use the same value


@dataclass(frozen=True)
class Store:
    directory: Path  # absolute
    overwrite: bool = False

    @property
    def state_directory(self) -> Path:
        return self.directory / STATE_DIRECTORY

    def create_lock(self, name: str) -> SoftFileLease:
        """Return a lock that needs no flock, which network file systems often lack, and that expires with its holder.

        Expiry is measured between attempts on the same object.
        """
        return SoftFileLease(self.state_directory / "leases" / name, lease_duration=LEASE_SECONDS)

    def open_avatar_directory(self, job: Job, key: CacheKey) -> AvatarDirectory:
        inputs = job.options.list_photo_files(job.photo)
        guard = OutputGuard("batch", key.photo_digest, overwrite=self.overwrite, inputs=inputs)
        return AvatarDirectory(self.directory / job.name, guard)

    def read_report(self, name: str) -> Report | None:
        """Return the report of a complete avatar, stale or not."""
        match report := read_report(self.directory / name):
            case {"batch": {"key": str(), "seconds": _, "bytes": dict()}}:
                return report
        return None

    def find_current_report(self, job: Job, key: CacheKey) -> Report | None:
        """Return the avatar's report if it was built for `key` and has every format of the job."""
        if (report := self.read_report(job.name)) is None:
            return None
        is_current = report["batch"]["key"] == key.digest or (
            not self.overwrite and matches_version_0_2_key(report, key)
        )
        if is_current and get_asset_names(job.formats).keys() <= self.find_intact_files(job, key, report).keys():
            return report
        return None

    def find_intact_files(self, job: Job, key: CacheKey, report: Report) -> dict[str, int]:
        """Return the recorded sizes of the files that need no rebuild. Edited ones count, unless with `overwrite`."""
        directory = self.open_avatar_directory(job, key)

        def is_intact(path: Path) -> bool:
            if self.overwrite and path.name in get_asset_names(job.formats):
                return directory.guard.is_own_output(path)
            return path.is_file() and not _is_truncated(path)

        return {name: size for name, size in report["batch"]["bytes"].items() if is_intact(directory.path / name)}

    def add_corrections(self, job: Job, keys: CacheKeyStore, *, use_new: bool) -> Job:
        """Return the job with the corrections in its own directory as options, where it names no others.

        These are the files that its last build used and, with `use_new`, any that were edited since.
        """
        report = self.read_report(job.name)
        if report is None or not (use_new or report["batch"].get("corrections")):
            return job
        try:
            key = keys.compute_key(job)
        except (OSError, ToolkitError):  # the scheduler meets the same error, and reports it
            return job
        if get_photo_digest(report) != key.photo_digest:
            return job
        directory = self.open_avatar_directory(job, key)

        def is_used(path: Path) -> bool:
            if path.name in report["batch"].get("corrections", ()):
                return True
            if has_record(path):
                return use_new and not directory.guard.is_own_output(path)
            return use_new and path.stat().st_size != report["batch"]["bytes"].get(path.name)

        paths = {option: directory.path / name for name, option in CORRECTION_OPTIONS.items()}
        unset_paths = {option: path for option, path in paths.items() if getattr(job.options, option) is None}
        corrections: dict[str, Any] = {option: p for option, p in unset_paths.items() if p.is_file() and is_used(p)}
        return replace(job, options=replace(job.options, **corrections))

    def get_work_directory(self, job: Job) -> Path:
        return self.state_directory / "work" / job.id

    def create_staging(self, job: Job) -> Path:
        staging = self.get_work_directory(job) / uuid.uuid4().hex[:12]
        staging.mkdir(parents=True)
        return staging

    def delete_work(self, job: Job) -> None:
        """Delete the job's staging directories, including any that a killed run left. Needs the job's lock."""
        shutil.rmtree(self.get_work_directory(job), ignore_errors=True)

    def get_failure_thumbnail(self, name: str, photo_digest: str) -> Path:
        return self.directory / IMAGE_DIRECTORY / f"{hash_json([name, photo_digest])[:20]}.jpg"

    def pin_models(self, jobs: list[Job]) -> list[Job]:
        """Return the jobs with each Hub model fixed to the commit that the first run on this directory resolved."""
        names = {job.options.model for job in jobs if isinstance(job.options.model, str)} - {"compact"}
        if not names:
            return jobs
        from toolkit.models.files import pin_model

        path = self.state_directory / "models.json"
        with self.create_lock(path.name):
            pinned = json.loads(path.read_bytes()) if path.exists() else {}
            pinned |= {name: commit for name in names - pinned.keys() if (commit := pin_model(name)) != name}
            with write_atomically(path) as staged_path:
                staged_path.write_text(json.dumps(pinned, indent=2), encoding="utf-8")
        return [
            replace(job, options=replace(job.options, model=pinned.get(job.options.model, job.options.model)))
            for job in jobs
        ]


def _is_truncated(path: Path) -> bool:
    """Detect an empty file, and a glb or usdz that a full disk or an interrupted copy cut short."""
    size = path.stat().st_size
    if path.suffix not in (".glb", ".usdz") or not size:
        return not size
    with path.open("rb") as file:
        header = file.read(12)
        if header.startswith(b"glTF"):
            return size < int.from_bytes(header[8:], "little")
        return header.startswith(b"PK") and not zipfile.is_zipfile(file)
