"""Thread-parallel maps. No result depends on the number of threads."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import count, pairwise
from threading import Condition
from typing import Any

_WORK_PER_CHUNK = 100_000
_MAX_CHUNK_COUNT = 16
_MAX_CONCURRENT_RUN_WORK = 4_000_000


def get_thread_count() -> int:
    """Return `NUMBA_NUM_THREADS` if it is set, else the number of usable cores."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)


class _Scheduler:
    """A thread pool whose callers run tasks too, so that nested maps leave no core idle."""

    def __init__(self, worker_count: int) -> None:
        self._executor = ThreadPoolExecutor(worker_count, thread_name_prefix="erg")
        self._queue: dict[int, tuple[Callable[[], Any], Future]] = {}
        self._task_ids, self._changed = count(), Condition()

    def run_tasks[R](self, tasks: list[Callable[[], R]]) -> list[R]:
        """Take `tasks` from the back, while the workers take them from the front."""
        futures: list[Future[R]] = [Future() for _ in tasks]
        with self._changed:
            task_ids = [next(self._task_ids) for _ in tasks]
            self._queue.update(zip(task_ids, zip(tasks, futures, strict=True), strict=True))
            self._changed.notify_all()
        try:
            for task_id in task_ids[:-1]:
                self._executor.submit(self._run_task, task_id)
            for task_id, future in zip(task_ids[::-1], futures[::-1], strict=True):
                self._run_task(task_id)
                if future.done():
                    future.result()
            for future in futures:
                self._wait_for_result(future, task_ids[-1])
            return [future.result() for future in futures]
        finally:
            with self._changed:
                for task_id in task_ids:
                    self._queue.pop(task_id, None)

    def _wait_for_result(self, future: Future, last_task_id: int) -> None:
        """Run the tasks that were queued after `last_task_id` until `future` is done."""
        while True:
            with self._changed:
                if future.done():
                    return
                if (task_id := next(reversed(self._queue), -1)) <= last_task_id:
                    self._changed.wait()
                    continue
            self._run_task(task_id)

    def _run_task(self, task_id: int) -> None:
        with self._changed:
            if task_id not in self._queue:
                return
            task, future = self._queue.pop(task_id)
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
            # An interrupt also belongs to the thread that it arrived in.
            if not isinstance(error, Exception):
                raise
        finally:
            with self._changed:
                self._changed.notify_all()


def map_parallel[T, R](task: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map a CPU-bound `task` on the shared pool. Tasks must not read what other tasks write."""
    items, thread_count = list(items), get_thread_count()
    if len(items) <= 1 or thread_count == 1:
        return [task(item) for item in items]
    scheduler = _get_scheduler(os.getpid(), thread_count - 1)
    return scheduler.run_tasks([partial(task, item) for item in items])


def map_runs[T, R](run: Callable[[T], R], items: Iterable[T], work: int) -> list[R]:
    """Map whole solver runs: concurrently if `work` is small, else serially to bound memory.

    Either way, the caller starts with the last of `items`.
    """
    if work < _MAX_CONCURRENT_RUN_WORK:
        return map_parallel(run, items)
    return [run(item) for item in reversed(list(items))][::-1]


def run_concurrently(work: int, *tasks: Callable[[], Any]) -> list[Any]:
    """Return the results of different `tasks`, which are scheduled as in `map_runs`."""
    return map_runs(lambda task: task(), tasks, work)


def map_chunks[R](
    kernel: Callable[..., R],
    count: int,
    work: int,
    *arguments: Any,
    max_chunk_count: int = _MAX_CHUNK_COUNT,
) -> list[R]:
    """Call `kernel(start, stop, *arguments)` on chunks that cover `range(count)`.

    The chunks depend on `work`, the total number of elementary steps, and not on the thread count.
    """
    chunk_count, limit = 1, min(max_chunk_count, _MAX_CHUNK_COUNT)
    while 2 * chunk_count <= limit and chunk_count**2 * _WORK_PER_CHUNK < work:
        chunk_count *= 2
    bounds = [count * index // chunk_count for index in range(chunk_count + 1)]
    return map_parallel(lambda chunk: kernel(*chunk, *arguments), pairwise(bounds))


def map_buffered[T, R](
    task: Callable[[T], R], items: Iterable[T], thread_count: int
) -> Generator[R]:
    """Map a blocking `task` lazily and in order, consuming `items` no faster than the results."""
    pool = ThreadPoolExecutor(thread_count)
    try:
        yield from pool.map(task, items, buffersize=thread_count + 1)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _get_scheduler(process_id: int, worker_count: int) -> _Scheduler:
    # Keyed by process_id, because threads do not survive a fork.
    return _Scheduler(worker_count)
