"""An online learner ends near its latest rows, so a stream that is sorted by target misleads it."""

import numpy as np

from causalbook._support.compiler import inlined

# The cells of the running sums. Targets are measured from the first, which keeps their precision.
ROWS, FIRST, LAST, SUM, SQUARES, JUMPS = range(6)
_LEAST_JUMPS = (
    0.002  # as when each of two labels lasts for 1,000 rows, in which the bias moves by 1
)


@inlined
def add_targets(sums: np.ndarray, y: np.ndarray) -> None:
    """Add to the targets' sums, and to the sum of the squared jumps from each to the next."""
    if sums[ROWS] == 0:
        sums[FIRST] = y[0]
        sums[LAST] = y[0]
    _, first, last, total, squares, jumps = sums[: JUMPS + 1]
    for target in y:
        total += target - first
        squares += (target - first) ** 2
        jumps += (target - last) ** 2
        last = target
    sums[LAST] = last
    sums[SUM] = total
    sums[SQUARES] = squares
    sums[JUMPS] = jumps
    sums[ROWS] += len(y)


def looks_sorted(sums: np.ndarray) -> bool:
    """Whether Σ (y_t − y_{t−1})² is a tiny part of 2 Σ (y − ȳ)², which a random order gives it."""
    by_chance = 2 * (sums[SQUARES] - sums[SUM] ** 2 / max(sums[ROWS], 1))
    return bool(sums[JUMPS] < _LEAST_JUMPS * by_chance)
