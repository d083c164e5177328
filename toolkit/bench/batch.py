"""Batch throughput and memory, for a local pool, a single worker, Ray and a rerun.

The pool builds every photo. The single worker and Ray then build only the first few.
"""

import filecmp
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from toolkit.bench.processes import TOOLKIT, call_in_subprocess, run_command, time_command
from toolkit.bench.results import Measurement
from toolkit.bench.settings import Settings
from toolkit.bench.workloads import list_photos
from toolkit.dependencies import find_missing_modules
from toolkit.errors import ToolkitError

WORKER_COUNT = 2
MIN_PHOTO_COUNT = 8
SINGLE_WORKER_PHOTO_COUNT = 6
RAY_PHOTO_COUNT = 8
MEMORY_SAMPLE_SECONDS = 0.25
_MAX_FRACTION_OF_COMMAND = 0.5


@dataclass(frozen=True)
class BatchTiming:
    output_directory: Path
    seconds: float
    gigabytes: list[float]  # resident in all its processes, sampled at equal intervals
    intervals: dict[str, tuple[float, float]]  # each build's start and end time


def benchmark_batch(settings: Settings) -> list[Measurement]:
    """TOOLKIT_BENCH_BATCH sets the number of photos."""
    count = os.environ.get("TOOLKIT_BENCH_BATCH", str(MIN_PHOTO_COUNT))
    if not count.isdecimal() or int(count) < MIN_PHOTO_COUNT:
        raise ToolkitError(f"TOOLKIT_BENCH_BATCH must be an integer of at least {MIN_PHOTO_COUNT}, not {count!r}")
    directory = settings.directory / "batch"
    photos = call_in_subprocess(write_distinct_photos, directory, int(count))
    settings.ensure_example_avatar()

    pool = time_batch(directory / "pool", photos, "--workers", str(WORKER_COUNT))
    rechecks = [time_command(_get_batch_command(directory / "pool")).seconds for _ in range(settings.repeats)]
    built = [photo for photo in photos if photo.name in pool.intervals]
    copies = [(directory / "single" / photo.name, photo.name) for photo in built[-settings.repeats :]]
    command_seconds = {
        name: run_command((*TOOLKIT, "build-avatar", directory / name, "--out", copy, "--device", "cpu")).seconds
        for copy, name in copies
    }
    single_worker = time_batch(
        directory / "alone", built[:SINGLE_WORKER_PHOTO_COUNT], "--workers", "1", "--threads", "1", one_core=True
    )
    other_batches = [single_worker]
    ray_ratios = []
    ray_note = "needs the farm extra"
    if not find_missing_modules("ray"):
        ray = time_batch(directory / "ray", built[:RAY_PHOTO_COUNT], "--workers", str(WORKER_COUNT), "--ray", "local")
        other_batches.append(ray)
        ray_ratios = [compute_throughput(ray, WORKER_COUNT, pool) / compute_throughput(pool, WORKER_COUNT, pool)]
        ray_note = f"once warm; overhead {_compute_overhead(ray):.1f} s, against {_compute_overhead(pool):.1f} s"
    copies += [(run.output_directory / name, name) for run in other_batches for name in run.intervals]
    is_identical = [
        filecmp.cmp(copy / "avatar.glb", pool.output_directory / name / "avatar.glb", shallow=False)
        for copy, name in copies
    ]
    shutil.rmtree(directory)

    step = len(pool.gigabytes) // 4
    peaks = [max(pool.gigabytes[quarter * step : (quarter + 1) * step]) for quarter in range(4)]
    name = f"Batch of {len(photos)} photos"
    note = f"{len(built) / pool.seconds:.2f} a second, whole command; {len(photos) - len(built)} photos rejected"
    speed_up = compute_throughput(pool, WORKER_COUNT, pool) / compute_throughput(single_worker, 1, pool)
    return [
        Measurement(f"{name}, per avatar", "s", [pool.seconds / len(built)], note=note),
        Measurement(
            f"{name}, per avatar over build-avatar's time",
            "x",
            [_attribute_seconds(pool, photo) / seconds for photo, seconds in command_seconds.items()],
            at_most=_MAX_FRACTION_OF_COMMAND,
            note="on the same photos, with the batch's start-up",
        ),
        Measurement(f"{name}, peak memory", "GB", [max(pool.gigabytes)], note="all processes"),
        Measurement(
            f"{name}, memory at the end over the second quarter's",
            "x",
            [peaks[3] / peaks[1]],
            at_most=1.1,
            note=f"peaks by quarter: {', '.join(f'{peak:.2f}' for peak in peaks)} GB",
        ),
        Measurement(f"{name}, recheck", "s", rechecks, at_most=2, note="whole command"),
        Measurement("Two workers over one on one core", "x", [speed_up], at_least=1.7, note="once warm"),
        Measurement("Ray's speed over the local pool's", "x", ray_ratios, at_least=0.85, note=ray_note),
        Measurement(
            "Batch avatars that match the pool's byte for byte",
            "",
            [sum(is_identical)],
            at_least=len(is_identical),
            note="built by build-avatar, the single worker and Ray",
        ),
    ]


def write_distinct_photos(directory: Path, count: int) -> list[Path]:
    """Write `count` photos that differ in size and exposure, so that no build can reuse the results of another.

    They vary the photos in the directory TOOLKIT_BENCH_BATCH_PHOTOS, or else the example.
    """
    import numpy as np
    from PIL import Image

    from toolkit.example import EXAMPLE_PHOTO
    from toolkit.pipeline.preprocess.photo import read_photo

    source_directory = os.environ.get("TOOLKIT_BENCH_BATCH_PHOTOS")
    sources = list_photos(Path(source_directory)) if source_directory else [EXAMPLE_PHOTO]
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    paths = [directory / f"{index:05}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        photo = read_photo(sources[index % len(sources)])
        rgb = photo.create_overview(round(max(photo.image.size) * rng.uniform(0.9, 1))).composite_over_grey()
        Image.fromarray((rgb * rng.uniform(0.9, 1, 3)).astype(np.uint8)).save(path, quality=95)
    return paths


def _get_batch_command(output_directory: Path, device: str = "cpu") -> list[str | Path]:
    return [*TOOLKIT, "batch", output_directory.with_suffix(".csv"), "--out", output_directory, "--device", device]


def time_batch(
    output_directory: Path, photos: list[Path], *options: str, device: str = "cpu", one_core: bool = False
) -> BatchTiming:
    import psutil

    output_directory.with_suffix(".csv").write_text("\n".join(["photo", *(photo.name for photo in photos)]))
    start_time = time.perf_counter()
    gigabytes = []
    with (
        tempfile.TemporaryFile() as stderr,
        psutil.Popen([*_get_batch_command(output_directory, device), *options], stderr=stderr) as run,
    ):
        if one_core and hasattr(run, "cpu_affinity"):
            run.cpu_affinity(run.cpu_affinity()[:1])
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                gigabytes.append(sum(each.memory_info().rss for each in (run, *run.children(recursive=True))) / 1e9)
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                run.wait(MEMORY_SAMPLE_SECONDS)
        seconds = time.perf_counter() - start_time
        stderr.seek(0)
        last_line = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
    log = output_directory / "results.jsonl"
    results = [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []
    ends = [(each, datetime.fromisoformat(each["time"]).timestamp()) for each in results if each["status"] == "built"]
    if len(results) < len(photos) or len(ends) < min(len(photos), SINGLE_WORKER_PHOTO_COUNT):
        raise ToolkitError(f"the batch built too few avatars to time: {last_line.removeprefix('error: ')}")
    return BatchTiming(
        output_directory, seconds, gigabytes, {each["name"]: (end - each["seconds"], end) for each, end in ends}
    )


def compute_throughput(batch: BatchTiming, workers: int, reference: BatchTiming) -> float:
    """Return the work per second in the steady state: every worker is past its first photo, and none is idle.

    A photo's work is the time that it took in `reference`, so that runs over different photos can be compared.
    """
    starts, ends = (sorted(times) for times in zip(*batch.intervals.values(), strict=True))
    cold_ends = [
        batch.intervals[name][1] for name in sorted(reference.intervals)[:WORKER_COUNT]
    ]  # their times include start-up
    window_start = max(starts[2 * workers - 1], *cold_ends)
    window_end = ends[-workers]
    work = 0.0
    for name, (start, end) in batch.intervals.items():
        fraction = max(min(end, window_end) - max(start, window_start), 0) / (end - start)
        work += fraction * (reference.intervals[name][1] - reference.intervals[name][0])
    return work / (window_end - window_start)


def _attribute_seconds(batch: BatchTiming, photo_name: str) -> float:
    """Return the photo's part of the whole command's time, in proportion to its build's duration."""
    durations = {name: end - start for name, (start, end) in batch.intervals.items()}
    return batch.seconds * durations[photo_name] / sum(durations.values())


def _compute_overhead(batch: BatchTiming) -> float:
    starts, ends = zip(*batch.intervals.values(), strict=True)
    return batch.seconds - (max(ends) - min(starts))
