"""A finding in the user's own times and units: its row of the report, and its trajectory."""

from typing import Any

import numpy as np
import pandas as pd

from causalbook.stability.auditing.fitting import LEVEL, Regression, cut
from causalbook.stability.auditing.records import Fault
from causalbook.stability.auditing.scan import Finding

_MOST_BLOCKS, _EVIDENCE_A_BLOCK = 32, 50


def moment(when: pd.Series, row: int) -> str:
    """A row's time, no more exactly than the table's span calls for."""
    time = when.iloc[min(row, len(when) - 1)]
    if isinstance(time, pd.Timestamp):
        days = (when.iloc[-1] - when.iloc[0]).days
        return f"{time:%B %Y}" if days > 730 else f"{time:%Y-%m-%d %H:%M}"[: 10 + 6 * (days < 7)]
    if when.dtype.kind not in "iuf":
        return f"{when.name} {time}" if when.dtype == "category" else str(time)
    is_year = when.name != "row" and 1800 <= when.iloc[0] <= when.iloc[-1] <= 2100
    return f"{time:.10g}" if is_year else f"{when.name} {time:.10g}"


def _times(when: pd.Series, **rows: int) -> dict[str, Any]:
    times = when.iloc[np.clip([*rows.values()], 0, len(when) - 1)]
    return dict(zip(rows, times.dt.as_unit("us") if when.dtype.kind == "M" else times, strict=True))


def _middles(when: pd.Series, edges: np.ndarray) -> pd.Index:
    return pd.Index(when.iloc[(edges[:-1] + edges[1:]) // 2])


def record(column: pd.Series, when: pd.Series, dates: np.ndarray) -> pd.DataFrame:
    """A column's own mean and sd in each block of time. Levels count by their numbers."""
    values = column.cat.codes.where(column.notna()) if column.dtype == "category" else column
    edges = cut(dates, min(100, len(column) // 10))
    blocks = values.groupby(np.repeat(np.arange(len(edges) - 1), np.diff(edges)))
    return blocks.agg(["mean", "std"]).set_axis(_middles(when, edges))


def of_fault(fault: Fault, column: pd.Series, when: pd.Series) -> dict[str, Any]:
    start, stop = moment(when, fault.start), moment(when, fault.stop)
    span = f"from {start} " + ("on" if fault.stop == len(when) else f"until {stop}")
    times = "" if fault.ratio == 1 else f"{fault.ratio:.3g} times "
    shift = f"{'minus' if fault.shift < 0 else 'plus'} {abs(fault.shift):.3g}"
    words = {
        "blank": f"It is blank {span}.",
        "dead": f"It is stuck at {column.iloc[fault.start]} {span}.",
        "rescaled": f"It jumps {'at' if when.name == 'row' else 'in'} {start}, as if to other "
        f"units: {times}its earlier values, {shift}.",
    }
    rows = dict(zip(("earliest", "latest"), fault.interval, strict=True), changed_at=fault.start)
    if not fault.start:  # the change is that it came alive
        rows = {"changed_at": fault.stop, "earliest": fault.stop - 1, "latest": fault.stop}
    elif fault.stop < len(when):
        rows["ended_at"] = fault.stop
    return {"change": fault.kind, "note": words[fault.kind]} | _times(when, **rows)


class Course:
    """One term's weight over time, in the target's ``unit``: a number's, or a level's.

    Of several levels it is the one that moves most, against the others. ``pooled`` has the
    weights of all the column's terms over the whole table.
    """

    def __init__(
        self,
        finding: Finding,
        regression: Regression,
        pooled: np.ndarray,
        levels: list[str] | None,
        unit: float,
    ) -> None:
        self.finding, self.regression, terms = finding, regression, finding.change.terms
        own = regression.sums.own[:, terms, terms]
        total = own.sum(0) + 1e-12 * np.eye(len(pooled))
        term = np.argmax((total @ finding.size) ** 2 / total.diagonal())
        local_sd = np.sqrt(total[term, term] / regression.curvature.sum())
        self.level = levels[term] if levels else ""
        self.scale: float = unit if levels else unit * local_sd
        along = self.scale * total[term] / total[term, term]
        self.fitted = along @ pooled + along @ finding.size * finding.shape
        self.information, self.scores = own[:, term, term], finding.left[:, term]
        # What a model that takes the weight for fixed loses on the latest rows.
        excess = finding.shape[-1] ** 2 * (finding.size @ total @ finding.size) / 2
        self.cost = excess / (excess + regression.loss)

    def trajectory(self, when: pd.Series) -> pd.DataFrame:
        """The ``weight`` in each block of time, its standard ``error``, and the ``fitted`` one."""
        count = np.clip(self.regression.evidence // _EVIDENCE_A_BLOCK, 16, _MOST_BLOCKS)
        dates = [at for at, *_ in self.finding.cuts if self.finding.is_change]
        edges = np.union1d(cut(self.regression.edges, int(count)), self.regression.edges[dates])
        parts = np.c_[self.information, self.information * self.fitted, self.scores]
        first_cells = self.regression.edges.searchsorted(edges[:-1])
        information, fitted, scores = np.add.reduceat(parts, first_cells).T
        information = np.where(information > 1e-3 * information.mean(), information, np.nan)
        columns = {
            "weight": (fitted + self.scale * scores) / information,
            "error": self.scale * np.sqrt(self.finding.dispersion / information),
            "fitted": fitted / information,
        }
        return pd.DataFrame(columns, _middles(when, edges)).assign(level=self.level)

    def change(self, subject: str, when: pd.Series, units: str) -> dict[str, Any]:
        """What changed, when, and by how much."""
        kind, edges, fitted = self.finding.kind, self.regression.edges, self.fitted
        before, after, rows = fitted[0], fitted[-1], {"earliest": 0, "latest": len(when)}
        span = f"between {moment(when, 0)} and {moment(when, len(when))}"
        if cuts := self.finding.cuts:
            dates = [(edges[at], edges[first - 1], edges[last + 1] - 1) for at, first, last in cuts]
            said = [
                "around {} (from {} to {})".format(*(moment(when, r) for r in d)) for d in dates
            ]
            after, span = fitted[cuts[0][0]], ", and back ".join(said)
            rows = dict(zip(("changed_at", "earliest", "latest"), dates[0], strict=True))
            if kind == "spell":
                rows["ended_at"] = dates[1][0]
        elif kind != "drift":
            weighted: dict = {"weights": self.information, "method": "inverted_cdf"}
            before, after = np.quantile(fitted, [0.05, 0.95], **weighted)
        if kind == "cycle":
            turns = np.count_nonzero(np.diff(self.finding.shape > 0)) / 2
            span = f"and back about {turns:.0f} times {span}"
        verb = {"drift": "drifted", "cycle": "cycled", "irregular": "moved irregularly"}
        has_reversed = self.finding.change.terms != LEVEL and -5 < before / after < -0.2
        if self.level:
            subject = f"{subject} = {self.level}, against its other levels,"
            units = units.partition(", per sd")[0]
        note = (
            f"{subject} {'reversed: it ' * int(has_reversed)}{verb.get(kind, 'stepped')} from "
            f"{before:+.3g} to {after:+.3g} {span} (in {units})."
        )
        figures = {"change": kind, "before": before, "after": after, "cost": self.cost}
        return figures | {"note": note} | _times(when, **rows)
