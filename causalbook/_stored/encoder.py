"""How tracking models of formats 2 and 3 read a table. They go on reading it so.

None of this is ever fitted again: a pickle gives these classes their attributes. Such a model holds
every level of its text columns, and needs them to predict as it did.
"""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd

from causalbook.stability.terms import as_floats
from causalbook.stability.tracking.batch import GivenRows
from causalbook.stability.tracking.wrapped import Wrapped

_MOST_CATEGORIES = 250  # that the trees were given
_LEAST_CHANCE = 1e-4  # that any class was given
_KEPT_BITS = 11  # of the numbers that the default trees were given


class StoredNumber:
    """Capped at its ``ends``, standardised, and 0 where blank; with a flag if it had blanks."""

    ends: np.ndarray
    mean: float
    sd: float
    names: list[str]
    sds: np.ndarray

    @property
    def scale(self) -> float:
        """Today's name for ``sd``."""
        return self.sd

    def for_trees(self, column: pd.Series, is_rounded: bool) -> np.ndarray:
        """As it is, or to about a thousandth of its sd or its size, whichever is less."""
        values = as_floats(column)
        if not is_rounded:
            return values
        step = np.ldexp(1.0, np.frexp(np.minimum(np.abs(values), self.sd))[1] - _KEPT_BITS)
        return np.round(values / step) * step

    def in_full(self, column: pd.Series) -> dict[str, np.ndarray]:
        """As it is, with its mean in the blanks."""
        values = as_floats(column)
        is_blank = np.isnan(values)
        filled = np.where(is_blank, self.mean, values)
        return dict(zip(self.names, [filled, is_blank], strict=False))

    def of(self, column: pd.Series) -> np.ndarray:
        """Its terms. Shape (rows, len(names))."""
        scaled = (as_floats(column).clip(*self.ends) - self.mean) / self.sd
        is_blank = np.isnan(scaled)
        terms = np.column_stack([np.where(is_blank, 0, scaled), is_blank])
        return terms[:, : len(self.names)].astype(np.float32)


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0")


class StoredLevels:
    """A centred indicator for each of the commonest ``categories``.

    A new level has the code ``latest``, which is -1 unless the levels only marked time.
    """

    categories: pd.Index
    shares: np.ndarray
    names: list[str]
    sds: np.ndarray
    latest = -1

    def _codes(self, column: pd.Series) -> np.ndarray:
        places, cells = pd.factorize(column)
        known = {_as_text(level): code for code, level in enumerate(self.categories)}
        codes = [known.get(_as_text(cell), self.latest) for cell in cells]
        return np.array([*codes, -1])[places]

    def for_trees(self, column: pd.Series, is_rounded: bool) -> pd.Categorical:
        """The commonest levels as a categorical of their codes."""
        codes = self._codes(column)
        count = min(len(self.categories), _MOST_CATEGORIES)
        return pd.Categorical.from_codes(np.where(codes < count, codes, -1), pd.RangeIndex(count))

    def in_full(self, column: pd.Series) -> dict[str, np.ndarray]:
        """An indicator for every level."""
        codes = self._codes(column)
        return {f"{column.name}={level}": codes == k for k, level in enumerate(self.categories)}

    def of(self, column: pd.Series) -> np.ndarray:
        """Its terms. Shape (rows, len(names))."""
        is_level = self._codes(column)[:, None] == np.arange(len(self.shares))
        return (is_level - self.shares).astype(np.float32)


class StoredEncoding:
    """How to read the ``columns``, by place. It serves as a model's terms, or as its encoder.

    As an encoder it gives the ``form`` that the model was fitted to: ``"trees"``, ``"rounded"``,
    ``"in full"``, or format 2's ``"terms"``.
    """

    names: list[Hashable]
    columns: dict[int, StoredNumber | StoredLevels]
    form: str

    def count(self) -> int:
        """How many terms there are."""
        return sum(len(column.names) for column in self.columns.values())

    def of(self, frame: pd.DataFrame) -> np.ndarray:
        """The terms of these rows. Shape (rows, terms)."""
        parts = [column.of(frame.iloc[:, place]) for place, column in self.columns.items()]
        return np.column_stack([np.empty((len(frame), 0), np.float32), *parts])

    def described(self) -> list[tuple[Hashable, list[str], np.ndarray]]:
        """For each column: its name, its terms' names, and their sds."""
        return [(self.names[place], each.names, each.sds) for place, each in self.columns.items()]

    def grown(self, frame: pd.DataFrame) -> Self:
        """These terms never grow."""
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows in the model's form."""
        if self.form == "terms":
            return pd.DataFrame(self.of(frame))
        cells: dict[Hashable, Any] = {}
        for place, column in self.columns.items():
            given = frame.iloc[:, place]
            if self.form == "in full":
                cells.update(column.in_full(given))
            else:
                cells[self.names[place]] = column.for_trees(given, self.form == "rounded")
        return pd.DataFrame(cells, frame.index)


class StoredWrapped(Wrapped):
    """It added the time column after encoding, and put a floor under every chance."""

    def inputs(self, batch: GivenRows) -> Any:
        """What the model gets for these rows."""
        for _, encoding in self.steps:
            encoded = encoding.transform(batch.frame)
            batch = GivenRows(encoded, encoded)
        if self.last_period is not None:
            batch = batch.with_period(self.last_period)
        return batch.X

    def outputs(self, inputs: Any, model: Any = None) -> np.ndarray:
        """Predictions, or floored chances."""
        outputs = super().outputs(inputs, model)
        if self.classes is None:
            return outputs
        return outputs.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)


class StoredTableWrapped(StoredWrapped):
    """That of a ``TableModel``, which then made the floored chances add up to 1."""

    def outputs(self, inputs: Any, model: Any = None) -> np.ndarray:
        """Predictions, or floored chances that add up to 1."""
        outputs = super().outputs(inputs, model)
        if self.classes is None:
            return outputs
        return outputs / outputs.sum(axis=1, keepdims=True)
