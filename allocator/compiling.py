"""Numba's compiler, with a cache that is safe to rely on."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _ForgivingCache(FunctionCache):
    """A damaged entry is compiled again, and a disk that is full keeps nothing."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own method first loads the whole compiler, which takes longer than most backtests.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # a file that was cut short or overwritten fails with any type
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


def compiled(*signature: Any, uses: Sequence[Any] = (), **options: Any) -> Callable[[Any], Any]:
    """Compile a function that releases the interpreter lock, and keep the result on disk where that is possible.

    Numba watches only the function's own file. `uses` names modules or functions that are compiled into it,
    so that a change to their files also makes a new cache entry.
    """

    def decorate(function: Any) -> Any:
        sources = b"".join(Path(inspect.getfile(used)).read_bytes() for used in uses)
        function.__qualname__ = f"{function.__name__}_{hashlib.sha256(sources).hexdigest()[:8]}"
        dispatcher = njit(nogil=True, **options)(function)
        with suppress(RuntimeError, OSError):  # neither the package's folder nor the user's cache can be written
            dispatcher._cache = _ForgivingCache(function)  # as `enable_caching` does with Numba's own
        for types in signature:
            dispatcher.compile(types)
            dispatcher.disable_compile()
        return dispatcher

    return decorate
