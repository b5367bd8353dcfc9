"""Rows in time order, cut into cells, and the way back from a cell to the user's own times."""

from typing import Any

import numpy as np
import pandas as pd

from causalbook.stability.table import date_starts

MOST_CELLS = 200  # so that a change is placed to half a percent of the rows
SHORTEST_SIDE = 0.15  # of the rows: the least that counts as a period, as in Andrews (1993)
_YEARS = 1800, 2100  # a time between these needs no name: "1983" reads as a year
_DAYS_FOR_MONTHS = 730  # over a longer span, the month is exact enough
_DAYS_FOR_HOURS = 7  # over a shorter one, the hour matters


def cut(starts: np.ndarray, parts: int) -> np.ndarray:
    """Those of ``starts``, which end with the number of rows, that give about equal parts."""
    if len(starts) <= parts + 1:
        return starts
    places = np.searchsorted(starts, np.linspace(0, starts[-1], parts + 1))
    if parts > 1:  # even if the last date holds nearly all the rows
        places[1] = min(places[1], len(starts) - 2)
    return np.unique(starts[places])


class Timeline:
    """Cell k holds the rows from ``edges[k]`` up to ``edges[k + 1]``. No date is split.

    ``cell`` is each row's cell, and ``clock`` each cell's time, from −1 to 1.
    """

    def __init__(self, when: pd.Series, most_cells: int = MOST_CELLS) -> None:
        self.when = when
        self.edges = cut(date_starts(when), most_cells)
        self.cells = len(self.edges) - 1
        self.cell = np.repeat(np.arange(self.cells), np.diff(self.edges))
        self.middles = (self.edges[:-1] + self.edges[1:]) // 2
        elapsed = self.middles.astype(float)
        if when.dtype.kind in "iufmM":
            span = when.iloc[-1] - when.iloc[0]
            elapsed = ((when.iloc[self.middles] - when.iloc[0]) / span).to_numpy(float)
        self.clock = np.interp(elapsed, elapsed[[0, -1]], [-1, 1])

    def time(self, row: int) -> Any:
        """A row's time. The row after the last has the last one's."""
        time = self.when.iloc[min(row, len(self.when) - 1)]
        return time.as_unit("us") if isinstance(time, pd.Timestamp) else time

    def in_words(self, row: int) -> str:
        """A row's time, no more exactly than the table's span calls for."""
        time = self.time(row)
        first = self.when.iloc[0]
        last = self.when.iloc[-1]
        name = self.when.name
        if isinstance(time, pd.Timestamp):
            days = (last - first).days
            if days > _DAYS_FOR_MONTHS:
                return f"{time:%B %Y}"
            return f"{time:%Y-%m-%d %H:%M}" if days < _DAYS_FOR_HOURS else f"{time:%Y-%m-%d}"
        if self.when.dtype.kind not in "iuf":
            return f"{name} {time}" if self.when.dtype == "category" else str(time)
        is_year = name != "row" and _YEARS[0] <= first <= last <= _YEARS[1]
        return f"{time:.10g}" if is_year else f"{name} {time:.10g}"

    def block_times(self, edges: np.ndarray) -> pd.Index:
        """The time in the middle of each block of rows between ``edges``."""
        return pd.Index(self.when.iloc[(edges[:-1] + edges[1:]) // 2])
