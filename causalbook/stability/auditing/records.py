"""A column's own record: has it gone blank, stuck, changed its units or renamed its levels?

Each question is a series with a value for each row, which goes through the scan.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from causalbook.stability.auditing.course import Course, Step
from causalbook.stability.auditing.series import follow
from causalbook.stability.auditing.timeline import SHORTEST_SIDE, Timeline
from causalbook.stability.table import Table
from causalbook.stability.terms import BLANK, COMMON_SHARE, LevelTerms, NumberTerms, Terms

_FAULT_SHARE = 0.2  # of a stretch's rows must turn blank, or begin to repeat, to make a fault
_FEWEST_ASIDE = 50  # values on either side of a jump, or rows that a level misses, to judge by
_LEFT_BY_UNITS = 0.2  # the share of a jump that may remain once it is undone; chosen by trial
_QUESTIONS = 4  # blanks, repeats, and either the values and their spread, or the levels
# Given the rows before and after a jump, and the column's terms in each: is the jump a fault?
Trial = Callable[[slice, slice, NumberTerms, NumberTerms], bool]


class Record(NamedTuple):
    """Something that happened to a column, from cell ``start`` up to ``stop``, at the ``steps``.

    ``kind`` is blank, dead, rescaled or relabelled; or ``None`` for an event that is no fault.
    ``words`` say what, and end where the dates begin.
    """

    kind: str | None
    start: int
    stop: int
    steps: list[Step]
    words: str

    def rows(self, timeline: Timeline, doubtful: bool) -> slice:
        """The stretch's rows, with or without the cells in which it may have begun or ended."""
        start = self.start
        stop = self.stop
        for step in self.steps:
            if step.at == self.start:
                start = step.earliest - 1 if doubtful else step.latest + 1
            if step.at == self.stop:
                stop = step.latest + 1 if doubtful else step.earliest - 1
        if start >= stop:  # with few dates, the doubtful cells may be all that there are
            start = self.start
            stop = self.stop
        return slice(*timeline.edges[np.clip([start, stop], 0, timeline.cells)])


def _stretch(course: Course, highest: bool = True) -> tuple[Record, bool]:
    """A stretch between main steps in which a series is high, or low; and whether it stands alone.

    Of several, it is the last if that still holds, and otherwise the longest. It stands alone if it
    is twice as long as the others together, unlike one winter among many.
    """
    edges = np.array([0, *(step.at for step in course.main), len(course.fitted)])
    means = np.add.reduceat(course.fitted, edges[:-1]) / np.diff(edges)
    if not highest:
        means = -means
    lengths = np.diff(edges) * (means > (means.min() + means.max()) / 2)
    place = len(lengths) - 1 if lengths[-1] else lengths.argmax()
    start, stop = edges[place : place + 2]
    steps = [step for step in course.main if step.at in (start, stop)]
    stands_alone = lengths[place] > 2 * (lengths.sum() - lengths[place])
    return Record(None, start, stop, steps, ""), stands_alone


def _rise(is_odd: np.ndarray, timeline: Timeline, alpha: float) -> tuple[Record | None, bool]:
    """The :func:`_stretch` in which odd rows are common, if a large step leads to it or from it."""
    course = follow(is_odd, timeline, alpha)
    if course is None or not course.main:
        return None, False
    record, stands_alone = _stretch(course)
    is_large = max(abs(step.size) for step in record.steps) >= _FAULT_SHARE
    is_long = np.nansum(is_odd[record.rows(timeline, doubtful=True)]) >= COMMON_SHARE * len(is_odd)
    return record if is_large and is_long else None, stands_alone


def blanks(is_blank: np.ndarray, timeline: Timeline, alpha: float) -> Record | None:
    """A rise in the share of blanks. If blanks come and go, it is a fault only while it lasts."""
    record, stands_alone = _rise(is_blank.astype(float), timeline, alpha)
    if record is None:
        return None
    share = is_blank[timeline.edges[record.start] : timeline.edges[record.stop]].mean()
    is_fault = stands_alone or record.stop == timeline.cells
    words = f"is blank in {share:.0%} of the rows"
    return record._replace(kind="blank" if is_fault else None, words=words)


def stuck(column: pd.Series, timeline: Timeline, alpha: float) -> Record | None:
    """One stretch in which every cell that is not blank repeats the one before."""
    codes = pd.Series(pd.factorize(column)[0]).mask(column.isna().to_numpy())
    repeats = (codes == codes.ffill().shift()).astype(float).mask(codes.isna())
    moves = np.flatnonzero(repeats == 0)
    if np.diff(np.r_[0, moves, len(column)]).max() < COMMON_SHARE * len(column):
        return None
    record, stands_alone = _rise(repeats.to_numpy(), timeline, alpha)
    if record is None or not stands_alone:
        return None
    held = column.iloc[record.rows(timeline, doubtful=False)].dropna().unique()
    if len(held) != 1:
        return None
    value = f"{held[0]:.6g}" if isinstance(held[0], float) else held[0]
    return record._replace(kind="dead", words=f"is stuck at {value}")


def _levels_that_rest(
    column: pd.Series, terms: LevelTerms, timeline: Timeline, alpha: float
) -> Iterator[tuple[str, Record, list[Step]]]:
    """Each common level that is absent in a stretch; that stretch; and its comings and goings."""
    places = terms.places(column)
    for place, label in enumerate(terms.labels[: len(terms.levels)]):
        is_level = np.where(column.isna(), np.nan, places == place)
        longest_gap = np.diff(np.r_[0, np.flatnonzero(is_level == 1), len(column)]).max()
        if label == BLANK or longest_gap * terms.means[place] < _FEWEST_ASIDE:
            continue
        course = follow(is_level, timeline, alpha / len(terms.levels))
        if course is not None and course.kind in ("step", "spell"):
            record, _ = _stretch(course, highest=False)
            if not np.nansum(is_level[record.rows(timeline, doubtful=False)]):
                yield label, record, course.main


def levels(column: pd.Series, terms: LevelTerms, timeline: Timeline, alpha: float) -> Record | None:
    """Levels that come and go. It is a fault if one goes just as another comes, and only once."""
    resting = list(_levels_that_rest(column, terms, timeline, alpha))
    rests = {label: record for label, record, _ in resting}
    events = [(label, step) for label, _, steps in resting for step in steps]
    swaps = [
        (gone, went, new)
        for gone, went in events
        for new, came in events
        if went.size < 0 < came.size
        and went.earliest <= came.latest
        and came.earliest <= went.latest
    ]
    if swaps:
        gone, went, new = min(swaps, key=lambda swap: (swap[1].at, swap[1].size))
        # A swap that is later undone still counts as one.
        is_once = all(step.earliest <= went.latest or back == gone for _, step, back in swaps)
        words = f"has the level {new} in place of {gone}"
        return rests[gone]._replace(kind="relabelled" if is_once else None, words=words)
    if not events:
        return None
    label, _ = max(events, key=lambda event: abs(event[1].size))
    return rests[label]._replace(words=f"never has the level {label}")


def _jumps(values: np.ndarray, timeline: Timeline, alpha: float) -> Iterator[Record]:
    """Where the ranks of the values step, and where the size of their moves from row to row does.

    New units show in one of these, and the second is blind to any trend or season.
    """
    series = pd.Series(values)
    moves = (series - series.ffill().shift()).abs()
    for watched in (series.rank(), np.log(moves.mask(moves == 0))):
        course = follow(watched.to_numpy(), timeline, alpha)
        if course is None:
            continue
        if course.kind == "spell":
            yield Record(None, course.main[0].at, course.main[1].at, course.main, "")
        elif len(course.main) == 1:  # a column that climbs by several steps is only trending
            yield Record(None, course.main[0].at, timeline.cells, course.main, "")


def _either_side(record: Record, timeline: Timeline) -> tuple[slice, slice]:
    """The rows just before a jump and just after it, so that slow drift is little to blame."""
    reach = int(np.ceil(SHORTEST_SIDE * timeline.cells))
    end = record.rows(timeline, doubtful=True).start or timeline.edges[record.start]
    inside = record.rows(timeline, doubtful=False)
    first = max(0, timeline.edges.searchsorted(end) - reach)
    last = min(timeline.cells, timeline.edges.searchsorted(inside.start) + reach)
    return slice(timeline.edges[first], end), slice(
        inside.start, min(inside.stop, timeline.edges[last])
    )


def _keeps_its_shape(
    before: np.ndarray, after: np.ndarray, usual: NumberTerms, odd: NumberTerms
) -> bool:
    """New units only move and stretch a distribution. Is that most of what happened?

    The distance between two distributions is Wasserstein's: the mean gap between their quantiles.
    """
    earlier = usual.of(pd.Series(before).dropna())[:, 0]
    undone = odd.of(pd.Series(after).dropna())[:, 0]
    as_it_stands = (odd.centre + odd.scale * undone - usual.centre) / usual.scale
    left = stats.wasserstein_distance(earlier, undone)
    return left < _LEFT_BY_UNITS * stats.wasserstein_distance(earlier, as_it_stands)


def units(values: np.ndarray, timeline: Timeline, alpha: float, trial: Trial) -> Record | None:
    """A jump in a number's values. It is a fault if the ``trial`` shows it to be false."""
    event = None
    for record in _jumps(values, timeline, alpha):
        before, after = _either_side(record, timeline)
        if (
            min(np.count_nonzero(~np.isnan(values[side])) for side in (before, after))
            < _FEWEST_ASIDE
        ):
            continue
        usual = NumberTerms(pd.Series(values[before]))
        odd = NumberTerms(pd.Series(values[after]))
        is_affine = _keeps_its_shape(values[before], values[after], usual, odd)
        ratio = odd.scale / usual.scale
        shift = odd.centre - ratio * usual.centre
        if is_affine and trial(before, after, usual, odd):
            sign = "minus" if shift < 0 else "plus"
            formula = f"{ratio:.3g} times the earlier ones, {sign} {abs(shift):.3g}"
            words = f"has values that the target does not follow, as if in other units ({formula}),"
            return record._replace(kind="rescaled", words=words)
        if max(abs(odd.centre - usual.centre), abs(odd.scale - usual.scale)) > usual.scale / 2:
            words = f"has a mean of {odd.centre:.3g} and an sd of {odd.scale:.3g}, against "
            event = record._replace(words=f"{words}{usual.centre:.3g} and {usual.scale:.3g},")
    return event


def of_column(
    column: pd.Series, terms: Terms, timeline: Timeline, alpha: float, trial: Trial
) -> Record | None:
    """A column's first fault or, if it has none, its first event."""
    alpha /= _QUESTIONS
    found = [stuck(column, timeline, alpha)]
    if isinstance(terms, NumberTerms):
        values = terms.values(column)
        found += [blanks(np.isnan(values), timeline, alpha), units(values, timeline, alpha, trial)]
    else:
        found += [blanks(column.isna().to_numpy(), timeline, alpha)]
        found += [levels(column, terms, timeline, alpha)]
    records = [record for record in found if record]
    return max(records, key=lambda record: record.kind is not None, default=None)


def of_target(table: Table, timeline: Timeline, alpha: float) -> Record | None:
    """A stretch in which the target is stuck, or in which many rows were dropped for lack of it."""
    alpha /= _QUESTIONS
    labels = pd.Series(table.y)
    if table.classes:
        labels = pd.Series(pd.Categorical.from_codes(table.y.astype(int), table.classes))
    record = stuck(labels, timeline, alpha)
    if record:
        return record._replace(words=f"{record.words}, in rows that are left out,")
    if table.unlabelled is None:
        return None
    # Each kept row stands for itself and the blank ones before it, so the same cells serve.
    last_rows = np.cumsum(1 + table.unlabelled) - 1
    is_blank = np.ones(last_rows[-1] + 1, bool)
    is_blank[last_rows] = False
    with_blanks = copy(timeline)
    with_blanks.edges = np.r_[0, last_rows + 1][timeline.edges]
    return blanks(is_blank, with_blanks, alpha)
