"""The paper's rules for the gates σ(g), as printed and as released. They rank features by v."""

import numpy as np

from causalbook._support.compiler import inlined

GATE_RULES = (None, "working", "printed", "printed_softmax", "printed_algorithm2", "released")
WORKING, PRINTED, SOFTMAX, ALGORITHM2, RELEASED = range(1, 6)
PRINTED_PERIOD = 50_000  # steps between two moves, as in the paper's text


@inlined
def move_each_step(g: np.ndarray, v: np.ndarray, n: int, rule: int, rate: float) -> None:
    """g ← g − scale · (v − centre), for the first ``n`` features."""
    total = squares = 0.0
    for i in range(n):
        total, squares = total + v[i], squares + v[i] ** 2
    if rule == RELEASED:
        centre, scale = (1 + rate) * total / n, 1 / np.sqrt(squares)
    else:
        centre, scale = 0.0, rate
    for i in range(n if squares else 0):
        g[i] -= scale * (v[i] - centre)


@inlined
def move_periodically(g: np.ndarray, v: np.ndarray, rule: int) -> None:
    """g ← g − softmax(v), or g ← g − (v − mean v) / ‖v‖²: the two rules of the paper's text."""
    move = np.exp(v - v.max()) if rule == SOFTMAX else v - v.mean()
    divisor = move.sum() if rule == SOFTMAX else (v * v).sum()
    for i in range(len(v) if divisor else 0):
        g[i] -= move[i] / divisor
