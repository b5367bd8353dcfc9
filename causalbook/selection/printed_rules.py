"""The paper's rules for the gates σ(g), as printed and as released. They rank features by v."""

import numpy as np

from causalbook._support.compiler import inlined

# The compiled loop knows a rule by its number. Under NO_RULE it leaves the gates as they are.
NO_RULE, PRINTED, SOFTMAX, ALGORITHM2, RELEASED = range(5)
PAPERS_RULES = {
    "printed": PRINTED,
    "printed_softmax": SOFTMAX,
    "printed_algorithm2": ALGORITHM2,
    "released": RELEASED,
}
PRINTED_PERIOD = 50_000  # steps between two moves, as in the paper's text


@inlined
def move_by_v(g: np.ndarray, v: np.ndarray, n: int, rate: float) -> None:
    """g ← g − rate · v for the first ``n`` features, as Algorithm 2 prints it."""
    for i in range(n):
        g[i] -= rate * v[i]


@inlined
def move_as_released(g: np.ndarray, v: np.ndarray, n: int, margin: float) -> None:
    """g ← g − (v − (1 + margin) · mean v) / ‖v‖, as in the authors' code."""
    total, squares = _sums(v, n)
    if squares == 0:
        return
    centre = (1 + margin) * total / n
    scale = 1 / np.sqrt(squares)
    for i in range(n):
        g[i] -= scale * (v[i] - centre)


@inlined
def move_as_printed(g: np.ndarray, v: np.ndarray, n: int) -> None:
    """g ← g − (v − mean v) / ‖v‖², the first rule of the paper's text."""
    total, squares = _sums(v, n)
    if squares > 0:
        for i in range(n):
            g[i] -= (v[i] - total / n) / squares


@inlined
def move_by_softmax(g: np.ndarray, v: np.ndarray, n: int) -> None:
    """g ← g − softmax(v), the second rule of the paper's text."""
    largest = v[0]
    for i in range(n):
        largest = max(largest, v[i])
    total = 0.0
    for i in range(n):
        total += np.exp(v[i] - largest)
    for i in range(n):
        g[i] -= np.exp(v[i] - largest) / total


@inlined
def _sums(v: np.ndarray, n: int) -> tuple[float, float]:
    """Σv and Σv², over the first ``n`` features."""
    total = 0.0
    squares = 0.0
    for i in range(n):
        total += v[i]
        squares += v[i] ** 2
    return total, squares
