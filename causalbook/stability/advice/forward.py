"""The test that matters: does dropping the flagged columns help on rows that come later?"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalbook._support.checks import check_number
from causalbook.stability.advice.backtest import PastRows, cuts_between, frozen, linear_model
from causalbook.stability.advice.plans import Plan, plans
from causalbook.stability.auditing import MIN_EFFECT, assess
from causalbook.stability.auditing.models import Model
from causalbook.stability.reading.table import Source, Time, load
from causalbook.stability.report import Report

_MODELS = {"leave": "with flagged columns", "drop": "without them"}


def with_and_without(
    history: PastRows,
    offered: dict[str, Plan],
    forecasts: dict[str, np.ndarray],
    rows: slice | np.ndarray,
) -> pd.DataFrame:
    """The scores of the ``forecasts`` that leaving and dropping made of these ``rows``."""
    return pd.DataFrame(
        {"model": words, "columns": len(offered[name].columns)}
        | history.scores(forecasts[name], rows)
        for name, words in _MODELS.items()
        if name in forecasts
    )


def forward_test(
    frame_or_path: Source,
    target: Hashable = "y",
    time: Time = None,
    columns: Sequence[Hashable] | None = None,
    alpha: float = 0.05,
    past_share: float = 0.7,
    *,
    model: Model = "curves",
    min_effect: float = MIN_EFFECT,
    **reading: Any,
) -> tuple[Report, pd.DataFrame]:
    """Audit and train on the first ``past_share`` of the rows, and score on the rest.

    Returns the audit of the past, and the future scores of a linear model with and without the
    unstable and broken columns. These are the strategies ``leave`` and ``drop`` of :func:`advise`,
    at one origin, and leave out the same columns. A target with more than two numbers is scored as
    a quantity.

    Parameters
    ----------
    past_share
        The share of the rows that counts as the past.
    frame_or_path, target, time, columns, alpha, model, min_effect, reading
        As for :func:`causalbook.audit`; ``reading`` is its ``group``, ``task`` and ``encoding``.
    """
    check_number("past_share", past_share, 0, 1, strict=True)
    table = load(frame_or_path, target, time, columns, **reading)
    cuts = cuts_between(table, past_share, 1)
    past = table.rows(slice(cuts[0]))
    report = assess(past, alpha, model=model, min_effect=min_effect)
    offered = plans(past, report)

    # The linear model's pipeline would take a name that is a number for a position.
    as_text = table.columns.set_axis([str(name) for name in table.columns], axis=1)
    task = "classification" if table.classes else "regression"
    scored = replace(table, columns=as_text, task=task)
    history = PastRows(scored, linear_model(scored.has_classes, exact=False))
    forecasts = {}
    for name in _MODELS:
        plan = Plan(tuple(map(str, offered[name].columns)))
        forecasts[name] = frozen(plan.strategy(history), cuts)
    return report, with_and_without(history, offered, forecasts, slice(cuts[0], None))
