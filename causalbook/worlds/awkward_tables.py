"""Simulated tables in which no relation changes, though a careless test would say that one did.

Each starts as y = a − b + noise, and one function then sets its trap. The simulators are our own,
and the coefficients in their formulas are arbitrary.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from causalbook._support.checks import check_choice
from causalbook.worlds._draws import table_rng

TRAPS = {
    "typos": "Five cells of a are a hundred times too large",
    "skewed": "a is recorded on an exponential scale",
    "logged from halfway": "a is blank for the first half",
    "curve with drift": "The effect of a is curved, and a drifts",
    "interaction with drift": "The effect of b depends on a, and a drifts",
    "growing counts": "The target is a count whose rate doubles",
    "daily shock": "The rows of a day share part of a, and part of their noise",
    "panel": "100 units are seen daily; each one's a and noise change slowly",
    "regions listed in turn": "The effect of a differs by region, and a month lists them in turn",
    "customers": "A customer's 20 rows, close in time, share a and part of their noise",
}

# Arbitrary sizes.
_REVERSAL = 0.4  # in sds of the noise, or for counts in the log of the rate
_ROWS_A_DAY = 100
_ROWS_A_MONTH = 1000
_ROWS_A_CUSTOMER = 20

_HALF_WAY = 0.5  # as time runs from 0 to 1
_WARM_UP_DAYS = 100  # after which the panel has forgotten its start: 0.95 ** 100 is under 1%


@dataclass
class _Draft:
    """A table in the making, whose target will be ``mean + noise``. Each array is (rows,)."""

    time: np.ndarray
    a: np.ndarray
    b: np.ndarray
    mean: np.ndarray
    noise: np.ndarray
    more_columns: dict[str, np.ndarray] = field(default_factory=dict)
    keywords: dict[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return len(self.time)


def trap(
    kind: str, seed: int, reversal: bool = False, rows: int = 10_000
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Columns ``a``, ``b`` and ``c``, correlated 0.5, a target ``y``, and the audit's keywords.

    ``kind`` is one of ``TRAPS``. For counts, y is Poisson with rate 2 (1 + t) exp(0.5 a − 0.4 b).
    With ``reversal``, ``b`` gains an effect of 0.4 residual sds (for counts, 0.4 in the log of the
    rate) that changes its sign half way. ``rows`` is a multiple of 100.
    """
    check_choice("kind", kind, TRAPS)
    rng = table_rng(seed)
    own = rng.normal(size=(3, rows))
    shared = rng.normal(size=rows)
    a, b, c = (own + shared) / np.sqrt(2)
    time = np.arange(rows) / rows
    size = _REVERSAL if reversal else 0.0
    change = size * np.where(time < _HALF_WAY, 1, -1) * b

    draft = _Draft(time, a, b, mean=a - b, noise=rng.normal(size=rows))
    if kind == "growing counts":
        y = rng.poisson(2 * (1 + time) * np.exp(0.5 * a - 0.4 * b + change))
    else:
        _SET_TRAP[kind](draft, rng)
        y = draft.mean + draft.noise.std() * change + draft.noise
    table = pd.DataFrame({"a": draft.a, "b": b, "c": c, **draft.more_columns, "y": y})
    return table, draft.keywords


def _typos(draft: _Draft, rng: np.random.Generator) -> None:
    """Five cells of a are recorded a hundred times too large. The target follows the true a."""
    draft.a[rng.choice(draft.rows, 5)] *= 100


def _skewed(draft: _Draft, rng: np.random.Generator) -> None:
    """exp(1.5 a) is recorded in the place of a. The target follows the true a."""
    draft.a = np.exp(1.5 * draft.a)


def _logged_from_halfway(draft: _Draft, rng: np.random.Generator) -> None:
    """The first half of a goes unrecorded, though the target follows it throughout."""
    draft.a[draft.time < _HALF_WAY] = np.nan


def _curve_with_drift(draft: _Draft, rng: np.random.Generator) -> None:
    """mean = a + 0.2 a², while a drifts from −1 to 1. So the best straight line changes."""
    draft.a += 2 * draft.time - 1
    draft.mean = draft.a + 0.2 * draft.a**2


def _interaction_with_drift(draft: _Draft, rng: np.random.Generator) -> None:
    """mean = a + 0.3 a b, while a drifts from −1 to 1. So the apparent weight of b changes."""
    draft.a += 2 * draft.time - 1
    draft.mean = draft.a + 0.3 * draft.a * draft.b


def _daily_shock(draft: _Draft, rng: np.random.Generator) -> None:
    """Random effects by day: a becomes the day's value + 0.5 a, and the noise gains 0.7 shock."""
    day = np.arange(draft.rows) // _ROWS_A_DAY
    value, shock = rng.normal(size=(2, draft.rows // _ROWS_A_DAY))
    draft.a = value[day] + 0.5 * draft.a
    draft.mean = draft.a - draft.b
    draft.noise = draft.noise + 0.7 * shock[day]
    draft.more_columns = {"day": day}
    draft.keywords = {"time": "day"}


def _panel(draft: _Draft, rng: np.random.Generator) -> None:
    """Each unit has a row a day. Its a and its noise are AR(1): x ← 0.95 x + 0.31 shock.

    0.31 is about √(1 − 0.95²), which keeps the variance near 1.
    """
    days = draft.rows // _ROWS_A_DAY
    shocks = rng.normal(size=(2, _WARM_UP_DAYS + days, _ROWS_A_DAY))
    paths = lfilter([0.31], [1, -0.95], shocks, axis=1)
    draft.a, draft.noise = paths[:, _WARM_UP_DAYS:].reshape(2, draft.rows)
    draft.mean = draft.a - draft.b
    draft.more_columns = {"day": np.arange(draft.rows) // _ROWS_A_DAY}
    draft.keywords = {"time": "day"}


def _regions_in_turn(draft: _Draft, rng: np.random.Generator) -> None:
    """mean = 1.5 a in the north and 0.5 a in the south. Each month lists the north first."""
    month, row_of_month = np.divmod(np.arange(draft.rows), _ROWS_A_MONTH)
    is_north = row_of_month < _ROWS_A_MONTH / 2
    draft.mean = draft.a * np.where(is_north, 1.5, 0.5)
    draft.more_columns = {"month": month, "region": np.where(is_north, "north", "south")}
    draft.keywords = {"time": "month"}


def _customers(draft: _Draft, rng: np.random.Generator) -> None:
    """Random effects by customer, whose rows all come within a tenth of the time of each other."""
    customers = draft.rows // _ROWS_A_CUSTOMER
    owner = np.arange(draft.rows) // _ROWS_A_CUSTOMER
    first_seen = rng.random(customers)
    arrival = first_seen[owner] + 0.1 * rng.random(draft.rows)
    customer = owner[np.argsort(arrival)]
    value, shock = rng.normal(size=(2, customers))
    draft.a = value[customer]
    draft.mean = draft.a - draft.b
    draft.noise = draft.noise + shock[customer]
    draft.more_columns = {"customer": customer}
    draft.keywords = {"group": "customer"}


_SET_TRAP = {
    "typos": _typos,
    "skewed": _skewed,
    "logged from halfway": _logged_from_halfway,
    "curve with drift": _curve_with_drift,
    "interaction with drift": _interaction_with_drift,
    "daily shock": _daily_shock,
    "panel": _panel,
    "regions listed in turn": _regions_in_turn,
    "customers": _customers,
}
