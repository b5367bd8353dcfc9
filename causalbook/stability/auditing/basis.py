"""What one relation for all time may look like. A change is what this cannot mimic.

A straight line through a curve tilts as a column drifts, though the relation has not changed.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import linalg

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing.design import SAMPLE_ROWS, Design
from causalbook.stability.auditing.glm import FREE_SD

# These were chosen by trial on the development tables: more of any costs time, and gains little.
_KNOTS_A_COLUMN = 8
_MOST_KNOTS = 150
_EVIDENCE_A_KNOT = 25
_MOST_CLOCKS = 4
_MOST_PRODUCTS = 300
_PERIODS = 64  # enough for the seasons of a dozen years to tell them apart
# The prior sd of a weight, in sds of the target. A larger one mimics more, and so finds less.
_BEND_SD = 0.3
_PRODUCT_SD = 0.05


class Curves:
    """The terms, and bends in the lines of the numbers: a linear spline for each column.

    A bend is max(0, x − knot), at evenly spaced quantiles. ``places`` gives each column's functions
    among them all, and ``prior`` the sd of each one's weight.
    """

    def __init__(self, design: Design, evidence: float, bends: bool) -> None:
        X = design.matrix[evenly_spaced(len(design.matrix), SAMPLE_ROWS)]
        width = X.shape[1]
        numbers = {n: p.tested[0] for n, p in design.parts.items() if p.tested and not p.is_flag}
        affordable = min(_MOST_KNOTS, evidence / _EVIDENCE_A_KNOT) / max(1, len(numbers))
        count = int(min(affordable, _KNOTS_A_COLUMN)) if bends else 0
        self.places: dict[Hashable, list[int]] = {n: [*p.places] for n, p in design.parts.items()}
        self._bent: list[int] = []
        self._knots: list[float] = []
        for name, term in numbers.items():
            quantiles = np.quantile(X[:, term], np.linspace(0, 1, count + 2))
            for knot in np.unique(quantiles)[1:-1]:
                self.places[name].append(width + len(self._knots))
                self._bent.append(term)
                self._knots.append(knot)
        self._centre = self._uncentred(X).mean(0)
        self.prior = np.repeat([FREE_SD, _BEND_SD], [width, len(self._knots)])

    def _uncentred(self, X: np.ndarray) -> np.ndarray:
        return np.c_[X.astype(float), np.maximum(X[:, self._bent] - self._knots, 0)]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The centred functions of some rows' terms. Shape (rows, len(prior))."""
        return self._uncentred(X) - self._centre


def _clocks(functions: np.ndarray, period: np.ndarray, most: int) -> np.ndarray:
    """The mixes of centred (n, p) ``functions`` that best tell the periods apart, of variance 1.

    They are Fisher's discriminants. One is kept if the share of its variance that lies between
    periods is more than chance gives, which is about (√p + √periods)² / n.
    """
    rows, width = functions.shape
    if not (most and width):
        return np.empty((width, 0))
    by_period = pd.DataFrame(functions).groupby(period)
    means = by_period.mean().to_numpy() * np.sqrt(by_period.size().to_numpy())[:, None]
    shares, clocks = linalg.eigh(means.T @ means, functions.T @ functions + np.eye(width))
    by_chance = (np.sqrt(width) + np.sqrt(len(means))) ** 2 / rows
    return clocks[:, shares > by_chance][:, ::-1][:, :most] * np.sqrt(rows)


class Basis:
    """The functions b of a row, and the ``prior`` sd of each one's weight.

    They are 1, the ``curves``, each term times each *clock*, the cells beyond the caps, and any
    model's ``scores``. A clock is a mix of the columns that gives the time away. An interaction can
    pass for a change only so far as it involves one.
    """

    def __init__(
        self, design: Design, curves: Curves, cell: np.ndarray, interact: bool, scores: np.ndarray
    ) -> None:
        self._matrix = design.matrix
        self._curves = curves
        self._extra = np.hstack([design.beyond, scores]) if scores.size else design.beyond
        width = design.matrix.shape[1]
        sample = evenly_spaced(len(cell), SAMPLE_ROWS)
        most = min(_MOST_CLOCKS, _MOST_PRODUCTS // max(1, width)) if interact else 0
        period = cell[sample] * _PERIODS // (cell[-1] + 1)
        self._clocks = _clocks(curves(design.matrix[sample]), period, most)
        self.prior = np.r_[
            FREE_SD,
            curves.prior,
            np.full(width * self._clocks.shape[1], _PRODUCT_SD),
            np.full(self._extra.shape[1], FREE_SD),
        ]

    def __call__(self, rows: slice) -> np.ndarray:
        """The basis of some rows. Shape (rows, len(prior))."""
        curves = self._curves(self._matrix[rows])
        terms = curves[:, : self._matrix.shape[1]]
        products = terms[:, :, None] * (curves @ self._clocks)[:, None]
        products = products.reshape(len(curves), terms.shape[1] * self._clocks.shape[1])
        return np.hstack([np.ones((len(curves), 1)), curves, products, self._extra[rows]])
