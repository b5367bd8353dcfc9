"""v_iid: how much a quantity would seem to move from cell to cell if it never changed.

Independent rows would give each χ² a mean of 1. Real rows share shocks, and their noise may last
from one cell to the next. Both are measured between neighbouring cells, and after the largest
changes are taken out, so that a change cannot pass for noise and hide itself. Crainiceanu and
Vogelsang (2001) show how a test can otherwise lose power as a change grows.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from causalbook.stability.auditing.evidence import CellEvidence

_KEPT = 0.8  # the share of the differences that a trimmed mean keeps: enough to drop 20 steps
# The mean of the smallest such share of squared normals, by which a trimmed mean is divided.
_KEPT_MEAN = stats.chi2.cdf(stats.chi2.ppf(_KEPT, 1), 3) / _KEPT
_LARGEST = 16  # times the usual square, which is four sds
_LAG = 2  # cells: far enough for most noise to fade, and near enough for few changes to lie between
_BLOCKS = 50  # fewer would measure v_iid too roughly, and count a restless weight as noise
_ENOUGH_CELLS = 20  # with fewer, the estimate is drawn toward that of independent rows


class Noise(NamedTuple):
    """The factor by which dependence between rows raises χ², and its degrees of freedom."""

    v_iid: float
    freedom: float


def steps(cells: int) -> np.ndarray:
    """(K − 1, K) shapes, of which row c − 1 is 0 before cell c and 1 from it on."""
    return np.triu(np.ones((cells - 1, cells)), 1)


def step_sums(evidence: CellEvidence) -> tuple[np.ndarray, np.ndarray]:
    """U = f S and V = f C fᵀ for each of the :func:`steps` f. Its size is U / V; its χ², U² / V."""
    from_the_end = np.s_[-2::-1]
    U = evidence.score[::-1].cumsum()[from_the_end]
    V = evidence.covariance[::-1, ::-1].cumsum(0).cumsum(1).diagonal()[from_the_end]
    return U, V.clip(0) + evidence.floor


def _without_clearest_step(evidence: CellEvidence) -> tuple[CellEvidence, np.ndarray, float]:
    """What is left after the clearest step, that step's shape, and its χ²."""
    U, V = step_sums(evidence)
    clearest = np.argmax(U**2 / V)
    shape = (np.arange(len(evidence.score)) > clearest).astype(float)
    return evidence.given(shape[None]), shape, U[clearest] ** 2 / V[clearest]


def _robust_mean(squares: np.ndarray) -> float:
    """The mean of squared differences, in which one that is a change counts for little.

    A trimmed mean says what is usual. Each square is then capped at a multiple of that, which
    spares the long tail that real noise has.
    """
    smallest = np.sort(squares)[: int(np.ceil(_KEPT * len(squares)))]
    return np.minimum(squares, _LARGEST * smallest.mean() / _KEPT_MEAN).mean()


def _between_blocks(z: np.ndarray, block: int) -> float:
    """v at a fine scale: the mean χ² between neighbouring runs of ``block`` cells."""
    sums = np.convolve(z, np.ones(block), "valid")
    return _robust_mean((sums[block:] - sums[:-block]) ** 2 / (2 * block))


def measure(evidence: CellEvidence) -> Noise:
    """The long-run variance of the cells' scores, if their noise is autoregressive of order 1.

    Let z be each cell's standardised score, and γ(h) half the mean of (z[k + h] − z[k])². Then

        v_iid = s (1 + ρ) / (1 − ρ),    ρ = 1 − γ(1) / s,

    where s is the variance of z. It is at least what the rows' own scatter implies, and at least
    γ(2), which is larger if the rows of a cell share a shock. Noise that lasts makes neighbours
    too alike, so that γ(1) falls short of s. Noise may outlast that model, so v_iid is never less
    than what short blocks of cells show.
    """
    left, _, first = _without_clearest_step(evidence)
    left, _, second = _without_clearest_step(left)  # which may end a spell
    variances = left.covariance.diagonal()
    is_informed = variances > np.sqrt(evidence.floor * variances.max(initial=0))
    if is_informed.sum() <= _LAG:
        return Noise(1.0, evidence.rows)
    z = left.score[is_informed] / np.sqrt(variances[is_informed])

    # The rows' scatter holds the changes too, so their share of it is taken off.
    scatter = evidence.squares.sum() / (evidence.information.sum() + evidence.floor)
    by_rows = max(min(1, scatter) - (first + second) / evidence.rows, min(scatter, np.mean(z**2)))
    variance = max(by_rows, _robust_mean((z[_LAG:] - z[:-_LAG]) ** 2 / 2))
    # γ(1) is raised by its standard error, so that chance is not taken for noise that lasts.
    neighbours = np.mean(np.diff(z) ** 2 / 2) * (1 + np.sqrt(3 / len(z)))
    rho = np.clip(1 - neighbours / (variance + evidence.floor), 0, 1 - 2 / len(z))
    lasting = (1 + rho) / (1 - rho)

    # The scan's sandwich has already allowed for rows that are noisier than the model expects.
    block = max(1, len(z) // _BLOCKS)
    measured = max(1, max(variance * lasting, _between_blocks(z, block)) / max(1, scatter))
    trust = min(1, len(z) / _ENOUGH_CELLS)
    freedom = 2 / 3 * max(len(z), _ENOUGH_CELLS)  # as γ has a variance of 3 / K
    freedom /= min(max(lasting, block), measured)  # and cells that are alike count as one
    return Noise(1 + trust * (measured - 1), freedom / trust)


def over_groups(
    evidence: CellEvidence,
    scores: np.ndarray,
    information: np.ndarray,
    cell: np.ndarray,
    group: np.ndarray,
) -> Noise:
    """The noise if the rows of a ``group`` depend on each other: a cluster-robust variance.

    For the clearest step f, and the rows' ``scores`` u once that step is fitted,

        v_iid = Σ over groups of (Σ f u)² / Σ f² I.

    Only the part above 1 rests on the groups, so only that part lowers the degrees of freedom
    (Satterthwaite's rule). The last four arguments have a value for each row.
    """
    left, shape, _ = _without_clearest_step(evidence)
    f = evidence.centred(shape)
    # The rows' scores are moved, each by its share, to add up to what is left in their cell.
    shortfall = (left.score - np.bincount(cell, scores)) / (evidence.information + evidence.floor)
    u = f[cell] * (scores + information * shortfall[cell])
    assumed = max(f**2 @ evidence.information, f**2 @ evidence.squares) + evidence.floor
    v_iid = np.sum(np.bincount(group, u) ** 2) / assumed
    if v_iid <= 1:
        return Noise(1.0, evidence.rows)
    sizes = np.bincount(group, u**2)
    groups = sizes.sum() ** 2 / (sizes @ sizes)
    return Noise(v_iid, groups * (v_iid / (v_iid - 1)) ** 2)
