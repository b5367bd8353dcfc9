"""The joint model, fitted to all rows and then to each block of consecutive dates."""

import numpy as np
import pandas as pd
from scipy import linalg

from causalbook._support.progress import progress
from causalbook.stability.auditing.dependence import DateSums, sum_by_date
from causalbook.stability.periods import SEGMENTS, plan, within
from causalbook.stability.regression import LOGISTIC, RIDGE, Block, Family, Response, newton


def _at_least(matrix: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """In each direction, the larger of two variances."""
    ratios, directions = linalg.eigh(matrix, floor)
    back = floor @ directions
    return (back * np.maximum(ratios, 1)) @ back.T


class BlockFits:
    """Each block's weights, and all that is needed to say how far chance would scatter them.

    For K blocks and p terms, ``weights`` is (K, p). ``covariance`` (K, p, p) is the posterior's,
    and ``sampling`` the part of it that comes from the data; both assume independent rows.
    ``fluctuations`` (K, cosines, p) are the weights' responses to slow cosines within the block,
    whose size shows what dependence between dates really does to them. ``by_date.memory`` is each
    term's integrated autocorrelation time, in dates, and ``by_group`` says how far each group moves
    each block's weights. ``spread`` is the terms' covariance within segments, the only variation
    that the weights are estimated from. ``noise`` is the residuals' variance.
    """

    def __init__(self, X: np.ndarray, offset: np.ndarray, response: Response) -> None:
        self.periods, self._group = response.periods, response.group
        blocks = response.blocks(X, offset)
        self._pooled = newton(blocks, np.zeros(X.shape[1]))
        self.noise = max(response.dispersion(self._pooled.means(blocks)), 1e-6)
        scatter = np.sum([block.scatter() for block in blocks], axis=0) / len(X)
        self.spread = scatter[:-1, :-1]
        # Indicators that sum to one leave directions that no data can fix. They are no uncertainty.
        sizes, directions = np.linalg.eigh(self.spread)
        self._identified = identified = directions[:, sizes > 1e-10]
        slope_of_offset = identified @ (identified.T @ scatter[:-1, -1] / sizes[sizes > 1e-10])
        fits = [self._fit(k, b) for k, b in enumerate(progress(blocks, "Fitting blocks", X.size))]
        weights, covariance, sampling, responses, by_date, by_group = zip(*fits, strict=True)
        self.weights = np.array(weights) + slope_of_offset
        self.covariance, self.sampling = np.array(covariance), np.array(sampling)
        self.by_date = DateSums.joined(list(by_date))
        self.by_group = [] if response.group is None else list(by_group)
        # Centring persistent rows moves some noise to frequency zero, where cosines cannot see it.
        unseen = 3 * (self.by_date.memory - 1) * SEGMENTS * len(fits) / len(self.periods.dates)
        self.fluctuations = np.array(responses) * np.sqrt(1 + unseen)

    def _fit(self, k: int, block: Block) -> tuple:
        """The k-th block's results. Its covariance is the sandwich V = H⁻¹ (Σ r² x xᵀ) H⁻¹.

        H (p, p) is the Hessian of the block's loss, x a row's centred terms, and r its residual
        under the pooled fit: the block's own fit would have soaked up the slow noise. The columns
        of ``identified`` (p, rank) span the directions that data can fix.
        """
        pooled, identified = self._pooled, self._identified
        prior, intercepts = RIDGE * np.eye(len(pooled.weights)), pooled.intercepts[k]
        weights, _, hessian = newton([block], pooled.weights, [intercepts])
        precision = hessian + prior
        inverse = identified @ np.linalg.inv(identified.T @ precision @ identified) @ identified.T
        null, n = block.local(pooled.weights, intercepts), len(block.y)
        residual = null.residual * np.sqrt(n / max(1, n - len(intercepts)))
        scores = null.centred * residual[:, None]
        noise = max(residual @ residual / (null.curvature.sum() + 1e-9), self.noise / 20)
        noise = 1.0 if block.family is LOGISTIC else noise
        # The floor, which is the textbook covariance, guards against a few lucky residuals.
        middle = _at_least(scores.T @ scores + noise * prior, noise * precision)
        covariance = inverse @ middle @ inverse
        sampling = covariance - noise * inverse @ prior @ inverse
        first, last = self.periods.edges[k : k + 2]
        dates, by_group = within(self.periods.dates, first, last), None
        by_date = sum_by_date(null.centred, residual, dates, self.periods.cosines)
        if self._group is not None:
            influence = pd.DataFrame(scores @ inverse)
            by_group = influence.groupby(self._group[first:last]).sum().astype(np.float32)
        return weights, covariance, sampling, by_date.slow @ inverse, by_date, by_group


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
    size = (np.arange(len(y) + 1) if dates is None else dates, family.evidence(y), X.shape[1])
    first = plan(*size)
    fits = BlockFits(X, offset, Response(y, family, first, group))
    # The few percent that chance adds to independent rows' memory is not worth a second fit.
    needed = plan(*size, round(fits.by_date.memory.max()))
    if (len(needed.edges), needed.cosines) == (len(first.edges), first.cosines):
        return fits
    return BlockFits(X, offset, Response(y, family, needed, group))
