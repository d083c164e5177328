"""The benchmark's sections. Their targets are set for two cores and filled caches."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from toolkit.bench.batch import benchmark_batch
from toolkit.bench.builds import benchmark_api, benchmark_builds, benchmark_first_run, build_photo, summarise_photos
from toolkit.bench.commands import benchmark_commands, benchmark_export, benchmark_help
from toolkit.bench.gpu_batch import benchmark_gpu_batch
from toolkit.bench.motion import benchmark_motion
from toolkit.bench.networks import measure_networks
from toolkit.bench.rendering import benchmark_gradients, benchmark_render
from toolkit.bench.results import Measurement, Report
from toolkit.bench.scaling import benchmark_scaling
from toolkit.bench.settings import Baseline, Settings
from toolkit.bench.viewer import benchmark_viewer
from toolkit.bench.workloads import list_photos
from toolkit.errors import ToolkitError

SECTIONS: dict[str, Callable[[Settings], list[Measurement]]] = {
    "help": benchmark_help,
    "build": partial(benchmark_builds, qualities=("standard", "draft")),
    "api": benchmark_api,
    "render": benchmark_render,
    "export": benchmark_export,
    "motion": benchmark_motion,
    "standard": partial(benchmark_builds, qualities=("standard",)),
    "first-run": benchmark_first_run,
    "commands": benchmark_commands,
    "viewer": benchmark_viewer,
    "batch": benchmark_batch,
    "gpu-batch": benchmark_gpu_batch,
    "scaling": benchmark_scaling,
    "gradients": benchmark_gradients,
    "networks": lambda settings: measure_networks(settings.directory, settings.repeats, preset="compact"),
    "paper": lambda settings: measure_networks(settings.directory, settings.repeats, preset="paper"),
}
DEFAULT_SECTIONS = ("help", "build", "api", "render", "export", "motion")  # fast, and need no extra


def run_benchmarks(
    sections: Sequence[str] = DEFAULT_SECTIONS,
    *,
    photos: Path | None = None,
    repeats: int = 3,
    baseline: Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
    on_section: Callable[[Report], None] = lambda _: None,
) -> Report:
    """Run benchmarks in a temporary directory. They spawn processes, so call this under `if __name__ == "__main__"`.

    Args:
        sections: Keys of `SECTIONS`.
        photos: A directory, each of whose photos is then built once.
        repeats: The number of timed runs, after one that fills the caches.
        baseline: The Python interpreter of another version of the toolkit, whose builds and renders are timed too.
        progress: Called with the name of each section or photo as it starts.
        on_section: Called with the results of each section, and of the photos, as soon as they are complete.

    Raises:
        ToolkitError: An argument is invalid, or a timed command fails.
    """
    if unknown := [name for name in sections if name not in SECTIONS]:
        raise ToolkitError(f"unknown section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    if repeats < 1:
        raise ToolkitError(f"repeats must be at least 1, not {repeats}")
    paths = [] if photos is None else list_photos(photos)

    reports = []
    results = []
    with tempfile.TemporaryDirectory(prefix="toolkit-bench-") as scratch:
        settings = Settings(Path(scratch), repeats, Baseline.from_interpreter(baseline) if baseline else None)
        for name in dict.fromkeys(sections):
            progress(name)
            reports.append(Report(SECTIONS[name](settings), []))
            on_section(reports[-1])
        if paths:
            settings.ensure_example_avatar()
            for path in paths:
                progress(path.name)
                results.append(build_photo(path, settings.directory))
            reports.append(Report(summarise_photos(results), results))
            on_section(reports[-1])
    return Report([each for report in reports for each in report.measurements], results)
