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
    total = 0.0
    squares = 0.0
    for i in range(n):
        total += v[i]
        squares += v[i] ** 2
    if squares == 0:
        return
    centre = (1 + margin) * total / n
    scale = 1 / np.sqrt(squares)
    for i in range(n):
        g[i] -= scale * (v[i] - centre)


@inlined
def move_periodically(g: np.ndarray, v: np.ndarray, n: int, rule: int) -> None:
    """g ← g − softmax(v), or g ← g − (v − mean v) / ‖v‖²: the two rules of the paper's text."""
    if rule == SOFTMAX:
        move = np.exp(v[:n] - v[:n].max())
        divisor = move.sum()
    else:
        move = v[:n] - v[:n].mean()
        divisor = (v[:n] * v[:n]).sum()
    if divisor > 0:
        for i in range(n):
            g[i] -= move[i] / divisor
