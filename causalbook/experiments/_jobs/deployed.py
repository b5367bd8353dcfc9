"""Which column broke a deployed model, and when? The audit beside a few lines of pandas."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from causalbook.stability.auditing import audit
from causalbook.worlds import deployments, real_tables

_NEAR = 0.03  # a date counts if it is within this share of the rows
_SHUFFLES = 5  # of each column, which is the default of scikit-learn's permutation importance
_COLUMNS = ["detector", "harm", "first", "dated", "stable"]


def loss_and_importance(
    model: Any, X: pd.DataFrame, y: pd.Series, time: pd.Series
) -> tuple[Hashable, Any]:
    """The rival: the column whose permutation importance fell most, and the date of the fall.

    The date is where the cumulative sum (CUSUM) of the log of each date's loss, about its mean, is
    lowest. A column's importance is the loss that shuffling it adds.
    """
    rng = np.random.default_rng(0)
    by_date = pd.Series(deployments.losses(model, X, y)).groupby(time.to_numpy()).mean()
    logs = np.log(by_date + np.finfo(float).eps)
    date = by_date.index[(logs - logs.mean()).cumsum()[:-1].argmin() + 1]

    def importance(name: str, rows: pd.Series) -> float:
        copies = pd.concat([X[rows]] * _SHUFFLES)
        copies[name] = copies[name].sample(frac=1, random_state=rng).array
        shuffled = deployments.losses(model, copies, pd.concat([y[rows]] * _SHUFFLES))
        return shuffled.mean() - deployments.losses(model, X[rows], y[rows]).mean()

    falls = {name: importance(name, time < date) - importance(name, time >= date) for name in X}
    return max(falls, key=lambda name: falls[name]), date


def on_deployment(table: str, model: str, fault: str, seed: int) -> pd.DataFrame:
    """A row for each ``detector``; or none, if the fault does too little ``harm`` in this table.

    It says whether the spoilt column comes ``first``, is ``dated``, and is called ``stable``.
    """
    case = deployments.deployment(table, model, fault, seed)
    if case is None:
        return pd.DataFrame(columns=_COLUMNS)
    roles = real_tables.arguments(table)
    time = case.rows[roles["time"]]

    def is_near(date: Any) -> bool:
        return pd.notna(date) and abs((time < date).sum() - case.onset) <= _NEAR * len(time)

    X = case.rows[case.model.feature_names_in_]
    blamed, date = loss_and_importance(case.model, X, case.rows[roles["target"]], time)
    records = [("loss_and_importance", case.harm, blamed == case.column, is_near(date), False)]
    for detector, given in {"audit": case.model, "audit_own_model": "curves"}.items():
        found = audit(case.rows, **roles, model=given).table
        row = found.loc[case.column]
        is_first = row.cost == found.cost.max() > 0
        is_stable = row.verdict == "stable"
        records.append((detector, case.harm, is_first, is_near(row.changed_at), is_stable))
    return pd.DataFrame(records, columns=_COLUMNS)
