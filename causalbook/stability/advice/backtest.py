"""Strategies for a drifting table, and their losses on rows that come later."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from causalbook.stability.table import MAX_LEVELS, Table
from causalbook.stability.tracking import TrackingClassifier, TrackingRegressor
from causalbook.stability.tracking.table_model import TableModel
from causalbook.stability.tracking.tracker import Tracker

# Given how many rows' labels are known, and the rows to score: each of those rows' loss.
Strategy: TypeAlias = Callable[[int, slice], np.ndarray]
ORIGINS = (0.5, 0.6, 0.7, 0.8, 0.9)
_LEAST_CHANCE = 1e-4  # so that a class which the past lacked costs a finite loss


def boosted_trees(has_classes: bool) -> Any:
    trees = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    return trees(early_stopping=True, random_state=0)


def linear_model(has_classes: bool, exact: bool = True) -> Any:
    """``exact`` solves directly, on dense terms; a large table needs the iterative, sparse way."""
    numbers = make_pipeline(
        SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler()
    )
    levels = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=MAX_LEVELS + 1, sparse_output=not exact
    )
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (levels, make_column_selector(dtype_include="category")),
    )
    logistic = LogisticRegression(solver="newton-cholesky" if exact else "lbfgs", max_iter=1000)
    return make_pipeline(encode, logistic if has_classes else Ridge())


@dataclass(frozen=True)
class History:
    """A table in time order, and the model that every strategy starts from."""

    table: Table
    model: Any

    @cached_property
    def rows_so_far(self) -> np.ndarray:
        """A clock for each row: how many rows there are by the end of its date."""
        return np.repeat(self.table.dates[1:], np.diff(self.table.dates))

    def stretch(self, first: float, last: float, parts: int = 1) -> np.ndarray:
        """Row numbers that cut from one share of the rows to another, and split no date."""
        dates, rows = self.table.dates, len(self.table.y) * np.linspace(first, last, parts + 1)
        start = self.table.nearest_date(rows[0])
        later = dates[dates > start]
        return np.unique([start, *(later[np.abs(later - row).argmin()] for row in rows[1:])])

    def losses(self, model: Any, X: pd.DataFrame, rows: slice) -> np.ndarray:
        """Each row's log loss for classes, and its squared error otherwise."""
        X, y = X.iloc[rows], self.table.y[rows]
        if not self.table.has_classes:
            return (y - model.predict(X)) ** 2
        chance = np.sum(model.predict_proba(X) * (y[:, None] == model.classes_), axis=1)
        return -np.log(chance.clip(_LEAST_CHANCE))


def refitted(
    history: History,
    X: pd.DataFrame,
    weights: Callable[[int], np.ndarray] | None = None,
    first: int = 0,
    time_column: bool = False,
) -> Strategy:
    """The model, fitted afresh to the rows from ``first`` on whenever labels arrive."""

    def losses(known: int, rows: slice) -> np.ndarray:
        options = {"sample_weight": weights(known)} if weights else {}
        model = TableModel(history.model, time_column)
        model.fit(X.iloc[first:known], history.table.y[first:known], **options)
        return history.losses(model, X, rows)

    return losses


def tracking(history: History, tracker: Any = Tracker, **options: Any) -> Strategy:
    """A tracking model, which is fitted once and then only updated."""
    table, learnt = history.table, 0
    model = (TrackingClassifier if table.has_classes else TrackingRegressor)(
        history.model, **options
    )
    model._tracker = tracker

    def losses(known: int, rows: slice) -> np.ndarray:
        nonlocal learnt
        new, learnt = slice(learnt, known), known
        model.partial_fit(table.columns.iloc[new], table.y[new], history.rows_so_far[new])
        return history.losses(model, table.columns, rows)

    return losses
