"""The ridge readout, worked from sums of products so that no example has to be kept."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from causalbook._support.compiler import compiled
from causalbook.pwb import bits

_PROHIBITIVE = 1e4  # far above any variance of binary features, and far below where rounding tells


def with_label(packed: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The bits of (features, label, 1)."""
    return np.vstack([packed, bits.pack(labels), bits.pack(np.ones_like(labels))])


def count_products(packed: np.ndarray, labels: np.ndarray, block: int | None = None) -> np.ndarray:
    """Sums of products of (features, label, 1), for each ``block`` of consecutive examples."""
    rows = with_label(packed, labels)
    return bits.count_pairs(rows, block // bits.WORD if block else rows.shape[1])


def only(products: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Sums of products of (some of the features, label, 1)."""
    label, one = len(products) - 2, len(products) - 1
    kept = [*features, label, one]
    return products[np.ix_(kept, kept)]


@dataclass(frozen=True)
class Readout:
    """Ridge regression of the label on the features, with a free intercept."""

    weights: np.ndarray
    intercept: float
    loss: float
    gram: np.ndarray  # the features' covariance

    @classmethod
    def fit(cls, products: np.ndarray, ridge: float, forbidden: np.ndarray | None = None) -> Self:
        """Minimise the mean squared error plus ``ridge`` · ‖w‖²; ``loss`` is the error alone.

        The weights have no component along any row of ``forbidden``.
        """
        mean, covariance = moments(products)
        gram, target = covariance[:-1, :-1], covariance[:-1, -1]
        weights = np.linalg.solve(gram + _penalty(len(gram), ridge, forbidden), target)
        loss = covariance[-1, -1] - 2 * weights @ target + weights @ gram @ weights
        return cls(weights, mean[-1] - mean[:-1] @ weights, loss, gram)


def _penalty(width: int, ridge: float, forbidden: np.ndarray | None) -> np.ndarray:
    """A price so high that it forbids lets the swaps treat a constraint as one more penalty."""
    penalty = ridge * np.eye(width)
    return penalty if forbidden is None else penalty + _PROHIBITIVE * forbidden.T @ forbidden


def moments(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean (F + 1,) and covariance (F + 1, F + 1) of (features, label), for F features."""
    one = len(products) - 1  # the place of the constant, whose products are plain sums
    second_moments = products / products[one, one]
    mean = second_moments[one, :one]
    return mean, second_moments[:one, :one] - np.outer(mean, mean)


@compiled
def _swap(
    gram: np.ndarray,
    target: np.ndarray,
    inverse: np.ndarray,
    slots: np.ndarray,
    hurdles: np.ndarray,
) -> np.ndarray:
    """For n places and m candidates: ``gram`` G is (n + m, n + m), with the ridge included.

    ``target`` c (n + m,) is each feature's covariance with the label, and ``inverse`` A (n, n) is
    G⁻¹ for the features now in place, whose weights are w = A c. By the formula for the inverse of
    a partitioned matrix,

        removing feature s raises the loss by   w[s]² / A[s, s],
        adding feature x then lowers it by      (c[x] − bᵀc)² / (G[x, x] − bᵀG[:, x]),

    where b regresses x on the features that stay. Each change is a rank-one update of A.
    """
    chosen = np.arange(len(inverse))
    for k, slot in enumerate(slots):
        candidate, current_target = len(chosen) + k, target[chosen]
        column = inverse[slot].copy()
        weight = column @ current_target
        rise = weight**2 / column[slot]

        overlap = gram[candidate][chosen]
        coefficients = inverse @ overlap - column * (column @ overlap) / column[slot]
        unexplained = gram[candidate, candidate] - overlap @ coefficients
        fall = (target[candidate] - coefficients @ current_target) ** 2 / unexplained

        if fall > rise + abs(weight) * hurdles[k] + 1e-12:
            coefficients[slot] = -1
            inverse -= np.outer(1 / column[slot] * column, column)
            inverse += np.outer(1 / unexplained * coefficients, coefficients)
            chosen[slot] = candidate
    return chosen


def best_swaps(
    products: np.ndarray,
    slots: np.ndarray,
    ridge: float,
    margin: float = 0,
    forbidden: np.ndarray | None = None,
) -> np.ndarray:
    """Offer each candidate feature, in turn, the place in ``slots``; keep it if the loss falls.

    ``products`` covers the current features and then the candidates. The loss is the ridge
    objective of a readout that avoids the ``forbidden`` directions, and must fall by ``margin``
    standard errors.
    Returns the number of the feature that ends up in each place.
    """
    _, covariance = moments(products)
    gram = covariance[:-1, :-1] + _penalty(len(covariance) - 1, ridge, forbidden)
    n = len(gram) - len(slots)
    inverse = np.ascontiguousarray(np.linalg.inv(gram[:n, :n]))
    # A swap moves each prediction by about weight · (new − old), which sets the error of its gain.
    new = np.arange(n, len(gram))
    change = covariance[new, new] + covariance[slots, slots] - 2 * covariance[new, slots]
    errors = 2 * np.sqrt(np.maximum(change, 0) * covariance[-1, -1] / products[-1, -1])
    return _swap(gram, covariance[-1, :-1].copy(), inverse, slots, margin * errors)
