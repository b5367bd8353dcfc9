"""The times of a stream's rows, read in one way from the first batch to the last."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.reading.values import moments


class Clock:
    """The times of the rows so far: of the last, and of the first in each block."""

    # Earlier times as they were spelt and as they were read; an ordered categorical's levels.
    spelt: pd.Series = None
    levels: tuple = ()

    def __init__(self) -> None:
        self.rows, self.name = 0, "row"
        self.last: Any = None
        self.starts: dict[int, Any] = {}

    def read(self, time: pd.Series) -> pd.Series:
        """Times that sort, read as the earlier ones were."""
        if getattr(time.dtype, "ordered", False):
            if tuple(time.cat.categories[: len(self.levels)]) != self.levels:
                raise ValueError(
                    "An ordered categorical time must begin with the earlier categories."
                )
            self.levels = tuple(time.cat.categories)
        if time.dtype.kind != "O" or isinstance(time.dtype, pd.CategoricalDtype | pd.PeriodDtype):
            when = time if time.dtype.kind in "iuf" else moments(time)
        else:
            when = self._from_text(time)
        if isinstance(self.last, pd.Timestamp) and when.dtype.kind == "M":
            if when.dt.tz and self.last.tz:
                return when.dt.tz_convert(self.last.tz)
            return when.dt.tz_localize(None).dt.tz_localize(self.last.tz)
        if self.last is not None and isinstance(self.last, Real) != (when.dtype.kind in "iuf"):
            raise ValueError(f"The time {when.iloc[0]} is not of the same kind as {self.last}.")
        return when

    def _from_text(self, time: pd.Series) -> pd.Series:
        """A few rows may not show whether the day or the month is first, so earlier ones go too."""
        earlier = [] if self.spelt is None else self.spelt.index.tolist()
        cells = pd.Series([*earlier, *time], dtype=object, name=time.name)
        when = moments(cells)
        if earlier and (when[: len(earlier)].to_numpy() != self.spelt.to_numpy()).any():
            raise ValueError("The dates in time are not in the layout that was read earlier.")
        known = when.set_axis(cells).dropna().drop_duplicates().sort_values()
        self.spelt = known.iloc[evenly_spaced(len(known), 100)]
        return when[len(earlier) :].reset_index(drop=True)

    def dates(self, rows: int, when: pd.Series | None) -> np.ndarray:
        """Which of the next rows begin a date."""
        if when is None:
            return np.ones(rows, bool)
        if self.rows and self.last is None:
            raise ValueError("The first rows came without a time, so later ones cannot have one.")
        if self.rows and when.iloc[0] < self.last:
            raise ValueError(
                f"The time {when.iloc[0]} is before {self.last}, which is already learnt. "
                "Fit afresh, or leave time out to count these rows as the latest."
            )
        is_first = when.ne(when.shift()).to_numpy(bool, copy=True, na_value=True)
        is_first[0] = not self.rows or when.iloc[0] != self.last
        return is_first

    def advance(self, rows: int, when: pd.Series | None, edges: np.ndarray) -> None:
        def start(row: int) -> Any:
            if row < self.rows:
                return self.starts[row]
            if when is not None:
                return when.iloc[row - self.rows]
            return row if self.last is None else self.last

        self.starts = {row: start(row) for row in edges[:-1]}
        self.rows += rows
        if when is not None:
            self.last, self.name = when.iloc[-1], str(when.name)
