"""Keeps a pool's workers running: starts them, warms them up, and replaces those that die or time out."""

import time
from collections.abc import Sequence
from concurrent.futures import Future

from toolkit.batch.worker import Failure, Pool
from toolkit.errors import ToolkitError
from toolkit.options import BuildOptions

MAX_START_ATTEMPTS = 3
START_TIMEOUT_SECONDS = 1800.0  # compiling gsplat or a TensorRT engine takes minutes, and a cluster may be busy


class WorkerState:
    """A worker and its latest call. The calls are load_builder, warm_up, and then build_job any number of times."""

    def __init__(self, pool: Pool, index: int, attempt: int = 1) -> None:
        self.index = index
        self.attempt = attempt
        self.is_warm = False
        self.handle = pool.start_worker(index)
        self.start_call(START_TIMEOUT_SECONDS, "load_builder")

    def start_call(self, timeout: float, method: str, *arguments: object) -> None:
        self.method = method
        self.future: Future[Failure | None] = self.handle.submit_call(method, *arguments)
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def has_finished(self) -> bool:
        """Return whether the call has returned or timed out, or the worker has died."""
        return self.future.done() or time.monotonic() > self._deadline

    def get_failure(self) -> Failure | None:
        """Return the outcome of a call for which `has_finished` holds."""
        if not self.future.done():
            return Failure(f"no result after {self._timeout:g} s", "timeout")
        if error := self.future.exception():
            return Failure(f"the worker died ({self.handle.describe_exit(error)})", "crashed")
        return self.future.result()


class WorkerSupervisor:
    def __init__(self, pool: Pool, variants: Sequence[BuildOptions]) -> None:
        self.workers: list[WorkerState] = []
        self._pool = pool
        self._variants = variants
        self._caches_are_warm = False

    def start_workers(self) -> None:
        for index in range(self._pool.size):
            self.workers.append(WorkerState(self._pool, index))

    def stop_workers(self) -> None:
        while self.workers:
            self.workers.pop().handle.kill_process()

    def replace_worker(self, worker: WorkerState, attempt: int = 1) -> None:
        worker.handle.kill_process()
        self.workers[self.workers.index(worker)] = WorkerState(self._pool, worker.index, attempt)

    def advance_startup(self) -> None:
        """Move each starting worker to its next step. Raises ToolkitError once none is left."""
        for worker in [worker for worker in self.workers if not worker.is_warm and worker.has_finished()]:
            if failure := worker.get_failure():
                self._handle_start_failure(worker, failure)
            elif worker.method == "warm_up":
                worker.is_warm = self._caches_are_warm = True
            # The first worker warms up alone, since it fills the on-disk caches that the others read.
            elif self._caches_are_warm or all(other.method != "warm_up" for other in self.workers):
                worker.start_call(START_TIMEOUT_SECONDS, "warm_up", self._variants)

    def _handle_start_failure(self, worker: WorkerState, failure: Failure) -> None:
        if failure.kind == "crashed" and worker.attempt < MAX_START_ATTEMPTS:
            self.replace_worker(worker, worker.attempt + 1)
            return
        worker.handle.kill_process()  # one broken node or GPU must not stop the others
        self.workers.remove(worker)
        if not self.workers:
            raise ToolkitError(f"no worker could start: {failure.message}")
