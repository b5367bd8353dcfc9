"""What a tracking model shows of itself: each weight's trajectory, and its random walk's sd."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from causalbook.stability.tracking.correction import Correction
from causalbook.stability.tracking.tracked_terms import TrackedTerms

INTERCEPT = "(intercept)"
ALL_EFFECTS = "(all effects)"
_PACE_ROWS = 1000  # a pace is the sd of a walk over this many rows, which makes it easy to read


def _layout(terms: TrackedTerms) -> tuple[list[str], np.ndarray]:
    """The name and the sd of each term, from the intercept on."""
    names = [INTERCEPT]
    sds = [1.0]
    for _, own_names, own_sds in terms.described():
        names.extend(own_names)
        sds.extend(own_sds)
    return names, np.array(sds)


def _trajectory(correction: Correction, k: int) -> np.ndarray:
    """The wrapped model's slopes, plus the filters' changes. Shape (blocks, terms).

    A weight of c on the standardised score makes every slope grow by the share ``c / sd``.
    """
    slopes = correction.slopes[k]
    changes = correction.trackers[k].trajectory
    trajectory = slopes + changes[:, : len(slopes)]
    if correction.sizes:
        growth = changes[:, -1:] / correction.sizes[k].scale
        trajectory[:, 1:] += growth * slopes[1:]
    return trajectory


def _step_variances(correction: Correction, k: int, sds: np.ndarray) -> np.ndarray:
    trajectory = _trajectory(correction, k)
    if correction.sizes:  # the weights' common size is their part along the model's own slopes
        along = correction.slopes[k][1:] * sds[1:] ** 2 / correction.sizes[k].scale
        trajectory = np.column_stack([trajectory, trajectory[:, 1:] @ along])
    return correction.trackers[k].step_variances(trajectory)


def paces(correction: Correction, terms: TrackedTerms) -> pd.Series:
    """For each column, ``sqrt(1000 · Σ step variance · sd²)`` over its terms, fastest first.

    A column's levels add up, each as much as it varies, so that levels and numbers compare.
    """
    _, sds = _layout(terms)
    scores = range(len(correction.trackers))
    variances = np.mean([_step_variances(correction, k, sds) for k in scores], axis=0)
    by_column: dict[Hashable, float] = {INTERCEPT: variances[0]}
    start = 1
    for column, _, own_sds in terms.described():
        own_variances = variances[start : start + len(own_sds)]
        by_column[column] = by_column.get(column, 0.0) + own_variances @ own_sds**2
        start += len(own_sds)
    if correction.sizes:
        by_column[ALL_EFFECTS] = variances[-1]
    index = pd.Index(list(by_column), name="column", tupleize_cols=False)
    pace = np.sqrt(_PACE_ROWS * np.array(list(by_column.values())))
    return pd.Series(pace, index, name="pace").sort_values(ascending=False)


def weights(correction: Correction, terms: TrackedTerms, when: pd.Index) -> list[pd.DataFrame]:
    """For each score, every term's weight in the blocks that start at ``when``."""
    names, _ = _layout(terms)
    scores = range(len(correction.trackers))
    return [pd.DataFrame(_trajectory(correction, k), when, names) for k in scores]


def furthest(trajectory: pd.DataFrame, terms: TrackedTerms, most: int) -> pd.DataFrame:
    """The trajectories of the ``most`` weights that moved furthest."""
    _, sds = _layout(terms)
    for_every_class = np.resize(sds, trajectory.shape[1])
    moved = trajectory.std(ddof=0).to_numpy() * for_every_class
    return trajectory.iloc[:, np.argsort(-moved, kind="stable")[:most]]
