"""Opens a ``StableReadout`` of format 3, so that it predicts as it did.

One that was stored straight after ``partial_fit`` had not yet worked out its directions. Format 3
raised two objections about the features' spread, and they are restated here. Once the readout is
given more rows, it goes on under today's rule.
"""

import math
from typing import Any

import numpy as np
from scipy import stats
from scipy.sparse import csr_array

from causalbook.readout import solution, wording
from causalbook.readout.cues import NOTHING_ELSE, Rule
from causalbook.readout.discriminant import Moments, discriminant
from causalbook.readout.history import (
    HeldRows,
    History,
    block_sums,
    chunk_rows,
    sums_of_squares,
)
from causalbook.readout.restless import NEARLY_ZERO, Blocks, Drift, fast, p_value, waves
from causalbook.readout.tally import Tally

_WEIGHTS_HOLD = "the features' spread changes with it, so that the weights need not"
_NEW_DOMAIN = "the features themselves change too, as they do from one domain to another"
_CLEAR = 0.25  # a share nearer 0 than this was taken for none


class _SpreadObjections:
    """The step from a row to a later one of its class shows the scatter, wherever the mean is."""

    def __init__(self, history: History, moments: Moments, alpha: float) -> None:
        self.history = history
        self.moments = moments
        self.alpha = alpha

    def to(self, drift: Drift) -> str | None:
        lag = self.history.persistence()
        blocks = self.history.blocks.merged(lag)
        steps, average = self._steps(lag, len(blocks.counts))
        share, error = self._explained(drift, blocks, steps, average)
        is_clear = abs(share) > max(_CLEAR, stats.norm.isf(self.alpha) * error)
        if is_clear and share > 0:
            return _WEIGHTS_HOLD
        if not is_clear and _in_step_p_value(drift, blocks, steps, average) < self.alpha:
            return _NEW_DOMAIN
        return NOTHING_ELSE if drift.is_all else None

    def _steps(self, lag: int, blocks: int) -> tuple[np.ndarray, csr_array]:
        """The steps, and the matrix that averages them by block."""
        X, y, _, _ = self.history.sample
        places = self.history.block_of(self.history.sample) // lag
        order = np.lexsort([places, y])
        is_step = y[order[:-lag]] == y[order[lag:]]
        before = order[:-lag][is_step]
        after = order[lag:][is_step]
        shares = 1 / np.bincount(places[after])[places[after]]
        average = csr_array((shares, (places[after], np.arange(len(after)))), (blocks, len(after)))
        return (X[after] - X[before]).astype(float) / np.sqrt(2), average

    def _explained(
        self, drift: Drift, blocks: Blocks, steps: np.ndarray, average: csr_array
    ) -> tuple[float, float]:
        """The share of the drift that fixed, straight weights account for, and its error."""

        def waves_of_gap(sums: np.ndarray) -> np.ndarray:
            z, _ = Blocks(blocks.counts, sums[..., None]).deviations()
            return waves(z[..., 0])

        coef = discriminant(self.moments, np.empty((0, steps.shape[1]))).coef
        products = (steps @ drift.detector)[:, None] * (steps @ coef.T)
        predicted = waves_of_gap(blocks.counts * (average @ (products - products.mean(0))))
        seen = waves_of_gap(blocks.sums @ drift.detector)
        t = drift.trajectory
        size = np.sum(t * seen[: len(t)])
        return np.sum(t * predicted[: len(t)]) / size, fast(predicted).std() / abs(size)


def _in_step_p_value(drift: Drift, blocks: Blocks, steps: np.ndarray, average: csr_array) -> float:
    """The chance that the features' own scatter keeps so well in step with a drift."""
    sizes = np.abs(steps)
    sizes /= sizes.std(0).clip(NEARLY_ZERO)
    c = waves((average @ (sizes - sizes.mean(0)))[blocks.is_mixed()])
    t = np.linalg.svd(drift.trajectory, full_matrices=False).U[:, 0]
    in_step = np.sum((t @ c[: len(t)]) ** 2, keepdims=True)
    return p_value(in_step, np.sum(fast(c) ** 2, axis=1), np.ones(c.shape[1]))


def _tally(old: Any, classes: int, seed: int) -> Tally:
    """Format 3 added rows to its blocks and sample at once, and not when their chunk was full."""
    tally = Tally(old.origin, classes, old.by_environment, seed)
    tally = tally.restarted(old.known, old.plain, old.balanced)
    tally.rng = old._rng
    if not old.rows:
        return tally

    waiting = HeldRows.joined([old._chunk.pick(np.s_[: old.rows % chunk_rows(len(old.origin))])])
    finished = old.rows - len(waiting.y)
    sample = HeldRows.joined([old._sample.pick(np.s_[: math.ceil(finished / old._stride)])])
    history = tally.history._replace(block_length=old.block_length, stride=old._stride)
    counted = block_sums(waiting, history.block_of(waiting), old.blocks.counts.shape)
    tally.history = history._replace(
        rows=finished,
        blocks=Blocks(old.blocks.counts - counted.counts, old.blocks.sums - counted.sums),
        sample=sample,
        squares=old._squares - sums_of_squares(waiting),
    )
    tally.waiting = (waiting,)
    tally.rows = old.rows
    tally.earlier_mass = max(0, old.plain.mass.sum() - tally.history.blocks.counts.sum())
    tally.environments = old.environments
    tally.detectors = old._detectors
    tally.most_found = old._most_found
    tally.next_look = old._next_look
    return tally


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Today's attributes, with the readout that format 3 would have worked out."""
    classes = state["classes_"]
    tally = _tally(state["tally_"], len(classes), state["seed"])
    solved = state["_solved"]
    if not solved:
        objections = _SpreadObjections if state["remove"] == "cues" else None
        findings = tally.findings(Rule(state["alpha"], state["balance"], objections))
        words = wording.explanation(findings).words
        solved = [solution.conclusion(findings, tally, classes, words)]
    return state | {"tally_": tally, "_solved": solved}
