"""`toolkit batch`."""

import re
import signal
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

from toolkit.cli.arguments import BuildArguments, Formats, PositiveCount, parse_with
from toolkit.options import DEFAULT_FORMATS, BuildOptions


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(0*[1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise ValueError(f"must be I/N with I at most N, such as 3/8, not {text!r}")
    return int(match[1]), int(match[2])


def run(
    source: Path,
    /,
    *,
    out: Path,
    overwrite: bool = False,
    use_corrections: bool = False,
    workers: PositiveCount | None = None,
    workers_per_gpu: PositiveCount | None = None,
    threads: PositiveCount | None = None,
    timeout: PositiveCount = 900,
    shard: Annotated[tuple[int, int], parse_with(_parse_shard, "I/N")] = (1, 1),
    ray: str | None = None,
    export: Formats = DEFAULT_FORMATS,
    options: BuildArguments = BuildOptions(),
) -> int:
    """Build many avatars, on one machine or a farm.

    Run it again to resume: only what is missing, changed or failed is built.

    Args:
        source: A directory of photos, or a CSV or JSON Lines manifest.
        out: Receives a directory per photo, a log and a review sheet.
        overwrite: Also replace edited files and other photos' avatars.
        use_corrections: Rebuild from the matte, landmarks and labels that you edited in the avatars' directories.
        workers: The number of processes (default: as many as the cores, memory and GPUs allow).
        workers_per_gpu: How many workers share a GPU, at most (default: 32, or 4 with --model).
        threads: Per worker (default: the cores divided by the workers).
        timeout: Seconds after which a photo fails.
        shard: Build every Nth photo; I runs from 1 to N, or from 0 to N - 1.
        ray: Run the workers on a Ray cluster: HOST:PORT, auto, or local to start one.
    """
    from toolkit.batch import build_batch
    from toolkit.batch.job import SHEET_FILE
    from toolkit.batch.progress import ProgressBar

    # Farms stop a task with SIGTERM: exit as after Ctrl-C, with the log and the sheet written.
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        with closing(ProgressBar()) as bar:
            results = build_batch(
                source,
                out,
                options,
                formats=export,
                overwrite=overwrite,
                use_corrections=use_corrections,
                workers=workers,
                workers_per_gpu=workers_per_gpu,
                threads=threads,
                timeout=timeout,
                shard=shard,
                ray=ray,
                progress=bar.show_progress,
            )
    finally:
        signal.signal(signal.SIGTERM, handler)
    counts = Counter(result.status for result in results)
    summary = f"{counts['built']} built, {counts['skipped']} up to date, {counts['failed']} failed"
    print(f"{summary}: see {out / SHEET_FILE}", file=sys.stderr)
    return 1 if counts["failed"] else 0
