"""The running mean u and variance v of each weight: Equations 2 and 3 of Javed et al. (2020)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from causalbook._stored import learners
from causalbook._support.checks import check_count, check_number
from causalbook._support.compiler import compiled
from causalbook._support.validation import off_device


@compiled
def track(u: np.ndarray, v: np.ndarray, i: int, weight: float, alpha: float, beta: float) -> None:
    """Equations 2 and 3 for an active feature ``i``. An inactive one keeps its u and v."""
    previous = u[i]
    u[i] = alpha * previous + (1 - alpha) * weight
    v[i] = beta * v[i] + (1 - beta) * (weight - u[i]) * (weight - previous)


@compiled
def _track_all(
    u: np.ndarray,
    v: np.ndarray,
    seen: np.ndarray,
    weights: np.ndarray,
    active: np.ndarray,
    decays: tuple,
) -> None:
    """Adam divides by 1 − decayⁿ after n steps. A decay that rises from 0 does the same."""
    for step, i in np.argwhere(active):
        seen[i] += 1
        alpha, beta = [1 - (1 - decay) / (1 - decay ** seen[i]) for decay in decays]
        track(u, v, i, weights[step, i], alpha, beta)


class VarianceTracker:
    """Follow the weights of any model: ``u`` is their running mean and ``v`` their variance.

    Both are corrected for starting at 0, so a weight that never moves has no variance.

    Parameters
    ----------
    n_features
        The number of weights, or their shape, such as a layer's (classes, features).
    alpha, beta
        The decay of the mean and of the variance, in Equations 2 and 3.

    Examples
    --------
    >>> from causalbook.variance import VarianceTracker
    >>> tracker = VarianceTracker(2, alpha=0.9, beta=0.99)
    >>> steady_and_swinging = [[1, (-1) ** (step // 20)] for step in range(2000)]
    >>> tracker.update(steady_and_swinging).v.round(2)
    array([0. , 0.7])
    """

    def __init__(
        self, n_features: int | tuple[int, ...], alpha: float = 0.999, beta: float = 0.9999
    ) -> None:
        shape = [check_count("n_features", size) for size in np.atleast_1d(n_features)]
        self.alpha = check_number("alpha", alpha, 0, 1, strict=True)
        self.beta = check_number("beta", beta, 0, 1, strict=True)
        self.u = np.zeros(shape)
        self.v = np.zeros(shape)
        self._seen = np.zeros(shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(learners.variance_tracker(state))

    def update(self, weights: Any, active: ArrayLike = True) -> Self:
        """Take one step's weights, or a stack of steps. ``active`` flags the features in use."""
        shape = self.u.shape
        is_parameter = getattr(weights, "requires_grad", False)
        steps = np.asarray(off_device(weights), float)
        active = off_device(active)
        if steps.shape[-len(shape) :] != shape or (is_parameter and steps.size != self.u.size):
            raise ValueError(f"weights have the shape {steps.shape}, and n_features is {shape}.")
        if not np.isfinite(steps).all():
            raise ValueError("weights must be finite numbers.")
        if np.shape(active)[-1:] not in ((), shape[-1:]) or not np.isin(active, (0, 1)).all():
            raise ValueError(f"active must be a flag for each of the {shape[-1]} features.")
        flags = np.broadcast_to(active, steps.shape) != 0
        decays = (self.alpha, self.beta)
        rows = [each.reshape(-1, self.u.size) for each in (steps, flags)]
        _track_all(self.u.ravel(), self.v.ravel(), self._seen.ravel(), *rows, decays)
        return self
