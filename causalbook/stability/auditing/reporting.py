"""The judgements, put together as a ``Report``."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from causalbook.stability.auditing.costs import MARGIN
from causalbook.stability.auditing.models import Watched
from causalbook.stability.auditing.timeline import Timeline
from causalbook.stability.auditing.verdicts import Judgement
from causalbook.stability.report import COLUMNS, DATE_COLUMNS, LEVEL_NAME, VERDICTS, Report
from causalbook.stability.table import Table

_RECORD_BLOCKS = 50  # in which a broken column's values are drawn
_DIGITS = 6  # to which figures are compared in the ranking, so that rounding decides no order


def _row(judgement: Judgement) -> dict[str, Any]:
    return judgement.entries | {"note": " ".join(judgement.notes)}


def _rank(judgement: Judgement) -> tuple:
    """Worst first: by cost where that matters, then by verdict, then by the change's χ²."""
    cost = judgement.entries.get("cost", 0)
    if cost <= MARGIN or judgement.verdict == "stable":
        cost = 0
    return -round(cost, _DIGITS), VERDICTS.index(judgement.verdict), -round(judgement.gain, _DIGITS)


def _own_values(column: pd.Series, when: pd.Series) -> pd.DataFrame:
    """A column's own mean and sd in each block of time. Levels count by their numbers."""
    values = column.cat.codes.where(column.notna()) if column.dtype == "category" else column
    timeline = Timeline(when, _RECORD_BLOCKS)
    blocks = values.groupby(timeline.cell).agg(["mean", "std"])
    return blocks.set_axis(timeline.block_times(timeline.edges))


def report(
    table: Table,
    found: dict[Hashable, Judgement],
    level: Judgement,
    watched: Watched,
    alpha: float,
    units: str,
    reading: str,
) -> Report:
    """The report on a ``table``, with a row for each column that was ``found`` in it."""
    names = sorted(table.columns, key=lambda name: _rank(found[name]))
    found = {name: found[name] for name in names}
    index = pd.Index(names, name="column", tupleize_cols=False)
    rows = pd.DataFrame([_row(each) for each in found.values()], index, COLUMNS)
    v = rows.v_share.astype(float)
    rows["v_share"] = v / (v.sum() or np.nan)
    dates = [
        date | {"column": name}
        for name, judgement in [*found.items(), (LEVEL_NAME, level)]
        for date in judgement.dates
    ]
    accused = rows[rows.verdict.isin(["unstable", "broken"])]
    broken = rows.index[rows.verdict == "broken"]
    return Report(
        rows,
        len(table.y),
        table.dropped,
        alpha,
        units,
        {name: each.trajectory for name, each in found.items() if each.trajectory is not None},
        reading=reading,
        changes=accused.note.to_dict(),
        level=pd.Series(_row(level), COLUMNS, name="level").drop("v_share"),
        level_weights=level.trajectory,
        records={name: _own_values(table.columns[name], table.when) for name in broken},
        dates=pd.DataFrame(dates, columns=DATE_COLUMNS),
        loss=pd.Series(watched.loss_finding(), [*DATE_COLUMNS[1:], "note"], name="loss"),
        loss_by_block=watched.loss_by_block(),
    )
