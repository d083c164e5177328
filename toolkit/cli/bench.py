"""`toolkit bench`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from safeio import OutputGuard, hash_files
from toolkit.bench import DEFAULT_SECTIONS, SECTIONS, Report, run_benchmarks
from toolkit.bench.workloads import list_photos


def run(
    *,
    sections: Annotated[
        tuple[str, ...], Parameter(choices=tuple(SECTIONS), consume_multiple=1, show_default=False)
    ] = (),
    photos: Path | None = None,
    repeats: int = 3,
    baseline: Path | None = None,
    json: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Time the toolkit and its baselines. A missed target does not change the exit code.

    Args:
        sections: What to time (default: help to motion; none with --photos).
        photos: Build each photo in this directory, and report which were rejected.
        repeats: Timed runs, after one that fills the caches.
        baseline: The Python interpreter of another version of the toolkit, to time its builds and renders too.
        json: Also write every sample to this file.
        overwrite: Also replace a JSON file that is edited, or from other photos or programs.
    """
    inputs = list_photos(photos) if photos else []
    guard = OutputGuard("bench", hash_files(inputs), overwrite=overwrite, inputs=inputs)
    guard.check_paths([json] if json else [])
    print(Report([], []).format_machine(), flush=True)
    report = run_benchmarks(
        sections or (() if photos else DEFAULT_SECTIONS),
        photos=photos,
        repeats=repeats,
        baseline=baseline,
        on_section=lambda section: print(f"\n{section.format_tables()}", flush=True),
        progress=lambda name: print(f"timing {name}", file=sys.stderr),
    )
    if json:
        with guard.write_file(json) as path:
            path.write_text(report.as_json(), encoding="utf-8")
