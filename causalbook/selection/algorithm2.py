"""Algorithm 2 of Javed et al. (2020): the learner's loop, compiled."""

from typing import NamedTuple

import numpy as np

from causalbook._support.compiler import compiled, inlined
from causalbook.selection.gate_rules import (
    ALGORITHM2,
    PRINTED,
    PRINTED_PERIOD,
    RELEASED,
    SOFTMAX,
    WORKING,
    move_each_step,
    move_periodically,
)
from causalbook.variance import track

# Rows of the state array. The bias is one more column, always active and never gated.
W, MOMENT1, MOMENT2, U, V, G = range(6)


class Settings(NamedTuple):
    learning_rate: float
    l1: float
    l2: float
    irm_penalty: float
    logistic: bool
    alpha: float
    beta: float
    rule: int
    gate_rate: float
    warm_up: int


@inlined
def _list_active(features: np.ndarray, row: int, active: np.ndarray) -> np.uint64:
    """Write the numbers of a row's features that are 1 into ``active``, and say how many."""
    count = np.uint64(0)
    for i in range(features.shape[1]):
        active[count] = i  # always written, which is quicker than a branch
        count += np.uint64(features[row, i])
    return count


@inlined
def _loss_slope(z: float, prediction: float, error: float, s: Settings) -> float:
    """The derivative in the score z of the loss, plus IRM's penalty (error · z)² on one example."""
    if not s.irm_penalty:
        return error
    curvature = prediction * (1 - prediction) if s.logistic else 1.0
    return error + s.irm_penalty * 2 * error * z * (error + curvature * z)


@inlined
def _adam_step(
    state: np.ndarray,
    inputs: np.ndarray,
    is_penalised: np.ndarray,
    slope: float,
    step: int,
    s: Settings,
) -> None:
    """One step of Adam on every weight, whose gradient is slope · input + l1 · sign(w) + 2 l2 w."""
    rate, epsilon = s.learning_rate, 1e-8
    if step < 40_000:  # past this, Adam's bias corrections equal 1 in double precision
        correction = np.sqrt(1 - 0.999 ** float(step))
        rate, epsilon = rate * correction / (1 - 0.9 ** float(step)), epsilon * correction
    w, first, second = state[W], state[MOMENT1], state[MOMENT2]
    for i in range(len(w)):
        shrink = (s.l1 if w[i] > 0 else -s.l1 if w[i] < 0 else 0.0) + 2 * s.l2 * w[i]
        gradient = is_penalised[i] * shrink + slope * inputs[i]
        first[i] = 0.9 * first[i] + 0.1 * gradient
        second[i] = 0.999 * second[i] + 0.001 * gradient * gradient
        w[i] -= rate * first[i] / (np.sqrt(second[i]) + epsilon)


@compiled
def learn(
    state: np.ndarray, features: np.ndarray, targets: np.ndarray, step: int, s: Settings
) -> float:
    """Learn from ``features`` (rows, n) and ``targets`` (rows,), and return Σ error².

    For each row: score z = bias + Σ w[i] σ(g[i]) f[i]; move the gates; step w by Adam; and update
    u and v of the active features by Equations 2 and 3.
    """
    w, u, v, g = state[W], state[U], state[V], state[G]
    n, width = features.shape[1], state.shape[1]
    active = np.empty(n + 1, np.uint32)
    inputs, is_penalised = np.zeros(width), np.zeros(width)
    inputs[n], is_penalised[:n], is_penalised[n] = 1, 1, s.rule == RELEASED
    squared_errors = 0.0
    for row in range(len(targets)):
        step += 1
        count = _list_active(features, row, active)
        z = w[n]
        for k in range(count):
            i = active[k]
            inputs[i] = 1 / (1 + np.exp(-g[i])) if s.rule else 1.0
            z += w[i] * inputs[i]

        # The gates move on the v of the step before, so the processor need not wait for this one's.
        if s.rule in (WORKING, ALGORITHM2, RELEASED) and step > s.warm_up:
            move_each_step(g, v, n, s.rule, s.gate_rate)

        prediction = 1 / (1 + np.exp(-z)) if s.logistic else z
        error = prediction - targets[row]
        squared_errors += error * error
        _adam_step(state, inputs, is_penalised, _loss_slope(z, prediction, error, s), step, s)

        for k in range(count):
            i = active[k]
            track(u, v, i, w[i], s.alpha, s.beta)
            inputs[i] = 0

        if s.rule in (PRINTED, SOFTMAX) and step > s.warm_up and step % PRINTED_PERIOD == 0:
            move_periodically(g, v[:n], s.rule)
        if step % 1024 == 0:  # denormal numbers are many times slower than zeros
            state[:U] *= np.abs(state[:U]) >= 1e-200
    return squared_errors
