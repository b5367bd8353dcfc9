"""What each strategy would do with a table: as a model to backtest, and as lines to copy."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalbook.stability.advice.backtest import PastRows, Strategy
from causalbook.stability.auditing import FEWEST_ROWS
from causalbook.stability.report import Report
from causalbook.stability.table import Table
from causalbook.stability.tracking.masking import never_repeats

IN_WORDS = {
    "constant": "predict a constant",
    "leave": "leave the model alone",
    "time_column": "give the model the time as a column",
    "recent_rows": "fit the latest quarter of the rows",
    "since_break": "fit the rows since the last change",
    "drop": "drop the flagged columns",
    "track": "track the weights",
}
_OLDER_SHARE = 0.75  # of the rows, which recent_rows leaves out. It is arbitrary
# How the audit's notes begin, for the columns that belong in no model.
_COPY = "a copy of the target"
_IDENTIFIER = "an identifier"


class Plan(NamedTuple):
    """The ``columns`` and the rows, from ``first`` on, to learn from; and ``how``, if unusually."""

    columns: tuple[Hashable, ...]
    first: int = 0
    how: str = ""

    def strategy(self, history: PastRows) -> Strategy:
        """The plan as the backtest runs it."""
        if self.how == "track":
            return history.tracking(self.columns)
        return history.refitting(self.columns, self.first, self.how == "time_column")

    def code(self, reading: str, kind: str, estimator: Any, encode: bool) -> str:
        """The plan as a user runs it, given the arguments of ``read_table`` as ``reading``.

        ``kind`` is Classifier or Regressor. With no ``estimator``, it names the user's own.
        """
        if not self.columns:
            fit = f"TableModel(Dummy{kind}()).fit(X, y)"
            return _lines([f"sklearn.dummy import Dummy{kind}"], reading, fit)
        imports = []
        settings = "estimator"
        if estimator is not None:
            imports.append(f"sklearn.ensemble import {type(estimator).__name__}")
            settings = repr(estimator)
        if encode:
            settings += ", encode=True"
        if self.how == "track":
            imports.append(f"causalbook import Tracking{kind}")
            fit = f"Tracking{kind}({settings}).fit(X, y, time)"
        elif self.how == "time_column":
            fit = f"TableModel({settings}, time_column=True).fit(X, y, time)"
        elif self.first:
            fit = f"TableModel({settings}).fit(X.iloc[{self.first}:], y[{self.first}:])"
        else:
            fit = f"TableModel({settings}).fit(X, y)"
        return _lines(imports, reading, fit)


def _lines(imports: list[str], reading: str, fit: str) -> str:
    ours = "TableModel, read_table" if fit.startswith("TableModel") else "read_table"
    lines = [f"from {each}" for each in [*imports, f"causalbook.stability import {ours}"]]
    lines += ["", f"X, y, time = read_table({reading})", f"model = {fit}"]
    return "\n".join([*lines, "# Then: model.predict(new_rows[X.columns])"])


def _reason_to_leave_out(column: pd.Series, note: str) -> str | None:
    if note.startswith(_COPY):
        return _COPY
    if not column.count():
        return "empty, or unreadable"
    if column.dtype.kind == "M":
        return "a date"
    # A level that repeats may have an effect, however many there are. So may a number that does.
    if never_repeats(column) and (column.dtype == "category" or note.startswith(_IDENTIFIER)):
        return _IDENTIFIER
    return None


def left_out(table: Table, report: Report, only_copies: bool = False) -> dict[Hashable, str]:
    """The columns that no strategy gets, and why, given the ``report`` of the table's audit.

    An estimator that picks its own columns is denied ``only_copies`` of the target.
    """
    notes = report.table.note.fillna("").to_dict()
    reasons = {}
    for name, column in table.columns.items():
        reason = _reason_to_leave_out(column, notes[name])
        if reason == _COPY or (reason and not only_copies):
            reasons[name] = reason
    return reasons


def _last_break(table: Table, report: Report, latest: int) -> int:
    """The row of the last change that the audit dates, up to the row ``latest``; or 0."""
    rows = [int(np.sum(table.when < date)) for date in report.dates.changed_at.dropna()]
    return max((row for row in rows if row <= latest), default=0)


def plans(table: Table, report: Report, only_copies: bool = False) -> dict[str, Plan]:
    """The strategies, given the ``report`` of an audit of the ``table``."""
    unwanted = left_out(table, report, only_copies)
    columns = tuple(name for name in table.columns if name not in unwanted)
    flagged = report.unstable + report.broken
    latest = len(table.y) - FEWEST_ROWS  # the last row from which there is enough to learn
    return {
        "constant": Plan(()),
        "leave": Plan(columns),
        "time_column": Plan(columns, how="time_column"),
        "recent_rows": Plan(columns, min(int(_OLDER_SHARE * len(table.y)), latest)),
        "since_break": Plan(columns, _last_break(table, report, latest)),
        "drop": Plan(tuple(name for name in columns if name not in flagged)),
        "track": Plan(columns, how="track"),
    }
