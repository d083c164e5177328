"""Atomic writes, the overwrite rule and file hashing, on the standard library alone.

A command writes what the user asked for through an `OutputGuard`. `write_atomically` and `write_files_atomically`
replace their targets unconditionally, and serve caches, state files and library calls that know no input.
"""

from safeio.atomic import OutputError, stage_directory, write_atomically, write_files_atomically
from safeio.guard import RECORD_DIRECTORY, OutputGuard, has_record
from safeio.hashing import hash_file, hash_files, hash_json, hash_path, list_files

__all__ = [
    "RECORD_DIRECTORY",
    "OutputError",
    "OutputGuard",
    "has_record",
    "hash_file",
    "hash_files",
    "hash_json",
    "hash_path",
    "list_files",
    "stage_directory",
    "write_atomically",
    "write_files_atomically",
]
