"""What the rows say, cell by cell, about one quantity that should hold still.

The quantity may be a weight, the level, the loss, or a column's share of blanks. A *cell* is a
short stretch of whole dates. Everything that the scan does, it does with this summary.
"""

from typing import NamedTuple, Self

import numpy as np

# Added to a variance, as a share of all the information, so that nothing is divided by zero.
ROUNDING = 1e-9


class CellEvidence(NamedTuple):
    """The scores of K cells. If the quantity never changes, S is about normal with mean 0.

    A *score* is the slope of the log-likelihood. Here, S[k] is its slope in a change that is
    confined to cell k, so S[k] / I[k] estimates how far that cell stands from the rest.
    """

    score: np.ndarray  # S, (K,)
    covariance: np.ndarray  # C, (K, K): that of S, if the rows are independent
    information: np.ndarray  # I, (K,): the variance of S if nothing had been fitted
    squares: np.ndarray  # O, (K,): the sum of the rows' squared scores, which should be near I
    rows: int

    @property
    def floor(self) -> float:
        """A variance that is too small to tell from rounding."""
        return ROUNDING * (1 + self.information.sum())

    def given(self, shapes: np.ndarray) -> Self:
        """What is left once the quantity may move by any mix of the (m, K) ``shapes`` F.

        This conditions a normal vector on F S. With B = C Fᵀ (F C Fᵀ)⁻¹,

            S ← S − B F S,    C ← C − B F C.
        """
        shared = shapes @ self.covariance
        variance = shared @ shapes.T + self.floor * np.eye(len(shapes))
        B = np.linalg.solve(variance, shared).T
        return self._replace(
            score=self.score - B @ (shapes @ self.score), covariance=self.covariance - B @ shared
        )

    def allowing(self, shift: np.ndarray) -> Self:
        """The evidence if the quantity may move by about ``shift`` (K,), with no fault of its own.

        That is a random effect, of mean 0 and sd 1 times the shift: C ← C + (C shift)(C shift)ᵀ.
        """
        moved = self.covariance @ shift
        return self._replace(covariance=self.covariance + np.outer(moved, moved))

    def centred(self, shapes: np.ndarray) -> np.ndarray:
        """The ``shapes``, less their means, in which a cell counts by its information."""
        means = shapes @ self.information / (self.information.sum() + self.floor)
        return shapes - means[..., None]


def of_series(values: np.ndarray, edges: np.ndarray) -> tuple[CellEvidence, float]:
    """The evidence on the mean of a series with a value for each row, and its unit σ.

    σ² is half the mean squared step from one row to the next (von Neumann's estimate), which a
    change in the mean hardly raises. With z = (value − mean) / σ, a cell has S = Σ z and
    I = its number of rows. Rows that hold NaN are passed over.
    """
    present = np.flatnonzero(~np.isnan(values))
    cell = edges.searchsorted(present, "right") - 1
    cells = len(edges) - 1
    values = values[present].astype(float)
    half_squares = np.diff(values, prepend=values[0]) ** 2 / 2
    unit = float(np.sqrt(half_squares.mean())) or 1.0
    score = np.bincount(cell, (values - values.mean()) / unit, cells)
    information = np.bincount(cell, minlength=cells).astype(float)
    squares = np.bincount(cell, half_squares / unit**2, cells)
    evidence = CellEvidence(score, np.diag(information), information, squares, len(values))
    return evidence.given(np.ones((1, cells))), unit
