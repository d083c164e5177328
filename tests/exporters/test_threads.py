import threading
from functools import partial

import pytest

from exporters import threads
from exporters.threads import run_concurrently


@pytest.fixture(params=[1, 2, 5])
def thread_count(request, monkeypatch):
    monkeypatch.setattr(threads, "get_thread_count", lambda: request.param)
    return request.param


@pytest.mark.parametrize("task_count", [0, 1, 2, 9])
def test_each_task_runs_once_and_results_keep_their_order(thread_count, task_count):
    calls = []

    def square_number(number):
        calls.append((number, threading.get_ident()))
        return number**2

    assert run_concurrently(*(partial(square_number, n) for n in range(task_count))) == [
        n**2 for n in range(task_count)
    ]
    assert sorted(number for number, _ in calls) == list(range(task_count))
    assert len({thread for _, thread in calls}) <= thread_count


def test_tasks_overlap(thread_count):
    barrier = threading.Barrier(thread_count, timeout=10)
    assert sorted(run_concurrently(*[barrier.wait] * thread_count)) == list(range(thread_count))


def test_first_failing_task_supplies_the_error(thread_count):
    with pytest.raises(ValueError, match="first"):
        run_concurrently(int, partial(int, "first"), partial(int, "second"))
