"""Merges the concurrent requests of many threads into batches. This module does not import torch."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class _Request:
    run_batch: Callable[[list[Any]], Sequence[Any]]
    items: list[Any]
    key: Hashable
    max_batch_size: int
    results: Future[list[Any]] = field(default_factory=Future)


class RequestBatcher:
    """Runs requests on one thread, oldest first, together with the queued requests that have the same key.

    It never waits for a batch to fill, so batches grow only under load. One thread also suits a GPU: cuDNN's handles
    are per thread, and another thread's device synchronisation would invalidate a CUDA graph capture.
    """

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "batcher")
        self._lock = threading.Lock()
        self._queue: list[_Request] = []

    def submit_items[Item, Result](
        self,
        run_batch: Callable[[list[Item]], Sequence[Result]],
        items: Sequence[Item],
        key: Hashable,
        max_batch_size: int,
    ) -> Future[list[Result]]:
        """Queue `items`, which stay in one batch. Thread-safe.

        Args:
            run_batch: Returns one result for each item. Requests with equal keys must pass equivalent functions.
            items: The inputs.
            key: Identifies the requests that can share a batch.
            max_batch_size: The number of items beyond which no further request joins.
        """
        request = _Request(run_batch, list(items), key, max_batch_size)
        with self._lock:
            self._queue.append(request)
        self._executor.submit(self._run_next_batch)
        return request.results

    def submit_call[Result](self, function: Callable[[], Result]) -> Future[Result]:
        """Run `function` on the batches' thread."""
        return self._executor.submit(function)

    def _run_next_batch(self) -> None:
        batch: list[_Request] = []
        item_count = 0
        with self._lock:
            for request in self._queue:
                fits = item_count + len(request.items) <= request.max_batch_size
                if not batch or (request.key == batch[0].key and fits):
                    batch.append(request)
                    item_count += len(request.items)
            self._queue = [request for request in self._queue if request not in batch]
        if batch:
            _run_requests(batch)


def _run_requests(batch: list[_Request]) -> None:
    """If a batch fails, its requests run separately, so that an error reaches only the request that caused it."""
    try:
        results = list(batch[0].run_batch([item for request in batch for item in request.items]))
    except Exception as error:
        if len(batch) == 1:
            batch[0].results.set_exception(error)
    else:
        for request in batch:
            request.results.set_result([results.pop(0) for _ in request.items])
    for request in batch:  # outside the handler, whose traceback would hold the failed batch's memory
        if not request.results.done():
            _run_requests([request])
