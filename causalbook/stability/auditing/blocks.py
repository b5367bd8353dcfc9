"""The joint model, fitted to all rows and then to each block of consecutive dates."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg

from causalbook._support.progress import progress
from causalbook.stability.auditing.dependence import DateSums, GroupSums, sum_by_date, sum_by_group
from causalbook.stability.periods import SEGMENTS, Periods, plan
from causalbook.stability.regression import (
    LINEAR,
    LOGISTIC,
    RIDGE,
    Block,
    Family,
    Fit,
    cut,
    dispersion,
    fitted_means,
    newton,
)


@dataclass(frozen=True)
class BlockFits:
    """Each block's weights, and all that is needed to say how far chance would scatter them.

    For K blocks and p terms, ``weights`` is (K, p). ``covariance`` (K, p, p) is the posterior's,
    and ``sampling`` the part of it that comes from the data; both assume independent rows.
    ``fluctuations`` (K, cosines, p) are the weights' responses to slow cosines within the block,
    whose size shows what dependence between dates really does to them. ``memory`` is each term's
    integrated autocorrelation time, in dates, and ``spread`` the terms' covariance within segments,
    the only variation that the weights are estimated from. ``noise`` is the residuals' variance.
    """

    edges: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    sampling: np.ndarray
    fluctuations: np.ndarray
    memory: np.ndarray
    spread: np.ndarray
    noise: float
    by_date: DateSums
    by_group: list[GroupSums] | None


def evidence(y: np.ndarray, family: Family) -> float:
    """Rows of the rarer class, or their equal for a count or a quantity."""
    if family is LOGISTIC:
        return min(y.sum(), len(y) - y.sum())
    return len(y) / 2 if family is LINEAR else min(y.sum(), len(y) / 2)


def _at_least(matrix: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """In each direction, the larger of two variances."""
    ratios, directions = linalg.eigh(matrix, floor)
    back = floor @ directions
    return (back * np.maximum(ratios, 1)) @ back.T


class _BlockFit(NamedTuple):
    weights: np.ndarray
    covariance: np.ndarray
    sampling: np.ndarray
    slow_responses: np.ndarray
    by_date: DateSums
    by_group: GroupSums | None


def _fit_block(
    block: Block,
    pooled: Fit,
    identified: np.ndarray,
    least_noise: float,
    periods: Periods,
    group: np.ndarray | None,
) -> _BlockFit:
    """One block's weights, and their sandwich covariance V = H⁻¹ (Σ r² x xᵀ) H⁻¹.

    H (p, p) is the Hessian of the block's loss, x a row's centred terms, and r its residual under
    the ``pooled`` fit: the block's own fit would have soaked up the slow noise. The columns of
    ``identified`` (p, rank) span the directions that data can fix.
    """
    prior, [intercepts] = RIDGE * np.eye(len(pooled.weights)), pooled.intercepts
    weights, _, hessian = newton([block], pooled.weights, [intercepts])
    precision = hessian + prior
    inverse = identified @ np.linalg.inv(identified.T @ precision @ identified) @ identified.T
    null, n = block.local(pooled.weights, intercepts), len(block.y)
    residual = null.residual * np.sqrt(n / max(1, n - len(intercepts)))
    scores = null.centred * residual[:, None]
    noise = max(residual @ residual / (null.curvature.sum() + 1e-9), least_noise)
    noise = 1.0 if block.family is LOGISTIC else noise
    # The floor, which is the textbook covariance, guards against a few lucky residuals.
    middle = _at_least(scores.T @ scores + noise * prior, noise * precision)
    covariance = inverse @ middle @ inverse
    sampling = covariance - noise * inverse @ prior @ inverse
    by_date = sum_by_date(null.centred, residual, periods.dates, periods.cosines)
    by_group = None if group is None else sum_by_group(scores @ inverse, group)
    return _BlockFit(weights, covariance, sampling, by_date.slow @ inverse, by_date, by_group)


def _fit(
    X: np.ndarray,
    y: np.ndarray,
    offset: np.ndarray,
    family: Family,
    periods: Periods,
    group: np.ndarray | None,
) -> BlockFits:
    blocks = cut(X, y, offset, periods, family)
    pooled = newton(blocks, np.zeros(X.shape[1]))
    noise = max(dispersion(y, fitted_means(blocks, pooled), family), 1e-6)
    scatter = np.sum([block.scatter() for block in blocks], axis=0) / len(y)
    spread = scatter[:-1, :-1]
    # Indicators that sum to one leave directions that no data can fix. They are no uncertainty.
    sizes, directions = np.linalg.eigh(spread)
    identified = directions[:, sizes > 1e-10]
    slope_of_offset = identified @ (identified.T @ scatter[:-1, -1] / sizes[sizes > 1e-10])
    fits = []
    spans = zip(blocks, pooled.intercepts, pairwise(periods.edges), strict=True)
    for block, intercepts, (first, last) in progress(spans, "Fitting blocks", X.size, len(blocks)):
        start = pooled._replace(intercepts=[intercepts])
        own_periods = periods.between(first, last)
        own_group = None if group is None else group[first:last]
        fits.append(_fit_block(block, start, identified, noise / 20, own_periods, own_group))
    sums = DateSums.joined([fit.by_date for fit in fits])
    # Centring persistent rows moves some noise to frequency zero, where cosines cannot see it.
    unseen_noise = 3 * (sums.memory - 1) * SEGMENTS * len(blocks) / len(periods.dates)
    return BlockFits(
        edges=periods.edges,
        weights=np.array([fit.weights for fit in fits]) + slope_of_offset,
        covariance=np.array([fit.covariance for fit in fits]),
        sampling=np.array([fit.sampling for fit in fits]),
        fluctuations=np.array([fit.slow_responses for fit in fits]) * np.sqrt(1 + unseen_noise),
        memory=sums.memory,
        spread=spread,
        noise=noise,
        by_date=sums,
        by_group=[fit.by_group for fit in fits if fit.by_group is not None] or None,
    )


def fit_blocks(
    X: np.ndarray,
    y: np.ndarray,
    family: Family,
    *,
    offset: np.ndarray | None = None,
    dates: np.ndarray | None = None,
    group: np.ndarray | None = None,
) -> BlockFits:
    """Fit ``score = offset + X @ weights + intercept`` in as many blocks as the data can support.

    ``dates`` holds each date's first row and then the number of rows; by default, a row is a date.
    """
    offset = np.zeros(len(y)) if offset is None else offset
    size = (np.arange(len(y) + 1) if dates is None else dates, evidence(y, family), X.shape[1])
    first = plan(*size)
    fits = _fit(X, y, offset, family, first, group)
    # The few percent that chance adds to independent rows' memory is not worth a second fit.
    needed = plan(*size, round(fits.memory.max()))
    if (len(needed.edges), needed.cosines) == (len(first.edges), first.cosines):
        return fits
    return _fit(X, y, offset, family, needed, group)
