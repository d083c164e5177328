"""Keeps the networks resident on one GPU, and runs them for many builds at once, batched across photos."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from toolkit.models import onnx_files
from toolkit.models.arrays import to_numpy
from toolkit.models.config import ModelConfig
from toolkit.models.engine_cache import convert_backend_errors
from toolkit.models.loading import load_trained_model, select_build_device
from toolkit.options import BuildOptions
from toolkit.pipeline.diffusion.sampler import DenoisingTask, TimestepRange, denoise_views
from trt.batching import RequestBatcher
from trt.file_engines import Arrays

STALL_TIMEOUT_SECONDS = 1800.0  # building a TensorRT engine takes minutes
# A connection's thread takes the GIL once for each buffer that it reads, and Python's default wait is 5 ms.
_SWITCH_INTERVAL_SECONDS = 2e-4


class NetworkServer:
    """The other end of a `ServedRuntime`. Thread-safe. It exits its process if the GPU fails or stalls."""

    def __init__(self, device: str = "cuda") -> None:
        self._device = device
        self._batcher = RequestBatcher()
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)

    def select_device(self, options: BuildOptions) -> tuple[str, bool]:
        """Return the build's device, and whether the ONNX files run on it too."""
        device = select_build_device(options, is_resident=True)
        return device, onnx_files.select_file_target(options.backend, device)[1] == "cuda"

    def load_files(self, backend: str) -> None:
        target = onnx_files.select_file_target(backend, self._device)
        self._wait_for_result(self._batcher.submit_call(partial(onnx_files.load_shipped_files, *target)))

    @convert_backend_errors()
    def run_file(self, relative_path: Path, inputs: Arrays, backend: str) -> Arrays:
        """Return one item's outputs, after `load_files`."""
        target = onnx_files.select_file_target(backend, self._device)
        engine = onnx_files.load_onnx_file(onnx_files.SHIPPED_DIRECTORY / relative_path, *target)
        key = engine, engine.get_batch_key(inputs)
        future = self._batcher.submit_items(engine.run_batch, [inputs], key, onnx_files.MAX_BATCH_SIZE)
        return self._wait_for_result(future)[0]

    def load_model(self, name: str | Path, backend: str) -> tuple[ModelConfig, str]:
        """Return the model's configuration and its backend's label."""
        future = self._batcher.submit_call(partial(load_trained_model, name, backend, self._device))
        model = self._wait_for_result(future)
        return model.config, model.backend

    def denoise_views(
        self,
        name: str | Path,
        backend: str,
        tasks: Sequence[DenoisingTask],
        timestep_range: TimestepRange,
        max_batch_size: int,
    ) -> np.ndarray:
        """Run the whole sampling loop on the device, and return the maps of `tasks`, which hold NumPy arrays."""

        def denoise_batch(batch: list[DenoisingTask]) -> list[np.ndarray]:
            model = load_trained_model(name, backend, self._device)
            batch = [replace(task, decoder=task.decoder.convert_arrays(model.to_array)) for task in batch]
            return list(to_numpy(denoise_views(model, batch, timestep_range)))

        key = name, backend, timestep_range, tasks[0].noise.shape
        return np.stack(self._wait_for_result(self._batcher.submit_items(denoise_batch, tasks, key, max_batch_size)))

    def _wait_for_result[Result](self, future: Future[Result]) -> Result:
        if not wait([future], STALL_TIMEOUT_SECONDS).done:
            _exit_process(f"the GPU gave no result after {STALL_TIMEOUT_SECONDS:g} s")
        if future.exception() and self._device == "cuda":
            self._batcher.submit_call(_exit_if_gpu_failed).result()
        return future.result()


def _exit_if_gpu_failed() -> None:
    """After a fault such as an illegal address, every CUDA call in the process fails."""
    import torch

    try:
        torch.cuda.synchronize()
    except RuntimeError as error:
        _exit_process(str(error).partition("\n")[0])


def _exit_process(reason: str) -> None:
    """The pool starts another server. A normal exit would wait for the batches' thread."""
    print(reason, file=sys.stderr, flush=True)
    os._exit(1)
