"""Translation of a library's exception on a user's file into an `InputError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ErgError, InputError


@contextmanager
def translate_errors(name: str | Path) -> Iterator[None]:
    """Raise `InputError`, naming the file `name`, for any parser exception in the block."""
    try:
        yield
    except ErgError, MemoryError:
        raise
    # For a damaged file, parsers raise anything from SyntaxError to KeyError.
    except Exception as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{name} is not UTF-8 text. Save it as UTF-8, or give the option encoding, such as "
                "'cp1252' or 'utf-16'."
            ) from error
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise InputError(f"{name} could not be read ({cause[:300]}).") from error
