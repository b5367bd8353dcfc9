"""Do one column's weights differ between blocks by more than chance? Cochran's Q, made robust."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from causalbook.stability.blocks import BlockFits

_COARSE_SCALES = (4, 12)


class Finding(NamedTuple):
    """``dispersion`` is how many times larger the variance is than for independent rows."""

    p_value: float
    effect: float
    dispersion: float


def _invert(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(matrices, rcond=1e-9, hermitian=True)


def compare_blocks(fits: BlockFits, terms: slice) -> Finding | None:
    """Test one column's ``terms``; ``None`` if the data are too thin.

    Blocks are also merged into coarser periods, which see a slow change better. The smallest
    p-value is multiplied by the number of scales.
    """
    spread = fits.spread[terms, terms]
    precision = _invert(fits.covariance[:, terms, terms])
    weights = fits.weights[:, terms] - fits.weights[:, terms].mean(0)
    pulls = np.einsum("kij,kj->ki", precision, weights)
    informative = precision @ fits.sampling[:, terms, terms] @ precision
    information = np.einsum("kij,kji->", precision, fits.sampling[:, terms, terms])
    if information < 1.5:
        return None
    wobbles = fits.wobbles[:, :, terms]
    observed = np.einsum("kmi,kij,kmj->", wobbles, precision, wobbles) / wobbles.shape[1]
    dispersion = max(1.0, observed / information)

    def merge(periods: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Each period's weights and their precision, and the degrees of freedom that they hold."""
        starts = np.arange(periods) * len(weights) // periods
        total, pull, informed = (
            np.add.reduceat(part, starts) for part in (precision, pulls, informative)
        )
        inverse = _invert(total)
        return (
            np.einsum("gij,gj->gi", inverse, pull),
            total,
            np.einsum("gij,gji->", inverse, informed),
        )

    overall, _, overall_freedom = merge(1)
    scales = {min(scale, len(weights)) for scale in (*_COARSE_SCALES, len(weights))}
    results = []
    for periods in sorted(scales):
        means, total, freedom = merge(periods)
        freedom, change = max(1.0, freedom - overall_freedom), means - overall
        q = np.einsum("gi,gij,gj->", change, total, change) + 1e-12
        # The levels of one column wobble together, so they do not multiply the evidence on noise.
        noise_freedom = wobbles.shape[1] * min(information, len(weights))
        p_value = stats.f.sf(q / freedom / dispersion, freedom, noise_freedom)
        sizes = np.einsum("gi,ij,gj->g", change, spread, change)
        size = np.average(sizes, weights=np.einsum("gij,ji->g", total, spread))
        results.append((p_value, np.sqrt(size * max(0, 1 - dispersion * freedom / q))))
    p_value, effect = min(results)
    return Finding(min(1.0, p_value * len(scales)), effect, dispersion)
