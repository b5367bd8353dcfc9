"""Leave it, drop it or track it? A backtest on a user's own table."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from threadpoolctl import threadpool_limits

from causalbook._support.checks import check_count
from causalbook._support.intervals import half_interval
from causalbook._support.progress import progress
from causalbook._support.thinning import evenly_spaced
from causalbook.stability.advice.backtest import ORIGINS, History, boosted_trees
from causalbook.stability.advice.plans import IN_WORDS, plans
from causalbook.stability.auditing import FEWEST_ROWS, assess
from causalbook.stability.auditing.design import left_out
from causalbook.stability.reading.own_terms import both_readings
from causalbook.stability.reading.table import Source, Time
from causalbook.stability.table import NotEnoughData, Table
from causalbook.stability.tracking.encoding import Encoding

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
        The strategy that beat all others, or ``None`` if the backtest cannot tell.
    verdict
        The same in words.
    code
        The lines that build the model that it advises.
    """

    table: pd.DataFrame
    best: str | None
    verdict: str
    code: str


def _stretch_losses(table: Table, history: History, alpha: float) -> tuple[pd.DataFrame, dict]:
    """Each strategy's mean loss in each stretch of the future; and why any could not be fitted."""
    losses, refusals, scored_to = [], {}, 0
    for origin in progress(ORIGINS, "Backtesting"):
        cuts = history.stretch(origin, origin + 0.1, _STRETCHES)
        if cuts[0] < scored_to:  # with few dates, two origins can fall on one
            continue
        past = table.rows(slice(cuts[0]))
        if past.has_classes and np.unique(past.y, return_counts=True)[1].min() < 2:
            continue  # the trees could not hold out some of each class
        try:
            offered = plans(past, assess(past, alpha))
        except NotEnoughData:
            continue
        by_plan: dict[Any, np.ndarray] = {}
        for name, plan in offered.items():
            try:
                if plan not in by_plan:
                    by_plan[plan] = plan.strategy(history)(cuts[0], slice(cuts[0], cuts[-1]))
            except (ValueError, KeyError) as error:  # as from a pipeline that names its columns
                if name == "leave":
                    raise
                by_plan[plan], refusals[name] = np.full(cuts[-1] - cuts[0], np.nan), error
        rows = np.column_stack([by_plan[plan] for plan in offered.values()])
        losses += [part.mean(0) for part in np.split(rows, cuts[1:-1] - cuts[0])]
        scored_to = cuts[-1]
    if len(losses) < _STRETCHES:
        raise NotEnoughData("There are too few rows or dates for a backtest.")
    return pd.DataFrame(losses, columns=list(IN_WORDS)).dropna(axis=1), refusals


def _beats(losses: pd.DataFrame, one: str, other: str) -> bool:
    gains = losses[other] - losses[one]
    return gains.mean() > max(half_interval(gains), _SAME * losses[other].mean())


def _choice(losses: pd.DataFrame) -> tuple[str, str | None, str]:
    """A model must beat a constant, and a remedy the model. Returns the choice, best and why."""
    plain = "leave" if _beats(losses, "leave", "constant") else "constant"
    choice = losses[[plain, *(s for s in losses if _beats(losses, s, plain))]].mean().idxmin()
    if all(_beats(losses, choice, other) for other in losses if other != choice):
        return choice, choice, f"The best strategy is to {IN_WORDS[choice]}."
    reason = f"Nothing is clearly better than to {IN_WORDS[plain]}."
    if choice != plain:
        reason = f"But you can do better than to {IN_WORDS[plain]}. Of the ways that do, "
        reason += f"the one with the lowest loss is to {IN_WORDS[choice]}."
    return choice, None, f"The backtest cannot tell which strategy is best. {reason}"


def _summary(losses: pd.DataFrame) -> pd.DataFrame:
    changes = 100 * losses.sub(losses.leave, axis=0) / losses.leave.mean()
    change, margin = changes.mean(), changes.apply(half_interval)
    ends = {"low": change - margin, "high": change + margin}
    return pd.DataFrame({"loss": losses.mean(), "change": change} | ends).rename_axis("strategy")


def _literal(name: Any) -> Any:
    """Names as text, which needs no import, and by which a column of any name is found."""
    if isinstance(name, list | tuple):
        return type(name)(map(_literal, name))
    return None if name is None else str(name)


def advise(
    frame_or_path: Source,
    target: Hashable = "y",
    time: Time = None,
    alpha: float = 0.05,
    *,
    columns: Sequence[Hashable] | None = None,
    estimator: Any = None,
    most_rows: int = 50_000,
    **reading: Any,
) -> Advice:
    """Backtest a constant, a model that is left alone, and five remedies for drift.

    The remedies are a time column, recent rows, the rows since the audit's last change, dropping
    the flagged columns, and tracking. From each of five origins, 50% to 90% of the way through the
    rows, it audits and trains on the past and scores on the next tenth. The loss is log loss for
    classes, and otherwise squared error.

    Parameters
    ----------
    frame_or_path, target, time, alpha, columns
        As for :func:`causalbook.audit`. The printed code calls a DataFrame ``data``.
    estimator
        Your own classifier or regressor, which the printed code calls ``estimator``. By default,
        boosted trees.
    most_rows
        A longer table is thinned evenly to this many rows.
    reading
        The audit's ``group``, ``task`` and ``encoding``.
    """
    check_count("most_rows", most_rows, 2 * FEWEST_ROWS)
    if estimator is not None and not reading.get("task"):
        reading["task"] = "classification" if is_classifier(estimator) else "regression"
    whole, own = both_readings(frame_or_path, target, time, columns, **reading)
    rows = evenly_spaced(len(whole.y), most_rows)
    table, own = whole.rows(rows), own.rows(rows)
    names = [n for n in table.columns if n not in left_out(table)]
    if estimator is None:  # the code should ask for no column that the trees ignore
        names = [names[place] for place in Encoding(own.columns[names]).columns]
    if not any(table.columns[names].nunique() > 1) or table.when.iloc[0] == table.when.iloc[-1]:
        raise NotEnoughData("A backtest needs a column that varies, and more than one date.")
    table = replace(table, columns=table.columns[names].reset_index(drop=True))
    model = boosted_trees(table.has_classes) if estimator is None else estimator
    # Trees wait for all their threads at every split, which takes ages if another job has a core.
    with threadpool_limits(1):
        history = History(replace(own, columns=own.columns[names]), model)
        losses, refusals = _stretch_losses(table, history, alpha)
        choice, best, verdict = _choice(losses)
        plan = plans(table, assess(table, alpha))[choice]
    for name, error in refusals.items():
        verdict += f" It could not {IN_WORDS[name]}: {str(error).splitlines()[0].rstrip('.')}."
    if len(table.y) < len(whole.y):
        verdict += f" This rests on {len(table.y):,} of the {len(whole.y):,} rows, evenly spaced."
    is_path = isinstance(frame_or_path, str | os.PathLike)
    given = map(_literal, [target, time, [*plan.columns] or names])
    arguments = [repr(str(frame_or_path)) if is_path else "data", *map(repr, given)]
    arguments += [
        f"{name}={_literal(value)!r}" for name, value in reading.items() if value is not None
    ]
    code = plan._replace(first=int(rows[plan.first])).code(
        ", ".join(arguments),
        "Classifier" if table.has_classes else "Regressor",
        model if estimator is None else None,
    )
    return Advice(_summary(losses), best, verdict, code)
