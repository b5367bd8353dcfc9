"""Learning gates by the gradient of v, taken back through the learner's last K steps alone.

Section 4 of Javed et al. (2020) rejects this for random search, and does not run it.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from causalbook._support.compiler import compiled, inlined

# Set by trial on a tuning seed.
RATE = 0.002  # the learner's step size
RIDGE = 0.03  # its weight decay
ALPHA = 0.9999  # the decay of u, the running mean of its weights (Equation 2)
V_WEIGHT = 300.0  # λ, the weight of v beside the squared error
# Picked by hand.
_GATE_RATE = 0.3  # RMSprop's step size
_GATE_MEMORY = 10  # periods over which it averages the squared gradient

_N_FEATURES = 12  # of the one-hot stream: ten digits and two colours
_LABEL_MIDPOINT = 0.5  # the learner has no bias, so its targets are centred


@inlined
def _forward(
    X: np.ndarray,
    y: np.ndarray,
    start: int,
    a: np.ndarray,
    w: np.ndarray,
    u: np.ndarray,
    errors: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Learn from the K rows at ``start``, and record ``errors`` (K,) and ``gaps`` (K, features).

    At each step, feature by feature,

        error = wᵀx − y,    gap = x (w − u),
        u ← u + (1 − α) gap   (Equation 2),    w ← w − rate · (a x error + ridge · w).
    """
    for t in range(len(errors)):
        x = X[start + t]
        errors[t] = -y[start + t]
        for i in range(len(a)):
            errors[t] += x[i] * w[i]
        for i in range(len(a)):
            gaps[t, i] = x[i] * (w[i] - u[i])
            u[i] += (1 - ALPHA) * gaps[t, i]
            w[i] -= RATE * (a[i] * x[i] * errors[t] + RIDGE * w[i])


@inlined
def _backward(
    X: np.ndarray,
    start: int,
    a: np.ndarray,
    errors: np.ndarray,
    gaps: np.ndarray,
    by_w: np.ndarray,
    by_u: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add those K steps' part to ``gradient``, by the chain rule from the last step to the first.

    ``by_q`` is the derivative in q of the objective's terms from step t on. ``by_w`` and ``by_u``
    (features,) are working space.
    """
    by_w[:] = 0
    by_u[:] = 0
    for t in range(len(errors) - 1, -1, -1):
        x = X[start + t]
        by_error = errors[t]  # from error² / 2
        for i in range(len(a)):  # through the step of w
            by_error -= RATE * a[i] * x[i] * by_w[i]
            gradient[i] -= RATE * x[i] * errors[t] * by_w[i]
        for i in range(len(a)):
            by_gap = 2 * V_WEIGHT * gaps[t, i] + (1 - ALPHA) * by_u[i]  # from λ gap², and through u
            by_difference = x[i] * by_gap  # in w − u
            by_w[i] = (1 - RATE * RIDGE) * by_w[i] + by_error * x[i] + by_difference
            by_u[i] -= by_difference


@compiled
def gate_gradient(
    X: np.ndarray, y: np.ndarray, a: np.ndarray, w: np.ndarray, u: np.ndarray, K: int, restart: bool
) -> np.ndarray:
    """The gradient in the gates ``a`` of Σ error² / 2 + λ Σ (w − u)², over the active features.

    This is truncated backpropagation through time. X is (steps, features), for a multiple of K
    steps. The weights ``w`` and their running mean ``u`` are updated in place. Every K steps they
    count as constants, and with ``restart`` u is set to w.
    """
    gradient = np.zeros(len(a))
    errors = np.empty(K)
    gaps = np.empty((K, len(a)))
    by_w = np.empty(len(a))
    by_u = np.empty(len(a))
    for start in range(0, len(y), K):
        if restart:
            u[:] = w
        _forward(X, y, start, a, w, u, errors, gaps)
        _backward(X, start, a, errors, gaps, by_w, by_u, gradient)
    return gradient


def learn_gates(
    periods: Iterable[tuple[np.ndarray, np.ndarray]], K: int, restart: bool
) -> np.ndarray:
    """The learner's weights, with a step of the gates after each period of the one-hot stream.

    The gates are sigmoid(logits). Their step is RMSprop's, which ignores the gradient's scale:

        logits ← logits − rate · gradient / √(running mean of gradient²).
    """
    logits = np.zeros(_N_FEATURES)
    w = np.zeros(_N_FEATURES)
    u = np.zeros(_N_FEATURES)
    mean_square = np.zeros(_N_FEATURES)
    for period, (features, labels) in enumerate(periods):
        X = features.astype(float)
        y = labels - _LABEL_MIDPOINT
        gradient = gate_gradient(X, y, expit(logits), w, u, K, restart)
        if period == 0:
            continue  # at first every weight moves, as it leaves 0
        mean_square += (gradient**2 - mean_square) / min(period, _GATE_MEMORY)
        logits -= _GATE_RATE * gradient / np.sqrt(mean_square)
    return w
