"""Where a build's networks run: in this process, or on the `NetworkServer` of a batch's GPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.models.config import ModelConfig
from toolkit.models.loading import load_trained_model, select_build_device
from toolkit.models.onnx_files import SHIPPED_DIRECTORY, load_shipped_files, run_local_file, select_file_target
from toolkit.options import BuildOptions
from trt.file_engines import Arrays

if TYPE_CHECKING:  # the command line imports the diffusion stage while the first networks run
    from toolkit.pipeline.diffusion.sampler import DenoisingTask, Sampler, TimestepRange

ServerCall = Callable[..., Any]  # takes the name of a `NetworkServer` method, and its arguments

_call_server: ServerCall | None = None


def connect_server(call_server: ServerCall | None) -> None:
    """Send the GPU work of this process's later builds to a server. They then import no torch."""
    global _call_server
    _call_server = call_server


def select_runtime(options: BuildOptions) -> "Runtime":
    """Raises ToolkitError if `options` name a device that is unavailable."""
    if _call_server is None or options.device == "cpu":
        return Runtime(options, select_build_device(options))
    device, serves_files = _call_server("select_device", options)
    return Runtime(options, device) if device == "cpu" else ServedRuntime(options, device, _call_server, serves_files)


@dataclass(frozen=True)
class Runtime:
    """Runs the networks in this process."""

    options: BuildOptions
    device: str

    def load_files(self) -> None:
        load_shipped_files(*select_file_target(self.options.backend, self.device))

    def run_file(self, path: Path, inputs: Arrays) -> Arrays:
        return run_local_file(path, inputs, *select_file_target(self.options.backend, self.device))

    def load_sampler(self) -> "Sampler":
        from toolkit.pipeline.diffusion.sampler import LocalSampler

        return LocalSampler(load_trained_model(self.options.model, self.options.backend, self.device))


@dataclass(frozen=True)
class ServedRuntime(Runtime):
    call_server: ServerCall
    serves_files: bool  # False if the server could run the ONNX files only on its CPU

    def load_files(self) -> None:
        if self.serves_files:
            self.call_server("load_files", self.options.backend)

    def run_file(self, path: Path, inputs: Arrays) -> Arrays:
        if not self.serves_files:
            return run_local_file(path, inputs)
        return self.call_server("run_file", path.relative_to(SHIPPED_DIRECTORY), inputs, self.options.backend)

    def load_sampler(self) -> "Sampler":
        return _ServedSampler(self, *self.call_server("load_model", self.options.model, self.options.backend))


@dataclass(frozen=True)
class _ServedSampler:
    runtime: ServedRuntime
    config: ModelConfig
    backend: str

    def to_array(self, values: np.ndarray) -> np.ndarray:
        return values

    def denoise_views(
        self, tasks: Sequence["DenoisingTask"], timestep_range: "TimestepRange", on_step: Callable[[], object]
    ) -> np.ndarray:
        options = self.runtime.options
        maps = self.runtime.call_server(
            "denoise_views", options.model, options.backend, tasks, timestep_range, self.config.max_batch_size
        )
        for _ in timestep_range.list_timesteps(self.config):
            on_step()
        return maps
