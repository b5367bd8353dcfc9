"""Do one column's weights differ between blocks by more than chance? Cochran's Q, made robust."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from causalbook.stability.auditing.blocks import BlockFits

_COARSEST, _MIDDLE = 4, 12
_FEWEST_MEMORIES = 15
_FEWEST_GROUPS = 20


class CannotTell(Exception):
    """The data cannot show whether this column's relation changed; the message says why."""


def _invert(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(matrices, rcond=1e-9, hermitian=True)


def _starts(periods: int, blocks: int) -> np.ndarray:
    return np.unique(np.arange(periods) * blocks // periods)


class _Periods(NamedTuple):
    """G periods' weights (G, q), their precisions (G, q, q), and the degrees of freedom."""

    weights: np.ndarray
    precision: np.ndarray
    freedom: float


class _Column:
    """K blocks' weights w (K, q) for q terms, with precisions P (K, q, q), the inverse covariances.

    A weight that the data fix has one degree of freedom, and one that the ridge fixes has none.
    ``information`` is their total, Σ_k tr(P[k] S[k]), where S is the sampling covariance.
    """

    def __init__(self, fits: BlockFits, terms: slice | np.ndarray) -> None:
        self.terms = np.arange(len(fits.spread))[terms]
        square = (..., *np.ix_(self.terms, self.terms))
        self.spread, self.precision = fits.spread[square], _invert(fits.covariance[square])
        weights = fits.weights[:, terms] - fits.weights[:, terms].mean(0)
        self.weighted = np.einsum("kij,kj->ki", self.precision, weights)  # P w
        self.data_precision = self.precision @ fits.sampling[square] @ self.precision
        self.information = np.einsum("kij,kji->", self.precision, fits.sampling[square])

    def _merge(self, periods: int) -> _Periods:
        """Neighbouring blocks as one period, whose weights are (Σ P)⁻¹ Σ P w."""
        starts = _starts(periods, len(self.weighted))
        precision = np.add.reduceat(self.precision, starts)
        covariance = _invert(precision)
        weights = np.einsum("gij,gj->gi", covariance, np.add.reduceat(self.weighted, starts))
        freedom = np.einsum("gij,gji->", covariance, np.add.reduceat(self.data_precision, starts))
        return _Periods(weights, precision, freedom)

    def changes(self, periods: int) -> _Periods:
        """Each period's weights less the overall ones."""
        overall, each = self._merge(1), self._merge(periods)
        freedom = max(1.0, each.freedom - overall.freedom)
        return _Periods(each.weights - overall.weights, each.precision, freedom)


def _dispersion_over_dates(fits: BlockFits, column: _Column) -> tuple[float, float]:
    """How far dependence between dates inflates Q, and the degrees of freedom of that estimate."""
    blocks, responses = len(fits.weights), fits.fluctuations[:, :, column.terms]
    if cosines := responses.shape[1]:
        memory = fits.by_date.memory[column.terms].max()
        if _FEWEST_MEMORIES * memory > max(45, fits.by_date.count / blocks):
            raise CannotTell("neighbouring rows are too alike for a table of this length")
        observed = np.einsum("kmi,kij,kmj->", responses, column.precision, responses) / cosines
        # The levels of one column move together, so they do not multiply the evidence on noise.
        return observed / column.information, cosines * min(column.information, blocks)
    correlation, is_clear = fits.by_date.persistence(column.terms)
    if fits.by_group:  # which accounts for a unit's likeness from date to date
        return 1.0, np.inf
    if is_clear and correlation > 0.5:
        raise CannotTell("one date is too like the next, as in a panel; name the group")
    as_if_for_ever = 1 + correlation * (max(1, fits.by_date.count / _COARSEST) - 1)
    as_if_fading = (1 + correlation) / (1 - correlation + 1e-9)
    return as_if_for_ever if is_clear else min(as_if_fading, as_if_for_ever), np.inf


def _dispersion_over_groups(blocks: list[pd.DataFrame], column: _Column) -> tuple[float, float]:
    """The Q that the groups would give one at a time, summed, over its degrees of freedom."""
    _, precision, freedom = column.changes(_COARSEST)
    period = np.searchsorted(_starts(_COARSEST, len(blocks)), range(len(blocks)), "right") - 1
    n_groups = 1 + max(block.index.max() for block in blocks)
    weighted = np.zeros((len(precision), n_groups, len(column.terms)))
    for k, block in enumerate(blocks):
        weighted[period[k], block.index] += block.to_numpy()[:, column.terms] @ column.precision[k]
    if np.count_nonzero(weighted.any((0, 2))) < _FEWEST_GROUPS:
        raise CannotTell(f"there are fewer than {_FEWEST_GROUPS} groups")
    changes = weighted @ _invert(precision) - weighted.sum(0) @ _invert(precision.sum(0))
    q = np.sum(changes @ precision * changes, axis=(0, 2)) + 1e-100
    return q.sum() / freedom, freedom * q.sum() ** 2 / np.sum(q**2)


def judge(fits: BlockFits, terms: np.ndarray) -> tuple[float, float, float]:
    """The p-value, effect and dispersion of one column's ``terms``, or :class:`CannotTell`.

    The dispersion d is how many times larger the variance is than for independent rows. With w[g]
    the weights in period g, and w their precision-weighted mean,

        Q = Σ_g (w[g] - w)ᵀ P[g] (w[g] - w),    Q / (d · freedom) ~ F.

    The periods are the blocks, and blocks merged into 4 and 12, which see a slow change better. The
    smallest p-value is multiplied by the number of scales.
    """
    column = _Column(fits, terms)
    if column.spread.trace() < 1e-8:
        raise CannotTell("the same for all rows of a date, so it stands in for time")
    if column.information < 1.5:
        raise CannotTell("too little information in most periods")
    sources = [_dispersion_over_dates(fits, column)]
    if fits.by_group:
        sources.append(_dispersion_over_groups(fits.by_group, column))
    dispersion = 1 + sum(max(0.0, ratio - 1) for ratio, _ in sources)
    noise_freedom = min(1e6, *(freedom for _, freedom in sources))
    blocks, results = len(fits.weights), []
    for periods in {min(scale, blocks) for scale in (_COARSEST, _MIDDLE, blocks)}:
        change, precision, freedom = column.changes(periods)
        q = np.einsum("gi,gij,gj->", change, precision, change) + 1e-12
        p_value = stats.f.sf(q / freedom / dispersion, freedom, noise_freedom)
        sizes = np.einsum("gi,ij,gj->g", change, column.spread, change)
        size = np.average(sizes, weights=np.einsum("gij,ji->g", precision, column.spread))
        results.append((p_value, np.sqrt(size * max(0, 1 - dispersion * freedom / q))))
    p_value, effect = min(results, key=lambda result: (result[0], -result[1]))
    return min(1.0, p_value * len(results)), effect, dispersion


def explained_alone(fits: BlockFits, terms: np.ndarray, own: np.ndarray) -> float:
    """How much of the Q of ``terms`` a change in their part ``own`` would explain."""
    own = np.flatnonzero(np.isin(terms, own))
    change, precision, _ = _Column(fits, terms).changes(_MIDDLE)
    weighted = np.einsum("gij,gj->gi", precision, change)[:, own]
    covariance = _invert(precision[..., *np.ix_(own, own)])
    return np.einsum("gi,gij,gj->", weighted, covariance, weighted)
