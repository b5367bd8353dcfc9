"""A user's table once it is read: typed columns, a target and times, in time order."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

MAX_LEVELS = 30  # of a column or a target; each level is a weight to estimate in every block
# Time grows with rows × terms², and memory with rows × terms: 4 GB at this many cells.
MAX_TERMS = 1000
MAX_CELLS = 10**9
BINARY = 2  # values, of a flag or of a target


class NotEnoughData(ValueError):
    """The rows are valid, but too few or too alike to test."""


def date_starts(when: pd.Series) -> np.ndarray:
    """The first row of each date, which is a run of equal times, and then the number of rows."""
    return np.r_[0, np.flatnonzero(np.diff(pd.factorize(when)[0])) + 1, len(when)]


@dataclass(frozen=True)
class Table:
    """Typed columns and a target. A two-valued target is 0 or 1.

    ``classes`` names the values of ``y`` where they are not their own names. ``group`` numbers the
    rows' groups, and ``unread`` says why a column was left blank. ``unlabelled`` counts, for each
    row, the rows just before it that were dropped for want of a target. ``source`` gives named
    columns as the user holds them, in their own order, to which the index of ``when`` points.
    """

    columns: pd.DataFrame
    y: np.ndarray
    target: Hashable
    when: pd.Series
    dropped: int
    task: str = "regression"
    classes: tuple[str, ...] = ()
    group: np.ndarray | None = None
    unread: dict[Hashable, str] = field(default_factory=dict)
    remark: str = ""
    unlabelled: np.ndarray | None = None
    source: Callable[[list[Hashable]], pd.DataFrame] | None = None

    @cached_property
    def dates(self) -> np.ndarray:
        """The first row of each date, and then the number of rows."""
        return date_starts(self.when)

    @property
    def has_classes(self) -> bool:
        """Whether the target is classes, and not numbers."""
        return self.task == "classification"

    def label(self, value: float) -> str:
        """The name of the class that has this ``value`` in ``y``."""
        return self.classes[int(value)] if self.classes else f"{value:g}"

    def as_given(self, names: Iterable[Hashable]) -> pd.DataFrame:
        """These rows of the named columns, untouched, for a model that was fitted to such."""
        if self.source is None:
            return self.columns[list(names)]
        return self.source(list(names)).iloc[self.when.index].reset_index(drop=True)

    def nearest_date(self, row: float) -> int:
        """Where to cut near ``row`` so that no date is split, and neither side is empty."""
        inner = self.dates[1:-1]
        starts = inner if inner.size else self.dates[:1]
        return starts[np.abs(starts - row).argmin()]

    def rows(self, span: slice | np.ndarray) -> Self:
        """The same table with only some of its rows."""
        return replace(
            self,
            columns=self.columns.iloc[span],
            y=self.y[span],
            when=self.when.iloc[span],
            group=None if self.group is None else self.group[span],
            unlabelled=None if self.unlabelled is None else self.unlabelled[span],
        )
