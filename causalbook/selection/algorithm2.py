"""Algorithm 2 of Javed et al. (2020), compiled, and nothing else."""

from typing import Any

import numpy as np

from causalbook._support.compiler import compiled, inlined
from causalbook.selection import printed_rules as rules
from causalbook.variance import track

# The rows of a learner's state, which has a column for each feature and then one for the bias.
W, MOMENT1, MOMENT2, U, V, G, INPUT = range(7)
_LANES = 16  # idle columns fill whole vector registers, so that Adam's step has no slow tail
_CACHE_LINE = 64  # bytes; a state that starts on one makes a step a quarter quicker

# The defaults of Kingma and Ba (2014).
_DECAY1 = 0.9
_DECAY2 = 0.999
_GAIN1 = 0.1
_GAIN2 = 0.001
_EPSILON = 1e-8
_CORRECTED_STEPS = 40_000  # past this, Adam's bias corrections equal 1 in double precision

# A NumPy record, which numba takes in far less time than a tuple.
SETTINGS = np.dtype(
    [
        ("learning_rate", float),
        ("l1", float),
        ("l2", float),
        ("irm_penalty", float),
        ("alpha", float),
        ("beta", float),
        ("gate_rate", float),
        ("warm_up", int),
        ("rule", int),
        ("is_logistic", bool),
    ],
    align=True,
)


def starting_state(features: int, weight: float, g: float) -> np.ndarray:
    """A learner whose every feature has this ``weight`` and gate σ(``g``), and whose bias is 0."""
    state = np.zeros((INPUT + 1, (features // _LANES + 1) * _LANES))
    state[W, :features] = weight
    state[G] = g
    state[INPUT, features] = 1  # the bias is a weight on an input that is always 1
    return state


def aligned_copy(state: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, which NumPy does not promise."""
    room = np.empty(state.size + _CACHE_LINE // state.itemsize)
    start = -room.ctypes.data % _CACHE_LINE // state.itemsize
    copy = room[start : start + state.size].reshape(state.shape)
    copy[:] = state
    return copy


@compiled
def learn(
    state: np.ndarray, F: np.ndarray, y: np.ndarray, errors: np.ndarray, step: int, s: Any
) -> None:
    """Learn from features ``F`` (rows, n) and targets ``y``, after ``step`` earlier rows.

    Each row's prediction less its target is written to ``errors``. ``s`` holds the ``SETTINGS``.
    """
    n = F.shape[1]
    active = np.empty(n + 1, np.uint32)
    for row in range(len(y)):
        step += 1
        errors[row] = learn_row(state, F[row], y[row], step, s, 1.0, active)

        # The rules of the paper's text move the gates only now and then.
        is_due = step > s.warm_up and step % rules.PRINTED_PERIOD == 0
        if is_due and s.rule == rules.PRINTED:
            rules.move_as_printed(state[G], state[V], n)
        if is_due and s.rule == rules.SOFTMAX:
            rules.move_by_softmax(state[G], state[V], n)


@inlined
def learn_row(
    state: np.ndarray, f: np.ndarray, y: float, step: int, s: Any, unit: float, active: np.ndarray
) -> float:
    """One step of Algorithm 2, on features ``f`` and a target ``y``. Returns the error.

    The step size and the ℓ1 penalty are multiplied by the target's ``unit``, which in the paper is
    1. ``active`` is room for a list of the features that are on.
    """
    n = len(f)
    u = state[U]
    v = state[V]
    count = _list_active(f, active)

    # Predict from the gated features: z = b + Σ w σ(g) f.
    z = state[W, n]
    for k in range(count):
        i = active[k]
        state[INPUT, i] = sigmoid(state[G, i]) * f[i]
        z += state[W, i] * state[INPUT, i]
    prediction = sigmoid(z) if s.is_logistic else z

    # Lower the gates of features with a high v. That of the step before will do.
    if step > s.warm_up and s.rule == rules.ALGORITHM2:
        rules.move_by_v(state[G], v, n, s.gate_rate)
    if step > s.warm_up and s.rule == rules.RELEASED:
        rules.move_as_released(state[G], v, n, s.gate_rate)

    # Take a step on the weights.
    _adam_step(state, n, _loss_slope(z, prediction, y, s), step, s, unit)

    # Update u and v of the active features, by Equations 2 and 3.
    for k in range(count):
        i = active[k]
        track(u, v, i, state[W, i], s.alpha, s.beta)
        state[INPUT, i] = 0
    return prediction - y


@inlined
def sigmoid(z: float) -> float:
    """σ(z) = 1 / (1 + exp(−z))."""
    if z == np.inf:  # a gate that is wide open, which is the usual case, needs no exponential
        return 1.0
    return 1 / (1 + np.exp(-z))


@inlined
def _list_active(f: np.ndarray, active: np.ndarray) -> np.uint64:
    """Write the numbers of the features that are not 0 into ``active``, and say how many."""
    count = np.uint64(0)
    for i in range(len(f)):
        active[count] = i  # always written, which is quicker than a branch
        count += np.uint64(f[i] != 0)
    return count


@inlined
def _loss_slope(z: float, prediction: float, target: float, s: Any) -> float:
    """The derivative in the score z of the loss, plus IRM's penalty (error · z)² on one example."""
    error = prediction - target
    if not s.irm_penalty:
        return error
    curvature = prediction * (1 - prediction) if s.is_logistic else 1.0
    return error + s.irm_penalty * 2 * error * z * (error + curvature * z)


@inlined
def _adam_step(state: np.ndarray, n: int, slope: float, step: int, s: Any, unit: float) -> None:
    """One step of Adam on every weight, whose gradient is slope · input + l1 sign(w) + 2 l2 w."""
    rate = s.learning_rate * unit
    epsilon = _EPSILON
    if step < _CORRECTED_STEPS:
        correction = np.sqrt(1 - _DECAY2 ** float(step))
        rate = rate * correction / (1 - _DECAY1 ** float(step))
        epsilon *= correction
    l1 = s.l1 * unit
    l2 = s.l2
    penalised = n + 1 if s.rule == rules.RELEASED else n  # only the released code shrinks the bias
    w = state[W]
    first = state[MOMENT1]
    second = state[MOMENT2]
    inputs = state[INPUT]
    for i in range(len(w)):
        shrink = l1 * np.sign(w[i]) + 2 * l2 * w[i]
        gradient = (shrink if i < penalised else 0.0) + slope * inputs[i]
        first[i] = _DECAY1 * first[i] + _GAIN1 * gradient
        second[i] = _DECAY2 * second[i] + _GAIN2 * gradient * gradient
        w[i] -= rate * first[i] / (np.sqrt(second[i]) + epsilon)
