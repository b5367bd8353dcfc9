"""The first step of every encoder: columns that a model can learn from, and may safely keep."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import murmurhash3_32
from sklearn.utils.validation import check_is_fitted

from causalbook.stability.terms import BLANK, LevelTerms, as_floats
from causalbook.stability.tracking.schema import NUMBERS, holds_levels, kind_of

BUCKETS = 2**18  # of 9,000 rare levels, about 3% then share a bucket with another
_FEWEST_CELLS = 20  # scikit-learn's boosted trees need as many for a leaf, and fail with none
_FEWEST_PERIODS = 3  # two levels, one after the other, may be a flag that was switched on
_KEPT_BITS = 11  # of a rounded number: about three significant digits


def _as_text(level: Hashable) -> str:
    """The number 7 is one level, whether pandas has typed it as an integer or a float."""
    return level if isinstance(level, str) else str(level).removesuffix(".0")


def bucket(level: Hashable) -> int:
    """A number that stands for a rare level, and from which the level cannot be read."""
    return murmurhash3_32(_as_text(level), positive=True) % BUCKETS


def never_repeats(column: pd.Series) -> bool:
    """Is every filled cell different? Then a level says nothing about any later row."""
    return column.dropna().is_unique


def marks_time(column: pd.Series) -> bool:
    """Does each level fill one unbroken run of the rows, as the versions of a product do?"""
    places, levels = pd.factorize(column.dropna())
    runs = 1 + np.count_nonzero(np.diff(places))
    return runs == len(levels) >= _FEWEST_PERIODS


def _rounded(values: np.ndarray, sd: float) -> np.ndarray:
    """To about a thousandth of the ``sd`` or of the value's own size, whichever is less."""
    exponent = np.frexp(np.minimum(np.abs(values), sd))[1]
    step = np.ldexp(1.0, exponent - _KEPT_BITS)
    return np.round(values / step) * step


class RareValueMasker(TransformerMixin, BaseEstimator):
    """Turn a DataFrame into floats and categoricals that name no rare level.

    A level with 1% of the rows keeps its name, as in ``town=Ayr``. Any other is hashed to a bucket,
    as in ``town=#5071``, so a model can learn its effect without keeping its text. Left out are
    dates, lists, text in which no value repeats, and columns with under 20 filled cells.

    Parameters
    ----------
    round_numbers
        Whether to round numbers to about three digits, since trees keep cells as split points.

    Attributes
    ----------
    sds_ : dict
        The sd of each column of numbers, by its name.
    categories_ : dict
        The categories of each column of levels, by its name.
    """

    def __init__(self, round_numbers: bool = False) -> None:
        self.round_numbers = round_numbers

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn which columns to keep, and their common levels."""
        self.sds_: dict[Hashable, float] = {}
        self.categories_: dict[Hashable, pd.Index] = {}
        self._common: dict[Hashable, set[str]] = {}
        self._for_new_levels: dict[Hashable, int] = {}
        self._kept = []
        for name, column in pd.DataFrame(X).items():
            if column.count() < min(_FEWEST_CELLS, len(column) / 2):
                continue
            if holds_levels(column):
                if never_repeats(column):
                    continue
                self._learn_levels(column)
            elif kind_of(column) == NUMBERS:
                self.sds_[name] = float(np.nanstd(as_floats(column))) or 1.0
            else:
                continue
            self._kept.append(name)
        return self

    def _learn_levels(self, column: pd.Series) -> None:
        name = column.name
        self._common[name] = set(map(_as_text, LevelTerms(column).levels))
        labels = [self._label(name, level) for level in column.unique().tolist()]
        self.categories_[name] = pd.Index(sorted(set(labels)))
        self._for_new_levels[name] = -1  # pandas' code for a missing category
        if marks_time(column):  # a new level is then a later period, most like the last
            last = self._label(name, column.dropna().tolist()[-1])
            self._for_new_levels[name] = self.categories_[name].get_loc(last)

    def _label(self, name: Hashable, level: Hashable) -> str:
        if pd.isna(level):
            return f"{name}={BLANK}"
        if _as_text(level) in self._common[name]:
            return f"{name}={_as_text(level)}"
        return f"{name}=#{bucket(level)}"

    def _masked(self, column: pd.Series) -> np.ndarray | pd.Categorical:
        name = column.name
        if name in self.sds_:
            values = as_floats(column)
            return _rounded(values, self.sds_[name]) if self.round_numbers else values
        places, levels = pd.factorize(column, use_na_sentinel=False)
        labels = [self._label(name, level) for level in levels.tolist()]
        codes = self.categories_[name].get_indexer(labels)
        codes[codes < 0] = self._for_new_levels[name]
        return pd.Categorical.from_codes(codes[places], self.categories_[name])

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """The kept columns, in their order. A level that was never seen is missing."""
        check_is_fitted(self)
        frame = pd.DataFrame(X)
        columns = {str(name): self._masked(frame[name]) for name in self._kept}
        return pd.DataFrame(columns, frame.index, copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the kept columns."""
        return np.array([str(name) for name in self._kept], object)
