"""Terminal output: results on standard output, progress and messages on standard error."""

import json
import logging
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

lazy import pandas as pd
lazy import rich.console
lazy import rich.progress

from ..errors import ErgWarning
from ..progress import Advance

LONG_STEP_SECONDS = 2.0


def escape_control_characters(text: object) -> str:
    r"""Escape control characters, so that a user's text cannot send terminal commands.

    >>> print(escape_control_characters("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(text))


def print_line(text: object = "") -> None:
    print(escape_control_characters(text))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(table: pd.DataFrame, *, as_json: bool = False) -> None:
    """Print a table without truncation, or as a JSON list with an object for each row."""
    if as_json:
        print_json(table.astype(object).where(table.notna(), None).to_dict("records"))
    elif table.empty:
        print_line("No rows.")
    else:
        cells = table.astype(object).where(table.notna(), "").map(_format_cell)
        print_line(cells.to_string(index=False))


def _format_cell(value: object) -> str:
    return (
        f"{value:.7g}"
        if isinstance(value, float) and abs(value) < 1e7
        else escape_control_characters(value)
    )


def print_message(message: object) -> None:
    # While bars are shown, Rich replaces sys.stderr and prints above them.
    print(escape_control_characters(message), file=sys.stderr)


class _MessageHandler(logging.Handler):
    """Prints each distinct message once: batches and tiles can repeat one many times."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        self.print_once(record.getMessage())

    def print_once(self, message: str) -> None:
        if message not in self._printed:
            self._printed.add(message)
            print_message(message)


@contextmanager
def redirect_messages() -> Iterator[None]:
    """Print this package's log records, and all warnings, as plain lines on standard error."""
    logger, handler = logging.getLogger("erg_graphdb"), _MessageHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=ErgWarning):
            warnings.showwarning = lambda message, *_, **__: handler.print_once(str(message))
            yield
    finally:
        logger.setLevel(previous_level)
        logger.removeHandler(handler)


class Listener:
    """Progress bars on a terminal; otherwise a line for each step over `LONG_STEP_SECONDS`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def track_step(self, description: str, total: int | None) -> AbstractContextManager[Advance]:
        return (
            self._track_with_bar(description, total)
            if sys.stderr.isatty()
            else self._track_with_line(description)
        )

    @contextmanager
    def _track_with_line(self, description: str) -> Iterator[Advance]:
        timer = threading.Timer(LONG_STEP_SECONDS, print_message, [f"{description}..."])
        timer.daemon = True
        timer.start()
        try:
            yield lambda _: None
        finally:
            timer.cancel()

    @contextmanager
    def _track_with_bar(self, description: str, total: int | None) -> Iterator[Advance]:
        with self._lock:
            self._bars.start()
            task = self._bars.add_task(escape_control_characters(description), total=total)
        try:
            yield lambda count: self._bars.advance(task, count)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()

    @cached_property
    def _bars(self) -> rich.progress.Progress:
        return rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            console=rich.console.Console(stderr=True, markup=False, emoji=False, highlight=False),
            transient=True,
            redirect_stdout=False,
        )
