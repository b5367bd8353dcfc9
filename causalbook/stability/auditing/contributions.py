"""What a model credits each column with, for any model and any shape of effect."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbook._support.progress import progress
from causalbook.stability.regression import Family

_STAND_INS = 5  # values that take a column's place; each costs one more prediction of every row


class Explained(NamedTuple):
    """A model's ``score`` for some ``rows`` of a contrast, whose target is ``y``.

    A column's *contribution* to a row is the model's score, less its mean score when the column
    holds other values. ``contributions`` has an array, as long as ``rows``, for each column.
    """

    rows: np.ndarray
    y: np.ndarray
    family: Family
    score: np.ndarray
    contributions: dict[Hashable, np.ndarray]


def _typical_cells(column: pd.Series) -> pd.Series:
    """Cells at evenly spaced quantiles of a column, in which blanks and levels have their share."""
    order = np.argsort(pd.factorize(column, sort=True)[0], kind="stable")
    middles = (np.arange(_STAND_INS) + 1 / 2) / _STAND_INS
    return column.iloc[order[(middles * len(column)).astype(int)]]


def predictions_without(
    predict: Callable[[pd.DataFrame], np.ndarray], X: pd.DataFrame, usual: pd.DataFrame
) -> dict[Hashable, np.ndarray]:
    """For each column, the predictions for X when it holds each of its ``usual`` values in turn.

    Every row gets the same few values, so that, unlike a shuffle, this adds no noise to a row's
    contribution. Each array has the shape (values, rows, ...).
    """
    copies = pd.concat([X] * _STAND_INS, ignore_index=True)
    found = {}
    for name in progress(X.columns, "Asking the model", copies.size * X.shape[1]):
        own = copies[name]
        copies[name] = _typical_cells(usual[name]).repeat(len(X)).set_axis(copies.index)
        predicted = np.asarray(predict(copies))
        found[name] = predicted.reshape(_STAND_INS, len(X), *predicted.shape[1:])
        copies[name] = own
    return found
