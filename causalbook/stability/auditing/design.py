"""From typed columns to the terms that the regression works with, and which columns have none."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from causalbook._support.progress import progress
from causalbook._support.thinning import evenly_spaced
from causalbook.stability.reading.extremes import listed
from causalbook.stability.table import BINARY, MAX_CELLS, MAX_TERMS, Table
from causalbook.stability.terms import LevelTerms, NumberTerms, Terms, learn_terms

SAMPLE_ROWS = 20_000  # for the trials and the audit's own model: enough to rank the columns
_LEFT_BY_A_COPY = 1e-3  # the share of the error that a copy of the target may leave, as by typos
_REPEATS_BY_CHANCE = 10  # where chance would give this many, numbers that never repeat are assigned
_FILLING_RIDGE = 10  # worth ten rows: enough to keep a rare level from filling wildly


class Part(NamedTuple):
    """One column's ``terms``, and their ``places`` in the matrix. ``tested`` are among those.

    ``is_flag`` says that each term has only two values.
    """

    terms: Terms
    places: list[int]
    tested: list[int]
    is_flag: bool


class Design(NamedTuple):
    """The (rows, terms) ``matrix``, and the part that each column has in it.

    ``beyond`` has a column for each capped number: how far each cell lay beyond its cap.
    """

    matrix: np.ndarray
    beyond: np.ndarray
    parts: dict[Hashable, Part]
    names: list[str]
    notes: dict[Hashable, str]

    def rows(self, which: slice | np.ndarray) -> "Design":
        """The same terms for some of the rows."""
        return self._replace(matrix=self.matrix[which], beyond=self.beyond[which])


def _is_identifier(cells: pd.Series) -> bool:
    """Is it text that seldom repeats, or whole numbers that never do although chance would?

    Among n whole numbers that are drawn from a range of R, about n² / 2R pairs are equal.
    """
    if cells.dtype == "category":
        return cells.nunique() > max(2, len(cells) / 2)
    numbers = cells.to_numpy()
    by_chance = len(numbers) ** 2 / (2 * (np.ptp(numbers) + 1))
    return by_chance > _REPEATS_BY_CHANCE and not np.any(numbers % 1) and cells.is_unique


def _is_copy(column: pd.Series, y: np.ndarray, has_classes: bool) -> bool:
    """Does this column alone leave nothing of the target to explain?

    Each row's target is predicted by that of its nearest neighbour in the column, which is a
    leave-one-out trial. The error is set against that of its neighbour in time, so that two series
    which merely rise together are no copies. Numbers are compared by their ranks.
    """
    rows = evenly_spaced(len(y), SAMPLE_ROWS)
    target = pd.factorize(y[rows], sort=True)[0]
    ranks = pd.factorize(column.iloc[rows], sort=True)[0]
    ties = np.random.default_rng(0).permutation(len(rows))

    def error(order: np.ndarray) -> float:
        steps = np.diff(target[order]).astype(float)
        squares = np.count_nonzero(steps) if has_classes else steps @ steps
        return squares - target.max()  # which even a perfect order has

    return error(np.lexsort([ties, ranks])) < _LEFT_BY_A_COPY * error(np.arange(len(rows)))


def left_out(table: Table) -> dict[Hashable, str]:
    """The columns that do not belong in a model, each with the reason."""
    reasons = dict(table.unread)
    for name in progress(table.columns.columns, "Checking columns", table.columns.size):
        column = table.columns[name]
        cells = column.dropna()
        if name in reasons:
            continue
        if column.dtype.kind == "M":
            reasons[name] = "a date, which stands in for time"
        elif cells.empty:
            reasons[name] = "empty"
        elif len(cells) == len(column) and (cells == cells.iloc[0]).all():
            reasons[name] = "constant"
        elif _is_copy(column, table.y, table.has_classes):
            reasons[name] = "a copy of the target, so the others were tested without it"
        elif _is_identifier(cells):
            reasons[name] = "an identifier: its values seldom or never repeat"
    return reasons


def _odd_cells(terms: NumberTerms, column: pd.Series, beyond: np.ndarray) -> str:
    """A note of the cells that were not taken as they stood."""
    notes = []
    if len(terms.codes):
        count = column.isin(terms.codes).sum()
        notes.append(f"{count:,} far-off cells ({listed(terms.codes)}) count as blanks.")
    if beyond.any():
        furthest = column.iloc[np.abs(beyond).argmax()]
        notes.append(f"{np.count_nonzero(beyond):,} far cells are capped, up to {furthest:.3g}.")
    return " ".join(notes)


def _tested(terms: Terms, places: list[int]) -> list[int]:
    """The terms whose weights are tested. Of two levels, either says all."""
    if isinstance(terms, NumberTerms):
        return places[:1] if terms.varies else []
    return places if len(places) > BINARY else places[1:]


def _has_two_values(column: pd.Series) -> bool:
    return bool(column.dropna().isin([column.min(), column.max()]).all())


def _fill(matrix: np.ndarray, term: int, flag: int) -> None:
    """Fill a term's blanks with its ridge regression on the other terms.

    Otherwise those would take over its part wherever it is blank, and their weights would change.
    """
    is_blank = matrix[:, flag] > 0
    rows = np.flatnonzero(~is_blank)
    if not len(rows):
        return
    known = matrix[rows[evenly_spaced(len(rows), SAMPLE_ROWS // 2)]].astype(float)
    values = known[:, term].copy()
    known[:, term] = 0
    ridge = Ridge(alpha=_FILLING_RIDGE).fit(known, values)
    matrix[is_blank, term] = (matrix @ ridge.coef_.astype(np.float32))[is_blank] + ridge.intercept_


def build(columns: pd.DataFrame) -> Design:
    """The terms of every column."""
    rows = len(columns)
    design = Design(np.empty((rows, 0), np.float32), np.empty((rows, 0), np.float32), {}, [], {})
    matrices = [design.matrix]
    beyonds = [design.beyond]
    for name in progress(columns.columns, "Making terms", columns.size):
        column = columns[name].copy()  # a column of a row-major array is slow to scan
        terms = learn_terms(column)
        places = list(range(len(design.names), len(design.names) + len(terms.names)))
        is_flag = isinstance(terms, LevelTerms) or _has_two_values(column)
        design.parts[name] = Part(terms, places, _tested(terms, places), is_flag)
        design.names.extend(terms.names)
        if len(design.names) > MAX_TERMS or len(design.names) * rows > MAX_CELLS:
            raise ValueError(
                f"{rows:,} rows of {len(design.names):,} numbers and levels pass the limit of "
                f"{MAX_TERMS:,} a row and {MAX_CELLS:,} in all; name fewer columns."
            )
        matrices.append(terms.of(column))
        if isinstance(terms, NumberTerms):
            values = terms.values(column)
            beyond = np.nan_to_num(values - values.clip(terms.low, terms.high))
            design.notes[name] = _odd_cells(terms, column, beyond)
            if np.abs(beyond).max() > terms.scale:
                beyonds.append((beyond / beyond.std()).astype(np.float32)[:, None])
    design = design._replace(matrix=np.hstack(matrices), beyond=np.hstack(beyonds))
    for part in design.parts.values():
        if isinstance(part.terms, NumberTerms) and part.terms.has_blanks:
            _fill(design.matrix, *part.places)
    return design
