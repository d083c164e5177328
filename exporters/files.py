"""Reading and writing assets by file suffix. NumPy and each format's library are imported at first use."""

import contextlib
import filecmp
import hashlib
import os
import pickle
import pkgutil
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from safeio import OutputError, OutputGuard

if TYPE_CHECKING:
    from exporters.asset import Asset


class FileFormat(NamedTuple):
    """A format's functions, as "module:function" within this package."""

    reader: str | None
    writer: str | None = None
    is_splat_only: bool = False  # its reader also takes the splat axes


_USD = FileFormat("usd.reader:read_usd", "usd.writer:write_usd")
FORMATS = {
    ".glb": FileFormat("gltf.reader:read_glb", "gltf.writer:write_glb"),
    ".vrm": FileFormat("gltf.reader:read_glb", "vrm.writer:write_vrm"),
    **dict.fromkeys((".usdz", ".usdc", ".usda", ".usd"), _USD),
    ".ply": FileFormat("splat_files.ply:read_ply", "splat_files.ply:write_ply", is_splat_only=True),
    ".spz": FileFormat("splat_files.spz:read_spz", "splat_files.spz:write_spz", is_splat_only=True),
    ".sog": FileFormat("splat_files.sog:read_sog", is_splat_only=True),
    ".splat": FileFormat("splat_files.splat:read_splat", is_splat_only=True),
    ".png": FileFormat(None, "texture:write_textures"),
}
WRITABLE_SUFFIXES = tuple(suffix for suffix, file_format in FORMATS.items() if file_format.writer)
# The end of the output's name, by the name that `--export` takes.
FORMAT_SUFFIXES = {suffix[1:]: suffix for suffix in WRITABLE_SUFFIXES if suffix != ".png"}
FORMAT_SUFFIXES |= {"usd": ".usdz", "textures": "_albedo.png"}
# What parsers raise on malformed input.
PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, EOFError, RecursionError, struct.error, zlib.error)


def read_asset(path: str | os.PathLike[str], *, check: bool = True, splat_axes: str | None = None) -> "Asset":
    """Read a glb, VRM, USD, PLY, SPZ, SOG or .splat file. Omissions are logged on the `exporters` logger.

    Args:
        path: The file. Its suffix selects the format.
        check: Whether to drop a few invalid splats and reject any other invalid data.
        splat_axes: The axes, such as "RUB", of a splat-only file that declares none.

    Raises:
        AssetError: The file is unreadable or invalid.
    """
    import numpy as np

    from exporters.asset import AssetError
    from exporters.checks import repair_asset

    path = Path(path)
    try:
        if path.is_dir():
            raise AssetError("it is a directory; expected a file in it, such as avatar.glb")
        if (file_format := FORMATS.get(path.suffix.lower())) is None or file_format.reader is None:
            raise AssetError(f"its suffix is not one of {', '.join(key for key in FORMATS if FORMATS[key].reader)}")
        if not path.is_file():
            raise AssetError("it is not a regular file" if path.exists() else "there is no such file")
        if splat_axes and not file_format.is_splat_only:
            raise AssetError(f"the splat axes are {splat_axes!r}, but glb and USD files declare their own")
        read = pkgutil.resolve_name(f"exporters.{file_format.reader}")
        with np.errstate(all="ignore"):  # the checks report invalid numbers
            asset = read(path, splat_axes) if file_format.is_splat_only else read(path)
        return repair_asset(asset) if check else asset
    except (AssetError, OSError) as error:
        raise AssetError(f"cannot read {path}: {describe_error(error)}") from error
    except PARSE_ERRORS as error:
        raise AssetError(f"cannot read {path}: the file is damaged ({describe_error(error)})") from error


def write_asset(asset: "Asset", path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write an asset atomically, creating the directory if necessary. PLY and SPZ hold only the unskinned splats.

    Args:
        asset: The asset. Triangles that repeat a point are not written.
        path: The file. Its suffix selects the format.
        overwrite: Whether to replace any file. By default, only the unmodified output for the same asset is replaced.

    Raises:
        AssetError: The asset is invalid, the file may not be replaced, or the write failed.
    """
    digest = hashlib.sha256()
    digest.update(pickle.dumps(asset, protocol=5, buffer_callback=lambda buffer: digest.update(buffer.raw())))
    guard = OutputGuard("write_asset", digest.hexdigest(), overwrite=overwrite)
    write_outputs({Path(path): guard}, lambda staged_path: write_asset_file(asset, staged_path))


def write_asset_file(asset: "Asset", path: Path, **options: int) -> None:
    """Write `path` directly, for callers that stage their own outputs. Raises AssetError or OSError.

    `options` go to the format's writer.
    """
    from exporters.asset import AssetError
    from exporters.checks import prepare_for_writing

    if (file_format := FORMATS.get(path.suffix.lower())) is None or file_format.writer is None:
        raise AssetError(f"its suffix is not one of the writable formats, {', '.join(WRITABLE_SUFFIXES)}")
    asset = prepare_for_writing(asset)
    if file_format.is_splat_only and asset.splats is None:
        raise AssetError("the format holds only splats, and there are none")
    pkgutil.resolve_name(f"exporters.{file_format.writer}")(asset, path, **options)


def import_writers(paths: Iterable[Path]) -> None:
    """Import the writers of `paths`. Call it before writing on several threads, or the import may deadlock.

    OpenUSD waits for the GIL while it holds the dynamic loader's lock, and NumPy does the reverse.
    """
    for path in paths:
        if (file_format := FORMATS.get(path.suffix.lower())) and file_format.writer:
            pkgutil.resolve_name(f"exporters.{file_format.writer}")


def write_outputs(guards: Mapping[Path, OutputGuard], write: Callable[[Path], None]) -> None:
    """Call `write` on a staged path for each output, and replace none until all are written. Raises AssetError."""
    from exporters.asset import AssetError

    try:
        with contextlib.ExitStack() as stack:
            for path, guard in guards.items():
                staged_path = stack.enter_context(guard.write_file(path))
                write(staged_path)
                for texture in filter(Path.is_file, set(staged_path.parent.iterdir()) - {staged_path}):
                    target = path.with_name(texture.name)
                    if target.is_file() and filecmp.cmp(texture, target, shallow=False):
                        texture.unlink()  # layers of one avatar share it
                    else:
                        guard.check_paths([target])
    except OutputError as error:
        raise AssetError(str(error)) from error
    except (AssetError, OSError) as error:
        raise AssetError(f"cannot write {path}: {describe_error(error)}") from error


def describe_error(error: Exception) -> str:
    """Return the error's cause in one line."""
    return " ".join((getattr(error, "strerror", None) or str(error) or type(error).__name__).split())
