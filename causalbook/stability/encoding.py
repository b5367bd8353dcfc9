"""A table's columns as numbers, in a way that is learnt once and then applied to later rows."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from causalbook.stability.table import MAX_CELLS, MAX_LEVELS, MAX_TERMS

_FEWEST_CELLS = 20  # as many as the trees need for one leaf
_TAIL = 0.005  # capped at each end, so that a typo cannot steer a straight line
MOST_CATEGORIES = 250  # scikit-learn's boosted trees take 255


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
            values = column.astype(float).to_numpy()
        except ValueError as error:
            raise ValueError(f"Column {column.name!r} held numbers, but now: {error}") from error
        return np.where(np.isinf(values), np.nan, values)

    def terms(self, column: pd.Series) -> list[np.ndarray]:
        scaled = (self.for_trees(column).clip(*self.ends) - self.mean) / self.sd
        is_blank = np.isnan(scaled)
        return [np.where(is_blank, 0, scaled), is_blank][: len(self.names)]


class Levels:
    """A centred indicator for each of the commonest levels. A new level counts as blank."""

    def __init__(self, column: pd.Series) -> None:
        counts = column.astype(object).value_counts()
        self.categories = pd.Index(counts.index[:MOST_CATEGORIES], object)
        self.shares = counts.to_numpy()[:MAX_LEVELS] / len(column)
        self.sds = np.sqrt(self.shares * (1 - self.shares))
        self.names = [f"{column.name}={level}" for level in self.categories[:MAX_LEVELS]]

    def _codes(self, column: pd.Series) -> np.ndarray:
        return self.categories.get_indexer(pd.Index(column, object))

    def for_trees(self, column: pd.Series) -> pd.Categorical:
        return pd.Categorical.from_codes(self._codes(column), pd.RangeIndex(len(self.categories)))

    def terms(self, column: pd.Series) -> list[np.ndarray]:
        codes = self._codes(column)
        return [(codes == code) - share for code, share in enumerate(self.shares)]


class Encoding:
    """How to read each column of a frame, by place. Dates and nearly empty ones are left out."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.names: list[Hashable] = list(frame.columns)
        self.columns: dict[int, Number | Levels] = {
            place: Number(column) if column.dtype.kind in "biuf" else Levels(column)
            for place, (_, column) in enumerate(frame.items())
            if column.dtype.kind not in "Mm" and is_filled(column)
        }
        width = sum(len(column.names) for column in self.columns.values())
        if not 0 < width <= MAX_TERMS or width * len(frame) > MAX_CELLS:
            raise ValueError(
                f"X has {len(frame):,} rows of {width:,} numbers and levels; it may have 1 to "
                f"{MAX_TERMS:,} a row, and {MAX_CELLS:,} in all."
            )

    def places(self, names: Sequence[Hashable] | None) -> list[int]:
        """Where the named columns are; by default, all."""
        wanted = self.names if names is None else [names] if isinstance(names, str) else [*names]
        if unknown := [name for name in wanted if name not in self.names]:
            raise ValueError(f"{unknown[0]!r} is not a column of X.")
        return [place for place in self.columns if self.names[place] in wanted]

    def for_trees(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Numbers with their blanks, and levels as categoricals."""
        cells = {
            self.names[p]: column.for_trees(frame.iloc[:, p]) for p, column in self.columns.items()
        }
        return pd.DataFrame(cells, copy=False)

    def terms(self, frame: pd.DataFrame, places: list[int] | None = None) -> np.ndarray:
        """The (rows, terms) matrix of the columns at ``places``; by default, of all."""
        places = list(self.columns) if places is None else places
        terms = [
            term.astype(np.float32)
            for place in places
            for term in self.columns[place].terms(frame.iloc[:, place])
        ]
        return np.array(terms, np.float32).reshape(len(terms), len(frame)).T
