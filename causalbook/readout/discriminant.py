"""Linear discriminant analysis from running sums, with some directions forbidden."""

from typing import NamedTuple, Self

import numpy as np

from causalbook.readout.restless import NEARLY_ZERO

_RIDGES = np.logspace(-8, 2, 41)[::-1]  # largest first, so that a tie goes to the safer
_MOST_FREEDOM = 0.95  # of the rows: nearer 1, GCV is 0 / 0 and would favour interpolating
_LEAST_ERROR = 1e-9  # an error below this is rounding
_OVER_ROUNDING = 10  # how many times a ridge must exceed the rounding of the eigenvalues
_LEAST_VARIANCE = 1e-4  # of a feature's mean square, which single precision can still resolve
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

    @classmethod
    def empty(cls, classes: int, width: int) -> Self:
        """The sums of no rows."""
        return cls(np.zeros(classes), np.zeros((classes, width)), np.zeros((width, width)), 0)

    def plus(
        self, X: np.ndarray, y: np.ndarray, given: np.ndarray, by: np.ndarray | int = 1
    ) -> Self:
        """With rows of weight ``given`` × ``by``. A given weight above 1 is that many rows."""
        if not _can_square_in_single_precision(X):
            X = X.astype(float)
        weights = given * by
        members = np.where(np.arange(len(self.mass))[:, None] == y, weights, 0.0)
        scaled = X
        if np.any(weights != 1):
            scaled = X * np.sqrt(weights).astype(X.dtype)[:, None]
        return type(self)(
            self.mass + members.sum(1),
            self.first + members.astype(X.dtype) @ X,
            self.second + scaled.T @ scaled,
            self.squared_weights + weights @ (by * given.clip(max=1)),
        )

    def scaled(self, by: float) -> Self:
        """As if every weight were multiplied ``by`` a number."""
        mass, first, second, squares = self
        return type(self)(by * mass, by * first, by * second, by**2 * squares)

    def shifted(self, shifts: np.ndarray) -> Self:
        """As if each class's rows were moved by its row of ``shifts``, (classes, features)."""
        first = self.first + self.mass[:, None] * shifts
        second = self.second + self.first.T @ shifts + shifts.T @ first
        return type(self)(self.mass, first, second, self.squared_weights)

    def moments(self) -> Moments:
        """The means μ = Σwx / Σw, and the covariance (Σwxxᵀ − Σ_classes Σwx μᵀ) / Σw."""
        mass = self.mass.sum()
        means = self.first / self.mass.clip(NEARLY_ZERO)[:, None]
        within = (self.second - self.first.T @ means) / mass
        # A feature that the label fixes has no variance left, which rounding may put below zero.
        least = _LEAST_VARIANCE * self.second.diagonal() / mass
        np.fill_diagonal(within, np.maximum(within.diagonal(), least))
        return Moments(self.mass / mass, means, within, mass**2 / self.squared_weights)


def _can_square_in_single_precision(X: np.ndarray) -> bool:
    sizes = np.maximum(X.max(0, initial=0), -X.min(0, initial=0))
    return bool(np.all(np.abs(np.log(sizes[sizes > 0])) <= np.log(_SINGLE)))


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
        error = loss - np.sum(2 * w * c - s * w**2)
        freedom = 1 + np.sum(s / (s + ridge))
        if freedom > _MOST_FREEDOM * rows:
            return np.inf
        return max(error, _LEAST_ERROR) / (1 - freedom / rows) ** 2

    # A negative eigenvalue shows the size of the rounding, which a ridge must clearly exceed.
    least = -_OVER_ROUNDING * s.min()
    return min((ridge for ridge in _RIDGES if ridge > least), key=gcv)


class Discriminant(NamedTuple):
    """A row of weights and an intercept for each class, and the features' mean and sd."""

    coef: np.ndarray
    intercept: np.ndarray
    centre: np.ndarray
    sd: np.ndarray


def discriminant(moments: Moments, forbidden: np.ndarray) -> Discriminant:
    """Linear discriminant analysis whose weights w obey D w = 0 for the ``forbidden`` rows D.

    With A = cov(x | y) + ridge and a class's mean μ, w = A⁻¹μ − A⁻¹Dᵀ (D A⁻¹Dᵀ)⁻¹ D A⁻¹μ. It is
    solved on standardised features, so that the ridge does not depend on their units.
    """
    shares, means, within, rows = moments
    centre = shares @ means
    means = np.where(shares[:, None] > 0, means - centre, 0)
    total = within + means.T * shares @ means
    sd = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), 1))
    scale = np.outer(sd, sd)

    with_label = shares[:, None] * means / sd
    ridge = _best_ridge(total / scale, with_label, 1 - shares @ shares, rows)
    A = within / scale + ridge * np.eye(len(sd))
    D = forbidden / sd
    solved = np.linalg.solve(A, np.vstack([means / sd, D]).T)
    free = solved[:, : len(means)]  # A⁻¹μ
    along = solved[:, len(means) :]  # A⁻¹Dᵀ
    coef = (free - along @ np.linalg.solve(D @ along, D @ free)).T / sd

    log_shares = np.log(shares.clip(NEARLY_ZERO))
    intercept = log_shares - np.sum(coef * (centre + means / 2), axis=1)
    return Discriminant(coef, intercept, centre, sd)
