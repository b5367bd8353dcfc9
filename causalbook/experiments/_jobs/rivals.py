"""The other ways to cope with drift. Each is tuned on the last fifth of the past."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from causalbook.stability.advice.backtest import History, Strategy, refitted
from causalbook.stability.tracking.tracker import Block, ScoredRows, Tracker

HALF_LIVES = (np.inf, 0.3, 0.1, 0.03, 0.01)  # as shares of the past
STEP_SIZES = (0, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
PENALTIES = (0, 1, 10)
_PERIODS, _REWEIGHTINGS, _NEWTON_STEPS = 8, 2, 10


def _tuned(
    history: History, origin: int, strategy: Callable[[float], Strategy], values: Sequence[float]
) -> Strategy:
    first, last = History(history.table.rows(slice(origin)), None).stretch(0.8, 1)
    return strategy(min(values, key=lambda v: strategy(v)(first, slice(first, last)).mean()))


def recent_rows(history: History, origin: int) -> Strategy:
    """A row's weight halves with each half-life of age."""

    def with_half_life(half_life: float) -> Strategy:
        def weights(n: int) -> np.ndarray:
            halved = 0.5 ** ((1 - history.rows_so_far[:n] / n) / half_life)
            return halved / halved.mean()

        return refitted(history, history.table.columns, weights)

    return _tuned(history, origin, with_half_life, HALF_LIVES)


def time_column(history: History) -> Strategy:
    """The time as one more number. A line carries its trend on, and trees hold their last value."""
    time = pd.to_numeric(history.table.when).to_numpy(float)
    return refitted(history, history.table.columns.assign(the_time=time - time[0]))


def vrex(history: History, origin: int) -> Strategy:
    """Minimise mean(L) + β var(L) over the periods' losses L, scaled to a mean of 1.

    That has the gradient of a fit which weights each period by 1 + 2 β (L - 1), so any model can
    descend it by refitting. The weights are kept positive, as the models require.
    """
    X = history.table.columns

    def with_penalty(penalty: float) -> Strategy:
        def weights(n: int) -> np.ndarray:
            period = (history.rows_so_far[:n] - 1) * _PERIODS // n
            current = np.ones(n)
            refit = refitted(history, X, lambda _: current)
            for step in range(_REWEIGHTINGS if penalty else 0):
                losses = pd.Series(refit(n, slice(n)))
                relative = losses.groupby(period).transform("mean").to_numpy() / losses.mean()
                wanted = np.maximum(1 + 2 * penalty * (relative - 1), 0.01)
                current += (wanted / wanted.mean() - current) / (step + 1)
            return current

        return refitted(history, X, weights)

    return _tuned(history, origin, with_penalty, PENALTIES)


class LeastSquares(Tracker):
    """Recursive least squares with forgetting, on the residuals. For classes, its logistic twin.

    It solves for the weights at which that recursion arrives, from all the rows so far.
    """

    values: Sequence[float] = HALF_LIVES
    benefit, edges = 0.0, np.zeros(9, int)  # which a tracking model asks for

    def weights(self, block: Block, half_life: float) -> np.ndarray:
        X, y, offset, family, _ = block
        X, w = np.c_[np.ones(len(y)), X], np.zeros(1 + X.shape[1])
        kept = 0.5 ** (np.arange(len(y))[::-1] / (half_life * self.first_rows))
        for _ in range(_NEWTON_STEPS if self.logistic else 1):
            fitted = family.mean(offset + X @ w)
            hessian = X.T * (kept * family.variance(fitted)) @ X + np.eye(len(w))
            step = np.linalg.solve(hessian, (kept * (y - fitted)) @ X - w)
            w += step / max(1, self.logistic * np.sqrt(kept @ (X @ step) ** 2 / kept.sum()))
        return w

    def _loss_on_last_fifth(self, value: float) -> float:
        cut = int(0.8 * self.first_rows)
        w = self.weights(self._as_block(ScoredRows(*(part[:cut] for part in self.open))), value)
        X, y, offset, family, _ = self._as_block(ScoredRows(*(part[cut:] for part in self.open)))
        return family.loss(offset + w[0] + X @ w[1:], y)

    def learn(self, new: ScoredRows) -> None:
        self.open = ScoredRows(*map(np.concatenate, zip(self.open, new, strict=True)))
        if len(self.open.y) == len(new.y):
            self.first_rows = len(new.y)
            self.value = min(self.values, key=self._loss_on_last_fifth)
        self.correction = self.unit * self.weights(self._as_block(self.open), self.value)


class OnlineSGD(LeastSquares):
    """A step down each row's loss, in order, on the residuals."""

    values = STEP_SIZES

    def weights(self, block: Block, step_size: float) -> np.ndarray:
        w = np.zeros(1 + block.X.shape[1])
        for x, y, offset in zip(np.c_[np.ones(len(block.y)), block.X], *block[1:3], strict=True):
            w += step_size * (y - block.family.mean(offset + x @ w)) * x
        return w
