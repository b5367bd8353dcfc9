"""From typed columns to terms, which are the numbers that the regression works with."""

import re
from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbook._support.progress import progress
from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing.records import Fault, fault
from causalbook.stability.reading.extremes import capped, listed, no_data_codes
from causalbook.stability.table import MAX_CELLS, MAX_LEVELS, MAX_TERMS

MAX_DISTINCT = 10_000
MOST_IN_A_SAMPLE = 50_000  # rows
_FEWEST_IN_A_LEVEL = 30
_STRETCHES = 100
_TIME = "stands in for time: it hardly varies within a period"


class Untestable(Exception):
    """A column has no weight to test. The message says why."""


class Design(NamedTuple):
    """``terms`` gives each column's place in ``matrix``. ``flags`` gives that of a term's blanks.

    ``levels`` names a text column's terms: one for each level but the commonest.
    """

    matrix: np.ndarray
    terms: dict[Hashable, slice]
    levels: dict[Hashable, list[str]]
    flags: dict[int, int]
    names: list[str]
    notes: dict[Hashable, str]
    faults: dict[Hashable, Fault]


def _values(name: Hashable, column: pd.Series) -> np.ndarray:
    """Numbers, or levels' numbers, with NaN for blanks."""
    present = column.dropna()
    if column.dtype.kind == "M":
        raise Untestable("a date, which stands in for time")
    if column.dtype == "category":
        if present.nunique() > min(MAX_DISTINCT, max(MAX_LEVELS, len(present) / 2)):
            raise Untestable("an identifier: it has too many different values")
        values = column.cat.codes.where(column.notna()).to_numpy(float)
    else:
        values, numbers = column.to_numpy(float), present.to_numpy(float)
        is_named = re.search(r"(?i:(^|[\W_])id$)|[a-z]I[dD]$", str(name))
        is_dense = len(numbers) and np.ptp(numbers) < 10 * len(numbers)
        if (is_named or is_dense) and (numbers == numbers.round()).all() and present.is_unique:
            raise Untestable("an identifier: every whole number occurs once")
    if present.empty or (len(present) == len(values) and np.ptp(values) == 0):
        raise Untestable("empty" if present.empty else "constant")
    return values


def _indicators(values: np.ndarray, names: pd.Index) -> tuple[np.ndarray, list[str], str]:
    """A term for each common level, with blanks as a level and rare levels pooled."""
    codes, names = np.nan_to_num(values + 1).astype(int), np.array(["(blank)", *names])
    counts = np.bincount(codes)
    if np.count_nonzero(np.diff(codes)) < 2 * np.count_nonzero(counts):
        raise Untestable(_TIME)
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    common = common[counts[common] >= min(_FEWEST_IN_A_LEVEL, len(codes) / 20)]
    if not len(common):
        raise Untestable("an identifier: all its levels are rare")
    terms, labels = codes[:, None] == common[1:], names[common[1:]].tolist()
    if (is_rare := ~np.isin(codes, common)).any():
        return np.c_[terms, is_rare], [*labels, "(other)"], "rare levels pooled"
    return terms, labels, ""


def _standardised(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Numbers with no-data codes blanked and tails capped, as one term, and a note of that."""
    codes, blanks = no_data_codes(values), np.isnan(values).sum()
    is_code = np.isin(values, codes)
    values, capping = capped(np.where(is_code, np.nan, values), 0.1)
    series = pd.Series(values - np.nanmean(values))
    stretch = series.index * min(_STRETCHES, len(values) // 20) // len(values)
    if not (series - series.groupby(stretch).transform("mean")).var() > 0.02 * series.var():
        raise Untestable(_TIME if series.any() else "constant")
    coded = f"{is_code.sum():,} far-off cells ({listed(codes)}) taken as blanks"
    notes = coded if len(codes) else "", capping, f"{blanks:,} blanks filled" if blanks else ""
    return (series / series.std()).to_numpy(np.float32)[:, None], "; ".join(filter(None, notes))


def _fill(matrix: np.ndarray, blanks: dict[int, np.ndarray]) -> None:
    """Fill each blank with its regression on the other terms, whose weights it then leaves be."""
    for term, is_blank in blanks.items():
        matrix[is_blank, term] = 0
    for term, is_blank in blanks.items():
        rows = np.flatnonzero(~is_blank)
        known = matrix[rows[evenly_spaced(len(rows), MOST_IN_A_SAMPLE // 5)]].astype(float)
        others = known * (np.arange(known.shape[1]) != term)
        centre = others.mean(0)
        others -= centre
        gram = others.T @ others + 10 * np.eye(len(centre))
        weights = np.linalg.solve(gram, known[:, term] @ others)
        filled = matrix @ weights.astype(np.float32) - centre @ weights + known[:, term].mean()
        matrix[is_blank, term] = filled[is_blank]


def build(columns: pd.DataFrame, dates: np.ndarray, sound: Collection[Hashable] = ()) -> Design:
    """The terms of every column that can be tested. Faults are mended, but in those ``sound``."""
    design, parts = Design(np.empty(0), {}, {}, {}, [], {}, {}), []
    date = np.repeat(dates[:-1], np.diff(dates))
    for name in progress(columns.columns, "Checking columns", columns.size):
        column = columns[name].copy()  # a column of a row-major array is slow to scan
        is_text = column.dtype == "category"
        try:
            values = _values(name, column)
            if name not in sound and (found := fault(values, is_text, date)):
                design.faults[name], values = found, found.mended(values)
            if is_text:
                part, design.levels[name], note = _indicators(values, column.cat.categories)
            else:
                part, note = _standardised(values)
        except Untestable as reason:
            design.notes[name] = str(reason)
            if name in design.faults and design.faults[name].kind == "rescaled":
                del design.faults[name]  # what only marks time may well jump
            continue
        first, design.notes[name] = len(design.names), note
        design.terms[name] = slice(first, first + part.shape[1])
        level_names = [f"{name}={level}" for level in design.levels.get(name, [])]
        design.names.extend(level_names or [str(name)])
        parts.append(part)
        if (total := len(design.names)) > MAX_TERMS or total * len(columns) > MAX_CELLS:
            raise ValueError(
                f"{len(columns):,} rows of {total:,} numbers and levels pass the limit of "
                f"{MAX_TERMS:,} a row and {MAX_CELLS:,} in all; name fewer columns."
            )
    blanks = {
        place.start: is_blank
        for place, part in zip(design.terms.values(), parts, strict=True)
        if (is_blank := np.isnan(part[:, 0])).any()
    }
    for term in blanks:
        design.flags[term] = len(design.names)
        design.names.append(f"{design.names[term]} is blank")
    matrix = np.column_stack([np.empty((len(columns), 0), np.float32), *parts, *blanks.values()])
    _fill(matrix, blanks)
    return design._replace(matrix=matrix)
