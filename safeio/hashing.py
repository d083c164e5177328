"""SHA-256 digests, as 64 hexadecimal digits. They are stored in users' files, so their definitions must not change."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def hash_file(path: Path) -> str:
    """Return the digest of the file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(paths: Iterable[Path]) -> str:
    """Return one digest of the files' contents, in the given order. Their names do not count."""
    return hashlib.sha256(b"".join(bytes.fromhex(hash_file(path)) for path in paths)).hexdigest()


def hash_json(value: object) -> str:
    """Return the digest of a JSON-serialisable value. The order of dictionary keys does not count."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_path(path: Path) -> str:
    """Return the digest of a file, or of the relative names and contents of a directory's `list_files`."""
    if not path.is_dir():
        return hash_file(path)
    return hash_json([(file.relative_to(path).as_posix(), hash_file(file)) for file in list_files(path)])


def list_files(directory: Path) -> list[Path]:
    """Return the files at any depth, sorted, without the hidden files and bytecode that using a directory adds."""

    def is_content(path: Path) -> bool:
        is_hidden = any(part.startswith((".", "__pycache__")) for part in path.relative_to(directory).parts)
        return not is_hidden and path.is_file()

    return sorted(filter(is_content, directory.rglob("*")))
