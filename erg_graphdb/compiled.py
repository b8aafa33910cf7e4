"""Numba compilation of the inner loops."""

import logging
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import caching, event

from .errors import emit_warning

logger = logging.getLogger(__name__)

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Reassociation lets sums and products vectorise; infinities keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "nnan"},
    "no_cfunc_wrapper": True,
}


class _CompilationListener(event.Listener):
    has_logged = False

    def on_start(self, compilation: event.Event) -> None:
        dispatcher = compilation.data["dispatcher"]
        if self.has_logged or not dispatcher.__module__.startswith(__package__):
            return
        self.has_logged = True
        if isinstance(dispatcher._cache, caching.NullCache):
            emit_warning(
                "Numba has no writable cache directory, so every run compiles the solver again. "
                "Set NUMBA_CACHE_DIR to a writable directory."
            )
        else:
            logger.info("Compiling the solver for this machine. Each part is compiled only once.")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call, without the GIL, and cache the machine code."""
    try:
        return cast(F, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:
        # No cache directory is writable, as in a read-only container.
        return cast(F, numba.njit(nogil=True, **_OPTIONS)(function))


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper into the kernels that call it. Python cannot call it, nor can it allocate.

    It counts no references to its arrays: those atomic updates would dominate a short function.
    """
    options: dict[str, Any] = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True}
    return cast(F, numba.njit(**_OPTIONS, **options)(function))
