"""Cache keys: an avatar is stale when its inputs' contents, its options or the model's version change."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import toolkit
from safeio import hash_file, hash_json, list_files, write_atomically
from toolkit.batch.builder import Builder, Pipeline
from toolkit.batch.job import Job, map_paths, strip_clip_name
from toolkit.options import BuildOptions

_MIN_FILE_AGE_SECONDS = 2.0  # a younger file could change again within the resolution of its timestamps
_MAX_HASHED_BYTES = 2**30  # a larger file is identified by its size and modification time
_MAX_CACHED_DIGESTS = 400_000


@dataclass(frozen=True)
class CacheKey:
    photo_digest: str
    options: dict[str, Any]  # with each path replaced by its name and digest
    version: str

    @property
    def digest(self) -> str:
        return hash_json([self.photo_digest, self.options, self.version])


class CacheKeyStore:
    """Caches each digest under the file's size and timestamps, as git does, so that a recheck reads no photo."""

    def __init__(self, builder: Builder, path: Path) -> None:
        self._builder = builder
        self._path = path
        self._saved_digests = self._load_digests()
        self._used_digests: dict[str, str] = {}
        self._versions: dict[BuildOptions, str] = {}
        is_default_builder = type(builder) is Pipeline
        self._package_signature = _compute_stat_signature(Path(toolkit.__file__).parent) if is_default_builder else None

    def compute_key(self, job: Job) -> CacheKey:
        """Raises OSError or ToolkitError if an input cannot be read."""

        def describe_path(path: Path) -> tuple[str, str | bool]:
            # A clip is named after its file, so names count. The version covers the model's files.
            return path.name, path == job.options.model or self._hash_path(strip_clip_name(path))

        photo_digest = self._hash_path(job.photo)
        return CacheKey(photo_digest, map_paths(job.options, describe_path), self._get_version(job.network_options))

    def save_digests(self) -> None:
        if self._used_digests.keys() - self._saved_digests.keys():
            others = [item for item in self._load_digests().items() if item[0] not in self._used_digests]
            digests = dict([*others, *self._used_digests.items()][-_MAX_CACHED_DIGESTS:])
            with write_atomically(self._path) as staged_path:
                staged_path.write_text(json.dumps(digests), encoding="utf-8")

    def _load_digests(self) -> dict[str, str]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self._path.read_bytes()))
        return {}

    def _get_cached(self, signature: object, compute: Callable[[], str]) -> str:
        if signature is None:
            return compute()
        entry = hash_json(signature)[:32]
        if entry not in self._used_digests:
            self._used_digests[entry] = self._saved_digests.get(entry) or compute()
        return self._used_digests[entry]

    def _hash_path(self, path: Path) -> str:
        if path.is_dir():
            return hash_json([(file.relative_to(path).as_posix(), self._hash_path(file)) for file in list_files(path)])
        status = path.stat()
        if status.st_size > _MAX_HASHED_BYTES or not path.is_file():
            return hash_json([status.st_size, status.st_mtime_ns])
        return self._get_cached(_compute_stat_signature(path), lambda: hash_file(path))

    def _get_version(self, options: BuildOptions) -> str:
        """The version hashes the weights, so it is cached until the installed files or the model's change."""
        if options not in self._versions:
            model = _compute_stat_signature(options.model) if isinstance(options.model, Path) else options.model
            signature = [self._package_signature, model, repr(options)] if self._package_signature and model else None
            self._versions[options] = self._get_cached(signature, lambda: self._builder.version(options))
        return self._versions[options]


def _compute_stat_signature(path: Path) -> str | None:
    """Return a digest that changes when the file, or any in the directory, does; or None if one is too new to tell."""
    if not path.exists():
        return None
    statuses = [(str(file), file.stat()) for file in (list_files(path) if path.is_dir() else [path])]
    if any(abs(time.time() - max(status.st_mtime, status.st_ctime)) < _MIN_FILE_AGE_SECONDS for _, status in statuses):
        return None
    return hash_json([(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in statuses])
