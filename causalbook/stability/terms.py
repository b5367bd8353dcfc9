"""From one column to its *terms*, which are the numbers that a regression works with.

The audit and the tracking models both use this. What is learnt from a column applies unchanged to
later rows, and holds no rare level and no single row's value, so that a model can be shared.
"""

from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from causalbook.stability.reading.extremes import no_data_codes
from causalbook.stability.table import MAX_LEVELS

COMMON_SHARE = 0.01  # of the rows. A rarer level may be a person, and is never named
BLANK = "(blank)"
OTHER = "(other)"
_FEWEST_HOLDERS = 2  # a value that only one row holds is that row's own, and is not kept
_SAMPLE_ROWS = 100_000  # enough to place a quantile within 0.1% of the rows


class Fences(NamedTuple):
    """Where a number is capped: ``reach`` spans beyond the quantiles ``tail`` and ``1 - tail``.

    If under the share ``few`` of the cells differ from the median, the quantiles are theirs.
    """

    tail: float
    reach: float
    few: float


# For a normal column these lie 3.8 sd out, which spares nearly every cell.
WIDE = Fences(tail=0.1, reach=1, few=0.5)
# These lie within the rows that were seen, so a line that forecasts is not carried beyond them.
NARROW = Fences(tail=0.005, reach=0, few=0.01)


def as_floats(column: pd.Series) -> np.ndarray:
    """A column of numbers or booleans as floats, with NaN for blanks and infinities."""
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def factorized(column: pd.Series) -> tuple[np.ndarray, list[Hashable]]:
    """Each cell's place in a list of levels, and that list, which ends with ``None`` for blanks."""
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column.dtype.categories) < len(column):
        places = column.array.codes  # which is quicker
        distinct = column.dtype.categories
    else:
        places, distinct = pd.factorize(column)
    levels = [*distinct.tolist(), None]
    return places.astype(np.intp) % len(levels), levels  # pandas numbers a blank -1


def _repeated_codes(values: np.ndarray) -> np.ndarray:
    """The codes for "no data", such as -9999. A far value that occurs once is only capped."""
    codes = no_data_codes(values)
    return np.array([code for code in codes if np.sum(values == code) >= _FEWEST_HOLDERS])


def _caps(present: np.ndarray, fences: Fences) -> tuple[float, float]:
    """Tukey's fences: ``low - reach · span`` and ``high + reach · span``, for two quantiles.

    Where few cells differ from the median, as in a rare flag, the quantiles are those of these
    few, widened to take in the median.
    """
    if len(present) > _SAMPLE_ROWS:
        sample = np.random.default_rng(0).choice(present, _SAMPLE_ROWS)
    else:
        sample = present
    median = np.median(sample)
    others = present[present != median]
    if 0 < len(others) < fences.few * len(present):
        sample = others
    low, high = np.quantile(sample, [fences.tail, 1 - fences.tail])
    low = min(low, median)
    high = max(high, median)
    margin = fences.reach * (high - low)
    return float(low - margin), float(high + margin)


class NumberTerms:
    """A number's terms: ``(capped value - centre) / scale``, which is 0 where the cell is blank.

    If any cell was blank, a second term is 1 for the blanks. A weight of the first term, divided by
    ``scale``, is in the column's own units.

    Attributes
    ----------
    codes
        The values that stand for "no data", and count as blanks.
    low, high
        The caps, so that a typo or a long tail cannot steer a straight line.
    centre, scale
        The mean and sd of the capped cells. A column that did not vary has a scale of 1.
    names, means, sds
        Of each term, in the rows that it was learnt from.
    """

    def __init__(self, column: pd.Series, fences: Fences = WIDE) -> None:
        self.name = column.name
        self.codes = _repeated_codes(as_floats(column))
        values = self.values(column)
        is_blank = np.isnan(values)
        present = np.zeros(1) if is_blank.all() else values[~is_blank]
        self.low, self.high = _caps(present, fences)
        capped = present.clip(self.low, self.high)
        self.varies = self.low < self.high
        self.centre = float(capped.mean()) if self.varies else self.low
        self.scale = float(capped.std()) if self.varies else 1.0
        self.has_blanks = bool(is_blank.any())

        blank_share = is_blank.mean()
        self.names = [str(self.name)]
        self.means = np.zeros(1)
        self.sds = np.array([np.sqrt(1 - blank_share) if self.varies else 0.0])
        if self.has_blanks:
            self.names.append(f"{self.name} is blank")
            self.means = np.append(self.means, blank_share)
            self.sds = np.append(self.sds, is_blank.std())

    def values(self, column: pd.Series) -> np.ndarray:
        """The cells as floats, uncapped, with NaN for blanks and codes. Shape (rows,)."""
        values = as_floats(column)
        return np.where(np.isin(values, self.codes), np.nan, values)

    def of(self, column: pd.Series) -> np.ndarray:
        """The terms of these rows. Shape (rows, len(names)), in single precision."""
        values = self.values(column)
        is_blank = np.isnan(values)
        scaled = (values.clip(self.low, self.high) - self.centre) / self.scale
        terms = [np.where(is_blank, 0, scaled)]
        if self.has_blanks:
            terms.append(is_blank)
        return np.array(terms, np.float32).T


class LevelTerms:
    """The terms of a column of levels: an indicator, 0 or 1, for each common level.

    The commonest comes first, and blanks are a level like any other. If any row had a level that is
    not common, a last indicator pools all such levels, with any new ones.

    Attributes
    ----------
    levels
        The common levels, as the column held them, with ``None`` for the blanks.
    labels
        Each term's level in words, such as ``Ayr``, ``(blank)`` or ``(other)``.
    names, means, sds
        Of each term, in the rows that it was learnt from. A name is such as ``town=Ayr``.
    """

    def __init__(self, column: pd.Series) -> None:
        self.name = column.name
        places, distinct = pd.factorize(column, use_na_sentinel=False)
        counts = np.bincount(places)
        commonest = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
        fewest = max(COMMON_SHARE * len(column), _FEWEST_HOLDERS)
        common = commonest[counts[commonest] >= fewest]
        self.levels: list[Hashable] = [
            None if pd.isna(level) else level for level in distinct[common].tolist()
        ]

        self.labels = [BLANK if level is None else str(level) for level in self.levels]
        self.means = counts[common] / len(column)
        self.has_others = len(common) < len(counts)
        if self.has_others:
            self.labels.append(OTHER)
            self.means = np.append(self.means, 1 - self.means.sum())
        self.names = [f"{self.name}={label}" for label in self.labels]
        self.sds = np.sqrt(self.means * (1 - self.means))

    @classmethod
    def of_one(cls, name: Hashable, level: Hashable, share: float) -> Self:
        """The indicator of one ``level``, which has this ``share`` of the rows."""
        terms = cls(pd.Series([level] * _FEWEST_HOLDERS, name=name, dtype=object))
        terms.means = np.array([share])
        terms.sds = np.sqrt(terms.means * (1 - terms.means))
        return terms

    def places(self, column: pd.Series) -> np.ndarray:
        """Each cell's place in ``levels``, or ``len(levels)`` for any other. Shape (rows,)."""
        known = {level: place for place, level in enumerate(self.levels)}
        cells, levels = factorized(column)
        return np.array([known.get(level, len(self.levels)) for level in levels])[cells]

    def of(self, column: pd.Series) -> np.ndarray:
        """The terms of these rows. Shape (rows, len(names)), in single precision."""
        is_level = np.arange(len(self.names))[:, None] == self.places(column)
        return is_level.astype(np.float32).T


Terms = NumberTerms | LevelTerms


def learn_terms(column: pd.Series) -> Terms:
    """How to make the column's terms: as a number if that is its dtype, and otherwise as levels."""
    if column.dtype.kind in "biuf":
        return NumberTerms(column)
    return LevelTerms(column)
