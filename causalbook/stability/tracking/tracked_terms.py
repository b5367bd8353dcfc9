"""The terms whose weights are tracked. They grow when later rows bring something new."""

from collections import Counter
from collections.abc import Hashable
from copy import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from causalbook.stability.table import MAX_LEVELS, MAX_TERMS
from causalbook.stability.terms import (
    COMMON_SHARE,
    NARROW,
    LevelTerms,
    NumberTerms,
    Terms,
    factorized,
)
from causalbook.stability.tracking.batch import check_size
from causalbook.stability.tracking.masking import bucket, marks_time
from causalbook.stability.tracking.schema import DATES, EMPTY, LISTS, NUMBERS, holds_levels, kind_of

_MOST_COUNTED = 200  # new levels of a column, the commonest; twice as many as can have 1% each


class TermGroup(NamedTuple):
    """The ``chosen`` terms of the column at ``place``, each less its value in ``zeros``."""

    place: int
    terms: Terms
    chosen: np.ndarray
    zeros: np.ndarray


def _first_group(place: int, column: pd.Series) -> TermGroup:
    """The terms that vary.

    Indicators are centred, so that they leave the base level alone. Blanks and rare levels have
    none, and serve as the reference: a new level would inherit the weight of their pool.
    """
    if not holds_levels(column):
        number = NumberTerms(column, NARROW)
        chosen = np.flatnonzero(number.sds > 0)
        return TermGroup(place, number, chosen, np.zeros(len(chosen)))
    levels = LevelTerms(column)
    named = np.flatnonzero([level is not None for level in levels.levels])
    chosen = named[levels.sds[named] > 0]
    return TermGroup(place, levels, chosen, levels.means[chosen])


def _new_number_groups(place: int, column: pd.Series, known: list[TermGroup]) -> list[TermGroup]:
    """Terms for a number that has begun to vary, or to have blanks. Both were 0 in all the past."""
    first = known[0].terms
    assert isinstance(first, NumberTerms)
    # Term 0 is the number itself, and term 1 the flag of its blanks.
    missing = {0, 1} - {term for group in known for term in group.chosen}
    if not missing:
        return []
    values = first.values(column)
    if first.varies and not np.isnan(values).any():  # the usual case, which must be quick
        return []
    was_empty = first.has_blanks and first.means[1] == 1
    past = pd.Series([np.nan if was_empty else first.centre], name=column.name)
    terms = NumberTerms(pd.Series(np.append(past, values), name=column.name))
    chosen = np.array([term for term in np.flatnonzero(terms.sds > 0) if term in missing], int)
    if not len(chosen):
        return []
    return [TermGroup(place, terms, chosen, terms.of(past)[0, chosen])]


class TrackedTerms:
    """The terms of the columns at ``places``, but for dates, lists and levels that mark time.

    ``new_levels`` counts, for each column, the rows of the levels that have no term yet. It knows
    them only by their buckets.
    """

    def __init__(self, frame: pd.DataFrame, places: list[int]) -> None:
        self.rows = len(frame)
        self.groups: list[TermGroup] = []
        self.new_levels: dict[int, dict[int, int]] = {}
        for place in places:
            column = frame.iloc[:, place]
            kind = kind_of(column)
            if kind in (DATES, LISTS) or (holds_levels(column) and marks_time(column)):
                continue
            if kind == EMPTY:
                column = pd.Series(np.nan, column.index, name=column.name)
            self.groups.append(_first_group(place, column))
        check_size(len(frame), self.count())

    def count(self) -> int:
        """How many terms there are."""
        return sum(len(group.chosen) for group in self.groups)

    def of(self, frame: pd.DataFrame) -> np.ndarray:
        """The terms of these rows. Shape (rows, terms), in single precision."""
        matrix = np.empty((len(frame), self.count()), np.float32, order="F")
        columns = [column for _, column in frame.items()]
        start = 0
        for place, terms, chosen, zeros in self.groups:
            if len(chosen):
                matrix[:, start : start + len(chosen)] = terms.of(columns[place])[:, chosen] - zeros
                start += len(chosen)
        return matrix

    def described(self) -> list[tuple[Hashable, list[str], np.ndarray]]:
        """For each run of terms: its column's name, the terms' names, and their sds."""
        return [
            (terms.name, [terms.names[term] for term in chosen], terms.sds[chosen])
            for _, terms, chosen, _ in self.groups
        ]

    def grown(self, frame: pd.DataFrame) -> Self:
        """A copy with terms added, at the end, for what these rows are the first to show."""
        grown = copy(self)
        grown.rows += len(frame)
        grown.groups = list(self.groups)
        grown.new_levels = dict(self.new_levels)
        by_place: dict[int, list[TermGroup]] = {}
        for group in self.groups:
            by_place.setdefault(group.place, []).append(group)
        for place, (_, column) in enumerate(frame.items()):
            known = by_place.get(place)
            if known is None:
                continue
            if isinstance(known[0].terms, LevelTerms):
                new = grown._new_level_groups(place, column, known)
            elif column.dtype.kind in "biuf" or kind_of(column) == NUMBERS:
                new = _new_number_groups(place, column, known)
            else:  # it was empty at fit, and holds text now
                new = grown._new_level_groups(place, column.dropna(), known)
            if new and grown.count() + sum(len(group.chosen) for group in new) <= MAX_TERMS:
                grown.groups += new
        return grown

    def _new_level_groups(
        self, place: int, column: pd.Series, known: list[TermGroup]
    ) -> list[TermGroup]:
        """An indicator for each level whose rows since ``fit`` have reached 1% of all the rows."""
        named = [level for group in known for level in getattr(group.terms, "levels", [])]
        room = MAX_LEVELS - len(named)
        if room <= 0:
            return []
        places, levels = factorized(column)
        counts = Counter(self.new_levels.get(place, {}))
        groups: list[TermGroup] = []
        for level, rows in zip(levels, np.bincount(places).tolist(), strict=False):
            if not rows or level in named:
                continue
            key = bucket(level)
            counts[key] += rows
            if counts[key] >= COMMON_SHARE * self.rows and len(groups) < room:
                terms = LevelTerms.of_one(column.name, level, counts.pop(key) / self.rows)
                groups.append(TermGroup(place, terms, np.array([0]), np.zeros(1)))
        self.new_levels[place] = dict(counts.most_common(_MOST_COUNTED))
        return groups
