import threading
from concurrent.futures import wait

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trt.batching import RequestBatcher

MAX_BATCH_SIZE = 4


def submit_while_busy(requests):
    """Queue (key, items) pairs behind a running call. Returns their futures, and the batches that ran."""
    batcher = RequestBatcher()
    released = threading.Event()
    batches = []

    def divide_items(items):
        batches.append(items)
        return [12 // number for _, number in items]

    batcher.submit_call(released.wait)
    futures = [
        batcher.submit_items(divide_items, [(key, number) for number in numbers], key, MAX_BATCH_SIZE)
        for key, numbers in requests
    ]
    released.set()
    assert not wait(futures, 30).not_done
    return futures, batches


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.lists(st.integers(1, 12), min_size=1, max_size=MAX_BATCH_SIZE))))
def test_each_request_gets_its_own_results_from_batches_of_one_key(requests):
    futures, batches = submit_while_busy(requests)
    assert [future.result() for future in futures] == [[12 // each for each in numbers] for _, numbers in requests]
    assert sum(map(len, batches)) == sum(len(numbers) for _, numbers in requests)
    assert all(len(batch) <= MAX_BATCH_SIZE and len({key for key, _ in batch}) == 1 for batch in batches)


def test_queued_requests_join_the_oldest():
    _, batches = submit_while_busy([("a", [1]), ("b", [2]), ("a", [3, 4]), ("a", [5, 6]), ("b", [7]), ("a", [8])])
    assert [[number for _, number in batch] for batch in batches] == [[1, 3, 4, 8], [2, 7], [5, 6]]


def test_error_reaches_only_the_request_that_caused_it():
    (first, failing, last), _ = submit_while_busy([("a", [1]), ("a", [0]), ("a", [2])])
    assert (first.result(), last.result()) == ([12], [6])
    with pytest.raises(ZeroDivisionError):
        failing.result()
