"""Faults in a column's own record, which need no target to see: dead, blank or rescaled."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

_FEWEST = 20  # runs that show what is usual, and rows that make a fault
_SHORTEST = 0.02  # of the rows, for a fault that lasts
_LONGER, _LARGER = 5, 2.5  # than any other run, and than any other jump
_WINDOWS = 1 / 8, 1 / 20, _SHORTEST  # of the rows, on either side of a jump
_GROSS_RATIO, _GROSS_SHIFT = 1.35, 2  # of the size of its steps; in sds
_CLEAR = 5  # standard errors
PLAUSIBLE = 7.35  # how far a date's χ² may fall short of the best, in a 95% interval


class Fault(NamedTuple):
    """It holds from row ``start`` up to ``stop``. It may have begun anywhere in ``interval``.

    A rescaled column goes from x to ``ratio`` x + ``shift``. If that is not gross, it is a
    fault only if the target shows it to be one.
    """

    kind: str
    start: int
    stop: int
    interval: tuple[int, int]
    is_gross: bool = True
    ratio: float = 1
    shift: float = 0

    def mended(self, values: np.ndarray) -> np.ndarray:
        """The values, back in their earlier units, or blank where those or they are unknown."""
        values, rows = values.astype(float), slice(self.start, self.stop)
        values[rows] = (values[rows] - self.shift) / self.ratio
        in_doubt = slice(self.interval[0] + 1, self.interval[1])
        values[in_doubt if self.kind == "rescaled" else rows] = np.nan
        return values


def _stuck(values: np.ndarray, date: np.ndarray) -> Fault | None:
    """A run with no new value, blanks aside, that is far longer than any other."""
    held = pd.Series(values).ffill().fillna(np.inf).to_numpy()
    edges = np.r_[0, np.flatnonzero(held[1:] != held[:-1]) + 1, len(values)]
    lengths = np.diff(edges)
    if len(lengths) <= _FEWEST:
        return None
    run = lengths.argmax()
    # The blanks before a column's first value are no sign of what is usual for it.
    usual = np.delete(lengths, [run, 0 if np.isnan(values[0]) else run])
    if lengths[run] < max(_FEWEST, _SHORTEST * len(values), _LONGER * usual.max()):
        return None
    start, stop = edges[run : run + 2]
    present = start + np.flatnonzero(~np.isnan(values[start:stop]))
    if len(present) <= usual.max():
        start = present[-1] + 1 if len(present) and present[-1] < (start + stop) / 2 else start
        return Fault("blank", start, stop, (max(0, start - 1), start))
    # A feed dies at once. A season fades out, and a column may simply have been slow to start.
    is_active = held != held[start]
    last = date[start - 1] or start  # the date on which it died holds rows of both kinds
    lately = is_active[max(0, last - lengths[run] // 8) : last]
    if not start or lately.mean() < 0.7 * is_active.sum() / (len(values) - lengths[run]):
        return None
    return Fault("dead", start, stop, (start - 1, start + int(np.quantile(usual, 0.99))))


def _jump(series: np.ndarray, width: int, allowance: float) -> np.ndarray | None:
    """Where the mean of ``width`` values may have jumped for good, far more than anywhere else.

    The likeliest place is first. A trend or a season moves the mean about as much in many places.
    The largest other jump is put down to noise by an ``allowance`` of standard errors.
    """
    totals = np.r_[0, np.cumsum(series - series.mean())]
    means = (totals[width:] - totals[:-width]) / width
    jumps = means[width:] - means[:-width]
    peak = np.abs(jumps).argmax()
    elsewhere = np.abs(jumps[np.abs(np.arange(len(jumps)) - peak) > width])
    near, place = series[peak : peak + 2 * width], peak + width
    noise = np.sqrt((near[:width].var() + near[width:].var()) / 2)
    error = noise * np.sqrt(2 / width)
    by_chance = max(_LARGER * (elsewhere.max() - allowance * error), _CLEAR * error, 1e-6)
    lasting = series[place:].mean() - series[:place].mean()
    if abs(jumps[peak]) <= by_chance or lasting / jumps[peak] < 0.5:
        return None
    before = np.arange(1, 2 * width)
    gain = np.cumsum(near - near.mean())[:-1] ** 2 * 2 * width / before / before[::-1]
    plausible = np.flatnonzero(gain >= gain.max() - PLAUSIBLE * noise**2)
    return peak + 1 + np.r_[gain.argmax(), plausible]


def _rescaled(values: np.ndarray) -> Fault | None:
    """One lasting jump in the level, or in the size of the steps from row to row."""
    present = np.flatnonzero(~np.isnan(values))
    taken = np.flatnonzero(np.diff(values[present], prepend=np.inf))
    rows = present[taken]  # those at which it takes a step
    if len(rows) < 4 * _FEWEST:
        return None
    levels, sizes = values[rows[1:]], np.log(np.abs(np.diff(values[rows])))
    levels = levels.clip(*np.quantile(levels, [_SHORTEST / 2, 1 - _SHORTEST / 2]))
    ranks = pd.Series(levels).rank(pct=True).to_numpy()  # which show a skewed column's jump
    # The sizes are logarithms, so their noise is the same everywhere, and can be allowed for.
    watched = (levels / np.exp(np.median(sizes)), 0), (ranks, 0), (sizes, 1)
    for (series, allowance), share in product(watched, _WINDOWS):
        width = max(_FEWEST // 2, int(share * len(series)))
        if (places := _jump(series, width, allowance)) is not None:
            at = places[0]
            before, after = np.s_[max(0, at - width) : at], np.s_[at : at + width]
            paces = [np.diff(taken[side]).mean() for side in (before, after)]
            if max(paces) > 2 * min(paces):  # new units would not make it step less often
                continue
            old, new = levels[before], levels[after]
            growth = sizes[after].mean() - sizes[before].mean()
            error = np.sqrt((sizes[after].var() + sizes[before].var()) / width)
            ratio = np.exp(growth) if abs(growth) > 3 * error else 1.0  # or it may be only a shift
            is_gross = (
                abs(np.log(ratio)) > np.log(_GROSS_RATIO)
                or abs(new.mean() - old.mean()) > _GROSS_SHIFT * old.std()
            )
            interval = rows[max(0, places.min() - 1)], rows[1 + places.max()]
            shift = new.mean() - ratio * old.mean()
            return Fault("rescaled", rows[1 + at], len(values), interval, is_gross, ratio, shift)
    return None


def _without_widest_date(values: np.ndarray, date: np.ndarray) -> np.ndarray:
    """The date on which the units changed may hold both, in any order, and blur the jump."""
    spreads = pd.Series(values).groupby(date).std().fillna(0)
    return np.where(date == spreads.idxmax(), np.nan, values)


def fault(values: np.ndarray, are_levels: bool, date: np.ndarray) -> Fault | None:
    """What is wrong with a column, if anything. ``date`` has the first row of each row's date."""
    if (found := _stuck(values, date)) or are_levels:
        return found
    found, has_ties = _rescaled(values), (date[1:] == date[:-1]).any()
    return found or (_rescaled(_without_widest_date(values, date)) if has_ties else None)
