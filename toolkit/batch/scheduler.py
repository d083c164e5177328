"""Assigns jobs to workers, and handles crashes, timeouts and a full disk."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, wait

from filelock import BaseFileLock, Timeout

from toolkit.batch.cache_keys import CacheKey, CacheKeyStore
from toolkit.batch.job import Job
from toolkit.batch.results import Result
from toolkit.batch.store import Store
from toolkit.batch.supervisor import WorkerState, WorkerSupervisor
from toolkit.batch.worker import Failure
from toolkit.errors import ToolkitError

POLL_SECONDS = 0.25


class Scheduler:
    def __init__(
        self,
        store: Store,
        keys: CacheKeyStore,
        supervisor: WorkerSupervisor,
        *,
        timeout: float,
        record_result: Callable[[Result], None],
    ) -> None:
        self._store = store
        self._keys = keys
        self._supervisor = supervisor
        self._timeout = timeout
        self._record_result = record_result
        self._queue: deque[Job] = deque()
        self._running: dict[WorkerState, tuple[Job, CacheKey]] = {}
        self._locks: dict[Job, BaseFileLock] = {}  # those held, and those being waited for
        self._retried: set[Job] = set()

    def run_jobs(self, jobs: Iterable[Job]) -> None:
        """Record one result for each job. Raises ToolkitError if no worker can start or the disk is full."""
        self._queue.extend(jobs)
        try:
            self._supervisor.start_workers()
            while self._queue or self._running:
                self._supervisor.advance_startup()
                for worker in self._supervisor.workers:
                    if worker.is_warm and worker not in self._running:
                        self._assign_job(worker)
                self._wait_for_workers()
                for worker in [worker for worker in self._running if worker.has_finished()]:
                    self._finish_job(worker)
        finally:
            self._supervisor.stop_workers()
            for job in [job for job, lock in self._locks.items() if lock.is_locked]:
                self._release_job(job)

    def _wait_for_workers(self) -> None:
        futures = [worker.future for worker in self._supervisor.workers if not worker.future.done()]
        if any(worker.future.done() for worker in self._running):
            return
        if futures:
            wait(futures, POLL_SECONDS, FIRST_COMPLETED)
        elif self._queue:  # other runs hold the remaining jobs
            time.sleep(POLL_SECONDS)

    def _assign_job(self, worker: WorkerState) -> None:
        for _ in range(len(self._queue)):
            job = self._queue.popleft()
            try:
                self._locks.setdefault(job, self._store.create_lock(job.id)).acquire(blocking=False)
            except Timeout:
                self._queue.append(job)
                continue
            try:
                self._store.delete_work(job)
                key = self._keys.compute_key(job)
                if (report := self._store.find_current_report(job, key)) is None:
                    worker.start_call(self._timeout, "build_job", job, key, self._store.create_staging(job))
                    self._running[worker] = job, key
                    return
            except (OSError, ToolkitError) as error:
                self._release_job(job)
                self._record_failure(job, None, Failure.from_error(error))
            else:
                self._release_job(job)
                self._record_result(Result.from_report(job, key, "skipped", report, self._store))

    def _finish_job(self, worker: WorkerState) -> None:
        job, key = self._running.pop(worker)
        failure = worker.get_failure()
        if failure and failure.kind in ("crashed", "timeout"):
            self._supervisor.replace_worker(worker)
        report = self._store.read_report(job.name)
        self._release_job(job)
        if failure and failure.kind == "crashed" and job not in self._retried:  # the job may not be the cause
            self._retried.add(job)
            self._queue.appendleft(job)
        elif failure or not report:
            self._record_failure(job, key, failure or Failure("the avatar's files disappeared", "rejected"))
        else:
            self._record_result(Result.from_report(job, key, "built", report, self._store))

    def _release_job(self, job: Job) -> None:
        self._store.delete_work(job)
        self._locks.pop(job).release()

    def _record_failure(self, job: Job, key: CacheKey | None, failure: Failure) -> None:
        if failure.kind == "disk_full":  # every later photo would be built only to be discarded
            raise ToolkitError(f"cannot write to {self._store.directory}: {failure.message}; free some space and rerun")
        hint = " (see --timeout)" if failure.kind == "timeout" else ""
        self._record_result(Result.from_failure(job, key, failure.message + hint, self._store))
