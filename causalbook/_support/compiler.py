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
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything; compile afresh
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk, or a damaged index that must stay
            super().save_overload(sig, data)


def compiled(function: Callable[..., Any]) -> Any:
    """``numba.njit``, cached under ``NUMBA_CACHE_DIR`` or the book's cache if it can be written."""
    # Without the GIL, a worker can notice in mid-loop that its run was stopped.
    dispatcher: Any = numba.njit(function, error_model="numpy", nogil=True)
    config: Any = numba.config
    users_choice = config.CACHE_DIR
    digest = module_dependencies(function.__module__).digest
    folder = Path(users_choice or cache_dir() / "numba") / digest
    try:
        with contextlib.suppress(OSError, RuntimeError):  # the second is numba's "no locator"
            check_writable(folder)
            config.CACHE_DIR = str(folder)
            dispatcher._cache = _ForgivingCache(function)
    finally:
        config.CACHE_DIR = users_choice
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """For a step of a hot loop, which is compiled and cached as part of its caller."""
    return numba.njit(function, error_model="numpy", inline="always")
