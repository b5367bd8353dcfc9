"""The one rule behind every verdict: where does a 95% interval lie?"""

from enum import IntEnum

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from causalbook._support.intervals import half_interval
from causalbook.experiments.zeng_table1 import COLLAPSED_BELOW

FEWEST_SEEDS = 10  # for a claim that one method beats another; our choice, stated in the chapter


class Outcome(IntEnum):
    """Ordered, so that ``min`` asks for all of several things and ``max`` for any."""

    FAILS = 0
    UNCLEAR = 1
    HOLDS = 2


def interval(values: pd.Series) -> tuple[float, float]:
    """The 95% interval of a mean: Student's t, or Clopper and Pearson's exact one for flags.

    A single number has no interval, and both its ends are NaN.
    """
    if values.dtype == bool:
        exact = binomtest(int(values.sum()), len(values)).proportion_ci()
        return exact.low, exact.high
    mean = values.mean()
    margin = half_interval(values)
    return mean - margin, mean + margin


def between(ends: tuple[float, float], low: float = -np.inf, high: float = np.inf) -> Outcome:
    """Does an interval lie inside the range that a claim allows, outside it, or across its edge?"""
    lower_end, upper_end = ends
    if low < lower_end and upper_end < high:
        return Outcome.HOLDS
    if upper_end <= low or high <= lower_end:
        return Outcome.FAILS
    return Outcome.UNCLEAR


def lies(values: pd.Series, above: float = -np.inf, below: float = np.inf) -> Outcome:
    """Does the 95% interval of the mean of ``values`` lie between ``above`` and ``below``?"""
    return between(interval(values), above, below)


def leads(one: pd.DataFrame, other: pd.DataFrame, value: str) -> pd.Series:
    """Paired differences: the column ``value`` of ``one`` less that of ``other``, seed by seed.

    A run has collapsed if it scores badly even where it learnt. It can lose, but its win counts 0.
    """
    one, other = one.set_index("seed").align(other.set_index("seed"), join="inner", axis=0)
    lead = one[value] - other[value]
    # Accuracy where a run learnt has one of these names. A table of clicks has neither.
    for learnt in one.columns.intersection(["seen", "train"]):
        one_collapsed = one[learnt] < COLLAPSED_BELOW
        other_collapsed = other[learnt] < COLLAPSED_BELOW
        lead = lead.mask(one_collapsed & (lead > 0), 0)
        lead = lead.mask(other_collapsed & (lead < 0), 0)
    return lead


def beats(lead: pd.Series, by: float = 0) -> Outcome:
    """A paired t-test: does the mean of the :func:`leads` lie above ``by``, on enough seeds?"""
    if len(lead) < FEWEST_SEEDS:
        return Outcome.UNCLEAR
    return lies(lead, above=by)
