"""Linear discriminant analysis from running sums, with some directions forbidden."""

from typing import NamedTuple, Self

import numpy as np

_RIDGES = np.logspace(-8, 2, 41)[::-1]  # largest first, so that a tie goes to the safer
_MOST_FREEDOM = 0.95  # of the rows: nearer 1, GCV is 0 / 0 and would favour interpolating
_ROUNDING = 1e-9
_SINGLE = 1e12  # single precision can square what lies within this factor of 1


class Moments(NamedTuple):
    """Weighted rows' class shares, class means and covariance within classes.

    ``rows`` is the number of unweighted rows that would be as informative.
    """

    shares: np.ndarray
    means: np.ndarray
    within: np.ndarray
    rows: float


class ClassSums(NamedTuple):
    """Σw and Σwx for each class, Σwxxᵀ and Σw², over rows x of weight w."""

    mass: np.ndarray
    first: np.ndarray
    second: np.ndarray
    squared_weights: float

    def plus(
        self, X: np.ndarray, y: np.ndarray, given: np.ndarray, by: np.ndarray | int = 1
    ) -> Self:
        """With rows of weight ``given`` × ``by``. A given weight above 1 is that many rows."""
        sizes, weights = np.maximum(X.max(0, initial=0), -X.min(0, initial=0)), given * by
        if np.any(np.abs(np.log(sizes[sizes > 0])) > np.log(_SINGLE)):
            X = X.astype(float)
        members = (np.arange(len(self.mass))[:, None] == y) * weights
        scaled = X if np.all(weights == 1) else X * np.sqrt(weights).astype(X.dtype)[:, None]
        squares = weights @ (by * given.clip(max=1))
        new = members.sum(1), members.astype(X.dtype) @ X, scaled.T @ scaled, squares
        return type(self)(*(old + more for old, more in zip(self, new, strict=True)))

    def scaled(self, by: float) -> Self:
        mass, first, second, squares = self
        return type(self)(by * mass, by * first, by * second, by**2 * squares)

    def moments(self) -> Moments:
        mass, means = self.mass.sum(), self.first / self.mass.clip(1e-300)[:, None]
        within = (self.second - self.first.T @ means) / mass
        # A feature that the label fixes has no variance left, which rounding may put below zero.
        least = 1e-4 * self.second.diagonal() / mass
        np.fill_diagonal(within, np.maximum(within.diagonal(), least))
        return Moments(self.mass / mass, means, within, mass**2 / self.squared_weights)


def _best_ridge(correlation: np.ndarray, with_label: np.ndarray, loss: float, rows: float) -> float:
    """The ridge λ of least generalised cross-validation error, in regressing label on features.

    Along an eigenvector of ``correlation``, with eigenvalue s and covariance c with the label, the
    ridge's weight is w = c / (s + λ). Starting from the ``loss`` of no weights at all,

        error = loss − Σ (2 w c − s w²),    freedom = 1 + Σ s / (s + λ),
        GCV = error / (1 − freedom / rows)².
    """
    s, axes = np.linalg.eigh(correlation)
    c = with_label @ axes

    def gcv(ridge: float) -> float:
        w = c / (s + ridge)
        error, freedom = loss - np.sum(2 * w * c - s * w**2), 1 + np.sum(s / (s + ridge))
        if freedom > _MOST_FREEDOM * rows:
            return np.inf
        return max(error, _ROUNDING) / (1 - freedom / rows) ** 2

    # A negative eigenvalue shows the size of the rounding, which a ridge must clearly exceed.
    return min((ridge for ridge in _RIDGES if ridge > -10 * s.min()), key=gcv)


class Discriminant(NamedTuple):
    """A row of weights and an intercept for each class, and the features' mean and sd."""

    coef: np.ndarray
    intercept: np.ndarray
    centre: np.ndarray
    sd: np.ndarray


def discriminant(moments: Moments, forbidden: np.ndarray) -> Discriminant:
    """Linear discriminant analysis whose weights w obey D w = 0 for the ``forbidden`` rows D.

    With A = cov(x | y) + ridge and a class's mean μ, w = A⁻¹μ − A⁻¹Dᵀ (D A⁻¹Dᵀ)⁻¹ D A⁻¹μ.
    """
    shares, means, within, rows = moments
    centre = shares @ means
    means = np.where(shares[:, None] > 0, means - centre, 0)
    total = within + means.T * shares @ means
    sd = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), 1))
    scale, D = np.outer(sd, sd), forbidden / sd
    ridge = _best_ridge(total / scale, shares[:, None] * means / sd, 1 - shares @ shares, rows)
    solved = np.linalg.solve(within / scale + ridge * np.eye(len(sd)), np.r_[means / sd, D].T)
    free, along = solved[:, : len(means)], solved[:, len(means) :]
    coef = (free - along @ np.linalg.solve(D @ along, D @ free)).T / sd
    intercept = np.log(shares.clip(1e-300)) - np.sum(coef * (centre + means / 2), axis=1)
    return Discriminant(coef, intercept, centre, sd)
