"""What each column held at ``fit``, so that later rows are read alike however pandas typed them.

pandas types each file by itself. The zip code ``01002`` is text in one and the number 1002 in the
next. A later column is turned back into what the model learnt from, or else refused by name.
"""

from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from causalbook.stability.reading.reader import plain
from causalbook.stability.reading.values import decimal_mark, typed
from causalbook.stability.terms import LevelTerms, factorized

NUMBERS = "numbers"
TEXT = "text"
DATES = "dates"
EMPTY = "empty"
MIXED = "mixed"
LISTS = "lists"
# Our kind for each answer of pandas.api.types.infer_dtype. Any other is MIXED or LISTS.
_KINDS = {
    **dict.fromkeys(["boolean", "decimal", "floating", "integer", "mixed-integer-float"], NUMBERS),
    **dict.fromkeys(["date", "datetime", "datetime64", "period", "time"], DATES),
    **dict.fromkeys(["timedelta", "timedelta64"], DATES),
    "string": TEXT,
}
_TRUTHS = {"true": "1", "false": "0"}
_EXACT_FLOATS = 2**53  # below this, no two whole numbers are one float
# pandas.read_csv takes these for blanks, though NA may be North America.
_BLANK_TO_PANDAS = {"NA", "N/A", "n/a", "None", "NULL", "null", "NaN", "nan"}


def _is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def kind_of(column: pd.Series) -> str:
    """What the cells are, whether or not the column is a categorical."""
    if not column.count():
        return EMPTY
    cells = column.cat.categories if _is_categorical(column) else column
    kind = _KINDS.get(pd.api.types.infer_dtype(cells), MIXED)
    if kind == MIXED and not all(map(pd.api.types.is_hashable, cells)):
        return LISTS
    return kind


def holds_levels(column: pd.Series) -> bool:
    """Are its cells labels? A categorical's are, even if they look like numbers."""
    kind = kind_of(column)
    return kind in (TEXT, MIXED) or (kind == NUMBERS and _is_categorical(column))


def _mapped(column: pd.Series, convert: Callable[[Any], Any], blank: Any = np.nan) -> pd.Series:
    """``convert`` of every filled cell, called once for each distinct one."""
    places, distinct = pd.factorize(column)
    converted = np.array([*map(convert, distinct.tolist()), blank], object)
    return pd.Series(converted[places], column.index, object, column.name)  # a blank's place is -1


def _spelt(number: Any, number_format: str) -> str:
    return format(Decimal(str(number)).normalize(), number_format)


def _number_format(levels: pd.Series) -> str | None:
    """The format that turns these levels back into themselves, once they are read as numbers.

    It tries the plain format and a padded one, such as ``05.0f`` for zip codes.
    """
    numbers = levels[np.isfinite(pd.to_numeric(levels, errors="coerce").astype(float))].tolist()
    if not numbers:
        return None
    width = min(map(len, numbers))
    decimals = len(numbers[0].partition(".")[2])
    for candidate in ("f", f"0{width}.{decimals}f"):
        if all(_spelt(level, candidate) == level for level in numbers):
            return candidate
    return None


def _truth_case(levels: pd.Series) -> str | None:
    """The method of ``str`` that spells true and false as these levels do."""
    truths = levels[levels.str.lower().isin(list(_TRUTHS))].tolist()
    for case in ("upper", "lower", "title"):
        if truths and all(getattr(level, case)() == level for level in truths):
            return case
    return None


def _meanings(levels: pd.Series) -> pd.Series:
    """The number that pandas may make of each level, with 1 for true; or NaN."""
    as_digits = levels.str.strip().str.lower().map(_TRUTHS).fillna(levels)
    return pd.to_numeric(as_digits, errors="coerce").astype(float)


def _plainly(level: str) -> str:
    """Without the case, padding and final full stop, which our reader ignores too."""
    return plain(level).rstrip(".")


def _common_spellings(column: pd.Series, levels: pd.Series) -> dict[float | str, str]:
    """The common levels by their plain text and by their numbers, where no other shares those."""
    is_common = levels.isin(LevelTerms(column).levels)
    if not is_common.any():
        return {}
    meanings = _meanings(levels)
    spellings: dict[float | str, str] = {}
    for keys in (levels.map(_plainly), meanings.where(meanings.abs() < _EXACT_FLOATS)):
        is_clear = is_common & keys.notna() & ~keys.duplicated(keep=False)
        spellings.update(zip(keys[is_clear].tolist(), levels[is_clear], strict=True))
    return spellings


def _read_as_numbers(column: pd.Series) -> pd.Series:
    """Text read as the audit reads it, if it means the same with either decimal mark."""
    if kind_of(column) in (NUMBERS, EMPTY):
        return pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
    cells = _mapped(column, lambda cell: _TRUTHS.get(str(cell).lower(), str(cell)))
    with_point = typed(cells, mark=".").astype(object).astype(float)  # a word raises ValueError
    with_comma = typed(cells, mark=",").astype(object).astype(float)
    differs = (with_point != with_comma) & with_point.notna()
    if differs.any():
        raise ValueError(f"{column[differs].iloc[0]!r} could hold a thousands separator")
    return with_point


class ColumnType(NamedTuple):
    """How a column was typed and spelt. It holds none of the column's rare levels.

    ``dtype`` is that of the cells, which for a categorical is that of its categories.
    A level that comes back in another form is looked up in ``spellings``. Failing that, a number
    or a boolean is spelt in the ``number_format`` or ``truth_case`` that all the levels shared.
    ``blank_word`` is a level that pandas would read as a blank, in a column that had no blanks.
    """

    kind: str
    dtype: Any
    is_categorical: bool | None  # None, if it is not known
    has_blanks: bool
    spellings: Mapping[float | str, str] = {}
    number_format: str | None = None
    truth_case: str | None = None
    blank_word: str | None = None

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """The type of this column."""
        is_categorical = _is_categorical(column)
        dtype = column.cat.categories.dtype if is_categorical else column.dtype
        found = cls(kind_of(column), dtype, is_categorical, bool(column.isna().any()))
        if found.kind != TEXT:
            return found
        levels = pd.Series(column.dropna().unique().tolist(), dtype=object)
        words = levels[levels.isin(_BLANK_TO_PANDAS)].tolist()
        return found._replace(
            spellings=_common_spellings(column, levels),
            number_format=_number_format(levels),
            truth_case=_truth_case(levels),
            blank_word=words[0] if len(words) == 1 and not found.has_blanks else None,
        )

    def _as_text(self, cell: Any) -> str:
        if isinstance(cell, str):
            return self.spellings.get(_plainly(cell), cell)
        if cell in self.spellings:
            return self.spellings[cell]
        if isinstance(cell, bool):
            if self.truth_case:
                return getattr(str(cell), self.truth_case)()
        elif isinstance(cell, Real | Decimal) and self.number_format:
            level = _spelt(cell, self.number_format)
            if Decimal(level) == Decimal(str(cell)):  # 2.5 is not the code 002
                return level
        raise ValueError(f"{cell!r} could be spelt in several ways; read the column as text")

    def _is_respelt(self, text: pd.Series) -> bool:
        """Does it spell a common level in some other way?"""
        others = set(factorized(text)[1]) - {None, *self.spellings.values()}
        return any(_plainly(str(cell)) in self.spellings for cell in others)

    def _cells(self, column: pd.Series) -> pd.Series:
        """The column with cells of the right kind."""
        if self.kind == NUMBERS:
            cells = column.cat.categories if _is_categorical(column) else column
            if cells.dtype.kind not in "biuf" and cells.dtype != self.dtype:
                return _read_as_numbers(column)
            return column
        lost_a_word = self.blank_word is not None and column.isna().any()
        if kind_of(column) == TEXT and not (lost_a_word or self._is_respelt(column)):
            return column
        return _mapped(column, self._as_text, self.blank_word or np.nan).astype(self.dtype)

    def _is_plainly_the_same(self, column: pd.Series) -> bool:
        """The usual case, which is quick to see. An object column may hold anything."""
        is_categorical = _is_categorical(column)
        dtype = column.dtype.categories.dtype if is_categorical else column.dtype
        if is_categorical != self.is_categorical or self.blank_word is not None:
            return False
        if dtype != self.dtype or dtype == np.dtype(object):
            return False
        return self.kind == NUMBERS or not self._is_respelt(column)

    def conformed(self, column: pd.Series) -> pd.Series:
        """A later column in this type. One that needs no change is returned itself."""
        if self.kind not in (NUMBERS, TEXT) or self._is_plainly_the_same(column):
            return column
        cells = self._cells(column)
        if self.is_categorical is None:
            return cells
        if not self.is_categorical:
            if not _is_categorical(cells):
                return cells
            return cells.astype(self.dtype if self.kind == TEXT else float)
        if not _is_categorical(cells):
            cells = cells.astype("category")
        categories = cells.cat.categories
        if self.kind == TEXT or categories.dtype == self.dtype:
            return cells
        # One blank makes pandas read whole numbers as floats, which some trees take for new levels.
        as_before = categories.astype(self.dtype)
        return cells.cat.rename_categories(as_before) if (as_before == categories).all() else cells


def conformed(frame: pd.DataFrame, types: list[ColumnType]) -> pd.DataFrame:
    """Later rows with each column in its type. If none needs a change, it is ``frame`` itself."""
    result = frame
    for place, (name, column) in enumerate(frame.items()):
        column_type = types[place]
        try:
            cells = column_type.conformed(column)
        except (ValueError, TypeError) as reason:
            raise ValueError(
                f"Column {name!r} held {column_type.kind} when the model was fitted, and cannot "
                f"be read so now: {reason}."
            ) from reason
        if cells is column:
            continue
        if column_type.kind == NUMBERS and decimal_mark(column.to_frame()) == ",":
            # Then pandas has also taken 1.234 for a decimal in other columns, where it is 1234.
            raise ValueError(
                f"Column {name!r} has decimal commas. Read the file with "
                "pandas.read_csv(..., decimal=',', thousands='.')."
            )
        if result is frame:
            result = frame.copy()
        result.isetitem(place, cells.array)
    return result
