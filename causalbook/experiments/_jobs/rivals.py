"""The other ways to cope with drift. Each is tuned on the last fifth of the past."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from causalbook.stability.advice.backtest import History, Strategy, future_losses, refitted

HALF_LIVES = (np.inf, 0.3, 0.1, 0.03)  # as shares of the past
PENALTIES = (0, 1, 10)
_PERIODS, _REWEIGHTINGS = 8, 2


def _tuned(
    history: History, origin: int, strategy: Callable[[float], Strategy], values: Sequence[float]
) -> Strategy:
    past = History(history.table.rows(slice(origin)), history.model)
    cuts = past.stretch(0.8, 1)
    losses = [future_losses(history, strategy(value), *cuts).mean() for value in values]
    return strategy(values[int(np.argmin(losses))])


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
            for step in range(_REWEIGHTINGS if penalty else 0):
                model = refitted(history, X, lambda _, given=current: given).learn(n)  # type: ignore[misc]
                losses = pd.Series(history.losses(model, X, slice(n)))
                relative = losses.groupby(period).transform("mean").to_numpy() / losses.mean()
                wanted = np.maximum(1 + 2 * penalty * (relative - 1), 0.01)
                current = current + (wanted / wanted.mean() - current) / (step + 1)
            return current

        return refitted(history, X, weights)

    return _tuned(history, origin, with_penalty, PENALTIES)
