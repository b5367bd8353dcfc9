"""Opens a ``StableReadout`` of format 2, so that it predicts as it did.

One that was stored straight after ``partial_fit`` had not yet worked out its directions. Format 2
found them from the products of neighbouring blocks, and that is restated here. ``tally`` is a
namespace with the stored tally's attributes, and its ``blocks`` that hold rows.
"""

from typing import Any

import numpy as np
from scipy import stats

from causalbook.readout.balancing import balancing_weights, round_off
from causalbook.readout.discriminant import ClassSums
from causalbook.readout.restless import FOLDS, Blocks, Restless
from causalbook.readout.solution import Conclusion, courses, readout, toward_last_class
from causalbook.readout.tally import Tally

# Format 2's constants, which must stay as they were.
_LEAST_BLOCKS = 32
_DISCOUNT = 0.1
_SHRINKAGE = 0.01
_HIGHEST_FLOOR = 0.25
_ROWS_TO_KEEP = 1024
_CHUNK = 8192


def _deviations(blocks: Blocks, which: slice = np.s_[:]) -> np.ndarray:
    """Of every block, and not scaled to equal noise."""
    blocks = Blocks(*(part[which] for part in blocks))
    mixed = blocks.is_mixed()
    scaled, _ = blocks.deviations()
    counts = blocks.counts[mixed]
    information = counts.sum(1) - (counts**2).sum(1) / counts.sum(1)
    z = np.zeros((len(mixed), *scaled.shape[1:]))
    z[mixed] = scaled * np.sqrt(information / information.sum())[:, None, None]
    return z


def _leading(p_values: np.ndarray, alpha: float) -> np.ndarray:
    return p_values[: np.argmin(np.r_[p_values < alpha, False])]


def _over_time(white: Blocks, alpha: float) -> tuple[np.ndarray, np.ndarray, int]:
    def axes(z: np.ndarray) -> np.ndarray:
        basis = np.linalg.qr(z.reshape(-1, z.shape[2]).T).Q
        products = np.tensordot(z[:-1] @ basis, z[1:] @ basis, ((0, 1), (0, 1)))
        return np.linalg.eigh(products + products.T).eigenvectors.T[::-1] @ basis.T

    factors = [4**k for k in range(8) if len(white.counts) >= _LEAST_BLOCKS * 4**k]
    tries = []
    for factor in factors:
        even, odd = (_deviations(white.merged(factor), np.s_[start::2]) for start in (0, 1))
        if even.size and odd.size:
            along = odd @ axes(even).T
            products = np.sum(along[:-1] * along[1:], axis=1)
            t = products.mean(0) / (stats.sem(products) + 1e-12)
            tries.append((_leading(len(factors) * stats.t.sf(t, len(odd) - 2), alpha), factor))
    if not tries:
        return white.sums[0, :0], np.empty(0), 1
    p_values, factor = max(tries, key=lambda each: (len(each[0]), -each[0].sum()))
    return axes(_deviations(white.merged(factor))), p_values, factor if len(p_values) else 1


def _over_environments(white: Blocks, alpha: float) -> tuple[np.ndarray, np.ndarray, int]:
    def by_fold(which: slice, folds: int) -> np.ndarray:
        sizes = white.counts[which].sum(1).reshape(-1, folds).mean(1)
        z = _deviations(white, which)
        return (
            z.reshape(len(sizes), folds, *z.shape[1:]) / np.sqrt(sizes.clip(1))[:, None, None, None]
        )

    def axes(z: np.ndarray) -> np.ndarray:
        means = z.mean(1).reshape(-1, z.shape[3])
        return np.linalg.svd(means, full_matrices=False).Vh[: (len(z) - 1) * z.shape[2]]

    even, odd = (by_fold(np.s_[start::2], FOLDS // 2) for start in (0, 1))
    if len(odd) <= 1 or not (even.size and odd.size):
        return white.sums[0, :0], np.empty(0), 1
    along = odd @ axes(even).T
    count, folds, contrasts, _ = along.shape
    freedom = (count - 1) * contrasts, count * contrasts * (folds - 1)
    between = folds * np.sum(along.mean(1) ** 2, axis=(0, 1)) / freedom[0]
    p_values = stats.f.sf(between / (along.var(1, ddof=1).mean((0, 1)) + 1e-24), *freedom)
    return axes(by_fold(np.s_[:], FOLDS)), _leading(p_values, alpha), FOLDS


def _with_chunk(tally: Any, detectors: np.ndarray) -> ClassSums:
    X, y = (part[: tally.rows % _CHUNK] for part in (tally._piece, tally._labels))
    sums = tally._sums
    weights = np.ones(len(y))
    if len(y) and len(detectors):
        sums = sums.scaled(_DISCOUNT) if len(detectors) > tally._most_found else sums
        weights = balancing_weights(X @ detectors.T.astype(X.dtype), y)
        floor = min(_HIGHEST_FLOOR, weights.sum() / min(len(y), _ROWS_TO_KEEP))
        kept = round_off((weights / floor).clip(max=1))
        X = X[kept]
        y = y[kept]
        weights = weights[kept].clip(floor)
    return sums.plus(X, y, np.ones(len(y)), weights)


def _directions(tally: Any, alpha: float) -> Restless:
    sums = _with_chunk(tally, tally._detectors) if tally.rows < _CHUNK else tally._unweighted
    within = sums.moments().within
    counts, totals = (part.sum(0) for part in tally.blocks)
    variances = (tally._squares - (1 / counts.clip(1)) @ totals**2) / tally.rows
    variances = np.maximum(within.diagonal(), variances)
    np.fill_diagonal(within, variances + _SHRINKAGE * np.where(variances > 0, variances, 1))
    unwhiten = np.linalg.cholesky(within).T
    whiten = np.linalg.inv(unwhiten)
    find = _over_environments if tally.by_environment else _over_time
    axes, p_values, factor = find(tally.blocks._replace(sums=tally.blocks.sums @ whiten), alpha)
    axes = axes[: len(p_values)]
    return Restless(axes @ unwhiten, axes @ whiten.T, p_values, factor)


def _concluded(tally: Any, found: Restless | None, alpha: float) -> tuple[Restless, ClassSums]:
    """A stored tally's directions, whose last field counts merged blocks, and its balanced sums."""
    found = found or _directions(tally, alpha)
    is_first_chunk = tally._balance and tally.rows < _CHUNK
    return found, _with_chunk(tally, found.detectors if is_first_chunk else tally._detectors)


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Today's attributes. The readout goes on as one does after ``fit``."""
    old = state["tally_"]
    solved = state["_solved"][0] if state["_solved"] else None
    found, sums = _concluded(old, solved and solved.restless, state["alpha"])
    found = toward_last_class(found, old.blocks)
    fitted = solved or readout(sums, old.origin, found)
    is_over_time = len(found.directions) and not old.by_environment
    solution = Conclusion(
        found,
        fitted.coef,
        fitted.intercept,
        fitted.centre,
        fitted.sd,
        courses(old.blocks, list(old.environments), found, found.slow, state["classes_"]),
        found.slow * old.block_length if is_over_time else None,
        f"An earlier version of StableReadout removed {len(found.directions)} direction(s).",
    )
    tally = Tally(old.origin, len(state["classes_"]), old.by_environment, state["seed"])
    tally = tally.restarted(found, sums, sums)
    return state | {"remove": "cues", "tally_": tally, "_solved": [solution]}
