"""Runs kernels and other work that releases the GIL on several threads. NUMBA_NUM_THREADS limits their number.

Numba's own `parallel=True` takes several times as long to compile, and its default thread pool aborts the process
when two threads enter it at once.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

MAX_THREADS = 16  # above this, starting a thread costs more than its part of a frame


def get_thread_count() -> int:
    """Return Numba's thread count, up to MAX_THREADS, without the 0.2 s that importing Numba takes."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(int(os.environ.get("NUMBA_NUM_THREADS") or core_count or 1), MAX_THREADS))


def run_concurrently(*tasks: Callable[[], Any]) -> list[Any]:
    """Call each of `tasks`, and return their results in order. If several raise, the first one's error is raised.

    The calling thread runs the first task, and then any that no other thread has started.
    """
    helper_count = min(get_thread_count(), len(tasks)) - 1
    if helper_count < 1:
        return [task() for task in tasks]
    pool = ThreadPoolExecutor(helper_count)
    try:
        futures = [pool.submit(copy_context().run, task) for task in tasks[1:]]
        outcomes = [_call_to_future(tasks[0])]
        for task, future in zip(tasks[1:], futures, strict=True):
            outcomes.append(_call_to_future(task) if future.cancel() else future)
        return [outcome.result() for outcome in outcomes]
    finally:
        pool.shutdown(cancel_futures=True)


def run_threaded_kernel(kernel: Callable[..., None], *arguments: object) -> None:
    """Call `kernel(thread_index, thread_count, *arguments)` once per thread."""
    count = get_thread_count()
    run_concurrently(*(partial(kernel, index, count, *arguments) for index in range(count)))


def _call_to_future(task: Callable[[], Any]) -> Future[Any]:
    future: Future[Any] = Future()
    try:
        future.set_result(task())
    except Exception as error:
        future.set_exception(error)
    return future
