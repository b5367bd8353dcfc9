"""A table's columns as numbers, in a way that is learnt once and then applied to later rows."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from causalbook.stability.table import MAX_CELLS, MAX_LEVELS, MAX_TERMS

_FEWEST_CELLS = 20  # as many as the trees need for one leaf
_ROWS_A_LEVEL = 5  # on average; text with more levels than that is an identifier
_TAIL = 0.005  # capped at each end, so that a typo cannot steer a straight line
MOST_CATEGORIES = 250  # scikit-learn's boosted trees take 255
_NUMBERS = "decimal", "integer", "floating", "mixed-integer-float", "boolean"


def is_filled(column: pd.Series) -> bool:
    """Trees fail on a column that is all blank in the rows that they happen to learn from."""
    return column.count() >= min(_FEWEST_CELLS, len(column) / 2)


class Number:
    """Capped, standardised, and 0 where blank. A flag marks the blanks, if there were any."""

    def __init__(self, column: pd.Series) -> None:
        values = self.for_trees(column)
        present = values[~np.isnan(values)]
        self.has_blanks = len(present) < len(values)
        present = present if len(present) else np.zeros(1)
        self.ends = np.quantile(present, [_TAIL, 1 - _TAIL])
        if self.ends[0] == self.ends[1]:  # a rare indicator is all tail
            self.ends = np.array([present.min(), present.max()])
        capped = present.clip(*self.ends)
        self.mean, self.sd = capped.mean(), capped.std() if np.ptp(self.ends) else 1.0
        self.names = [str(column.name), f"{column.name} is blank"][: 1 + self.has_blanks]
        self.sds = np.array([1, np.isnan(values).std()])[: len(self.names)]

    def for_trees(self, column: pd.Series) -> np.ndarray:
        try:
            values = column.to_numpy(float, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise ValueError(f"Column {column.name!r} held numbers, but now: {error}") from error
        return np.where(np.isinf(values), np.nan, values)

    def rounded(self, column: pd.Series) -> np.ndarray:
        """To about a thousandth of its sd or its size, whichever is less."""
        values = self.for_trees(column)
        step = np.ldexp(1.0, np.frexp(np.minimum(np.abs(values), self.sd))[1] - 11)
        return np.round(values / step) * step

    def in_full(self, column: pd.Series) -> dict[str, np.ndarray]:
        """As it is, with its mean in the blanks."""
        is_blank = np.isnan(values := self.for_trees(column))
        return dict(
            zip(self.names, [np.where(is_blank, self.mean, values), is_blank], strict=False)
        )

    def terms(self, column: pd.Series) -> list[np.ndarray]:
        scaled = (self.for_trees(column).clip(*self.ends) - self.mean) / self.sd
        is_blank = np.isnan(scaled)
        return [np.where(is_blank, 0, scaled), is_blank][: len(self.names)]


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0")


class Levels:
    """A centred indicator for each of the commonest levels. A new level counts as blank.

    Levels that each fill one period only mark time. They get no terms, and a new one counts as the
    ``latest``.
    """

    latest = -1

    def __init__(self, column: pd.Series) -> None:
        counts = column.astype(object).value_counts()
        self.categories = pd.Index(counts.index, object)
        codes = self._codes(column.dropna())
        if 3 <= len(counts) == 1 + np.count_nonzero(np.diff(codes)):
            self.latest, counts = codes[-1], counts[:0]
        self.shares = counts.to_numpy()[:MAX_LEVELS] / len(column)
        self.sds = np.sqrt(self.shares * (1 - self.shares))
        self.names = [f"{column.name}={level}" for level in counts.index[:MAX_LEVELS]]

    def _codes(self, column: pd.Series) -> np.ndarray:
        """Each cell's level. The number 7 and the text "7" are the same one."""
        places, cells = pd.factorize(column)
        known = {_as_text(level): code for code, level in enumerate(self.categories)}
        return np.array([*(known.get(_as_text(cell), self.latest) for cell in cells), -1])[places]

    def for_trees(self, column: pd.Series) -> pd.Categorical:
        codes, count = self._codes(column), min(len(self.categories), MOST_CATEGORIES)
        return pd.Categorical.from_codes(np.where(codes < count, codes, -1), pd.RangeIndex(count))

    def in_full(self, column: pd.Series) -> dict[str, np.ndarray]:
        """An indicator for every level."""
        codes = self._codes(column)
        return {f"{column.name}={level}": codes == k for k, level in enumerate(self.categories)}

    def terms(self, column: pd.Series) -> list[np.ndarray]:
        codes = self._codes(column)
        return [(codes == code) - share for code, share in enumerate(self.shares)]


def _reader(column: pd.Series) -> Number | Levels | None:
    """``None`` for dates, identifiers and a column that is nearly empty."""
    kind = pd.api.types.infer_dtype(column)
    if not is_filled(column) or kind.startswith(("date", "timedelta", "period")):
        return None
    if kind in _NUMBERS:
        return Number(column)
    return Levels(column) if column.nunique() <= max(3, len(column) / _ROWS_A_LEVEL) else None


class Encoding:
    """How to read each column of a frame, by place."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.names: list[Hashable] = list(frame.columns)
        readers = enumerate(_reader(column) for _, column in frame.items())
        self.columns = {place: reader for place, reader in readers if reader}
        check_size(len(frame), sum(len(column.names) for column in self.columns.values()))

    def places(self, names: Sequence[Hashable] | None) -> list[int]:
        """Where the named columns are, of those that have terms; by default, all."""
        wanted = self.names if names is None else [names] if isinstance(names, str) else [*names]
        if unknown := [name for name in wanted if name not in self.names]:
            raise ValueError(f"{unknown[0]!r} is not a column of X.")
        return [p for p, column in self.columns.items() if self.names[p] in wanted and column.names]

    def for_trees(self, frame: pd.DataFrame, rounded: bool = False) -> pd.DataFrame:
        """Numbers with their blanks, and levels as categoricals."""
        cells = {}
        for place, column in self.columns.items():
            read = column.rounded if rounded and isinstance(column, Number) else column.for_trees
            cells[self.names[place]] = read(frame.iloc[:, place])
        return pd.DataFrame(cells, frame.index, copy=False)

    def in_full(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Numbers alone, with no blank."""
        width = sum(len(getattr(column, "categories", [0])) for column in self.columns.values())
        check_size(len(frame), width, MAX_CELLS)
        parts = (column.in_full(frame.iloc[:, place]) for place, column in self.columns.items())
        return pd.DataFrame({k: v for part in parts for k, v in part.items()}, frame.index)

    def terms(self, frame: pd.DataFrame, places: list[int] | None = None) -> np.ndarray:
        """The (rows, terms) matrix of the columns at ``places``; by default, of all."""
        places = list(self.columns) if places is None else places
        terms = [
            term.astype(np.float32)
            for place in places
            for term in self.columns[place].terms(frame.iloc[:, place])
        ]
        return np.array(terms, np.float32).reshape(len(terms), len(frame)).T


def check_size(rows: int, width: int, widest: int = MAX_TERMS) -> None:
    if width > widest or width * rows > MAX_CELLS:
        raise ValueError(
            f"X has {rows:,} rows of {width:,} numbers and levels; it may have up to "
            f"{widest:,} a row, and {MAX_CELLS:,} in all."
        )
