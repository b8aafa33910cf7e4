"""Where tiles are solved: serially in this process, or on a Dask cluster."""

import io
import operator
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any

lazy import distributed
lazy from distributed.comm import CommClosedError

from ...errors import ErgError, InputError, emit_warning

type Job = Callable[[], Any]
type Solver = Callable[[Iterable[Job]], Iterator[Any]]
"""Calls picklable jobs, and yields their results in the order of the jobs."""

_CONNECT_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 5.0
_PRIVATE_SCHEMES = ("tls://", "inproc://")


@contextmanager
def open_solver(scheduler: str | distributed.Client | None) -> Iterator[Solver]:
    """Yield a solver for `scheduler`: a Dask address or client, or None for this process.

    Raises `InputError` if the scheduler is unreachable, and `ErgError` if it is lost during the
    run, or if several workers die on one tile.
    """
    if scheduler is None:
        yield partial(map, operator.call)
        return
    if not find_spec("distributed"):
        raise InputError("A scheduler needs Dask: pip install distributed")
    if not isinstance(scheduler, str | distributed.Client) or scheduler == "":
        raise InputError(f"A scheduler is an address or a distributed.Client; got {scheduler!r}.")
    try:
        client_context = (
            distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            if isinstance(scheduler, str)
            else nullcontext(scheduler)
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client_context as client:
        yield partial(_solve_on_cluster, client)


def _solve_on_cluster(client: distributed.Client, jobs: Iterable[Job]) -> Iterator[Any]:
    """Dask reruns a lost job, and a job's result depends only on the job."""
    # By default, Dask would derive a task's key by hashing its arguments.
    run_id = uuid.uuid4().hex
    pending: deque[distributed.Future] = deque()
    for index, job in enumerate(jobs):
        with _translate_cluster_errors(client):
            thread_counts = client.nthreads()
            # An address is private if it is encrypted or within this process.
            addresses = [client.scheduler.address, *thread_counts]
            is_private = all(address.startswith(_PRIVATE_SCHEMES) for address in addresses)
            task = _PickledJob.from_job(job, with_credentials=is_private)
            pending.append(client.submit(_PickledJob.solve, task, key=f"erg-tile-{run_id}-{index}"))
        # Enough to keep every worker busy, without holding all tiles in memory.
        if len(pending) > 2 * sum(thread_counts.values()):
            yield _wait_for_result(client, pending.popleft())
    while pending:
        yield _wait_for_result(client, pending.popleft())


def _wait_for_result(client: distributed.Client, future: distributed.Future) -> Any:
    has_warned = False
    with _translate_cluster_errors(client):
        while not future.done():
            try:
                future.exception(timeout=_POLL_SECONDS)
            except TimeoutError:
                # The wait continues, because an adaptive cluster starts workers on demand.
                if not has_warned and not client.nthreads():
                    emit_warning("The Dask scheduler has no worker. Waiting for one to connect.")
                    has_warned = True
        return future.result()


@contextmanager
def _translate_cluster_errors(client: distributed.Client) -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker:
        raise ErgError(
            "Several Dask workers died on the same tile. Give them more memory, or use smaller "
            "tiles (--tile-nodes)."
        ) from None
    except Exception as error:
        # A client that has lost its scheduler raises errors of many types.
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise ErgError(
            "The connection to the Dask scheduler was lost, or it cancelled the run. Check the "
            "scheduler, and run again."
        ) from None


@dataclass(frozen=True)
class _PickledJob:
    """A job as opaque bytes, which the scheduler forwards unchanged and no log shows."""

    payload: bytes = field(repr=False)

    @classmethod
    def from_job(cls, job: Job, *, with_credentials: bool) -> _PickledJob:
        buffer = io.BytesIO()
        (_CredentialPickler if with_credentials else pickle.Pickler)(buffer).dump(job)
        return cls(buffer.getvalue())

    def solve(self) -> Any:
        return pickle.loads(self.payload)()


class _CredentialPickler(pickle.Pickler):
    """Includes the passwords that an ordinary pickle omits."""

    def reducer_override(self, obj: Any) -> Any:
        reducer = getattr(type(obj), "reduce_with_credentials", None)
        return reducer(obj) if reducer else NotImplemented
