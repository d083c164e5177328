"""The glb that the page loads."""

import tempfile
import threading
from pathlib import Path

from exporters import read_asset
from exporters.files import write_asset_file
from exporters.gltf.container import GlbFile
from exporters.lod import select_lod
from exporters.metadata import GENERATOR
from toolkit.errors import ToolkitError

MAX_SPLATS = 4_000_000  # the page's sort has 22 bits for an index, and SH fills most GPUs' largest texture


class GlbCache:
    """An asset file as glb bytes, read again whenever the file changes. Thread-safe."""

    def __init__(self, path: Path, splat_axes: str | None) -> None:
        self._path = path
        self._splat_axes = splat_axes
        # Every build writes avatar.glb, into a directory that has the avatar's name.
        is_generic_name = path.name.lower().startswith("avatar")
        self.display_name = f"{path.absolute().parent.name}/{path.name}" if is_generic_name else path.name
        self._lock = threading.Lock()
        self._key = self._get_stat_signature(), 0
        self._result = self._convert_to_glb(0)

    def get_glb(self, lod: int) -> tuple[bytes, int]:
        """Return the level of detail `lod` as a glb, and the number of levels."""
        with self._lock:
            if (key := (self._get_stat_signature(), lod)) != self._key:
                self._result = self._convert_to_glb(lod)
                self._key = key
            return self._result

    def _get_stat_signature(self) -> tuple[int, int] | None:
        status = self._path.stat() if self._path.exists() else None
        return None if status is None else (status.st_mtime_ns, status.st_size)

    def _convert_to_glb(self, lod: int) -> tuple[bytes, int]:
        """The toolkit's own plain glb is unchanged. Other files are rewritten, so the page needs only that layout."""
        source = read_asset(self._path, splat_axes=self._splat_axes)
        asset = select_lod(source, lod)
        if asset.splats is not None and len(asset.splats) > MAX_SPLATS:
            raise ToolkitError(
                f"cannot view {self._path}: {len(asset.splats):,} splats exceed the viewer's limit of {MAX_SPLATS:,}; "
                "make a smaller copy with toolkit export --splats"
            )
        is_plain_glb = self._path.suffix.lower() == ".glb" and not (source.lods or source.is_compressed)
        if is_plain_glb and GlbFile(self._path).json["asset"].get("generator") == GENERATOR:
            return self._path.read_bytes(), 1
        with tempfile.TemporaryDirectory(prefix="toolkit-view-") as directory:
            glb_path = Path(directory, "asset.glb")
            write_asset_file(asset, glb_path)
            return glb_path.read_bytes(), 1 + len(source.lods)
