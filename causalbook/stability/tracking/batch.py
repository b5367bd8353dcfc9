"""The rows of one call: as the user gave them, for their estimator, and as a frame, for us."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, validation

from causalbook._support.checks import check_count
from causalbook._support.validation import checked_weights
from causalbook.stability.tracking.encoding import check_size


class Batch(NamedTuple):
    """``options`` are for the estimator's ``fit``. Those with a value for each row follow it."""

    X: Any
    frame: pd.DataFrame
    y: Any = None
    options: dict[str, Any] | None = None

    @classmethod
    def of(cls, estimator: Any, X: Any, reset: bool) -> Self:
        frame = X.to_pandas() if hasattr(X, "to_pandas") else X
        if not isinstance(frame, pd.DataFrame):
            allowed = {"accept_sparse": ["csr", "csc"], "ensure_all_finite": "allow-nan"}
            frame = X = validation.check_array(X, **allowed, estimator=estimator)
        elif len({isinstance(name, str) for name in frame.columns}) > 1:  # no estimator takes such
            frame = X = frame.rename(columns=str)
        validation.validate_data(estimator, frame, reset=reset, skip_check_array=True)
        check_count("the number of rows in X", frame.shape[0])
        if sparse.issparse(frame):
            check_size(*frame.shape)
            frame = frame.toarray()
        return cls(X, pd.DataFrame(frame))

    def rows(self, which: np.ndarray) -> Self:
        def of_rows(value: Any) -> Any:
            is_list = hasattr(value, "__len__") and not isinstance(value, dict | str)
            return _safe_indexing(value, which) if is_list and len(value) == len(self.y) else value

        options = {name: of_rows(value) for name, value in (self.options or {}).items()}
        X, frame = (_safe_indexing(each, which) for each in self[:2])
        return type(self)(X, frame, self.y[which], options)

    def weights(self, usual: float = 1.0) -> np.ndarray:
        """The ``sample_weight``, for whichever step it was given, over the ``usual`` weight."""
        given = [v for name, v in (self.options or {}).items() if name.endswith("sample_weight")]
        return checked_weights(given[-1], len(self.y)) / usual if given else np.ones(len(self.y))

    def originals(self) -> np.ndarray:
        """A number for each row, which its copies share.

        Equal rows are taken for copies only if their labels agree too. With few distinct rows,
        they are alike by chance.
        """
        text = [name for name, dtype in self.frame.dtypes.items() if dtype.kind == "O"]
        cells = self.frame.astype(dict.fromkeys(text, str))
        same = pd.factorize(pd.util.hash_pandas_object(cells, index=False))[0]
        labels = pd.Series(self.y).groupby(same).agg(["nunique", "size"]).query("size > 1")
        are_copies = len(labels) and (labels["nunique"] == 1).mean() > 0.95 and same.max() > 50
        return same if are_copies else np.arange(len(same))
