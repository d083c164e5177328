"""The CPU splat renderer, forward and backward."""

import json
import sys
from pathlib import Path

from toolkit.bench import workloads
from toolkit.bench.processes import TOOLKIT, Command, call_in_subprocess, run_command, run_interleaved
from toolkit.bench.results import Measurement, compare_seconds
from toolkit.bench.settings import Settings
from toolkit.bench.workloads import RENDER_SIZE
from toolkit.dependencies import find_missing_modules

SPLAT_COUNT = 200_000
VIEW_COUNT = 12
_MIN_SPEED_UP = 1.5  # over version 0.2.0


def benchmark_render(settings: Settings) -> list[Measurement]:
    path = _ensure_splat_file(settings.directory)
    interpreters: list[Command] = [(sys.executable, "-P"), *([settings.baseline.python] if settings.baseline else [])]
    arguments = Path(__file__).with_name("render_script.py"), path, str(RENDER_SIZE), str(VIEW_COUNT)
    seconds, *baseline_seconds = (
        [view_seconds for run in runs for view_seconds in json.loads(run.last_line)]
        for runs in run_interleaved([(*python, *arguments) for python in interpreters], settings.repeats)
    )
    count, numpy_seconds, max_error = call_in_subprocess(workloads.time_numpy_render, path)
    note = f"front view, {numpy_seconds:.2f} s; colours differ by at most {max_error:.1g}"
    name = f"CPU render, {count:,} splats, {RENDER_SIZE} px"
    ratios = [numpy_seconds / front for front in seconds[::VIEW_COUNT]]
    measurements = [
        Measurement(name, "ms", [1000 * each for each in seconds], note="the example, from all sides"),
        Measurement("Speed-up over a NumPy loop over splats", "x", ratios, note=note),
    ]
    if settings.baseline:
        other = f"version {settings.baseline.version}"
        measurements.append(compare_seconds(other, seconds, baseline_seconds[0], _MIN_SPEED_UP))
    return measurements


def benchmark_gradients(settings: Settings) -> list[Measurement]:
    name = "CPU render with gradients, over one without"
    if find_missing_modules("torch"):
        return [Measurement(name, "x", [], note="needs the standard extra")]
    path = _ensure_splat_file(settings.directory)
    ratios = call_in_subprocess(workloads.measure_backward_ratios, path, settings.repeats)
    return [Measurement(name, "x", ratios, note="the example")]


def _ensure_splat_file(directory: Path) -> Path:
    """Return the example's splats as a PLY, which every version reads."""
    if not (path := directory / "render" / "avatar.ply").exists():
        options = "--quality", "draft", "--splats", str(SPLAT_COUNT), "--export", "ply"
        run_command((*TOOLKIT, "build-avatar", "--example", *options, "--out", path.parent))
    return path
