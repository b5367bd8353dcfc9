"""A small generalised linear model, for the audit's trials on a sample of the rows."""

import numpy as np

from causalbook.stability.regression import LINEAR, Family

FREE_SD = 2.0  # the prior sd of a weight that should be free: twice the target's own sd
_MOST_STEPS = 30  # of Newton's method, which settles in under ten unless the classes separate
_SETTLED = 0.5  # a fall in the total loss that is too small to matter: it is a χ² of 1


def fit(
    X: np.ndarray,
    y: np.ndarray,
    family: Family,
    prior: np.ndarray | float = FREE_SD,
    offset: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The weights w that minimise loss(offset + X w) + Σ (w / prior)² / 2, for X of shape (n, p).

    It is Newton's method, whose step is halved until the loss falls. scikit-learn's models take no
    offset.
    """
    precision = np.broadcast_to(prior, X.shape[1]) ** -2.0

    def objective(weights: np.ndarray) -> float:
        return family.loss(offset + X @ weights, y) + precision @ weights**2 / 2

    weights = np.zeros(X.shape[1])
    loss = objective(weights)
    for _ in range(_MOST_STEPS):
        mean = family.mean(offset + X @ weights)
        scaled = X * np.sqrt(family.variance(mean))[:, None]
        hessian = scaled.T @ scaled + np.diag(precision)
        step = np.linalg.solve(hessian, (y - mean) @ X - precision * weights)
        if family is LINEAR:
            return step
        while objective(weights + step) > loss and np.any(weights + step != weights):
            step /= 2
        weights = weights + step
        earlier = loss
        loss = objective(weights)
        if earlier - loss < _SETTLED:
            break
    return weights
