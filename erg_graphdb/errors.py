"""Exceptions and warnings meant for the user: the command prints them without a traceback."""

import os
import warnings
from pathlib import Path


class ErgError(Exception):
    """Base class of every exception that this package raises deliberately."""


class InputError(ErgError, ValueError):
    """The data or the options are invalid."""


class DatabaseError(ErgError):
    """Neo4j could not be started or reached, or rejected an operation."""


class TooLargeError(ErgError, MemoryError):
    """The operation would exceed the available memory, and was not started."""


class ErgWarning(UserWarning):
    """The operation succeeded, but data was skipped or changed, or the result needs attention."""


class ConvergenceWarning(ErgWarning):
    """Belief propagation reached its limit on sweeps before the beliefs converged."""


def emit_warning(message: str, category: type[ErgWarning] = ErgWarning) -> None:
    """Issue a warning that is attributed to the first caller outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))
