"""Checks of an estimator's input, which name the offending column and lose nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import validation

_LONG = 10_000  # rows; for fewer, a copy of the sums could cost more than the update
_NUMERIC_KINDS = "biuf"  # NumPy's kinds for booleans, signed and unsigned integers, and floats
_FLOAT32_BYTES = 4


def off_device(values: Any) -> Any:
    """A torch tensor, wherever it lives, as an array. Anything else is returned as it is."""
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu().to_dense()
    if values.is_floating_point() and values.element_size() < _FLOAT32_BYTES:
        values = values.float()  # NumPy has no bfloat16
    return values.numpy()


def validate_data(estimator: Any, X: Any, y: Any = "no_validation", **options: Any) -> Any:
    """scikit-learn's ``validate_data``, which here takes tensors and names a column of text."""
    if isinstance(X, pd.DataFrame):
        for place, dtype in enumerate(X.dtypes):
            if dtype.kind not in _NUMERIC_KINDS and not _holds_numbers(X.iloc[:, place]):
                raise ValueError(
                    f"Column {X.columns[place]!r} holds {dtype} and not numbers. Drop or encode it."
                )
    return validation.validate_data(estimator, off_device(X), off_device(y), **options)


@contextmanager
def whole_or_nothing(estimator: Any, X: Any = (), *changed_in_place: str) -> Iterator[None]:
    """If the block fails, give the estimator back the attributes that it had.

    Those that are ``changed_in_place`` are copied if ``X`` is long enough to be interrupted.
    """
    before = dict(vars(estimator))
    if (X.shape[0] if getattr(X, "shape", ()) else length_hint(X)) >= _LONG:
        before |= deepcopy({name: before[name] for name in changed_in_place if name in before})
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def _holds_numbers(column: pd.Series) -> bool:
    """Whether every cell that is not blank can be read as a number."""
    cells = column.dropna().astype(object)
    return bool(pd.to_numeric(cells, errors="coerce").notna().all())


def one_a_row(name: str, values: Any, rows: int) -> pd.Series:
    """Labels, such as environments, of which each row of X must have one."""
    if np.shape(values) != (rows,):
        raise ValueError(f"{name} must hold one value for each of the {rows} rows of X.")
    labels = pd.Series(off_device(values))
    if labels.isna().any():
        raise ValueError(f"{name} holds a missing value.")
    return labels


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Each row's weight as a float; without ``sample_weight``, 1 for every row."""
    if sample_weight is None:
        weights = np.ones(rows)
    else:
        weights = np.array(off_device(sample_weight), dtype=float)
    has_one_a_row = weights.shape == (rows,)
    are_all_valid = np.all(np.isfinite(weights) & (weights >= 0))
    if not (has_one_a_row and are_all_valid and weights.any()):
        raise ValueError("sample_weight needs a number for each row: none negative, not all zero.")
    return weights
