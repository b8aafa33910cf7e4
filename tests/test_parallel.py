from threading import Barrier, Event, current_thread

import pytest

from erg_graphdb import parallel

TIMEOUT = 30


@pytest.fixture(autouse=True)
def use_two_threads(monkeypatch):
    monkeypatch.setattr(parallel, "get_thread_count", lambda: 2)


def test_nested_maps_keep_their_order():
    def build_row(i):
        return parallel.map_parallel(lambda j: (i, j), range(7))

    expected = [[(i, j) for j in range(7)] for i in range(20)]
    assert parallel.map_parallel(build_row, range(20)) == expected


def test_a_waiting_caller_runs_the_tasks_of_a_worker():
    has_started, barrier = Event(), Barrier(2, timeout=TIMEOUT)

    def wait_for_partner(_):
        barrier.wait()
        return current_thread()

    def run_nested_map():
        has_started.set()
        return parallel.map_parallel(wait_for_partner, range(2))

    threads, _ = parallel.run_concurrently(0, run_nested_map, lambda: has_started.wait(TIMEOUT))
    assert len(set(threads)) == 2 and current_thread() in threads


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("failing_item", [0, 5])
def test_an_error_reaches_the_caller_and_the_pool_survives(error, failing_item):
    def check_item(item):
        if item == failing_item:
            raise error

    with pytest.raises(error):
        parallel.map_parallel(check_item, range(6))
    assert parallel.map_parallel(abs, [-1, -2, -3]) == [1, 2, 3]
