"""The test that matters: does dropping the flagged columns help on rows that come later?"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from causalbook._support.checks import check_number
from causalbook.stability.advice.backtest import linear_model
from causalbook.stability.auditing import MIN_EFFECT, assess
from causalbook.stability.auditing.models import Model
from causalbook.stability.reading.table import Source, Time, load
from causalbook.stability.report import Report
from causalbook.stability.table import Table
from causalbook.stability.tracking.table_model import TableModel


def _scores(table: Table, names: list[Hashable], origin: int) -> dict[str, float]:
    X = table.columns[names].set_axis([*map(str, names)], axis=1)
    model = TableModel(linear_model(bool(table.classes), exact=False))
    model, future, y = model.fit(X[:origin], table.y[:origin]), X[origin:], table.y[origin:]
    if not table.classes:
        predicted = model.predict(future)
        return {
            "rmse": metrics.root_mean_squared_error(y, predicted),
            "r2": metrics.r2_score(y, predicted),
        }
    chances = np.zeros((len(y), len(table.classes)))
    chances[:, np.asarray(model.classes_, int)] = model.predict_proba(future)
    has_auc = len(table.classes) == 2 and y.std()
    return {
        "accuracy": 100 * np.mean(chances.argmax(1) == y),
        "auc": metrics.roc_auc_score(y, chances[:, 1]) if has_auc else np.nan,
        "log_loss": metrics.log_loss(y, chances, labels=range(len(table.classes))),
    }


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
    unstable and broken columns. Untestable columns are in neither model. A target with more than
    two numbers is scored as a quantity.

    Parameters
    ----------
    past_share
        The share of the rows that counts as the past.
    frame_or_path, target, time, columns, alpha, model, min_effect, reading
        As for :func:`causalbook.audit`; ``reading`` is its ``group``, ``task`` and ``encoding``.
    """
    check_number("past_share", past_share, 0, 1, strict=True)
    table = load(frame_or_path, target, time, columns, **reading)
    origin = table.nearest_date(int(past_share * len(table.y)))
    report = assess(table.rows(slice(origin)), alpha, model=model, min_effect=min_effect)
    verdict = report.table.verdict
    models = {
        "with flagged columns": verdict != "untestable",
        "without them": verdict.isin(["stable", "inconclusive"]),
    }
    rows = [
        {"model": name, "columns": kept.sum()} | _scores(table, [*verdict.index[kept]], origin)
        for name, kept in models.items()
    ]
    return report, pd.DataFrame(rows)
