"""The other ways to cope with drift. Each is tuned on the last fifth of the past."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from causalbook.stability.advice.backtest import History, Strategy, refitted
from causalbook.stability.tracking.tracker import Block, ScoredRows, Tracker

# Each grid starts with the value that turns its method off. The rest are round numbers.
HALF_LIVES = (np.inf, 0.3, 0.1, 0.03, 0.01)  # as shares of the past
STEP_SIZES = (0, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
PENALTIES = (0, 1, 10)  # V-REx's β
_TRAINING_SHARE = 0.8  # of the past; the usual split
_PERIODS = 8  # equal stretches of the past, which are V-REx's environments; arbitrary
_REWEIGHTINGS = 2  # few, as each one refits the model
_LEAST_WEIGHT = 0.01  # of a period, as the models require positive weights
_NEWTON_STEPS = 10  # for the logistic loss, set by hand; squared error needs only one


def _tuned(
    history: History, origin: int, strategy: Callable[[float], Strategy], values: Sequence[float]
) -> Strategy:
    """The strategy at the value with the least loss on the last fifth of the rows to ``origin``."""
    past = History(history.table.rows(slice(origin)), None)
    first, last = past.stretch(_TRAINING_SHARE, 1)

    def validation_loss(value: float) -> float:
        return strategy(value)(first, slice(first, last)).mean()

    return strategy(min(values, key=validation_loss))


def recent_rows(history: History, origin: int) -> Strategy:
    """Refit with exponential forgetting: a row's weight is 0.5 ** (age / half-life)."""

    def with_half_life(half_life: float) -> Strategy:
        def weights(known: int) -> np.ndarray:
            age = 1 - history.rows_so_far[:known] / known  # as a share of the known rows
            decayed = 0.5 ** (age / half_life)
            return decayed / decayed.mean()

        return refitted(history, history.table.columns, weights)

    return _tuned(history, origin, with_half_life, HALF_LIVES)


def time_column(history: History) -> Strategy:
    """Refit with a column of times. A line carries its trend on; trees hold their last value."""
    time = pd.to_numeric(history.table.when).to_numpy(float)
    return refitted(history, history.table.columns.assign(the_time=time - time[0]))


def _vrex_weights(losses: pd.Series, period: np.ndarray, penalty: float) -> np.ndarray:
    """Each row's weight, 1 + 2 β (L − 1), made positive and scaled to a mean of 1.

    L is the mean loss in the row's period over the mean loss of all rows. All shapes are (n,).
    """
    relative_loss = losses.groupby(period).transform("mean").to_numpy() / losses.mean()
    weights = np.maximum(1 + 2 * penalty * (relative_loss - 1), _LEAST_WEIGHT)
    return weights / weights.mean()


def vrex(history: History, origin: int) -> Strategy:
    """V-REx (Krueger et al., 2021): minimise mean(L) + β var(L) over the periods' losses L.

    With L scaled to a mean of 1, that has the gradient of a fit which weights each period by
    1 + 2 β (L − 1), so any model can descend it by refitting.
    """
    X = history.table.columns

    def with_penalty(penalty: float) -> Strategy:
        def weights(known: int) -> np.ndarray:
            current = np.ones(known)
            if not penalty:
                return current
            period = (history.rows_so_far[:known] - 1) * _PERIODS // known
            refit = refitted(history, X, lambda _: current)  # which sees each change made below
            for step in range(_REWEIGHTINGS):
                losses = pd.Series(refit(known, slice(known)))
                wanted = _vrex_weights(losses, period, penalty)
                current += (wanted - current) / (step + 1)  # the running mean of those wanted
            return current

        return refitted(history, X, weights)

    return _tuned(history, origin, with_penalty, PENALTIES)


def _with_intercept(X: np.ndarray) -> np.ndarray:
    return np.c_[np.ones(len(X)), X]


class LeastSquares(Tracker):
    """Recursive least squares with forgetting, on the residuals. For classes, its logistic twin.

    It solves for the weights at which that recursion arrives, from all the rows so far.
    """

    values: Sequence[float] = HALF_LIVES
    # A tracking model asks for these two, and no loss depends on them.
    benefit = 0.0
    edges = np.zeros(9, int)

    def weights(self, block: Block, half_life: float) -> np.ndarray:
        """The w, intercept first, that minimises Σ kept · loss + ‖w‖² / 2, by Newton's method.

        A row's ``kept`` is 0.5 ** (age / half-life), with both counted in rows.
        """
        X = _with_intercept(block.X)
        w = np.zeros(X.shape[1])
        age = np.arange(len(X))[::-1]
        kept = 0.5 ** (age / (half_life * self.first_rows))
        for _ in range(_NEWTON_STEPS if self.logistic else 1):
            fitted = block.family.mean(block.offset + X @ w)
            curvature = kept * block.family.variance(fitted)
            hessian = (X.T * curvature) @ X + np.eye(len(w))
            downhill = (kept * (block.y - fitted)) @ X - w
            step = np.linalg.solve(hessian, downhill)
            if self.logistic:
                # A whole step can overshoot, so it may move the log odds by 1 at most.
                root_mean_square = np.sqrt(kept @ (X @ step) ** 2 / kept.sum())
                step = step / max(1, root_mean_square)
            w += step
        return w

    def _loss_on_last_fifth(self, value: float) -> float:
        """The validation loss of one of ``values``, on the first rows that were learnt."""
        cut = int(_TRAINING_SHARE * self.first_rows)
        train = self._as_block(ScoredRows(*(part[:cut] for part in self.open)))
        validation = self._as_block(ScoredRows(*(part[cut:] for part in self.open)))
        w = self.weights(train, value)
        scores = validation.offset + w[0] + validation.X @ w[1:]
        return validation.family.loss(scores, validation.y)

    def learn(self, new: ScoredRows) -> None:
        """Add the rows to all those so far, and solve again. The first call also tunes."""
        self.open = ScoredRows(*map(np.concatenate, zip(self.open, new, strict=True)))
        is_first_call = len(self.open.y) == len(new.y)
        if is_first_call:
            self.first_rows = len(new.y)
            self.value = min(self.values, key=self._loss_on_last_fifth)
        self.correction = self.unit * self.weights(self._as_block(self.open), self.value)


class OnlineSGD(LeastSquares):
    """Stochastic gradient descent on the residuals: one pass over the rows, in order."""

    values = STEP_SIZES

    def weights(self, block: Block, step_size: float) -> np.ndarray:
        """The w, intercept first, after w ← w + step_size (y − prediction) x for each row."""
        X = _with_intercept(block.X)
        w = np.zeros(X.shape[1])
        for x, y, offset in zip(X, block.y, block.offset, strict=True):
            prediction = block.family.mean(offset + x @ w)
            w += step_size * (y - prediction) * x
        return w
