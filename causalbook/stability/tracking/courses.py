"""What a tracking model shows of itself: each weight's trajectory, and its random walk's sd."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalbook.stability.tracking.clock import Clock
from causalbook.stability.tracking.encoding import Encoding, Number
from causalbook.stability.tracking.tracker import Tracker

INTERCEPT, ALL_EFFECTS = "(intercept)", "(all effects)"
_PACE_ROWS = 1000
_MOST_ROWS = 20_000


class Layout(NamedTuple):
    """Each weight's name, its term's sd, and its column's place among ``columns``."""

    columns: list[Hashable]
    terms: list[str]
    sds: np.ndarray
    column: np.ndarray


def layout(encoding: Encoding, places: list[int], with_score: bool) -> Layout:
    parts: list[tuple[Hashable, list[str], Any]] = [(INTERCEPT, [INTERCEPT], [1.0])]
    for place in places:
        column = encoding.columns[place]
        parts.append((encoding.names[place], column.names, column.sds))
    if with_score:
        parts.append((ALL_EFFECTS, [ALL_EFFECTS], [1.0]))
    names, terms, sds = zip(*parts, strict=True)
    numbers = np.repeat(np.arange(len(names)), [len(each) for each in terms])
    return Layout([*names], [term for each in terms for term in each], np.concatenate(sds), numbers)


class Slopes(NamedTuple):
    """The wrapped model as a straight line, and the sd of its score if that is a term."""

    weights: np.ndarray
    score_sd: float | None


def slopes(terms: np.ndarray, score: np.ndarray, size: Number | None) -> Slopes:
    sample = slice(None, None, len(score) // _MOST_ROWS + 1)
    X = np.column_stack([np.ones(len(score[sample])), terms[sample, : -1 if size else None]])
    weights = np.linalg.solve(X.T @ X + 0.01 * np.eye(X.shape[1]), X.T @ score[sample])
    return Slopes(weights, size.sd if size else None)


def _trajectory(tracker: Tracker, slopes: Slopes) -> np.ndarray:
    """The wrapped model's slopes, plus the filters' changes to each and to all together."""
    trajectory = slopes.weights + tracker.trajectory[:, : len(slopes.weights)]
    if slopes.score_sd:
        trajectory[:, 1:] += tracker.trajectory[:, -1:] / slopes.score_sd * slopes.weights[1:]
    return trajectory


def _step_variances(tracker: Tracker, slopes: Slopes, sds: np.ndarray) -> np.ndarray:
    if tracker.stored_steps is not None:  # by format 2
        return tracker.stored_steps
    trajectory = _trajectory(tracker, slopes)
    if slopes.score_sd:  # their common size is their part along the model's own slopes
        along = slopes.weights[1:] * sds[1:-1] ** 2 / slopes.score_sd
        trajectory = np.c_[trajectory, trajectory[:, 1:] @ along]
    # A random walk of T steps has a variance, about its own mean, of T / 6 times a step's.
    return 6 * trajectory.var(0) / tracker.edges[-1]


def paces(trackers: list[Tracker], layout: Layout, slopes: list[Slopes]) -> pd.Series:
    pairs = zip(trackers, slopes, strict=True)
    variances = np.mean([_step_variances(*pair, layout.sds) for pair in pairs], axis=0)
    # A column's levels add up, each as much as it varies, so that levels and numbers compare.
    by_column = np.bincount(layout.column, _PACE_ROWS * variances * layout.sds**2)
    index = pd.Index(layout.columns, name="column", tupleize_cols=False)
    return pd.Series(np.sqrt(by_column), index, name="pace").sort_values(ascending=False)


def weights(tracker: Tracker, layout: Layout, slopes: Slopes, clock: Clock) -> pd.DataFrame:
    when = pd.Index([clock.starts[row] for row in tracker.edges[:-1]], name=clock.name)
    return pd.DataFrame(_trajectory(tracker, slopes), when, layout.terms[: len(slopes.weights)])


def furthest(trajectory: pd.DataFrame, layout: Layout, most: int) -> pd.DataFrame:
    """The trajectories of the ``most`` weights that moved furthest."""
    own_sds = layout.sds[: len(layout.terms) - (ALL_EFFECTS in layout.terms)]
    moved = trajectory.std(ddof=0).to_numpy() * np.resize(own_sds, trajectory.shape[1])
    return trajectory.iloc[:, np.argsort(-moved, kind="stable")[:most]]
