"""The regression, and the sums by cell from which any change in it can be judged.

A *segment* is a few cells that share an intercept, so that a moving level does no harm. A row has a
basis b, and *moving terms* x, whose weights may change: first 1, and then the terms less their
segment's means. Its score is bᵀθ + xᵀw, where w belongs to its cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg

from causalbook._support.progress import progress
from causalbook.stability.auditing.basis import Basis
from causalbook.stability.auditing.evidence import CellEvidence
from causalbook.stability.auditing.glm import FREE_SD
from causalbook.stability.auditing.noise import is_serial
from causalbook.stability.auditing.timeline import Timeline, cut
from causalbook.stability.regression import LINEAR, LOGISTIC, Family

LEVEL = 0  # its place among the moving terms
_EVIDENCE_A_SEGMENT = 50  # rows of the rarer class; shorter segments would use up too many
_FEWEST_SEGMENTS = 4
_AMPLE_EVIDENCE = 25_000  # for Newton's first steps; the last one uses every row
_MOST_STEPS = 20
_SETTLED = (
    0.01  # of the loss. After so small a step, the sums give the rest of the way exactly enough
)
_CHUNK = 1024  # rows at a time, so that the basis is never held whole
_LEAST_NOISE = 1e-6  # of the target's variance, for a relation that is exact


def segment_of_cell(timeline: Timeline, evidence: float) -> np.ndarray:
    """The number of each cell's segment. Shape (K,)."""
    starts = cut(timeline.edges, max(_FEWEST_SEGMENTS, int(evidence / _EVIDENCE_A_SEGMENT)))
    return starts.searchsorted(timeline.edges[:-1], "right") - 1


@dataclass(eq=False)
class Change:
    """M further regressors. In cell k, the m-th is ``loadings[m, k] @ x[terms]``."""

    terms: list[int]
    loadings: np.ndarray


class Sums(NamedTuple):
    """For curvatures h, residuals r and working targets z = score + r / h, over the noise:

    ``own``, ``cross``, ``target`` and ``squares`` are each cell's Σ h x xᵀ, Σ h x bᵀ, Σ h x z and
    Σ (x r)². ``gram`` is Σ h b bᵀ plus the prior's precision, and ``projected`` is Σ h b z.
    """

    own: np.ndarray
    cross: np.ndarray
    target: np.ndarray
    squares: np.ndarray
    gram: np.ndarray
    projected: np.ndarray


class Products:
    """The ``sums``, extended to the regressors of any change. Each product is worked out once."""

    def __init__(self, sums: Sums) -> None:
        self.sums = sums
        self._known: dict[tuple, np.ndarray] = {}

    @staticmethod
    def _times(change: Change, by_cell: np.ndarray) -> np.ndarray:
        """Σ over cells k and terms t of loadings[m, k, t] × by_cell[k, t, p]. Shape (M, p)."""
        return np.tensordot(change.loadings, by_cell[:, change.terms], 2)

    def with_terms(self, change: Change) -> np.ndarray:
        """Each cell's Σ h x times the change's regressors. Shape (K, moving terms, M)."""
        key = "terms", change
        if key not in self._known:
            by_cell = np.ascontiguousarray(change.loadings.transpose(1, 2, 0))
            self._known[key] = self.sums.own[:, change.terms].transpose(0, 2, 1) @ by_cell
        return self._known[key]

    def with_basis(self, change: Change) -> np.ndarray:
        """Σ h times the change's regressors times the basis. Shape (M, basis)."""
        key = "basis", change
        if key not in self._known:
            self._known[key] = self._times(change, self.sums.cross)
        return self._known[key]

    def between(self, one: Change, other: Change) -> np.ndarray:
        """Σ h times the regressors of one change times those of another. Shape (M, M′)."""
        key = one, other
        if key not in self._known:
            self._known[key] = self._times(one, self.with_terms(other))
        return self._known[key]


class Fit:
    """The weighted least-squares fit of the basis and some ``changes``, from the sums alone."""

    def __init__(self, products: Products, changes: Sequence[Change], rows: int) -> None:
        sums = self._sums = products.sums
        self._products = products
        self._changes = changes
        self._rows = rows
        ends = np.cumsum([len(sums.gram), *(len(change.loadings) for change in changes)])
        gram = np.zeros((ends[-1], ends[-1]))  # Cholesky's method reads only its lower triangle
        gram[: ends[0], : ends[0]] = sums.gram
        projected = [sums.projected]
        for count, change in enumerate(changes):
            own = slice(ends[count], ends[count + 1])
            edge = [products.with_basis(change)]
            edge += [products.between(change, earlier) for earlier in changes[: count + 1]]
            gram[own, : own.stop] = np.hstack(edge)
            gram[own, own] += np.eye(len(change.loadings)) / FREE_SD**2
            projected.append(np.tensordot(change.loadings, sums.target[:, change.terms], 2))
        self._root = np.linalg.cholesky(gram)
        self.solution = linalg.cho_solve((self._root, True), np.concatenate(projected))

    def freedom(self, precision: np.ndarray) -> float:
        """The effective number of weights, given the prior's ``precision`` for the basis."""
        inverse_root = linalg.solve_triangular(self._root, np.eye(len(self._root)), lower=True)
        variances = np.sum(inverse_root**2, axis=0)
        return len(variances) - variances[: len(precision)] @ precision

    def evidence(self, term: int) -> CellEvidence:
        """The cells' scores for one moving term's weight, once all this is fitted.

        With a cell's Σ h x bᵀ as a row of G, and A the Hessian of the fit,

            S = Σ h x z − G θ,    C = diag(I) − G A⁻¹ Gᵀ,    I = Σ h x².

        The second part of C is what the fixed relation could mimic.
        """
        by_change = [self._products.with_terms(change)[:, term] for change in self._changes]
        G = np.hstack([self._sums.cross[:, term], *by_change])
        mimicked = linalg.solve_triangular(self._root, G.T, lower=True, check_finite=False)
        information = self._sums.own[:, term, term]
        score = self._sums.target[:, term] - G @ self.solution
        covariance = np.diag(information) - mimicked.T @ mimicked
        evidence = CellEvidence(
            score, covariance, information, self._sums.squares[:, term], self._rows
        )
        return evidence.given(np.ones((1, len(score))))


class Regression:
    """A target, its basis and its moving terms. ``fit`` leaves ``sums``, ``loss`` and ``noise``.

    ``terms`` is (rows, terms), with NaN where a term has no value. The rows' ``residual`` and
    ``curvature`` are divided by the noise's variance, as the sums are.
    """

    def __init__(
        self, basis: Basis, terms: np.ndarray, y: np.ndarray, family: Family, timeline: Timeline
    ) -> None:
        self.y = y
        self.family = family
        self.timeline = timeline
        self.width = 1 + terms.shape[1]  # of the moving terms
        self._mean = y.mean()
        self._basis = basis
        self._terms = terms
        self._segment = segment_of_cell(timeline, family.evidence(y))
        members = np.eye(self._segment[-1] + 1)[:, self._segment]
        self.segments = Change([LEVEL], members[:, :, None])

        by_cell = [terms[start:stop] for start, stop in pairwise(timeline.edges)]
        totals = members @ np.array([np.nansum(rows, axis=0, dtype=float) for rows in by_cell])
        counts = members @ np.array([np.sum(~np.isnan(rows), axis=0) for rows in by_cell])
        overall = totals.sum(0) / counts.sum(0).clip(1)
        self._means = np.where(counts > 0, totals / counts.clip(1), overall)[self._segment]
        self._offsets = np.c_[np.zeros(timeline.cells), self._means - overall]

        self._precision = (basis.prior * family.spread(y)) ** -2.0
        self._theta: np.ndarray | None = None
        self._weights = np.zeros_like(self._offsets)
        self._freedom = 0.0

    def moving(self, term: int) -> np.ndarray:
        """One of the moving terms, in every row."""
        if term == LEVEL:
            return np.ones(len(self.y))
        return np.nan_to_num(self._terms[:, term - 1] - self._means[self.timeline.cell, term - 1])

    def spreads(self, term: int) -> tuple[float, float]:
        """A moving term's sd within a segment, and over the whole table."""
        rows = self.sums.own[:, LEVEL, LEVEL]
        has_value = ~np.isnan(self._terms[:, term - 1])
        share = (self.curvature @ has_value + _LEAST_NOISE) / rows.sum()
        within = self.sums.own[:, term, term].sum() / rows.sum() / share
        between = rows @ self._offsets[:, term] ** 2 / rows.sum()
        return np.sqrt(within), np.sqrt(within + between)

    def change(self, shapes: np.ndarray, terms: list[int]) -> Change:
        """Let the weight of each of the moving ``terms`` move by each of the (m, K) ``shapes``.

        A term moves about its overall mean, so the level is the target's with every column average.
        """
        involved = sorted({LEVEL, *terms})
        loadings = np.zeros((len(shapes), len(terms), self.timeline.cells, len(involved)))
        for place, term in enumerate(terms):
            loadings[:, place, :, involved.index(term)] += shapes
            loadings[:, place, :, LEVEL] += shapes * self._offsets[:, term]
        return Change(involved, loadings.reshape(-1, self.timeline.cells, len(involved)))

    def regressed(self, term: int, others: list[int], cells: slice | np.ndarray) -> np.ndarray:
        """The weights of the ``others`` in a regression of a moving ``term``, in some ``cells``."""
        gram = self.sums.own[cells].sum(0)
        ridge = FREE_SD**2 * self.curvature.mean() * np.eye(len(others))  # worth four rows
        return np.linalg.solve(gram[np.ix_(others, others)] + ridge, gram[others, term])

    def given(self, changes: Sequence[Change]) -> Fit:
        """The fit with these changes free, from the present sums."""
        return Fit(self._products, changes, len(self.y))

    def _scored(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some rows' moving terms x, basis b and score, at the present weights."""
        cell = self.timeline.cell[rows]
        b = self._basis(rows)
        x = np.hstack([b[:, :1], self._terms[rows] - self._means[cell]])
        x[np.isnan(x)] = 0
        if self._theta is None:  # the usual start: half way from each target to their mean
            return x, b, self.family.link((self.y[rows] + self._mean) / 2)
        return x, b, b @ self._theta + np.einsum("ij,ij->i", x, self._weights[cell])

    def _gather(self, stride: int) -> None:
        """One pass over every ``stride``-th row, at the present weights."""
        cells, width = self._weights.shape
        size = len(self._precision)
        own = np.zeros((cells, width, width))
        cross = np.zeros((cells, width, size + 1))  # the last of b is the working target
        squares = np.zeros((cells, width))
        gram = np.zeros((size + 1, size + 1))
        residual = np.zeros(len(self.y))
        curvature = np.zeros(len(self.y))
        loss = 0.0
        starts = range(0, len(self.y), _CHUNK * stride)
        for start in progress(starts, "Fitting", self._terms.size // stride):
            rows = slice(start, start + _CHUNK * stride, stride)
            x, b, score = self._scored(rows)
            mean = self.family.mean(score)
            r = residual[rows] = self.y[rows] - mean
            h = curvature[rows] = self.family.variance(mean) + _LEAST_NOISE
            loss += self.family.loss(score, self.y[rows])

            scores = x * r[:, None]
            x *= np.sqrt(h)[:, None]
            b = np.hstack([b, (score + r / h)[:, None]])
            b *= np.sqrt(h)[:, None]
            gram += b.T @ b
            present, firsts = np.unique(self.timeline.cell[rows], return_index=True)
            squares[present] += np.add.reduceat(scores**2, firsts)
            for cell, (first, last) in zip(present, pairwise([*firsts, len(x)]), strict=True):
                own[cell] += x[first:last].T @ x[first:last]
                cross[cell] += x[first:last].T @ b[first:last]

        # A fit's own residuals are too small, by the share of the rows that it has used up.
        used = np.count_nonzero(curvature)
        inflation = used / max(used - self._freedom, 1)
        noise = max(float(inflation * (residual @ residual) / curvature.sum()), _LEAST_NOISE)
        self.noise = 1.0 if self.family is LOGISTIC else noise
        self.loss = loss / self.noise
        self.residual = residual * np.sqrt(inflation) / self.noise
        self.curvature = curvature / self.noise
        self.is_serial = is_serial(residual)
        own /= self.noise
        cross /= self.noise
        gram /= self.noise
        self.sums = Sums(
            own,
            cross[..., :-1],
            cross[..., -1],
            squares * inflation / self.noise**2,
            gram[:-1, :-1] + np.diag(self._precision),
            gram[-1, :-1],
        )
        self._products = Products(self.sums)

    def _step(self, changes: Sequence[Change]) -> None:
        """Move to the weights that the present sums give."""
        fit = self.given(changes)
        self._freedom = fit.freedom(self._precision)
        ends = np.cumsum([len(self._precision), *(len(each.loadings) for each in changes)])
        self._theta, *sizes = np.split(fit.solution, ends[:-1])
        self._weights[:] = 0
        for change, size in zip(changes, sizes, strict=True):
            self._weights[:, change.terms] += np.tensordot(size, change.loadings, 1)

    def fit(self, changes: Sequence[Change]) -> None:
        """Newton's method, with an intercept for each segment and these ``changes`` free."""
        stride = max(1, int(self.family.evidence(self.y) // _AMPLE_EVIDENCE))
        if self._theta is None:
            self._gather(stride)
        earlier = self.loss * self.noise
        for _ in range(_MOST_STEPS):
            self._step([self.segments, *changes])
            self._gather(stride)
            if (
                self.family is LINEAR
                or abs(earlier / self.noise - self.loss) < _SETTLED * self.loss
            ):
                break
            earlier = self.loss * self.noise
        if stride > 1:
            self._gather(1)

    def straight_line(self, terms: list[int]) -> np.ndarray:
        """The weights of these moving ``terms`` over all the rows, in a model with no other."""
        own = self.sums.own
        within = own[:, terms][:, :, terms].sum(0) + np.eye(len(terms)) / FREE_SD**2
        target = self.sums.target[:, terms].sum(0)
        # Each segment's intercept is taken out, by the Frisch–Waugh–Lovell theorem.
        members = self.segments.loadings[:, :, 0]
        totals = members @ own[:, LEVEL, terms]
        means = totals / (members @ own[:, LEVEL, LEVEL])[:, None]
        target -= (members @ self.sums.target[:, LEVEL]) @ means
        return np.linalg.solve(within - totals.T @ means, target)
