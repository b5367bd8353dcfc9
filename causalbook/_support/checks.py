"""Argument checks whose messages name the argument. Each returns the value that it has passed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, strict: bool = False
) -> float:
    """Require a finite number from ``low`` to ``high``; ``strict`` excludes both ends."""
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not (low < value < high if strict else low <= value <= high):
        if high == math.inf:
            span = f"above {low}" if strict else f"of at least {low}"
        else:
            span = f"strictly between {low} and {high}" if strict else f"from {low} to {high}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
