"""Argument checks whose messages name the argument. Each returns the value that it has passed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Require a whole number from ``low`` to ``high``. True and False do not count as numbers."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if is_whole and low <= int(value) <= high:
        return int(value)
    span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
    raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, strict: bool = False
) -> float:
    """Require a finite number from ``low`` to ``high``; ``strict`` excludes both ends."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and math.isfinite(value):
        is_inside = low < value < high if strict else low <= value <= high
        if is_inside:
            return float(value)
    raise ValueError(f"{name} must be a number {_span(low, high, strict)}, not {value!r}.")


def _span(low: float, high: float, strict: bool) -> str:
    """The allowed range, in words."""
    if high == math.inf:
        return f"above {low}" if strict else f"of at least {low}"
    return f"strictly between {low} and {high}" if strict else f"from {low} to {high}"


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Require one of the ``choices``."""
    if value not in list(choices):  # a set or a dict would raise TypeError for a list
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")
    return value
