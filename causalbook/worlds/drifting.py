"""Simulated tables in which one weight has a known trajectory."""

import numpy as np
import pandas as pd
from scipy.special import expit

from causalbook._support.checks import check_choice
from causalbook._support.substreams import Substream

FUTURE = 0.8  # the share of the rows that counts as the past
# The weight of x0, as time runs from 0 to 1.
TRAJECTORIES = {
    "steady": lambda time: np.ones_like(time),
    "step": lambda time: np.where(time < 0.6, 1.0, -0.5),
    "drift": lambda time: 1.5 - 2 * time,
}


def with_weight(
    weight: np.ndarray, seed: int = 0, width: int = 5, classes: bool = False
) -> pd.DataFrame:
    """Independent columns ``x0``, ``x1``, ... and a target ``y``, with a row for each ``weight``.

    That is the weight of ``x0``. The others hold still, and ``x1`` has a curve as well.
    """
    rng = np.random.default_rng([seed, Substream.TABLE])
    X = rng.normal(size=(len(weight), width))
    score = weight * X[:, 0] + 0.5 * np.abs(X[:, 1]) + X[:, 1:].sum(1) / np.sqrt(width - 1)
    y = rng.random(len(X)) < expit(score) if classes else score + rng.normal(size=len(X))
    return pd.DataFrame(X).add_prefix("x").assign(y=y.astype(int if classes else float))


def drifting(
    course: str, rows: int = 10_000, seed: int = 0, width: int = 5, classes: bool = False
) -> pd.DataFrame:
    """A table in which the weight of ``x0`` takes one of the :data:`TRAJECTORIES`."""
    check_choice("course", course, TRAJECTORIES)
    return with_weight(TRAJECTORIES[course](np.arange(rows) / rows), seed, width, classes)


def fluctuate_and_end(final: float, gradual: bool, rows: int = 10_000) -> np.ndarray:
    """A weight that fluctuates around 1, and stands at ``final`` in the future.

    It fades to that over the second half of the past, or else jumps there without warning.
    """
    time = np.arange(rows) / rows
    way = np.clip(2 * time / FUTURE - 1, 0, 1) if gradual else time >= FUTURE
    return 1 + way * (final - 1) + 0.3 * np.sin(20 * np.pi * time)
