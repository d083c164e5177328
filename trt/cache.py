"""A directory of build results, which processes and machines may share."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from safeio import hash_file, hash_json, write_files_atomically

MANIFEST_FILE = "manifest.json"
_KEY_DIGEST_LENGTH = 24
Metadata = dict[str, Any]


@dataclass(frozen=True)
class Cache:
    """Each entry is a directory. Its manifest is written last, and holds its metadata and its files' digests."""

    directory: Path

    def get_entry_path(self, name: str, key: dict[str, Any]) -> Path:
        return self.directory / f"{name}-{hash_json(key)[:_KEY_DIGEST_LENGTH]}"

    def read_metadata(self, entry: Path, *, verify_files: bool = False) -> Metadata | None:
        """Return the entry's metadata, or None if the entry is missing or corrupt."""
        try:
            manifest = dict(json.loads((entry / MANIFEST_FILE).read_bytes()))
            if manifest.pop("digest", None) != hash_json(manifest):
                return None
            if verify_files and any(hash_file(entry / name) != digest for name, digest in manifest["files"].items()):
                return None
        except (OSError, ValueError, TypeError):
            return None
        return manifest["metadata"]

    def fetch_entry(self, entry: Path, build: Callable[[Path], Metadata]) -> Metadata:
        """Return the entry's metadata. If it is missing or corrupt, one caller builds it while the others wait.

        `build` writes the entry's files into the directory that it is given, and returns the metadata.
        """
        if (metadata := self.read_metadata(entry, verify_files=True)) is not None:
            return metadata
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{entry}.lock", fallback_to_soft=False):  # a soft lock would outlive a killed builder
            if (metadata := self.read_metadata(entry, verify_files=True)) is not None:
                return metadata
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()  # the staging directory goes inside, so the line above also removes an abandoned one
            with write_files_atomically(entry, last=MANIFEST_FILE) as staging:
                metadata = build(staging)
                manifest = {"metadata": metadata, "files": {path.name: hash_file(path) for path in staging.iterdir()}}
                (staging / MANIFEST_FILE).write_text(json.dumps({"digest": hash_json(manifest), **manifest}, indent=2))
        return metadata
