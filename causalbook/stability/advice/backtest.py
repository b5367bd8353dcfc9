"""The one backtest: learn from a table's past, and forecast the rows that come next.

``advise``, ``forward_test`` and the book's benchmark all run on this, with the strategies of
``plans``. In the field's words, it is an evaluation on a rolling forecasting origin.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from sklearn import metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from causalbook.stability.table import MAX_LEVELS, Table
from causalbook.stability.tracking import TrackingClassifier, TrackingRegressor
from causalbook.stability.tracking.links import BINARY
from causalbook.stability.tracking.table_model import TableModel
from causalbook.stability.tracking.tracker import Tracker

# Given how many rows' labels are known, and the rows to forecast: their forecasts. Those are
# predictions, (rows,), or the chances of all the table's classes, (rows, classes).
Strategy: TypeAlias = Callable[[int, slice], np.ndarray]
ORIGINS = (0.5, 0.6, 0.7, 0.8, 0.9)  # shares of the rows: half at least are always the past
HORIZON = 0.1  # the share of the rows that is forecast: from one origin to the next
STRETCHES = 4  # of a horizon, which are scored apart. It is arbitrary
_LEAST_CHANCE = 1e-4  # so that a class which the past lacked costs a finite loss
_MOST_ITERATIONS = 1000  # ten times scikit-learn's default, to leave room. It is arbitrary


def boosted_trees(has_classes: bool) -> Any:
    """The model that ``advise`` starts from by default."""
    trees = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    return trees(early_stopping=True, random_state=0)


def linear_model(has_classes: bool, exact: bool = True) -> Any:
    """Ridge or logistic regression, on standardised numbers and indicators of levels.

    ``exact`` solves directly, on dense terms; a large table needs the iterative, sparse way.
    """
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
    solver = "newton-cholesky" if exact else "lbfgs"
    logistic = LogisticRegression(solver=solver, max_iter=_MOST_ITERATIONS)
    return make_pipeline(encode, logistic if has_classes else Ridge())


def cuts_between(table: Table, first: float, last: float, parts: int = 1) -> np.ndarray:
    """Row numbers that cut from one share of the rows to another, and split no date."""
    wanted = len(table.y) * np.linspace(first, last, parts + 1)
    start = table.nearest_date(wanted[0])
    later = table.dates[table.dates > start]
    ends = [later[np.abs(later - row).argmin()] for row in wanted[1:]]
    return np.unique([start, *ends])


def cuts_after(table: Table, origin: float) -> np.ndarray:
    """The stretches of the future that are scored from the share ``origin`` of the rows."""
    return cuts_between(table, origin, origin + HORIZON, STRETCHES)


def frozen(strategy: Strategy, cuts: np.ndarray) -> np.ndarray:
    """Forecasts from the first cut to the last, with no label after the first."""
    return strategy(cuts[0], slice(cuts[0], cuts[-1]))


def as_labels_arrive(strategy: Strategy, cuts: np.ndarray) -> np.ndarray:
    """Forecasts from the first cut to the last, when the labels so far arrive at each."""
    return np.concatenate([strategy(first, slice(first, last)) for first, last in pairwise(cuts)])


@dataclass(frozen=True)
class PastRows:
    """A table in time order, and the model that every strategy starts from.

    ``encode`` is passed on to the tracking models and to ``TableModel``.
    """

    table: Table
    model: Any
    encode: bool = False
    _fits: dict[tuple, TableModel] = field(default_factory=dict, init=False)

    @cached_property
    def rows_so_far(self) -> np.ndarray:
        """A clock for each row: how many rows there are by the end of its date."""
        return np.repeat(self.table.dates[1:], np.diff(self.table.dates))

    @cached_property
    def _classes(self) -> np.ndarray:
        return np.unique(self.table.y)

    def _forecasts(self, model: Any, columns: Sequence[Hashable], rows: slice) -> np.ndarray:
        X = self.table.columns[list(columns)].iloc[rows]
        if not self.table.has_classes:
            return model.predict(X)
        return model.predict_proba(X) @ (model.classes_[:, None] == self._classes)

    def losses(self, forecasts: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """Each row's log loss for classes, and its squared error otherwise."""
        y = self.table.y[rows]
        if not self.table.has_classes:
            return (y - forecasts) ** 2
        chance_of_truth = forecasts[y[:, None] == self._classes]
        return -np.log(chance_of_truth.clip(_LEAST_CHANCE))

    def scores(self, forecasts: np.ndarray, rows: slice | np.ndarray) -> dict[str, float]:
        """The mean loss as ``rmse`` or ``log_loss``, with the other usual measures."""
        y = self.table.y[rows]
        loss = self.losses(forecasts, rows).mean()
        if not self.table.has_classes:
            return {"rmse": np.sqrt(loss), "r2": metrics.r2_score(y, forecasts)}
        auc = np.nan
        if len(self._classes) == len(np.unique(y)) == BINARY:
            auc = metrics.roc_auc_score(y == self._classes[1], forecasts[:, 1])
        accuracy = 100 * np.mean(self._classes[forecasts.argmax(axis=1)] == y)
        return {"accuracy": accuracy, "auc": auc, "log_loss": loss}

    def refitting(
        self,
        columns: Sequence[Hashable],
        first: int = 0,
        time_column: bool = False,
        weights: Callable[[int], np.ndarray] | None = None,
    ) -> Strategy:
        """The model, fitted afresh to the rows from ``first`` on whenever labels arrive.

        ``weights`` gives the known rows' weights. Strategies that ask for the same fit share it.
        """

        def strategy(known: int, rows: slice) -> np.ndarray:
            key = tuple(columns), first, time_column, weights, known
            if key not in self._fits:
                past = self.table.rows(slice(first, known))
                options = {"sample_weight": weights(known)} if weights else {}
                model = TableModel(self.model, time_column, encode=self.encode)
                time = self.rows_so_far[first:known]
                self._fits[key] = model.fit(past.columns[list(columns)], past.y, time, **options)
            return self._forecasts(self._fits[key], columns, rows)

        return strategy

    def tracking(
        self, kept: Sequence[Hashable], tracker: type[Tracker] = Tracker, **options: Any
    ) -> Strategy:
        """A tracking model of the ``kept`` columns, which is fitted once and then only updated."""
        wrapper = TrackingClassifier if self.table.has_classes else TrackingRegressor
        model = wrapper(self.model, encode=self.encode, **options)
        model._tracker = tracker
        learnt = 0

        def strategy(known: int, rows: slice) -> np.ndarray:
            nonlocal learnt
            if known > learnt:
                new = self.table.rows(slice(learnt, known))
                model.partial_fit(new.columns[list(kept)], new.y, self.rows_so_far[learnt:known])
                learnt = known
            return self._forecasts(model, kept, rows)

        return strategy
