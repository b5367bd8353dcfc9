"""Algorithm 2 of Javed et al. (2020): the learner's loop, compiled."""

from typing import Any

import numpy as np

from causalbook._support.compiler import compiled, inlined
from causalbook.selection import printed_rules as rules
from causalbook.selection.working_rule import GROUP, close_group, observe
from causalbook.variance import track

# Rows of the state array. The bias is one more column, always active and never gated.
# A feature enters as (x − CENTRE) · FACTOR, which is x itself while it has shown only 0 and 1.
# In the bias's column, SQUARES is the mean squared error of the last 10,000 steps or so.
W, MOMENT1, MOMENT2, U, V, G, GATE, AVERAGE, CENTRE, FACTOR, SQUARES, NONZERO, INPUT = range(13)


# One wild value must not set the units. After a few rows, none counts as over ten usual sizes.
_FEW, _WILD = 30, 10
RATES = ("learning_rate", "l1", "l2", "irm_penalty", "gate_rate")
_COUNTS = ("logistic", "relative", "rule", "warm_up", "copied_at", "block_rows")
# A NumPy record, which numba takes in far less time than a tuple.
Settings = np.dtype([(n, float) for n in (*RATES, "alpha", "beta")] + [(n, int) for n in _COUNTS])


@inlined
def _standardise(state: np.ndarray, i: int, x: float, step: int) -> None:
    """Welford's update. Zeros do not count toward the spread, so a sparse feature stays near 1."""
    if state[NONZERO, i] > _FEW and abs(x - state[CENTRE, i]) * state[FACTOR, i] > _WILD:
        x = state[CENTRE, i] + np.sign(x - state[CENTRE, i]) * _WILD / state[FACTOR, i]
    change = x - state[CENTRE, i]
    state[CENTRE, i] += change / step
    state[SQUARES, i] += change * (x - state[CENTRE, i])
    state[NONZERO, i] += x != 0
    state[FACTOR, i] = np.sqrt(state[NONZERO, i] / state[SQUARES, i]) if state[SQUARES, i] else 0


@inlined
def _loss_slope(z: float, prediction: float, error: float, s: Any) -> float:
    """The derivative in the score z of the loss, plus IRM's penalty (error · z)² on one example."""
    if not s.irm_penalty:
        return error
    curvature = prediction * (1 - prediction) if s.logistic else 1.0
    return error + s.irm_penalty * 2 * error * z * (error + curvature * z)


@inlined
def _adam_step(state: np.ndarray, n: int, slope: float, step: int, s: Any) -> None:
    """One step of Adam on every weight, whose gradient is slope · input + l1 · sign(w) + 2 l2 w."""
    rate, epsilon, l1, l2 = s.learning_rate, 1e-8, s.l1, s.l2
    if s.relative:  # to the size of the errors, so that the target's units do not matter
        rate, l1 = rate * np.sqrt(state[SQUARES, n]), l1 * np.sqrt(state[SQUARES, n])
    if step < 40_000:  # past this, Adam's bias corrections equal 1 in double precision
        correction = np.sqrt(1 - 0.999 ** float(step))
        rate, epsilon = rate * correction / (1 - 0.9 ** float(step)), epsilon * correction
    w, first, second, inputs = state[W], state[MOMENT1], state[MOMENT2], state[INPUT]
    penalised = n + (s.rule == rules.RELEASED)  # only the released code shrinks the bias
    for i in range(len(w)):
        shrink = (l1 if w[i] > 0 else -l1 if w[i] < 0 else 0.0) + 2 * l2 * w[i]
        gradient = (shrink if i < penalised else 0.0) + slope * inputs[i]
        first[i] = 0.9 * first[i] + 0.1 * gradient
        second[i] = 0.999 * second[i] + 0.001 * gradient * gradient
        w[i] -= rate * first[i] / (np.sqrt(second[i]) + epsilon)


@compiled
def learn(
    state: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    step: int,
    settings: np.ndarray,
    sums: np.ndarray,
    blocks: np.ndarray,
) -> float:
    """Learn from ``X`` (rows, n) and ``y`` (rows,), after ``step`` others, and return Σ error².

    For each row: score z = bias + Σ w[i] σ(g[i]) f[i]; move the gates, if one of the paper's rules
    does; step w by Adam; and update u and v of the active features by Equations 2 and 3.
    """
    s = settings[0]
    w, u, v, g, inputs, n = state[W], state[U], state[V], state[G], state[INPUT], X.shape[1]
    active, squared_errors = np.empty(n + 1, np.uint32), 0.0
    for row in range(len(y)):
        step += 1
        count = np.uint64(0)
        for i in range(n):
            active[count] = i  # always written, which is quicker than a branch
            count += np.uint64((X[row, i] != 0) | (state[NONZERO, i] != 0))
        if s.relative and step == 1:
            w[n] = y[row]  # Adam would take long to reach a large mean
        z = w[n]
        for k in range(count):
            i = active[k]
            if X[row, i] != 1 or state[NONZERO, i]:
                _standardise(state, i, X[row, i], step)
            gate = 1 / (1 + np.exp(-g[i])) if s.rule > rules.WORKING else state[GATE, i]
            inputs[i] = gate * (X[row, i] - state[CENTRE, i]) * state[FACTOR, i]
            z += w[i] * inputs[i]

        # The gates move on the v of the step before, so the processor need not wait for this one's.
        if s.rule in (rules.ALGORITHM2, rules.RELEASED) and step > s.warm_up:
            rules.move_each_step(g, v, n, s.rule, s.gate_rate)

        prediction = 1 / (1 + np.exp(-z)) if s.logistic else z
        error = prediction - y[row]
        squared_errors += error * error
        if s.relative:
            usual = state[SQUARES, n]
            square = min(error**2, _WILD**2 * usual) if usual and step > _FEW else error**2
            state[SQUARES, n] += (square - usual) / min(step, 10_000)
        _adam_step(state, n, _loss_slope(z, prediction, error, s), step, s)

        for k in range(count):
            i = active[k]
            if X[row, i]:
                track(u, v, i, w[i], s.alpha, s.beta)
            inputs[i] = 0

        if s.block_rows:
            observe(sums, X[row], active[:count], y[row], s.logistic)
            seen = step - s.copied_at
            if seen % GROUP == 0:
                close_group(sums, blocks[(seen - 1) // s.block_rows], 1 - seen // GROUP % 2 * 2)

        is_due = step > s.warm_up and step % rules.PRINTED_PERIOD == 0
        if s.rule in (rules.PRINTED, rules.SOFTMAX) and is_due:
            rules.move_periodically(g, v[:n], s.rule)
        if step % 256 == 0:
            # An average of w over about the latest fifth of the stream, for the working rule.
            state[AVERAGE] += (w - state[AVERAGE]) * 4 / (step / 256 + 3)
            state[:U] *= np.abs(state[:U]) >= 1e-200  # denormal numbers are slower than zeros
    return squared_errors


@compiled
def learn_one(
    state: np.ndarray,
    x: np.ndarray,
    y: float,
    step: int,
    settings: np.ndarray,
    sums: np.ndarray,
    blocks: np.ndarray,
) -> float:
    """The same for one example, or −1 if it is not valid, which Python would be slow to check."""
    X, s = x.astype(np.float64).reshape(1, -1), settings[0]
    if not np.isfinite(X.sum() + y) or (s.logistic and y not in (0.0, 1.0)):
        return -1.0
    return learn(state, X, np.full(1, y), step, settings, sums, blocks)
