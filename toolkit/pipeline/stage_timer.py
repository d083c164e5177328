"""Announces and times the stages of a build."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from toolkit.models.onnx_files import use_file_runner
from toolkit.pipeline.runtime import Runtime

_PROGRESS_BAR_WIDTH = 20  # characters


@dataclass(frozen=True)
class StageTimer:
    progress: Callable[[str], None]
    runtime: Runtime
    seconds: dict[str, float] = field(default_factory=dict)  # by stage; the names are keys of report.json

    @contextmanager
    def run_stage(self, name: str) -> Iterator[None]:
        self.progress(name)
        start_time = time.perf_counter()
        # The matrices are small, so more BLAS threads only add contention.
        with threadpool_limits(1, "blas"), use_file_runner(self.runtime.run_file):
            yield
        self.seconds[name] = round(time.perf_counter() - start_time, 3)

    def report_diffusion_step(self, step: int, step_count: int) -> None:
        self.progress(f"refine [{'#' * round(step / step_count * _PROGRESS_BAR_WIDTH):.<{_PROGRESS_BAR_WIDTH}}]")
