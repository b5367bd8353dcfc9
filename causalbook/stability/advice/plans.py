"""What each strategy would do with a table: as a model to backtest, and as lines to copy."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalbook.stability.advice.backtest import History, Strategy, refitted, tracking
from causalbook.stability.auditing import FEWEST_ROWS
from causalbook.stability.report import Report
from causalbook.stability.table import Table

IN_WORDS = {
    "constant": "predict a constant",
    "leave": "leave the model alone",
    "time_column": "give the model the time as a column",
    "recent_rows": "fit the latest quarter of the rows",
    "since_break": "fit the rows since the last change",
    "drop": "drop the flagged columns",
    "track": "track the weights",
}


class Plan(NamedTuple):
    """The ``columns`` and the rows, from ``first`` on, to learn from; and ``how``, if unusually."""

    columns: tuple[Hashable, ...]
    first: int = 0
    how: str = ""

    def strategy(self, history: History) -> Strategy:
        if self.how == "track":
            return tracking(history)
        X = history.table.columns[[*self.columns]]
        return refitted(history, X, first=self.first, time_column=self.how == "time_column")

    def code(self, reading: str, kind: str, estimator: Any) -> str:
        """``kind`` is Classifier or Regressor. With no ``estimator``, it names the user's own."""
        if not self.columns:
            fit = f"TableModel(Dummy{kind}()).fit(X, y)"
            return _lines([f"sklearn.dummy import Dummy{kind}"], reading, fit)
        model, imports = "estimator", []
        if estimator is not None:
            model = repr(estimator)
            imports.append(f"sklearn.ensemble import {type(estimator).__name__}")
        if self.how == "track":
            imports.append(f"causalbook import Tracking{kind}")
            return _lines(imports, reading, f"Tracking{kind}({model}).fit(X, y, time)")
        model += ", time_column=True" * (self.how == "time_column")
        rows = f"X.iloc[{self.first}:], y[{self.first}:]" if self.first else "X, y"
        return _lines(imports, reading, f"TableModel({model}).fit({rows})")


def _lines(imports: list[str], reading: str, fit: str) -> str:
    ours = "TableModel, read_table" if fit.startswith("TableModel") else "read_table"
    lines = [f"from {each}" for each in [*imports, f"causalbook.stability import {ours}"]]
    lines += ["", f"X, y, time = read_table({reading})", f"model = {fit}"]
    return "\n".join([*lines, "# Then: model.predict(new_rows[X.columns])"])


def plans(table: Table, report: Report) -> dict[str, Plan]:
    """The strategies, given the ``report`` of an audit of the ``table``."""
    columns, flagged = tuple(table.columns), report.unstable + report.broken
    findings = [row for _, row in report.table.iterrows()] + [report.level]
    dates = [
        row[key]
        for row in findings
        for key in ("changed_at", "ended_at")
        if row.verdict in ("unstable", "broken") and pd.notna(row[key])
    ]
    breaks = [int(np.sum(table.when < date)) for date in dates]
    latest = len(table.y) - FEWEST_ROWS  # the last row from which there is enough to learn
    return {
        "constant": Plan(()),
        "leave": Plan(columns),
        "time_column": Plan(columns, how="time_column"),
        "recent_rows": Plan(columns, min(3 * len(table.y) // 4, latest)),
        "since_break": Plan(columns, max((row for row in breaks if row <= latest), default=0)),
        "drop": Plan(tuple(name for name in columns if name not in flagged)),
        "track": Plan(columns, how="track"),
    }
