"""What the cells of a column mean: numbers, levels or moments, however they are spelt."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from causalbook.stability.reading import dates
from causalbook.stability.reading.reader import TEXT, plain
from causalbook.stability.table import MAX_LEVELS

YES_OR_NO = dict.fromkeys(["no", "n", "false", "0"], 0.0) | dict.fromkeys(
    ["yes", "y", "true", "1"], 1.0
)
_BLANKS = {
    *["", "-", "--", "–", "—", "?", "na", "n/a", "<na>", "nan", "-nan", "nat", "null", "none"],
    *["inf", "+inf", "-inf", "infinity", "-infinity", "#na"],
    # Every error that Excel or Google Sheets leaves in a cell.
    *["#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"],
    *["#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "#error!"],
}
_SIMPLE = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?"
_DECIMAL_POINT = r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?"
_DECIMAL_COMMA = r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[+-]?\d+)?"


def _is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def _spellings(column: pd.Series, as_it_is: bool = False) -> pd.Categorical:
    """The cells as text, in which case, padding and a final full stop make no difference."""
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"Column {column.name!r} holds lists, not single values.") from error
    cleaned = [str(cell) if as_it_is else plain(cell).rstrip(".") for cell in distinct]
    merged, spellings = pd.factorize(pd.Series(cleaned, dtype=str), sort=True)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], spellings)


def _without(cells: pd.Categorical, blanks: set[str]) -> pd.Categorical:
    return cells.remove_categories(cells.categories[cells.categories.isin(blanks)])


def _labels(cells: pd.Categorical) -> pd.Categorical:
    """Levels, among which a word such as ``none`` is a blank unless its company makes it one."""
    words = set(cells.categories)
    others, blanks = words - _BLANKS, words & _BLANKS
    if not others <= set(YES_OR_NO):
        blanks.discard("none")  # none, mild, severe
        if any(len(word) == 2 and word.isalpha() and word != "no" for word in others):
            blanks.discard("na")  # NA, EU
        if "+" in others:
            blanks.discard("-")
    if len(words - blanks) < 2 and blanks - {""}:
        blanks.remove(cells.value_counts()[sorted(blanks - {""})].idxmax())
    return _without(cells, blanks)


def _bare(spellings: pd.Series) -> pd.Series:
    """Without currency and percent signs, and with accountants' minus signs in front."""
    bare = spellings.str.replace("[ '’$€£¥%]", "", regex=True).str.replace("−", "-")
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    return bare.str.replace(r"^(.+)-$", r"-\1", regex=True)


def decimal_mark(frame: pd.DataFrame) -> str | None:
    """The mark that the table's plain cases agree on, which then settles ``1.234``."""
    marks = set()
    for _, column in frame[:: len(frame) // 200 + 1].items():
        if _is_text(column):
            cells = {plain(cell) for cell in column.dropna()} - _BLANKS
            bare = _bare(pd.Series(list(cells), dtype=str))
            point, comma = (bare.str.fullmatch(n).all() for n in (_DECIMAL_POINT, _DECIMAL_COMMA))
            if point != comma:
                marks.add("." if point else ",")
    return marks.pop() if len(marks) == 1 else None


def _numbers(name: object, spellings: pd.Series, mark: str | None) -> np.ndarray | None:
    """The numbers that distinct ``spellings`` stand for, or ``None`` if they are words."""
    bare = _bare(spellings)
    point, comma = bare.str.fullmatch(_DECIMAL_POINT), bare.str.fullmatch(_DECIMAL_COMMA)
    if point.all() and comma.all() and mark is None:
        marked = spellings[bare.str.contains("[.,]")]
        # Many cells like 1.234 beside 987, and never 1.23, are probably not decimals.
        if bare.str.contains(",").any() or MAX_LEVELS < len(marked) < len(bare):
            raise ValueError(
                f"In column {name!r}, {marked.iloc[0]!r} could hold a decimal comma or point, or a "
                "thousands separator; save the numbers with decimal points and no separators."
            )
    if comma.all() and (mark == "," or not point.all()):
        return bare.str.replace(".", "").str.replace(",", ".").to_numpy(float)
    if point.all():
        return bare.str.replace(",", "").to_numpy(float)
    fits = max(point, comma, key=sum)
    if fits.sum() > MAX_LEVELS and (point | comma).mean() > 0.8:
        odd = spellings[~fits].iloc[0]
        raise ValueError(
            f"Column {name!r} is mostly numbers but holds {odd!r}; mend it or blank it."
        )
    return None


def _simple_numbers(column: pd.Series) -> pd.Series | None:
    """The usual case, numbers as a program writes them, without a look at each spelling."""
    cells = column.astype(TEXT).str.strip().str.lower()
    cells = cells.mask(cells.isin(_BLANKS))
    if not cells.str.fullmatch(_SIMPLE).all():
        return None
    return pd.Series(cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan), cells.index)


def _from_arrow(column: pd.Series) -> pd.Series:
    """A column that pyarrow backs, in the dtype that pandas would give it by default."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    plain_column = pa.array(column).to_pandas(date_as_object=False)
    return plain_column.set_axis(column.index).rename(column.name)


def typed(column: pd.Series, *, mark: str | None = None) -> pd.Series:
    """Floats with NaN for blanks, or a categorical. Dates are left as they are.

    ``mark`` is the table's decimal mark, if known. A column that is neither raises ``ValueError``.
    """
    column = _from_arrow(column)
    if types.is_datetime64_any_dtype(column):
        return column
    if types.is_timedelta64_dtype(column):
        return column.dt.total_seconds()
    if types.is_complex_dtype(column):
        raise ValueError(f"Column {column.name!r} holds complex numbers.")
    if types.is_numeric_dtype(column) and not types.is_bool_dtype(column):
        numbers = column.astype(float)
        return numbers.mask(np.isinf(numbers)) if np.isinf(numbers).any() else numbers
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Series(_spellings(column, as_it_is=True), column.index)
    is_plain = mark == "." and isinstance(column.dtype, pd.StringDtype)
    if is_plain and (simple := _simple_numbers(column)) is not None:
        return typed(simple)
    cells = _spellings(column)
    filled = _without(cells, _BLANKS)
    spellings = pd.Series(filled.categories, dtype=str)
    is_code = spellings.str.fullmatch(r"\d+").all() and spellings.str.match(r"0\d").any()
    if not is_code and (meanings := _numbers(column.name, spellings, mark)) is not None:
        return typed(pd.Series(np.append(meanings, np.nan)[filled.codes], column.index))
    return pd.Series(filled if is_code else _labels(cells), column.index)


def moments(column: pd.Series, *, mark: str | None = None, is_part: bool = False) -> pd.Series:
    """A time column as numbers or dates, which sort in time order.

    If it ``is_part`` of a time, beside other columns, it may be a month's name or a time of day.
    """
    column = _from_arrow(column)
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return column.cat.codes.where(column.notna())
    if types.is_numeric_dtype(column):
        codes, distinct = pd.factorize(column)
        numbers = distinct.to_numpy(float)
        read = dates.hidden_in_numbers(column.name, numbers, codes)
        return column if read is None else read.reindex(codes).set_axis(column.index)
    cells = _without(_spellings(column), _BLANKS)
    spellings = pd.Series(cells.categories, dtype=str)
    if is_part and spellings.isin(dates.MONTHS).all():
        read = spellings.map(dates.MONTHS)
    elif (meanings := _numbers(column.name, spellings, mark)) is None:
        read = dates.from_text(column.name, spellings, cells.codes, is_part)
    elif (read := dates.hidden_in_numbers(column.name, meanings, cells.codes, spellings)) is None:
        read = pd.Series(meanings)
    return read.reindex(cells.codes).set_axis(column.index)
