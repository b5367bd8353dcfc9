"""People share models, so a pickle that ``fit`` made must not hold a rare level of any column."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import causalbook
from causalbook import StableFeatureSelector, StableReadout, TrackingClassifier, TrackingRegressor
from causalbook.invariance import ERM, VREx
from causalbook.selection import OnlineLearner
from causalbook.stability import TableModel, advise, forward_test

ROWS = 1200
NUMBERS = ["x", "z"]
ONLY_NUMBERS = make_column_transformer(("passthrough", NUMBERS))
QUICK = {"warm_up_steps": 2, "penalty_steps": 1, "width": 4}


def secrets_in(result):
    """NumPy stores text with zero bytes between the letters."""
    return set(re.findall(rb"secret\d+", pickle.dumps(result).replace(b"\0", b"")))


@pytest.fixture(params=["str", "category"])
def table(request, rng):
    """Secrets with 6 rows each, with 1 row each, among common levels, in runs, and in the index."""
    row = np.arange(ROWS)
    secret = np.array([f"secret{k}" for k in row], object)
    text = {
        "customer": secret[rng.permutation(row) % 200],
        "receipt": secret,
        "town": np.where(rng.random(ROWS) < 0.9, rng.choice(["Ayr", "Bath"], ROWS), secret),
        "batch": secret[row // 8],
    }
    table = pd.DataFrame(text, dtype=request.param).set_axis(secret)
    table[NUMBERS] = rng.normal(size=(ROWS, 2))
    return table.assign(y=np.where(row < 700, 1, -1) * table.x + rng.normal(size=ROWS))


def test_the_search_finds_a_secret_that_is_kept(table):
    assert len(secrets_in(table.customer.to_numpy(str))) == 200
    assert secrets_in(table.town)


@pytest.mark.parametrize(
    "model",
    [
        TrackingRegressor(),
        TrackingClassifier(),
        TrackingRegressor(Ridge(), time_column=True),
        TrackingClassifier(GaussianNB()),
        TrackingClassifier(make_pipeline(ONLY_NUMBERS, LogisticRegression())),
        TableModel(Ridge()),
        TableModel(make_pipeline(ONLY_NUMBERS, Ridge())),
        TableModel(HistGradientBoostingClassifier(max_iter=5), time_column=True, encode=True),
    ],
    ids=range(8),
)
def test_a_model_of_a_table_keeps_none(model, table):
    X = table.drop(columns="y")
    y = table.y > 0 if hasattr(model, "predict_proba") else table.y
    assert not secrets_in(model.fit(X[:1000], y[:1000]))
    if hasattr(model, "partial_fit"):
        assert not secrets_in(model.partial_fit(X[1000:], y[1000:]))


def test_a_deployed_model_is_given_none_to_keep(table):
    deployed = make_pipeline(ONLY_NUMBERS, HistGradientBoostingRegressor(max_iter=5))
    X = table.drop(columns="y")
    model = TrackingRegressor(FrozenEstimator(deployed.fit(X, table.y)))
    assert not secrets_in(model.fit(X, table.y))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "fitted",
    [
        lambda X, y, label: StableFeatureSelector().fit(X, y, group=label),
        lambda X, y, label: StableReadout().fit(X, y),
        lambda X, y, label: StableReadout().fit(X, y, environment=label),
        lambda X, y, label: OnlineLearner().fit(X, y),
        lambda X, y, label: ERM(**QUICK).fit(X, y),
        lambda X, y, label: VREx(1.0, **QUICK).fit(X, y, np.arange(ROWS) % 2),
    ],
    ids=["selector", "readout", "readout by environment", "learner", "ERM", "V-REx"],
)
def test_a_model_of_numbers_keeps_none_from_its_index_or_its_groups(fitted, table):
    assert not secrets_in(fitted(table[NUMBERS], (table.y > 0).astype(int), table.customer))


def test_a_report_keeps_none(table):
    assert not secrets_in(causalbook.audit(table))
    assert not secrets_in(causalbook.audit(table, group="customer"))
    assert not secrets_in(forward_test(table))


def test_the_advice_and_its_model_keep_none(table):
    table = table.drop(columns=["town", "batch"])
    advice = advise(table, most_rows=400)
    names = {"data": table}
    exec(advice.code, names)
    assert not secrets_in(advice)
    assert not secrets_in(names["model"])
