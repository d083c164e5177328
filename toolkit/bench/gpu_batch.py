"""A default batch on all of this machine's cores, with its GPUs and without."""

import json
import shutil
from statistics import median

import loky

from toolkit.bench.batch import BatchTiming, time_batch, write_distinct_photos
from toolkit.bench.processes import call_in_subprocess
from toolkit.bench.results import Measurement
from toolkit.bench.settings import Settings
from toolkit.device import get_gpu_unavailable_reason

PHOTOS_PER_CORE = 7
_MAX_SECONDS_PER_AVATAR = 0.35  # on an H100 with 16 cores


def benchmark_gpu_batch(settings: Settings) -> list[Measurement]:
    if reason := call_in_subprocess(get_gpu_unavailable_reason):
        return [Measurement("Batch on CUDA, per avatar", "s", [], note=reason)]
    directory = settings.directory / "gpu-batch"
    photos = call_in_subprocess(write_distinct_photos, directory, PHOTOS_PER_CORE * loky.cpu_count())
    settings.ensure_example_avatar()
    cuda, cpu = (time_batch(directory / device, photos, device=device) for device in ("cuda", "cpu"))
    seconds = compute_seconds_per_avatar(cuda)
    cpu_seconds = compute_seconds_per_avatar(cpu)
    measurements = [
        Measurement("Batch on CUDA, per avatar", "s", [seconds], _MAX_SECONDS_PER_AVATAR, note=_describe_batch(cuda)),
        Measurement("Batch on the CPU, per avatar", "s", [cpu_seconds], note=_describe_batch(cpu)),
        Measurement("Speed-up over the CPU's batch", "x", [cpu_seconds / seconds], note="once warm"),
    ]
    shutil.rmtree(directory)
    return measurements


def compute_seconds_per_avatar(batch: BatchTiming) -> float:
    """Return the inverse throughput from when every worker has finished one build until the last build starts."""
    starts, ends = zip(*batch.intervals.values(), strict=True)
    window_start = max(end for start, end in batch.intervals.values() if start < min(ends))
    window_end = max(starts)
    avatar_count = sum(
        max(min(end, window_end) - max(start, window_start), 0) / (end - start)
        for start, end in batch.intervals.values()
    )
    return (window_end - window_start) / avatar_count


def _describe_batch(batch: BatchTiming) -> str:
    timings = [json.loads(path.read_bytes())["seconds"] for path in batch.output_directory.glob("*/report.json")]
    stages = ", ".join(f"{name} {median(each[name] for each in timings):.2f}" for name in timings[0])
    total = f"{len(batch.intervals)} avatars in {batch.seconds:.0f} s and {max(batch.gigabytes):.0f} GB"
    return f"once warm; {total}; seconds in one worker: {stages}"
