"""v_iid: how much a quantity would seem to move from cell to cell if it never changed.

Independent rows would give each χ² a mean of 1. Real rows share shocks, and their noise may last
from one cell to the next. Both are measured between neighbouring cells, and after the largest
changes are taken out, so that a change cannot pass for noise and hide itself. Crainiceanu and
Vogelsang (2001) show how a test can otherwise lose power as a change grows.
"""

from itertools import repeat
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
_CLEAR = 3  # standard errors, by which neighbouring rows must be alike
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


def _clearest_step(evidences: list[CellEvidence]) -> tuple[np.ndarray, np.ndarray]:
    """The shape of the step with the largest χ² over all the ``evidences``, and its χ² in each."""
    chi2 = np.array([U**2 / V for U, V in map(step_sums, evidences)])
    clearest = chi2.sum(0).argmax()
    shape = (np.arange(chi2.shape[1] + 1) > clearest).astype(float)
    return shape, chi2[:, clearest]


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


def is_serial(residuals: np.ndarray) -> bool:
    """Whether each row's residual is like the last one's: their correlation has an sd of 1 / √n."""
    products = residuals[1:] @ residuals[:-1]
    return bool(products * np.sqrt(len(residuals)) > _CLEAR * (residuals @ residuals))


def measure(evidence: CellEvidence, rows_are_serial: bool = True) -> Noise:
    """The noise of one quantity."""
    return over_levels([evidence], rows_are_serial)


def over_levels(evidences: list[CellEvidence], rows_are_serial: bool) -> Noise:
    """The median noise of a column's levels, after the two clearest steps that they share.

    Steps of its own would take much of a wandering level's noise for change. But a real change in
    the column has one date for all the levels.
    """
    left = evidences
    explained = np.zeros(len(evidences))
    for _ in range(2):  # the second may end a spell
        shape, chi2 = _clearest_step(left)
        left = [each.given(shape[None]) for each in left]
        explained += chi2
    noises = sorted(map(_long_run, left, explained, repeat(rows_are_serial)))
    return noises[(len(noises) - 1) // 2]


def _long_run(left: CellEvidence, explained: float, rows_are_serial: bool) -> Noise:
    """The long-run variance of the cells' scores, if their noise is autoregressive of order 1.

    ``left`` is the evidence without its steps, and ``explained`` is their χ².
    Let z be each cell's standardised score, and γ(h) half the mean of (z[k + h] − z[k])². Then

        v_iid = s (1 + ρ) / (1 − ρ),    ρ = 1 − γ(1) / s,

    where s is the variance of z. It is at least what the rows' own scatter implies, and at least
    γ(2), which is larger if the rows of a cell share a shock. Noise that lasts makes neighbours
    too alike, so that γ(1) falls short of s.

    Between cells, a restless weight looks like noise that lasts. The rows tell the two apart. If
    they are serial, their noise may outlast that model, so v_iid is never less than what short
    blocks of cells show. If they are not, γ(2) counts only beyond its standard error.
    """
    variances = left.covariance.diagonal()
    is_informed = variances > np.sqrt(left.floor * variances.max(initial=0))
    if is_informed.sum() <= _LAG:
        return Noise(1.0, left.rows)
    z = left.score[is_informed] / np.sqrt(variances[is_informed])

    # The rows' scatter holds the changes too, so their share of it is taken off.
    scatter = left.squares.sum() / (left.information.sum() + left.floor)
    by_rows = max(min(1, scatter) - explained / left.rows, min(scatter, np.mean(z**2)))
    doubt = 1 + np.sqrt(3 / len(z))  # one standard error of γ
    by_cells = _robust_mean((z[_LAG:] - z[:-_LAG]) ** 2 / 2)
    variance = max(by_rows, by_cells if rows_are_serial else by_cells / doubt)
    # γ(1) is raised by its standard error, so that chance is not taken for noise that lasts.
    neighbours = np.mean(np.diff(z) ** 2 / 2) * doubt
    rho = np.clip(1 - neighbours / (variance + left.floor), 0, 1 - 2 / len(z))
    lasting = (1 + rho) / (1 - rho)

    long_run = variance * lasting
    block = 1
    if rows_are_serial:
        block = max(1, len(z) // _BLOCKS)
        long_run = max(long_run, _between_blocks(z, block))
    # The scan's sandwich has already allowed for rows that are noisier than the model expects.
    measured = max(1, long_run / max(1, scatter))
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
    shape, _ = _clearest_step([evidence])
    left = evidence.given(shape[None])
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
