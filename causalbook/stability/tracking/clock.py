"""The times of a stream's rows, read in one way from the first batch to the last."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.reading.values import moments

_KEPT_SPELLINGS = 100  # of earlier dates, which settle the layout of later ones. A round value


def as_sortable(when: pd.Series) -> np.ndarray:
    """Times as a plain array: numbers, periods' ordinals, durations, or dates in UTC."""
    if isinstance(when.dtype, pd.PeriodDtype):
        return when.array.asi8
    if when.dtype.kind == "M" and when.dt.tz:
        return when.dt.tz_convert(None).to_numpy()
    return when.to_numpy()


def _kind(time: Any) -> Any:
    """Times of one kind can be compared."""
    if isinstance(time, Real):
        return Real
    return type(time), getattr(time, "freqstr", None)


class Clock:
    """What later times must agree with.

    Attributes
    ----------
    rows, last, name
        How many rows there have been, the latest of their times, and the name of those.
    spelt
        Some earlier times as they were read, indexed by their text.
    levels
        The categories of an ordered categorical time.
    """

    def __init__(self) -> None:
        self.rows = 0
        self.last: Any = None
        self.name = "row"
        self.spelt: pd.Series | None = None
        self.levels: tuple = ()

    def read(self, time: Any, rows: int) -> pd.Series:
        """The ``time`` of this many ``rows``, as values that sort, read as earlier ones were."""
        if np.ndim(time) != 1 or len(time) != rows:
            raise ValueError("time must hold one value for each row, such as table['date'].")
        if self.rows and self.last is None:
            raise ValueError("The first rows came without a time, so later ones cannot have one.")
        cells = pd.Series(time).reset_index(drop=True)
        when = self._moments(cells.rename(cells.name or "time"))
        if when.isna().any():
            raise ValueError(f"time is blank in {when.isna().sum():,} rows; drop or fill them.")
        if self.last is not None and _kind(when.iloc[0]) != _kind(self.last):
            raise ValueError(f"The time {when.iloc[0]} is not of the same kind as {self.last}.")
        if not isinstance(self.last, pd.Timestamp):
            return when
        if when.dt.tz and self.last.tz:
            return when.dt.tz_convert(self.last.tz)
        return when.dt.tz_localize(None).dt.tz_localize(self.last.tz)

    def _moments(self, time: pd.Series) -> pd.Series:
        if getattr(time.dtype, "ordered", False):
            if tuple(time.cat.categories[: len(self.levels)]) != self.levels:
                raise ValueError(
                    "An ordered categorical time must begin with the earlier categories."
                )
            self.levels = tuple(time.cat.categories)
        if time.dtype.kind in "iuf":
            return time
        if time.dtype.kind != "O" or isinstance(time.dtype, pd.CategoricalDtype | pd.PeriodDtype):
            return moments(time)
        return self._from_text(time)

    def _from_text(self, time: pd.Series) -> pd.Series:
        """A few rows may not show whether the day or the month is first, so earlier ones go too."""
        earlier = pd.Series() if self.spelt is None else self.spelt
        cells = pd.Series([*earlier.index, *time], dtype=object, name=time.name)
        when = moments(cells)
        if when[: len(earlier)].tolist() != earlier.tolist():
            raise ValueError("The dates in time are not in the layout that was read earlier.")
        known = when.set_axis(cells).dropna().drop_duplicates().sort_values()
        self.spelt = known.iloc[evenly_spaced(len(known), _KEPT_SPELLINGS)]
        return when[len(earlier) :].reset_index(drop=True)

    def advance(self, rows: int, when: pd.Series | None) -> np.ndarray:
        """Count these rows, and give their times as an array. With none, they are the latest."""
        before = self.rows
        self.rows += rows
        if when is not None:
            self.last = when.max() if self.last is None else max(self.last, when.max())
            self.name = str(when.name)
            return as_sortable(when)
        if self.last is None:
            return np.arange(before, self.rows)
        return as_sortable(pd.Series([self.last])).repeat(rows)

    def labels(self, times: np.ndarray) -> pd.Index:
        """An array of times in the user's own terms."""
        if isinstance(self.last, pd.Period):
            return pd.PeriodIndex.from_ordinals(times, freq=self.last.freq, name=self.name)
        labels = pd.Index(times, name=self.name)
        zone = getattr(self.last, "tz", None)
        return labels.tz_localize("UTC").tz_convert(zone) if zone else labels
