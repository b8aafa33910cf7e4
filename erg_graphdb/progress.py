"""Progress reporting for long steps. Without a listener, steps are silent.

Messages use the standard library: `logging` for information, `warnings` for what needs attention.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol

type Advance = Callable[[int], None]


class Listener(Protocol):
    def track_step(
        self, description: str, total: int | None
    ) -> AbstractContextManager[Advance]: ...


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def use_listener(listener: Listener | None) -> Iterator[None]:
    """Send the steps of the enclosed work to `listener`; `None` discards them."""
    with _listener.set(listener):
        yield


def track_step(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Mark a step. The context yields a function to call with each completed part of `total`."""
    listener = _listener.get()
    return listener.track_step(description, total) if listener else nullcontext(lambda _: None)
