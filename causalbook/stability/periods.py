"""How the rows are cut: into dates, dates into segments, and segments into blocks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

FEWEST_BLOCKS, MOST_BLOCKS = 4, 32
SEGMENTS = 4  # intercepts in a block, which absorb the base rate even as it moves inside one
_DATES_IN_A_SEGMENT = 10
_COSINES = 192  # over all blocks, so that "slow" means the same however many there are


@dataclass(frozen=True)
class Periods:
    """The first row of each date, segment and block; each array ends with the number of rows.

    A date is a run of rows with equal times, and is never split. A segment has its own intercept,
    and a block its own weights. With few dates, each is a segment and there are no ``cosines``.
    """

    dates: np.ndarray
    segments: np.ndarray
    edges: np.ndarray
    cosines: int

    def of_rows(self, rows: np.ndarray) -> "Periods":
        """The same cuts, for a sorted sample of the rows."""
        cuts = (self.dates, self.segments, self.edges)
        dates, segments, edges = (np.unique(np.searchsorted(rows, starts)) for starts in cuts)
        return Periods(dates, segments, edges, self.cosines)


def date_starts(when: pd.Series) -> np.ndarray:
    return np.r_[0, np.flatnonzero(np.diff(pd.factorize(when)[0])) + 1, len(when)]


def within(starts: np.ndarray, first: int, last: int) -> np.ndarray:
    """The ``starts`` from one row to another, both included, counted from the first."""
    return starts[np.searchsorted(starts, first) : np.searchsorted(starts, last) + 1] - first


def _cut(dates: np.ndarray, parts: int) -> np.ndarray:
    """Parts with about as many rows each."""
    if len(dates) <= parts + 1:
        return dates
    places = np.searchsorted(dates, np.linspace(0, dates[-1], parts + 1))
    places[1] = min(places[1], len(dates) - 2) if parts > 1 else places[1]
    return np.unique(dates[places])


def plan(dates: np.ndarray, evidence: float, terms: int, memory: float = 1) -> Periods:
    """As many blocks as the ``evidence`` (rows of the rarer class) and the memory can support."""
    n_dates, n_rows = len(dates) - 1, dates[-1]
    wanted = int(np.clip(evidence / max(100, 2 * terms), FEWEST_BLOCKS, MOST_BLOCKS))
    if n_dates < 64 or (n_dates <= 256 and n_rows >= 10 * n_dates):
        return Periods(dates, dates, _cut(dates, wanted), 0)
    room = n_dates / (max(32, 100 * n_dates / n_rows) * memory)
    n_blocks = int(np.clip(room, FEWEST_BLOCKS, wanted))
    edges, segments = _cut(dates, n_blocks), []
    for first, last in pairwise(edges):
        own = within(dates, first, last)
        segments.append(
            first + _cut(own, int(np.clip(len(own) / _DATES_IN_A_SEGMENT, 1, SEGMENTS)))
        )
    cosines = int(_COSINES * np.clip(room, n_blocks, MOST_BLOCKS) / MOST_BLOCKS / n_blocks)
    return Periods(dates, np.unique(np.concatenate(segments)), edges, cosines)
