"""The rows of one call: as the user gave them, for their estimator, and as a frame, for us."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, validation

from causalbook._support.checks import check_count
from causalbook._support.validation import checked_weights
from causalbook.stability.table import MAX_CELLS, MAX_TERMS
from causalbook.stability.tracking.schema import ColumnType, conformed

_PERIOD = "(period)"  # the name of the time column
# Equal rows are copies if nearly all agree on their label. Both values are round guesses.
_AGREEING_SHARE = 0.95
_FEWEST_DISTINCT = 50  # rows; among fewer, rows are equal and agree by chance


def check_size(rows: int, width: int) -> None:
    """Refuse more terms than the filters can follow."""
    if width > MAX_TERMS or width * rows > MAX_CELLS:
        raise ValueError(
            f"X has {rows:,} rows of {width:,} numbers and levels; it may have up to "
            f"{MAX_TERMS:,} a row, and {MAX_CELLS:,} in all."
        )


class GivenRows(NamedTuple):
    """``options`` are for the estimator's ``fit``. Those with a value for each row follow it."""

    X: Any
    frame: pd.DataFrame
    y: Any = None
    options: dict[str, Any] | None = None

    @classmethod
    def of(cls, estimator: Any, X: Any, types: list[ColumnType] | None = None) -> Self:
        """Check ``X``: as the first rows, or as later ones whose columns had these ``types``."""
        frame = X.to_pandas() if hasattr(X, "to_pandas") else X
        if not isinstance(frame, pd.DataFrame):
            X = validation.check_array(
                X, ["csr", "csc"], ensure_all_finite="allow-nan", estimator=estimator
            )
            frame = X
        elif len({isinstance(name, str) for name in frame.columns}) > 1:
            X = frame.rename(columns=str)  # no estimator takes names of mixed types
            frame = X
        validation.validate_data(estimator, frame, reset=types is None, skip_check_array=True)
        check_count("the number of rows in X", frame.shape[0])
        if sparse.issparse(frame):
            check_size(*frame.shape)
            frame = frame.toarray()
        batch = cls(X, pd.DataFrame(frame))
        if types is None:
            return batch
        as_before = conformed(batch.frame, types)
        return batch if as_before is batch.frame else cls(as_before, as_before)

    def types(self) -> list[ColumnType]:
        """The type of each column."""
        return [ColumnType.of(column) for _, column in self.frame.items()]

    def rows(self, which: np.ndarray) -> Self:
        """The rows with these numbers."""
        options = dict(self.options or {})
        for name, value in options.items():
            is_list = hasattr(value, "__len__") and not isinstance(value, dict | str)
            if is_list and len(value) == len(self.y):
                options[name] = _safe_indexing(value, which)
        frame = self.frame.iloc[which]
        return type(self)(_safe_indexing(self.X, which), frame, self.y[which], options)

    def with_period(self, period: np.ndarray | float) -> Self:
        """The same rows, with their time as one more column."""
        frame = self.frame.copy()
        is_named = all(isinstance(name, str) for name in frame.columns)
        frame[_PERIOD if is_named else -1] = period
        return self._replace(X=frame, frame=frame)

    def weights(self, usual: float = 1.0) -> np.ndarray:
        """The ``sample_weight``, for whichever step it was given, over the ``usual`` weight."""
        for name, value in reversed((self.options or {}).items()):
            if name.endswith("sample_weight"):
                return checked_weights(value, len(self.y)) / usual
        return np.ones(len(self.y))

    def originals(self) -> np.ndarray:
        """A number for each row, which its copies share, as after oversampling."""
        objects = [name for name, dtype in self.frame.dtypes.items() if dtype == np.dtype(object)]
        cells = self.frame.astype(dict.fromkeys(objects, str))
        same = pd.factorize(pd.util.hash_pandas_object(cells, index=False))[0]
        labels = pd.Series(self.y).groupby(same).agg(["nunique", "size"])
        do_agree = labels["nunique"][labels["size"] > 1] == 1
        if same.max() > _FEWEST_DISTINCT and do_agree.mean() > _AGREEING_SHARE:
            return same
        return np.arange(len(same))
