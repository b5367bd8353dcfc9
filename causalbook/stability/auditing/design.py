"""From typed columns to the terms of the joint model, leaving out what cannot be tested."""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalbook._support.progress import progress
from causalbook.stability.reading.extremes import capped, listed, no_data_codes
from causalbook.stability.table import MAX_CELLS, MAX_LEVELS, MAX_TERMS

MAX_DISTINCT = 10_000
_FEWEST_IN_A_LEVEL = 30
_FEWEST_CHANGES = 40
_STRETCHES = 100
_TIME = "stands in for time"
_BLANK = "(blank)"


@dataclass(frozen=True)
class Design:
    """``terms`` gives each testable column's place in ``matrix``; ``flags``, that of its blanks."""

    matrix: np.ndarray
    terms: dict[Hashable, slice]
    levels: dict[Hashable, list[str]]
    notes: dict[Hashable, str]
    flags: dict[Hashable, int]

    def names(self) -> list[str]:
        """A name for each term."""
        names = []
        for name in self.terms:
            names += [f"{name}={level}" for level in self.levels.get(name, [])] or [str(name)]
        return names + [f"{name} is blank" for name in self.flags]

    def blanks(self, name: Hashable) -> np.ndarray:
        """1 in the rows in which a column is blank."""
        if _BLANK in self.levels.get(name, []):
            return self.matrix[:, self.terms[name].start + self.levels[name].index(_BLANK)]
        return (
            self.matrix[:, self.flags[name]] if name in self.flags else np.zeros(len(self.matrix))
        )

    def without(self, names: Collection[Hashable]) -> "Design":
        terms, flags, kept = {}, {}, list[int]()
        for name, place in self.terms.items():
            if name not in names:
                terms[name] = slice(len(kept), len(kept) + place.stop - place.start)
                kept += range(place.start, place.stop)
        for name, flag in self.flags.items():
            if name not in names:
                flags[name] = len(kept)
                kept.append(flag)
        return replace(self, matrix=self.matrix[:, kept], terms=terms, flags=flags)


def _stretch_means(values: np.ndarray) -> np.ndarray:
    """For each row, the mean of its stretch of rows."""
    stretches = min(_STRETCHES, len(values) // 20 + 1)
    stretch = np.arange(len(values)) * stretches // len(values)
    return pd.Series(values).groupby(stretch).transform("mean").to_numpy()


def _why_untestable(name: Hashable, column: pd.Series) -> str | None:
    present = column.dropna()
    if column.dtype.kind == "M":
        return f"a date, which {_TIME}"
    is_text = isinstance(column.dtype, pd.CategoricalDtype)
    values = column.cat.codes.to_numpy() if is_text else present.to_numpy()
    changes = np.count_nonzero(values[1:] != values[:-1])
    if not changes:
        return "constant" if len(present) else "empty"
    if is_text:
        distinct = present.nunique()
        if distinct > max(MAX_LEVELS, len(present) / 2):
            return "an identifier: most of its values occur once"
        if distinct > MAX_DISTINCT:
            return f"more than {MAX_DISTINCT:,} levels"
        if changes < 2 * distinct:
            return f"each level fills a period of its own, so it {_TIME}"
    elif (values == values.round()).all():
        is_named = re.search(r"(?i:(^|[\W_])id$)|[a-z]I[dD]$", str(name))
        if (is_named or np.ptp(values) < 10 * len(values)) and present.is_unique:
            return "an identifier: every whole number occurs once"
    if changes < _FEWEST_CHANGES:
        return f"changes only {changes} times, so it is too rare or {_TIME}"
    if not is_text and np.var(values - _stretch_means(values)) < 0.02 * np.var(values):
        return f"hardly varies within a period, so it {_TIME}"
    return None


def _common_levels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Level numbers and names, with blanks as a level and rare levels pooled."""
    codes, names = column.cat.codes.to_numpy().astype(int) + 1, [_BLANK, *column.cat.categories]
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    common = common[counts[common] >= _FEWEST_IN_A_LEVEL]
    renumbered = np.full(len(names), len(common))
    renumbered[common] = range(len(common))
    other = ["(other)"] if counts[common].sum() < len(codes) else []
    return renumbered[codes], [names[code] for code in common] + other


def _tamed(column: pd.Series, codes: np.ndarray) -> tuple[pd.Series, str]:
    """Numbers with their no-data ``codes`` blanked and their tails capped, and a note of that."""
    values, notes = column.to_numpy(copy=True), []
    if (is_code := np.isin(values, codes)).any():
        values[is_code] = np.nan
        notes.append(f"{is_code.sum():,} far-off cells ({listed(codes)}) taken as blanks")
    if (is_blank := np.isnan(values)).all():
        return column, ""
    values, capping = capped(values, 0.1)
    blanks = is_blank.sum() - is_code.sum()
    notes += [capping, f"{blanks:,} blanks filled" if blanks else ""]
    return pd.Series(values), "; ".join(filter(None, notes))


def build(columns: pd.DataFrame) -> Design:
    """Numbers are tamed and standardised, with blanks at the local mean; levels are indicators."""
    notes, terms, levels, codes, no_data, flagged, width = {}, {}, {}, {}, {}, [], 0
    for name in progress(columns.columns, "Checking columns", columns.size):
        column, note = columns[name].copy(), ""  # a column of a row-major array is slow to scan
        is_number = column.dtype.kind in "fiub"
        if is_number:
            no_data[name] = no_data_codes(column.to_numpy(float))
            column, note = _tamed(column.astype(float), no_data[name])
        if reason := _why_untestable(name, column):
            notes[name] = reason
            continue
        if not is_number:
            codes[name], levels[name] = _common_levels(column)
            if len(levels[name]) < 2:
                notes[name] = f"no level has {_FEWEST_IN_A_LEVEL} rows"
                continue
            note = "rare levels pooled" * (levels[name][-1] == "(other)")
        elif column.isna().any():
            flagged.append(name)
        notes |= {name: note} if note else {}
        size = len(levels[name]) if name in levels else 1
        terms[name], width = slice(width, width + size), width + size
    total = width + len(flagged)
    if total > MAX_TERMS or total * len(columns) > MAX_CELLS:
        raise ValueError(
            f"{len(columns):,} rows of {total:,} numbers and levels pass the limit of "
            f"{MAX_TERMS:,} a row and {MAX_CELLS:,} in all; name fewer columns."
        )
    matrix = np.zeros((len(columns), total), np.float32, order="F")
    flags = {name: width + number for number, name in enumerate(flagged)}
    for name, place in progress(terms.items(), "Scaling columns", columns.size):
        if name in codes:
            matrix[np.arange(len(columns)), place.start + codes[name]] = 1
            continue
        # Tamed a second time, because keeping every tamed column would double the memory.
        column, _ = _tamed(columns[name].astype(float), no_data[name])
        values = ((column - column.mean()) / column.std()).to_numpy()
        if name in flags:
            matrix[:, flags[name]] = np.isnan(values)
            values = np.where(np.isnan(values), np.nan_to_num(_stretch_means(values)), values)
        matrix[:, place.start] = values
    return Design(matrix, terms, levels, notes, flags)
