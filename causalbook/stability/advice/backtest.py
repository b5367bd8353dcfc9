"""Strategies for a drifting table, and their losses on rows that come later."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from causalbook.stability.encoding import is_filled
from causalbook.stability.table import MAX_LEVELS, Table
from causalbook.stability.tracking import TrackingClassifier, TrackingRegressor

ORIGINS = (0.5, 0.6, 0.7, 0.8, 0.9)
_LEAST_CHANCE = 1e-4  # so that a class which the past lacked costs a finite loss


def boosted_trees(has_classes: bool) -> Any:
    trees = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    return trees(early_stopping=True, random_state=0)


def linear_model(has_classes: bool, exact: bool = True) -> Any:
    """``exact`` solves directly, on dense terms; a large table needs the iterative, sparse way."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    levels = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=MAX_LEVELS + 1, sparse_output=not exact
    )
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (levels, make_column_selector(dtype_include="category")),
    )
    logistic = LogisticRegression(solver="newton-cholesky" if exact else "lbfgs", max_iter=1000)
    return make_pipeline(encode, logistic if has_classes else Ridge())


def as_fitted(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """The columns that a model learnt from."""
    return X[getattr(model, "feature_names_in_", X.columns)]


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
        X, y = as_fitted(model, X.iloc[rows]), self.table.y[rows]
        if not self.table.has_classes:
            return (y - model.predict(X)) ** 2
        chance = np.sum(model.predict_proba(X) * (y[:, None] == model.classes_), axis=1)
        return -np.log(chance.clip(_LEAST_CHANCE))


class Strategy(NamedTuple):
    """``learn(n)`` gives a model that knows the labels of the first n rows of ``X``."""

    X: pd.DataFrame
    learn: Callable[[int], Any]


Weights: TypeAlias = Callable[[int], np.ndarray]


def refitted(history: History, X: pd.DataFrame, weights: Weights | None = None) -> Strategy:
    """The model, fitted afresh whenever labels arrive."""

    def learn(n: int) -> Any:
        past, model = X[:n], clone(history.model)
        past = past[[name for name in past if is_filled(past[name])]]
        if past.columns.empty:
            model = DummyClassifier() if history.table.has_classes else DummyRegressor()
        step = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
        weighted = {f"{step}sample_weight": weights(n)} if weights else {}
        return model.fit(past, history.table.y[:n], **weighted)

    return Strategy(X, learn)


def dropping(history: History, flagged: Sequence[Hashable]) -> Strategy:
    return refitted(history, history.table.columns.drop(columns=list(flagged), errors="ignore"))


def tracking(history: History, tracker: Any = None, **options: Any) -> Strategy:
    """A tracking model, which is fitted once and then only updated."""
    table, known = history.table, 0
    tracker = tracker or (TrackingClassifier if table.has_classes else TrackingRegressor)
    model, X = tracker(history.model, **options), table.columns

    def learn(n: int) -> Any:
        nonlocal known
        rows, known = slice(known, n), n
        return model.partial_fit(X[rows], table.y[rows], history.rows_so_far[rows])

    return Strategy(X, learn)


def future_losses(history: History, strategy: Strategy, first: int, last: int) -> np.ndarray:
    """Each row's loss from ``first`` to ``last``, with the labels known only before ``first``."""
    return history.losses(strategy.learn(first), strategy.X, slice(first, last))
