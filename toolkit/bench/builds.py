"""Whole builds of the example, and of the user's photos."""

import shutil
import tempfile
from pathlib import Path

from toolkit.bench import workloads
from toolkit.bench.processes import TOOLKIT, Command, call_in_subprocess, run_command, run_interleaved, time_command
from toolkit.bench.results import Measurement, PhotoResult, compare_seconds
from toolkit.bench.settings import Settings
from toolkit.example import EXAMPLE_PHOTO

MAX_GIGABYTES = 1.5
_MIN_SPEED_UPS = {"standard": 3.0, "draft": 1.5}  # over version 0.2.0


def benchmark_builds(settings: Settings, qualities: tuple[str, ...]) -> list[Measurement]:
    measurements = []
    for quality in qualities:
        commands = [(*_get_build_command(TOOLKIT, quality, settings.directory / quality), "--overwrite")]
        if settings.baseline:
            commands.append(_get_build_command(settings.baseline.toolkit, quality, settings.directory / "baseline"))
        runs, *baseline_runs = run_interleaved(commands, settings.repeats)
        name = f"Build, {quality}"
        seconds = [run.seconds for run in runs]
        peaks = [run.peak_gigabytes for run in runs if run.peak_gigabytes]
        measurements += [
            Measurement(f"{name}, whole command", "s", seconds, note="the example"),
            Measurement(f"{name}, peak memory", "GB", peaks, MAX_GIGABYTES, note="" if peaks else "not on Windows"),
        ]
        if settings.baseline:
            shutil.rmtree(settings.directory / "baseline")
            baseline_seconds = [run.seconds for run in baseline_runs[0]]
            other = f"version {settings.baseline.version}"
            measurements.append(compare_seconds(other, seconds, baseline_seconds, _MIN_SPEED_UPS[quality]))
    return measurements


def benchmark_first_run(settings: Settings) -> list[Measurement]:
    """Time a default build with an empty Numba cache, and the next one."""
    settings.ensure_example_avatar()  # so that only the kernels are cold
    environment = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=settings.directory)}
    command = (*TOOLKIT, "build-avatar", "--example", "--out", settings.directory / "first", "--overwrite")
    first, second = (run_command(command, environment).seconds for _ in range(2))
    return [Measurement("First build, extra time", "s", [first - second], note="compiling the kernels")]


def benchmark_api(settings: Settings) -> list[Measurement]:
    seconds = call_in_subprocess(workloads.time_warm_builds, settings.directory / "api", settings.repeats)
    return [Measurement("Build, warm Python API", "s", seconds, note="build_avatar and save, after the first")]


def build_photo(photo: Path, directory: Path) -> PhotoResult:
    run = time_command((*TOOLKIT, "build-avatar", photo, "--out", directory / "photo", "--overwrite"))
    rejected = run.exit_code == 1 and run.last_line.startswith("error: ")
    outcome = "built" if run.exit_code == 0 else "refused" if rejected else "crashed"
    message = run.last_line.removeprefix("error: ") if run.exit_code else ""
    return PhotoResult(photo.name, outcome, run.seconds, run.peak_gigabytes, message)


def summarise_photos(results: list[PhotoResult]) -> list[Measurement]:
    built = [result for result in results if result.outcome == "built"]
    rejected = sum(result.outcome == "refused" for result in results)
    note = f"of {len(results)}; {rejected} rejected, {len(results) - len(built) - rejected} crashed"
    seconds = sorted(result.seconds for result in built)
    peaks = sorted(result.peak_gigabytes for result in built if result.peak_gigabytes)
    return [
        Measurement("Photos built", "", [len(built)], note=note),
        Measurement("Photo build, whole command", "s", seconds),
        Measurement("Photo build, largest peak memory", "GB", peaks[-1:], MAX_GIGABYTES),
    ]


def _get_build_command(toolkit: Command, quality: str, output_directory: Path) -> tuple[str | Path, ...]:
    return *toolkit, "build-avatar", EXAMPLE_PHOTO, "--quality", quality, "--out", output_directory
