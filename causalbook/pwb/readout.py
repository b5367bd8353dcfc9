"""The ridge readout, worked from sums of products so that no example has to be kept.

For F features, ``products`` is Σ z zᵀ over the examples z = (features, label, 1), and has the shape
(F + 2, F + 2). Its last row holds the plain sums, and its last entry the number of examples.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from causalbook._support.compiler import compiled
from causalbook.pwb import bits

# Places in z = (features, label, 1).
FEATURES = slice(None, -2)
LABEL = -2
ONE = -1

_PROHIBITIVE = 1e4  # far above any variance of binary features, and far below where rounding tells
_ROUNDING = 1e-12  # a smaller fall in the loss is a tie, which the incumbent wins


def with_label(packed: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The bits of (features, label, 1), of shape (F + 2, words)."""
    ones = np.ones_like(labels)
    return np.vstack([packed, bits.pack(labels), bits.pack(ones)])


def total_products(rows: np.ndarray) -> np.ndarray:
    """The sums of products (F + 2, F + 2) of the bits from :func:`with_label`."""
    [products] = bits.count_pairs(rows, rows.shape[1])
    return products


def count_products(packed: np.ndarray, labels: np.ndarray, block: int | None = None) -> np.ndarray:
    """Sums of products for each ``block`` of consecutive examples: (blocks, F + 2, F + 2).

    A block is a whole number of words, of 64 examples each. By default there is one block.
    """
    rows = with_label(packed, labels)
    block_words = block // bits.WORD if block else rows.shape[1]
    return bits.count_pairs(rows, block_words)


def only(products: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Sums of products of (some of the features, label, 1)."""
    kept = [*features, LABEL, ONE]
    return products[np.ix_(kept, kept)]


def moments(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean (F + 1,) and covariance (F + 1, F + 1) of (features, label): E[z zᵀ] − E[z] E[z]ᵀ."""
    second_moments = products / products[ONE, ONE]
    mean = second_moments[ONE, :ONE]
    covariance = second_moments[:ONE, :ONE] - np.outer(mean, mean)
    return mean, covariance


def split_covariance(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The features' covariance G (F, F), theirs with the label c (F,), and the label's variance."""
    return covariance[:-1, :-1], covariance[:-1, -1], covariance[-1, -1]


@dataclass(frozen=True)
class Readout:
    """Ridge regression of the label on the features, with a free intercept.

    It is the linear predictor that PwB* fits (Javed et al., 2020, appendix C).
    """

    weights: np.ndarray
    intercept: float
    loss: float
    gram: np.ndarray  # the features' covariance

    @classmethod
    def fit(cls, products: np.ndarray, ridge: float, forbidden: np.ndarray | None = None) -> Self:
        """Minimise the mean squared error plus ``ridge`` · ‖w‖²; ``loss`` is the error alone.

        With G and c from :func:`split_covariance`, and P from :func:`_penalty`,

            w = (G + P)⁻¹ c,    intercept = ȳ − x̄ᵀw,    loss = var(y) − 2 wᵀc + wᵀG w.

        The weights have next to no component along any row of ``forbidden`` (directions, F).
        """
        mean, covariance = moments(products)
        gram, target, label_variance = split_covariance(covariance)
        weights = np.linalg.solve(gram + _penalty(len(gram), ridge, forbidden), target)
        intercept = mean[-1] - mean[:-1] @ weights
        loss = label_variance - 2 * weights @ target + weights @ gram @ weights
        return cls(weights, intercept, loss, gram)


def _penalty(width: int, ridge: float, forbidden: np.ndarray | None) -> np.ndarray:
    """P = ridge · I + M · DᵀD, of shape (width, width), for the ``forbidden`` rows D and a huge M.

    This is the quadratic penalty method for the constraint D w = 0. ``StableReadout`` solves that
    constraint exactly, but as one more penalty it leaves :func:`_swap` a plain inverse to update.
    """
    penalty = ridge * np.eye(width)
    if forbidden is None:
        return penalty
    return penalty + _PROHIBITIVE * forbidden.T @ forbidden


@compiled
def _swap(
    gram: np.ndarray,
    target: np.ndarray,
    inverse: np.ndarray,
    slots: np.ndarray,
    hurdles: np.ndarray,
) -> np.ndarray:
    """Stepwise regression by exchange: the feature that ends up in each of n places.

    For m candidates, ``gram`` G is (n + m, n + m), with the ridge included. ``target`` c (n + m,)
    is each feature's covariance with the label, and ``inverse`` A (n, n) is G⁻¹ for the features
    now in place, whose weights are w = A c. By the formula for the inverse of a partitioned matrix,

        removing feature s raises the loss by   w[s]² / A[s, s],
        adding feature x then lowers it by      (c[x] − bᵀc)² / (G[x, x] − bᵀG[:, x]),

    where b regresses x on the features that stay. Candidate k takes the place s = ``slots[k]`` if
    the fall exceeds the rise by |w[s]| · ``hurdles[k]``. Each change is a rank-one update of A.
    """
    n_places = len(inverse)
    chosen = np.arange(n_places)
    for k, slot in enumerate(slots):
        candidate = n_places + k
        current_target = target[chosen]
        column = inverse[slot].copy()
        weight = column @ current_target
        rise = weight**2 / column[slot]

        overlap = gram[candidate][chosen]
        coefficients = inverse @ overlap - column * (column @ overlap) / column[slot]  # b
        unexplained = gram[candidate, candidate] - overlap @ coefficients
        fall = (target[candidate] - coefficients @ current_target) ** 2 / unexplained

        if fall > rise + abs(weight) * hurdles[k] + _ROUNDING:
            coefficients[slot] = -1
            inverse -= np.outer(1 / column[slot] * column, column)  # s leaves
            inverse += np.outer(1 / unexplained * coefficients, coefficients)  # x enters
            chosen[slot] = candidate
    return chosen


def _swap_errors(covariance: np.ndarray, slots: np.ndarray, n_examples: float) -> np.ndarray:
    """The standard error of each candidate's gain in the loss, for each unit of its place's weight.

    A swap moves a prediction by about w · (new − old), and so its squared error by twice that
    times the residual. Taking var(y) as a bound on the residual's variance,

        error / |w| = 2 √(var(new − old) · var(y) / examples).
    """
    gram, _, label_variance = split_covariance(covariance)
    new = np.arange(len(gram) - len(slots), len(gram))
    variance_of_change = gram[new, new] + gram[slots, slots] - 2 * gram[new, slots]
    variance_of_change = np.maximum(variance_of_change, 0)  # rounding can take it below
    return 2 * np.sqrt(variance_of_change * label_variance / n_examples)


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
    standard errors. Returns the number of the feature that ends up in each place.
    """
    _, covariance = moments(products)
    gram, target, _ = split_covariance(covariance)
    penalised = gram + _penalty(len(gram), ridge, forbidden)
    n_places = len(gram) - len(slots)
    inverse = np.ascontiguousarray(np.linalg.inv(penalised[:n_places, :n_places]))
    hurdles = margin * _swap_errors(covariance, slots, products[ONE, ONE])
    return _swap(penalised, target.copy(), inverse, slots, hurdles)
