"""The sums from which our gate rules work out v and v_iid.

Beside the learner, a frozen copy of it predicts p for each row. Within a group of a few
neighbouring rows, with bars for the group's means, a feature x pulls on the copy's weight by

    q = Σ (p − y) (x − x̄),    against a curvature    h = mean p (1 − p) · Σ (x − x̄)².

Under squared error, p (1 − p) is 1. The groups are added up into blocks. The copy's own score is
treated as one more feature, in the last column: its weight is the copy's overall *gain*.
"""

from typing import NamedTuple, Self

import numpy as np

from causalbook._support.compiler import compiled, inlined

GROUP = 8  # rows: too few for the base rate or a feature's level to move, and centring costs one
BIAS_RATE = 0.02  # the copy's bias goes on learning, and follows the base rate within some 200 rows

# The rows of ``sums``. First the copy: its weights and its bias, about an origin of the features.
COPY, ORIGIN = range(2)
# Then Σx, Σ(p − y)x and Σx² of the unfinished group, and in two cells Σ(p − y) and Σp(1 − p).
SUM_X, SUM_EX, SUM_XX, SCALARS = range(2, 6)
_ERRORS, _CURVATURE = range(2)
# Then the unfinished block, in the order of the fields of ``CopySums``.
PULL, SQUARES, CURVATURE, MEAN, ALTERNATING = range(6, 11)


class CopySums(NamedTuple):
    """Sums over the groups of each block, (blocks, features): of q, q², h, x̄ and ±x̄.

    In the last, the groups take turns in their sign, so that any slow change cancels.
    """

    pull: np.ndarray
    squares: np.ndarray
    curvature: np.ndarray
    mean: np.ndarray
    alternating: np.ndarray

    def columns(self, which: slice | list[int]) -> Self:
        """The same for some of the features."""
        return type(self)(*(sums[:, which] for sums in self))


def starting_sums(weights: np.ndarray, origin: np.ndarray, score_at_origin: float) -> np.ndarray:
    """A new copy, which has seen no row."""
    sums = np.zeros((ALTERNATING + 1, len(weights) + 1))
    sums[COPY] = np.append(weights, score_at_origin)
    sums[ORIGIN, :-1] = origin
    return sums


@compiled
def observe(sums: np.ndarray, X: np.ndarray, y: np.ndarray, seen: int, is_logistic: bool) -> None:
    """Add rows to the sums. The copy has ``seen`` so many before them."""
    n = X.shape[1]
    x = np.empty(n + 1)
    for row in range(len(y)):
        score = 0.0
        for i in range(n):
            x[i] = X[row, i] - sums[ORIGIN, i]
            score += sums[COPY, i] * x[i]
        x[n] = score
        z = sums[COPY, n] + score
        p = 1 / (1 + np.exp(-z)) if is_logistic else z
        error = p - y[row]
        for i in range(n + 1):
            sums[SUM_X, i] += x[i]
            sums[SUM_EX, i] += error * x[i]
            sums[SUM_XX, i] += x[i] * x[i]
        sums[SCALARS, _ERRORS] += error
        sums[SCALARS, _CURVATURE] += p * (1 - p) if is_logistic else 1
        seen += 1
        if seen % GROUP == 0:
            is_odd = seen // GROUP % 2 == 1
            _close_group(sums, -1 if is_odd else 1)


@inlined
def _close_group(sums: np.ndarray, sign: int) -> None:
    """Add a whole group to its block, and let the copy's bias learn from it."""
    errors = sums[SCALARS, _ERRORS]
    curvature = sums[SCALARS, _CURVATURE]
    for i in range(sums.shape[1]):
        mean = sums[SUM_X, i] / GROUP
        q = sums[SUM_EX, i] - errors * mean
        variance = sums[SUM_XX, i] / GROUP - mean * mean
        sums[PULL, i] += q
        sums[SQUARES, i] += q * q
        sums[CURVATURE, i] += curvature * variance
        sums[MEAN, i] += mean
        sums[ALTERNATING, i] += sign * mean
        for row in range(SUM_X, PULL):
            sums[row, i] = 0
    sums[COPY, -1] -= BIAS_RATE * errors
