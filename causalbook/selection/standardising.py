"""Algorithm 2 takes flags. Any other feature is standardised as it comes, and its typos dropped."""

import numpy as np

from causalbook._support.compiler import compiled, inlined

# The rows of ``scales``, which has a column for each feature. A feature enters as
# (x − CENTRE) · FACTOR. NONZERO stays 0, and so x enters as it is, while x has shown only 0 and 1.
CENTRE, FACTOR, SQUARES, NONZERO = range(4)
WILD = 10  # usual sizes; by Chebyshev's inequality, at most 1% of any feature's values lie beyond
_FEWEST = 2  # values, to have a usual size at all


def starting_scales(features: int) -> np.ndarray:
    """Every feature is taken for a flag until it shows otherwise."""
    scales = np.zeros((NONZERO + 1, features))
    scales[FACTOR] = 1
    return scales


@compiled
def standardised(scales: np.ndarray, X: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows ``X`` with each wild value put at its feature's mean, and those rows standardised.

    So a wild value teaches its own weight nothing. It does widen the usual size, as a value of
    ``WILD`` would, so a feature that has really moved is soon followed.
    """
    if not scales[NONZERO].any() and _holds_only_flags(X):
        return X, X
    tamed = X.copy()
    F = X.copy()
    for row in range(len(X)):
        step += 1
        for i in range(X.shape[1]):
            x = X[row, i]
            if scales[NONZERO, i] == 0 and (x == 0 or x == 1):
                continue
            distance = (x - scales[CENTRE, i]) * scales[FACTOR, i]
            if scales[NONZERO, i] > _FEWEST and abs(distance) > WILD:
                bound = scales[CENTRE, i] + np.sign(distance) * WILD / scales[FACTOR, i]
                _update(scales, i, bound, step)
                tamed[row, i] = scales[CENTRE, i]
            else:
                _update(scales, i, x, step)
            F[row, i] = (tamed[row, i] - scales[CENTRE, i]) * scales[FACTOR, i]
    return tamed, F


@inlined
def _holds_only_flags(X: np.ndarray) -> bool:
    values = X.ravel()
    has_others = False
    for k in range(len(values)):  # no early exit, so that it is vectorised
        has_others |= (values[k] != 0) & (values[k] != 1)
    return not has_others


@inlined
def _update(scales: np.ndarray, i: int, x: float, step: int) -> None:
    """The running mean and sum of squares of Welford (1962).

    The sum is divided by the values that are not 0, so that a sparse feature stays near 1.
    """
    change = x - scales[CENTRE, i]
    scales[CENTRE, i] += change / step
    scales[SQUARES, i] += change * (x - scales[CENTRE, i])
    if x != 0:
        scales[NONZERO, i] += 1
    has_varied = scales[SQUARES, i] > 0
    scales[FACTOR, i] = np.sqrt(scales[NONZERO, i] / scales[SQUARES, i]) if has_varied else 0
