"""numba compilation, cached outside the installed package."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache

from causalbook.fingerprint import source_digest
from causalbook.storage import cache_dir


class _ForgivingCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything; compile afresh
            self.flush()
            return None


def compiled(function: Callable[..., Any]) -> Any:
    """``numba.njit`` with a cache that also notices edits to callees in other files."""
    dispatcher: Any = numba.njit(function, error_model="numpy")
    config: Any = numba.config
    users_choice = config.CACHE_DIR
    config.CACHE_DIR = str(cache_dir() / "numba" / source_digest(function.__module__))
    try:
        dispatcher._cache = _ForgivingCache(function)
    finally:
        config.CACHE_DIR = users_choice
    return dispatcher
