"""Simulated tables in which one weight has a known trajectory, for testing how well it is tracked.

The simulator is our own, and the coefficients in its formulas are arbitrary.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from causalbook._support.checks import check_choice
from causalbook.worlds._draws import table_rng

FUTURE = 0.8  # when the future starts, as time runs from 0 to 1; arbitrary
_STEP_AT = 0.6  # arbitrary, but well within the past
# The weight of x0 at each time.
TRAJECTORIES = {
    "steady": lambda time: np.ones_like(time),
    "step": lambda time: np.where(time < _STEP_AT, 1.0, -0.5),
    "drift": lambda time: 1.5 - 2 * time,
}


def with_weight(
    weight: np.ndarray, seed: int = 0, width: int = 5, classes: bool = False
) -> pd.DataFrame:
    """Independent normal columns ``x0``, ``x1``, ... and a target ``y``, a row for each ``weight``.

    This is a varying-coefficient model, in which only the weight of ``x0`` varies:

        score = weight x0 + 0.5 abs(x1) + (x1 + x2 + ...) / √(width − 1).

    ``y`` is the score plus standard normal noise. With ``classes``, the score is the log-odds of 1.
    """
    rng = table_rng(seed)
    rows = len(weight)
    X = rng.normal(size=(rows, width))
    curve = 0.5 * np.abs(X[:, 1])
    steady = X[:, 1:].sum(axis=1) / np.sqrt(width - 1)
    score = weight * X[:, 0] + curve + steady
    table = pd.DataFrame(X).add_prefix("x")
    if classes:
        is_one = rng.random(rows) < expit(score)
        return table.assign(y=is_one.astype(int))
    return table.assign(y=score + rng.normal(size=rows))


def drifting(
    course: str, rows: int = 10_000, seed: int = 0, width: int = 5, classes: bool = False
) -> pd.DataFrame:
    """The table of :func:`with_weight`, for a weight that takes one of the :data:`TRAJECTORIES`."""
    check_choice("course", course, TRAJECTORIES)
    time = np.arange(rows) / rows
    weight = TRAJECTORIES[course](time)
    return with_weight(weight, seed, width, classes)


def fluctuate_and_end(final: float, gradual: bool, rows: int = 10_000) -> np.ndarray:
    """A weight that fluctuates around 1, and around ``final`` in the future.

        weight(t) = 1 + progress(t) (final − 1) + 0.3 sin(20 π t)

    The progress rises from 0 to 1 over the second half of the past if ``gradual``, or else jumps
    there without warning when the future starts.
    """
    time = np.arange(rows) / rows
    if gradual:
        progress = np.clip(2 * time / FUTURE - 1, 0, 1)
    else:
        progress = np.where(time >= FUTURE, 1.0, 0.0)
    fluctuation = 0.3 * np.sin(20 * np.pi * time)
    return 1 + progress * (final - 1) + fluctuation
