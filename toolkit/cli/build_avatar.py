"""`toolkit build-avatar`."""

import sys
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from exporters.threads import run_concurrently
from toolkit.cli.arguments import BuildArguments, Formats, UsageError
from toolkit.cli.status import report_compilation, show_status
from toolkit.errors import convert_os_errors
from toolkit.options import DEFAULT_FORMATS, BuildOptions

if TYPE_CHECKING:
    from toolkit.avatar import Avatar


def run(
    photo: Path | None = None,
    /,
    *,
    example: bool = False,
    out: Path | None = None,
    export: Formats = DEFAULT_FORMATS,
    overwrite: bool = False,
    options: BuildArguments = BuildOptions(),
) -> None:
    """Turn a photo into a rigged Gaussian avatar. The default formats are glb and usd.

    Args:
        photo: One whole person, from the front.
        example: Use the photo that comes with the toolkit.
        out: The output directory (default: out/<photo name>).
        overwrite: Also replace edited files and another photo's avatar.
    """
    if example == (photo is not None):
        raise UsageError("expected either PHOTO or --example")

    from safeio import hash_file
    from toolkit.avatar_directory import AvatarDirectory
    from toolkit.example import EXAMPLE_PHOTO

    photo = photo or EXAMPLE_PHOTO
    directory = out or Path("out", photo.stem)
    inputs = options.list_photo_files(photo)
    target = AvatarDirectory.from_photo(directory, hash_file(photo), options.person, inputs, overwrite=overwrite)
    with convert_os_errors():
        target.check_formats(export)

    show_status("starting...")
    from toolkit.pipeline.runtime import select_runtime

    runtime = select_runtime(options)

    def preload_pipeline() -> None:
        """Load what the build is about to need. Imports hold the GIL, so they come while the build runs networks."""
        runtime.load_files()
        import_module("toolkit.pipeline.build")  # waits for it: two threads in one package's imports can deadlock
        stack.enter_context(report_compilation())
        import_module("toolkit.pipeline.reconstruction")
        import_module("toolkit.pipeline.kernels").load_kernels()

    with ExitStack() as stack:
        avatar, _ = run_concurrently(partial(_build_avatar, photo, options), preload_pipeline)
        show_status("")
        for warning in avatar.report["warnings"]:
            print(f"warning: {warning}", file=sys.stderr)
        show_status("saving...")
        paths = avatar.save(directory, export, overwrite=overwrite)
    show_status("")
    print(f"wrote {directory}: {', '.join(path.name for path in paths)}", file=sys.stderr)


def _build_avatar(photo: Path, options: BuildOptions) -> "Avatar":
    from toolkit.pipeline.build import build_avatar

    return build_avatar(photo, options, progress=_show_stage)


def _show_stage(name: str) -> None:
    show_status(name + "..." * name.isalpha())
