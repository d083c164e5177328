"""A cache directory for Numba on nodes where both the package and the home directory are read-only."""

import os
import stat
import sys
import tempfile
from pathlib import Path


def ensure_numba_cache() -> None:
    """Call before importing Numba, which cannot even define a cached function without a writable directory."""
    if sys.platform == "win32" or _is_writable(
        Path(__file__).with_name("__pycache__")
    ):  # a Windows profile is writable
        return
    from platformdirs import user_cache_path

    candidates = filter(None, [user_cache_path("numba"), os.environ.get("NUMBA_CACHE_DIR")])
    if any(_is_writable(Path(candidate)) for candidate in candidates):
        return
    directory = Path(tempfile.gettempdir(), f"avatar-toolkit-numba-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    # Numba unpickles its cache, so no other user may have write access.
    is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022
    os.environ["NUMBA_CACHE_DIR"] = str(directory) if is_private else tempfile.mkdtemp(prefix="avatar-toolkit-numba-")


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True
