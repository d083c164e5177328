"""The usdz container. OpenUSD's own zip writer ignores write errors, so a full disk would truncate the file."""

import shutil
import struct
import zipfile
from collections.abc import Sequence
from pathlib import Path

ALIGNMENT_BYTES = 64  # of each file's data, as the usdz specification requires
_LOCAL_HEADER_BYTES = 30
_PADDING_HEADER = struct.Struct("<HH")  # a zip extra field's ID and length
_PADDING_ID = 0x1986  # the one that OpenUSD uses


def write_package(files: Sequence[Path], path: Path) -> None:
    """Write `files`, the root layer first, as an uncompressed zip with fixed timestamps. Raises OSError."""
    with path.open("wb") as stream, zipfile.ZipFile(stream, "w") as package:
        for file in files:
            entry = zipfile.ZipInfo(file.name)
            header_end = stream.tell() + _LOCAL_HEADER_BYTES + len(file.name.encode()) + _PADDING_HEADER.size
            padding = -header_end % ALIGNMENT_BYTES
            entry.extra = _PADDING_HEADER.pack(_PADDING_ID, padding) + bytes(padding)
            with file.open("rb") as source, package.open(entry, "w") as target:
                shutil.copyfileobj(source, target)
