"""numba compilation, cached outside the installed package where that is possible.

numba's own ``cache=True`` fails on a full disk or a damaged file, and misses edits to a callee in
another module. Mending that takes its private ``FunctionCache``, so pyproject.toml caps numba.
"""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from causalbook._support.fingerprint import module_dependencies
from causalbook._support.storage import cache_dir, check_writable


class _ForgivingCache(FunctionCache):
    """numba's cache of one function, in which a failure to load or to save is no error."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The code compiled for the signature ``sig``, or ``None`` to have it compiled."""
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything; compile afresh
            with contextlib.suppress(OSError):
                self.flush()  # empties the index, so that the new code can be saved
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store compiled code, if that can be done."""
        with contextlib.suppress(Exception):  # a full disk, or a damaged index that must stay
            super().save_overload(sig, data)


def _cache_for(function: Callable[..., Any]) -> _ForgivingCache:
    """A cache in a folder named by the digest of all the code that the function may call."""
    config: Any = numba.config
    users_folder = config.CACHE_DIR  # from NUMBA_CACHE_DIR, or empty
    root = Path(users_folder) if users_folder else cache_dir() / "numba"
    folder = root / module_dependencies(function.__module__).digest
    check_writable(folder)
    # A cache takes its folder from numba's global setting, at the moment when it is made.
    config.CACHE_DIR = str(folder)
    try:
        return _ForgivingCache(function)
    finally:
        config.CACHE_DIR = users_folder


def compiled(function: Callable[..., Any]) -> Any:
    """``numba.njit``, cached under ``NUMBA_CACHE_DIR`` or the book's cache if it can be written."""
    # With NumPy's error model, a division by zero gives inf or NaN, and costs no check.
    # Without the GIL, a worker can notice in mid-loop that its run was stopped.
    dispatcher: Any = numba.njit(function, error_model="numpy", nogil=True)
    with contextlib.suppress(OSError, RuntimeError):  # the second is numba's "no locator"
        dispatcher._cache = _cache_for(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """For a step of a hot loop, which is compiled and cached as part of its caller."""
    return numba.njit(function, error_model="numpy", inline="always")
