"""The rule's outcomes, each with the words that tell a reader why."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from causalbook.scorecard.rule import Outcome, between, interval, lies


class Ruling(NamedTuple):
    """An outcome, and ``why`` as a clause such as "unseen accuracy is below 50"."""

    outcome: Outcome
    why: str


def all_of(rulings: Iterable[Ruling]) -> Ruling:
    """The worst of several outcomes, with the words of each ruling that has it."""
    rulings = list(rulings)
    worst = min(ruling.outcome for ruling in rulings)
    deciding = [ruling.why for ruling in rulings if ruling.outcome == worst]
    return Ruling(worst, "; ".join(deciding))


def _against(quantity: str, ends: tuple[float, float], bar: float, outcome: Outcome) -> Ruling:
    """Say on which side of a ``bar`` an interval lies, or that it lies across it."""
    low, high = ends
    if outcome == Outcome.UNCLEAR:
        across = f"{quantity} may be anything from {low:.3g} to {high:.3g}"
        return Ruling(outcome, f"{across}, on either side of {bar:.3g}")
    if low == high == bar:
        return Ruling(outcome, f"{quantity} is exactly {bar:.3g}")
    side = "above" if high > bar else "below"
    return Ruling(outcome, f"{quantity} is {side} {bar:.3g}")


def interval_above(quantity: str, ends: tuple[float, float], bar: float) -> Ruling:
    """Does an interval lie above the ``bar``?"""
    return _against(quantity, ends, bar, between(ends, low=bar))


def above(quantity: str, values: pd.Series, bar: float) -> Ruling:
    """Does the 95% interval of the mean of ``values`` lie above the ``bar``?"""
    return interval_above(quantity, interval(values), bar)


def below(quantity: str, values: pd.Series, bar: float) -> Ruling:
    """Does it lie below the ``bar``?"""
    return _against(quantity, interval(values), bar, lies(values, below=bar))


def near(quantity: str, gaps: pd.Series, points: float, target: str) -> Ruling:
    """Does the 95% interval of a quantity's mean gap from its ``target`` lie within ``points``?"""
    outcome = lies(gaps, above=-points, below=points)
    if outcome == Outcome.HOLDS:
        return Ruling(outcome, f"{quantity} is within {points:g} points of {target}")
    side = "above" if gaps.mean() > 0 else "below"
    distance = f"{quantity} is {abs(gaps.mean()):.1f} points {side} {target}"
    if outcome == Outcome.FAILS:
        return Ruling(outcome, f"{distance}, where {points:g} are allowed")
    return Ruling(outcome, f"{distance}, and its interval crosses the {points:g} that are allowed")
