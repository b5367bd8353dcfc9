"""Leave it, drop it or track it? A backtest on a user's own table."""

import os
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from causalbook._support.checks import check_count
from causalbook._support.intervals import half_interval
from causalbook._support.thinning import evenly_spaced
from causalbook.stability.advice import backtest
from causalbook.stability.advice.backtest import ORIGINS, History, dropping, future_losses, tracking
from causalbook.stability.auditing import FEWEST_ROWS, assess
from causalbook.stability.auditing.relatives import restates
from causalbook.stability.encoding import MOST_CATEGORIES, is_filled
from causalbook.stability.reading.table import Source, Time, load
from causalbook.stability.table import NotEnoughData, Table

# Simplest first, which settles a tie.
_STRATEGIES = {
    "leave": "leave the model alone",
    "drop": "drop the flagged columns",
    "track": "track the weights",
}
_STRETCHES = 4  # of each origin's future; their scatter gives the interval, so all 4 are needed
_SAME = 1e-4  # a gain under this share of the loss is rounding


class Advice(NamedTuple):
    """What the backtest found.

    Attributes
    ----------
    table
        For each strategy: its mean ``loss``; its ``change`` from the model left alone, in percent;
        and the ``low`` and ``high`` ends of a 95% interval for that.
    best
        The strategy that beat both others, or ``None`` if the backtest cannot tell.
    verdict
        The same in words.
    code
        The lines that build the best model, or the simplest that was not beaten.
    """

    table: pd.DataFrame
    best: str | None
    verdict: str
    code: str


def _usable(table: Table) -> list[Hashable]:
    """The columns that trees can take, without any that gives the target away."""
    return [
        name
        for name, column in table.columns.items()
        if column.dtype.kind != "M"
        and is_filled(column)
        and column.nunique() > 1
        and (column.dtype != "category" or column.nunique() <= MOST_CATEGORIES)
        and not restates(column, table.y, table.has_classes)
    ]


def _stretch_losses(history: History, alpha: float) -> pd.DataFrame:
    """Each strategy's mean loss in each stretch of the future, from every origin."""
    losses, scored_to = [], 0
    for origin in tqdm(ORIGINS, "Backtesting", leave=False):
        cuts = history.stretch(origin, origin + 0.1, _STRETCHES)
        if cuts[0] < scored_to:  # with few dates, two origins can fall on one
            continue
        past = history.table.rows(slice(cuts[0]))
        if past.has_classes and np.unique(past.y, return_counts=True)[1].min() < 2:
            continue  # the trees could not hold out some of each class
        try:
            flagged = assess(past, alpha).unstable
        except NotEnoughData:
            continue
        strategies = dropping(history, []), dropping(history, flagged), tracking(history)
        rows = np.column_stack([future_losses(history, s, cuts[0], cuts[-1]) for s in strategies])
        losses += [part.mean(0) for part in np.split(rows, cuts[1:-1] - cuts[0])]
        scored_to = cuts[-1]
    if len(losses) < _STRETCHES:
        raise NotEnoughData("There are too few rows or dates for a backtest.")
    return pd.DataFrame(losses, columns=list(_STRATEGIES))


def _beats(losses: pd.DataFrame, one: str, other: str) -> bool:
    gains = losses[other] - losses[one]
    return gains.mean() > max(half_interval(gains), _SAME * losses[other].mean())


def _code(strategy: str, loading: str, has_classes: bool, columns: list[Hashable]) -> str:
    kind = "Classifier" if has_classes else "Regressor"
    model, time = f"HistGradientBoosting{kind}(early_stopping=True, random_state=0)", ""
    lines = [f"from sklearn.ensemble import HistGradientBoosting{kind}"]
    if strategy == "track":
        model, time = f"Tracking{kind}({model})", ", table.when"
        lines.append(f"from causalbook import Tracking{kind}")
    elif not columns:
        model, lines = f"Dummy{kind}()", [f"from sklearn.dummy import Dummy{kind}"]
    lines += ["from causalbook.stability.reading.table import load", "", f"table = {loading}"]
    lines += [f"X = table.columns[{columns!r}]", f"model = {model}", f"model.fit(X, table.y{time})"]
    return "\n".join([*lines, "# load gives text in lower case, and new rows must match it."])


def _thinned(table: Table, most_rows: int) -> Table:
    table = table.rows(evenly_spaced(len(table.y), most_rows))
    columns = table.columns[_usable(table)].reset_index(drop=True)
    if columns.columns.empty or table.when.iloc[0] == table.when.iloc[-1]:
        raise NotEnoughData("A backtest needs a column that varies, and more than one date.")
    return replace(table, columns=columns.rename(columns=str))


def advise(
    frame_or_path: Source,
    target: Hashable = "y",
    time: Time = None,
    alpha: float = 0.05,
    *,
    most_rows: int = 50_000,
    **reading: Any,
) -> Advice:
    """Backtest boosted trees that are left alone, lose the flagged columns, or are tracked.

    From each of five origins, 50% to 90% of the way through the rows, it audits and trains on the
    past and scores on the next tenth. The loss is log loss for classes, and otherwise squared
    error. Intervals treat the four stretches of each tenth as independent, so they are rough.

    Parameters
    ----------
    frame_or_path, target, time, alpha
        As for :func:`causalbook.audit`. The printed code calls a DataFrame ``data``.
    most_rows
        A longer table is thinned evenly to this many rows.
    reading
        The audit's ``group``, ``task`` and ``encoding``.
    """
    check_count("most_rows", most_rows, 2 * FEWEST_ROWS)
    whole = load(frame_or_path, target, time, None, **reading)
    table = _thinned(whole, most_rows)
    losses = _stretch_losses(History(table, backtest.boosted_trees(table.has_classes)), alpha)
    changes = 100 * losses.sub(losses.leave, axis=0) / losses.leave.mean()
    change, margin = changes.mean(), changes.apply(half_interval)
    summary = {
        "loss": losses.mean(),
        "change": change,
        "low": change - margin,
        "high": change + margin,
    }
    unbeaten = [s for s in _STRATEGIES if not any(_beats(losses, o, s) for o in _STRATEGIES)]
    choice = unbeaten[0]
    best = choice if all(_beats(losses, choice, o) for o in _STRATEGIES if o != choice) else None
    verdict = (
        f"The best strategy is to {_STRATEGIES[choice]}."
        if best
        else "The backtest cannot tell which strategy is best. "
        f"The simplest that no other beats is to {_STRATEGIES[choice]}."
    )
    if len(table.y) < len(whole.y):
        verdict += f" This rests on {len(table.y):,} of the {len(whole.y):,} rows, evenly spaced."
    dropped = assess(table, alpha).unstable if choice == "drop" else []
    kept = [name for name in whole.columns if str(name) in table.columns.columns.drop(dropped)]
    is_path = isinstance(frame_or_path, str | os.PathLike)
    arguments = [repr(str(frame_or_path)) if is_path else "data", repr(target), repr(time), "None"]
    arguments += [f"{name}={value!r}" for name, value in reading.items() if value is not None]
    code = _code(choice, f"load({', '.join(arguments)})", table.has_classes, kept)
    return Advice(pd.DataFrame(summary).rename_axis("strategy"), best, verdict, code)
