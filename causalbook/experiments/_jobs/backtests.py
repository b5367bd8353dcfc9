"""Single backtests of leaving, dropping and tracking, on real tables and on simulated ones."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import pairwise
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd

from causalbook.experiments._jobs import rivals
from causalbook.stability.advice.backtest import History, Strategy, linear_model, refitted, tracking
from causalbook.stability.auditing import assess
from causalbook.stability.reading.table import load
from causalbook.stability.table import Table
from causalbook.stability.tracking import TrackingClassifier, TrackingRegressor
from causalbook.stability.tracking.drift import Filters
from causalbook.stability.tracking.tracker import Tracker
from causalbook.worlds import bank, drifting, real_tables

Models = Mapping[str, Callable[[bool], Any]]  # each is told whether the target is classes


def _real_table(name: str, rows: int) -> Table:
    if name == "bank":
        return load(bank.load(rows), "y", None, None)
    frame, names = real_tables.load(name, rows), real_tables.arguments(name)
    task = "classification" if frame[names["target"]].nunique() == 2 else None
    return load(frame, names["target"], names["time"], None, group=names["group"], task=task)


def _flagged(table: Table, origin: int) -> list:
    report = assess(table.rows(slice(origin)), alpha=0.05)
    return report.unstable + report.broken


class _OnePace(Tracker):
    memories = np.array([(np.inf, np.inf), (1, 1)])


class _NoShrinkage(Tracker):
    def _shares(self, filters: Filters, horizon: int) -> tuple[np.ndarray, float]:
        shares, benefit = super()._shares(filters, horizon)
        return shares / (shares.sum() + 1e-12), benefit


def _scored(
    history: History, cuts: np.ndarray, names: Sequence[str], flagged: list
) -> pd.DataFrame:
    """Each named strategy's mean loss over ``cuts``: frozen, and with labels arriving at each."""
    X, filter_alone = history.table.columns, partial(tracking, history, time_column=False)
    strategies: dict[str, Callable[[], Strategy]] = {
        "leave": partial(refitted, history, X),
        "drop": partial(refitted, history, X.drop(columns=flagged)),
        "recent_rows": partial(rivals.recent_rows, history, cuts[0]),
        "time_column": partial(rivals.time_column, history),
        "vrex": partial(rivals.vrex, history, cuts[0]),
        "rls": partial(filter_alone, rivals.LeastSquares, columns=X.columns),
        "sgd": partial(filter_alone, rivals.OnlineSGD, columns=X.columns),
        "track_intercept": partial(filter_alone, columns=[]),
        "track": partial(tracking, history),
        "filter_alone": filter_alone,
        "one_pace": partial(filter_alone, _OnePace),
        "full_trust": partial(filter_alone, _NoShrinkage),
    }
    rows = []
    for name in names:
        strategy = strategies[name]()
        frozen = strategy(cuts[0], slice(cuts[0], cuts[-1]))
        later = [strategy(first, slice(first, last)) for first, last in pairwise(cuts[1:])]
        rows.append((name, frozen.mean(), np.hstack([frozen[: cuts[1] - cuts[0]], *later]).mean()))
    return pd.DataFrame(rows, columns=["strategy", "loss", "loss_arriving"])


def at_origin(
    table: str, origin: float, rows: int, models: Models, strategies: Sequence[str], arrivals: int
) -> pd.DataFrame:
    """The losses on the tenth of a table after ``origin``, whose labels come in ``arrivals``."""
    typed = _real_table(table, rows)
    cuts = History(typed, None).stretch(origin, origin + 0.1, arrivals)
    flagged = _flagged(typed, cuts[0]) if "drop" in strategies else []
    scores = {
        name: _scored(History(typed, model(typed.has_classes)), cuts, strategies, flagged)
        for name, model in models.items()
    }
    return pd.concat(scores, names=["model"]).reset_index(0)


def update_cost(table: str, model: str, rows: int, models: Models) -> pd.DataFrame:
    typed = _real_table(table, rows)
    bare, known = models[model](typed.has_classes), int(0.975 * len(typed.y))
    X, y = typed.columns, typed.y
    tracked = (TrackingClassifier if typed.has_classes else TrackingRegressor)(bare)
    tracked.fit(X[:known], y[:known])
    works = {
        "update": lambda: copy(tracked).partial_fit(X[known:], y[known:]),
        "afresh": lambda: bare.fit(X, y),
    }
    return pd.DataFrame({k: [min(repeat(work, number=1, repeat=3))] for k, work in works.items()})


def _simulated(weight: np.ndarray, seed: int, model: Callable, classes: bool) -> History:
    table = load(drifting.with_weight(weight, seed, classes=classes), "y", None, None)
    return History(table, model(classes))


def on_trajectory(
    course: str, model: str, target: str, seed: int, rows: int, models: Models
) -> pd.DataFrame:
    """Tracking's frozen loss, and the share that it wins back of the loss that a change causes.

    That loss is measured against the same rows with a weight that always had its future value.
    """
    weight = drifting.TRAJECTORIES[course](np.arange(rows) / rows)
    past = int(drifting.FUTURE * rows)
    always = np.r_[np.full(past, weight[past:].mean()), weight[past:]]
    changing, steady = (
        _simulated(w, seed, models[model], target == "classes") for w in (weight, always)
    )
    future = past, slice(past, rows)
    left, ideal = (refitted(h, h.table.columns)(*future).mean() for h in (changing, steady))
    tracked, caused = tracking(changing)(*future).mean(), left - ideal
    won_back = np.nan if course == "steady" else 100 * (left - tracked) / caused
    return pd.DataFrame({"relative_loss": [100 * tracked / left], "won_back": won_back})


def on_ending(final: float, warning: str, seed: int, rows: int) -> pd.DataFrame:
    """A linear model's losses after a fluctuating weight has faded or jumped to ``final``."""
    weight = drifting.fluctuate_and_end(final, warning == "fade", rows)
    history = _simulated(weight, seed, linear_model, classes=False)
    cuts = history.stretch(drifting.FUTURE, 1, 8)
    return _scored(history, cuts, ["leave", "drop", "track"], _flagged(history.table, cuts[0]))
