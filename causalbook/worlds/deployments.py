"""A model that was fitted to a real table's early rows, and one column that later goes wrong."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from causalbook._support.checks import check_choice
from causalbook._support.substreams import Substream
from causalbook.worlds import real_tables

TABLES = [name for name in real_tables.TABLES if name != "bank"]  # which needs a download
MODELS = ("trees", "linear")
HARMFUL = 0.3  # a fault counts if it adds this share to the loss of the rows that it touches
_ROWS = 9000  # to which a table is thinned, so that 6,000 are left to audit
_TRAINING_SHARE = 1 / 3
_ONSET = 0.4, 0.85  # the fault begins at random between these shares of the audited rows
_LOST_SHARE = 0.5  # of the cells, in the two faults that touch only some

Fault = Callable[[pd.Series, np.random.Generator], pd.Series]


def _wrong_rows(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells.sample(frac=1, random_state=rng).set_axis(cells.index)


def _wrapped_round(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    """Each value is moved a third of the way round the column's values, as a clock's hours are."""
    values = np.sort(cells.dropna().unique())
    moved = np.roll(values, max(1, len(values) // 3))
    return cells.map(dict(zip(values, moved, strict=True))).astype(cells.dtype)


def _mirrored(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells.min() + cells.max() - cells


def _partly_blank(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells.mask(rng.random(len(cells)) < _LOST_SHARE)


def _partly_zero(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return cells.mask(rng.random(len(cells)) < _LOST_SHARE, 0)


def _stuck(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    return pd.Series(cells.bfill().iloc[0], cells.index, cells.dtype)


def _other_units(cells: pd.Series, rng: np.random.Generator) -> pd.Series:
    """As if from Celsius to Fahrenheit, or from centimetres to inches."""
    return 1.8 * cells + 32 if rng.random() < 1 / 2 else cells / 2.54


FAULTS: dict[str, Fault] = {
    "joined to the wrong rows": _wrong_rows,
    "wrapped round": _wrapped_round,
    "mirrored": _mirrored,
    "half blank": _partly_blank,
    "half zero": _partly_zero,
    "stuck": _stuck,
    "in other units": _other_units,
}
_FOR_NUMBERS_ALONE = {_mirrored, _partly_zero, _other_units}


class Deployment(NamedTuple):
    """The ``rows`` since the ``model`` was fitted. From row ``onset`` on, ``column`` is wrong.

    That makes the loss of those rows ``harm`` times what it would have been.
    """

    rows: pd.DataFrame
    model: Any
    column: str
    onset: int
    harm: float


def losses(model: Any, X: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Each row's log loss under a classifier of two classes, or else its squared error."""
    if not hasattr(model, "predict_proba"):
        return (y.to_numpy() - model.predict(X)) ** 2
    chances = model.predict_proba(X)
    right = np.where(y == model.classes_[1], chances[:, 1], chances[:, 0])
    return -np.log(right.clip(np.finfo(float).eps))


@cache
def _deployed(table: str, model: str) -> tuple[pd.DataFrame, Any]:
    """The later rows of a table, and a model that was fitted to the earlier ones."""
    rows = real_tables.load(table, _ROWS)
    roles = real_tables.arguments(table)
    names = [name for name in rows if name not in roles.values()]
    rows = rows.astype({name: float for name in names if rows[name].dtype != "category"})
    training = rows[: int(_TRAINING_SHARE * len(rows))]
    y = training[roles["target"]]
    is_binary = y.nunique() == real_tables.BINARY
    if model == "trees":
        kind = HistGradientBoostingClassifier if is_binary else HistGradientBoostingRegressor
        estimator = kind(early_stopping=True, random_state=0)
    else:
        last = LogisticRegression(max_iter=1000) if is_binary else Ridge()
        estimator = make_pipeline(real_tables.numbers_and_indicators(), last)
    seen = training[names].dropna(axis=1, how="all")
    return rows[len(training) :].reset_index(drop=True), estimator.fit(seen, y)


def deployment(table: str, model: str, fault: str, seed: int) -> Deployment | None:
    """Spoil the first column, in a random order, in which the ``fault`` is ``HARMFUL``.

    The target is the real one, so the table also drifts by itself. If no column does that much
    harm, there is no deployment.
    """
    spoil = FAULTS[check_choice("fault", fault, FAULTS)]
    rows, fitted = _deployed(table, check_choice("model", model, MODELS))
    roles = real_tables.arguments(table)
    rng = np.random.default_rng([seed, Substream.TABLE, list(FAULTS).index(fault)])
    time = rows[roles["time"]]
    onset = int(time.searchsorted(time[int(rng.uniform(*_ONSET) * len(rows))]))
    later = rows.loc[onset:, fitted.feature_names_in_]
    y = rows.loc[onset:, roles["target"]]
    sound_loss = losses(fitted, later, y).mean()
    for column in rng.permutation(later.columns).tolist():
        is_text = later[column].dtype == "category"
        if later[column].nunique() <= 1 or (is_text and spoil in _FOR_NUMBERS_ALONE):
            continue
        spoilt = spoil(later[column], rng)
        harm = losses(fitted, later.assign(**{column: spoilt}), y).mean() / sound_loss
        if harm >= 1 + HARMFUL:
            rows = rows.copy()
            rows.loc[onset:, column] = spoilt
            return Deployment(rows, fitted, column, onset, harm)
    return None
