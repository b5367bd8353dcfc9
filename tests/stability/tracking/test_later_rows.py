"""Later rows are read as the first were, however pandas typed them, or are refused by name."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

from causalbook import TrackingRegressor
from causalbook.stability import TableModel, read_table
from causalbook.stability.tracking.schema import ColumnType

ROWS = 600
TREES = HistGradientBoostingRegressor(max_iter=40, random_state=0)
LIGHT = LGBMRegressor(n_estimators=40, n_jobs=1, verbose=-1)
OWN_ENCODER = make_pipeline(
    make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["code"])), Ridge()
)


def coded(rng, levels):
    """The middle level adds 5, which no straight line through the codes can fit."""
    code = pd.Series(levels).iloc[rng.integers(len(levels), size=ROWS)].reset_index(drop=True)
    X = pd.DataFrame({"code": code, "x": rng.normal(size=ROWS)})
    return X, 1 + 5.0 * (code == levels[1]) + 0.1 * rng.normal(size=ROWS)


def through_a_file(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)), float_precision="round_trip")


@pytest.mark.parametrize("estimator", [Ridge(), TREES, LIGHT, OWN_ENCODER], ids=range(4))
@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize(
    "levels",
    [
        ["007", "042", "900"],
        ["007", "042", None],
        ["false", "true"],
        ["FALSE", "TRUE", None],
        ["EU", "NA", "SA"],
        ["1.10", "1.20", "2.00"],
        ["1", "2", "10"],
        ["+44", "0049", "1"],
    ],
    ids=str,
)
def test_text_that_pandas_retypes_predicts_the_same(estimator, dtype, levels, rng):
    X, y = coded(rng, levels)
    X = X.astype({"code": dtype})
    model = TableModel(estimator).fit(X, y)
    assert model.score(X, y) > 0.98
    np.testing.assert_allclose(model.predict(through_a_file(X)), model.predict(X), atol=1e-6)


@pytest.mark.parametrize("estimator", [Ridge(), TREES, LIGHT, GridSearchCV(Ridge(), {})])
@pytest.mark.parametrize("later", [int, float, str])
def test_a_categorical_of_numbers_stays_one(estimator, later, rng):
    X, y = coded(rng, [2, 5, 30])
    model = TrackingRegressor(estimator).fit(X.astype({"code": "category"}), y)
    rows = X.astype({"code": later})
    assert model.partial_fit(rows, y).score(rows, y) > 0.98


@settings(max_examples=30, deadline=None)
@given(st.lists(st.from_regex(r"-?[0-9]{1,4}(\.[0-9]{1,2})?", fullmatch=True), min_size=1))
def test_codes_come_back_as_they_were_spelt_or_not_at_all(cells):
    column = pd.Series(cells, name="code")
    try:
        read = ColumnType.of(column).conformed(pd.to_numeric(column))
    except ValueError as refusal:
        assert "several ways" in str(refusal)
    else:
        assert read.tolist() == cells or "-0" in "".join(cells)  # pandas drops the sign of -0


@pytest.mark.parametrize(
    ("first", "later", "meant"),
    [
        ([1.0, 2500.5], ["$1,250.50", "?"], [1250.5, np.nan]),
        ([True, False], ["TRUE", "false"], [1, 0]),
        ([True, False], [True, None], [1, np.nan]),
        ([7, 9], ["007", "9"], [7, 9]),
    ],
)
def test_numbers_that_come_back_as_text_are_read(first, later, meant):
    read = ColumnType.of(pd.Series(first)).conformed(pd.Series(later))
    np.testing.assert_array_equal(read, meant)


@pytest.mark.parametrize(
    ("levels", "later"),
    [
        ([1, 2, 3], "1.234"),
        ([1, 2, 3], "1,234"),
        ([1, 2, 3], "0,5"),
        ([1, 2, 3], "many"),
        (["a", "b"], 3),
        (["01", "1", "2"], 1),
        (["01", "02"], 1.5),
    ],
)
def test_what_cannot_be_told_is_refused_by_name(levels, later, rng):
    X, y = coded(rng, levels)
    with pytest.raises(ValueError, match="'code'"):
        TrackingRegressor(Ridge()).fit(X, y).predict(X[:1].assign(code=later))


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_case_and_padding_make_no_new_level_unless_they_told_levels_apart(dtype, rng):
    X, y = coded(rng, ["a", "Bath", "A"])
    model = TableModel(Ridge()).fit(X.astype({"code": dtype}), y)
    later = pd.DataFrame({"code": pd.Series([" BATH", "a", "Bath."], dtype=dtype), "x": 0.0})
    np.testing.assert_allclose(model.predict(later), [6, 1, 6], atol=0.1)


@pytest.mark.parametrize("estimator", [Ridge(), OWN_ENCODER], ids=range(2))
def test_a_column_of_lists_is_passed_over(estimator, rng):
    X, y = coded(rng, ["a", "b"])
    X["tags"] = [[row] for row in range(ROWS)]
    assert TrackingRegressor(estimator).fit(X, y).partial_fit(X, y).score(X, y) > 0.98


def test_first_blanks_are_named_or_filled(rng):
    X, y = coded(rng, [0, 1])
    gappy = X.assign(x=np.nan)
    with pytest.raises(ValueError, match="'x' has blanks"):
        TableModel(Ridge()).fit(X, y).predict(gappy)
    assert TableModel(Ridge(), encode=True).fit(X, y).score(gappy, y) > 0.98


def test_a_file_gives_blanks_that_scikit_learn_can_fill(tmp_path, rng):
    X, y = coded(rng, ["a", "b", None])
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    read, _, _ = read_table(tmp_path / "rows.csv")
    pd.testing.assert_series_equal(read.code, pd.read_csv(tmp_path / "rows.csv").code)


@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(),
        BayesianRidge(),
        make_pipeline(StandardScaler(), Ridge()),
        TREES,
        LIGHT,
        RandomForestRegressor(10, min_samples_leaf=5, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_hundreds_of_rare_levels_keep_their_effects(estimator, rng):
    item = rng.integers(600, size=4000)
    X = pd.DataFrame({"item": [f"sku {k}" for k in item], "size": rng.normal(5e5, 1e5, 4000)})
    y = rng.normal(0, 3, 600)[item] + X["size"] / 1e5 + rng.normal(size=4000)
    model = TrackingRegressor(estimator).fit(X[:3000], y[:3000])
    assert np.mean((model.predict(X[3000:]) - y[3000:]) ** 2) < 2.6  # without the items, 10
    assert model.pipeline_.score(X[3000:], y[3000:]) > 0.7
    is_sparse = sparse.issparse(model.pipeline_[:-1].transform(X))
    assert is_sparse == isinstance(estimator, Ridge)


def test_a_code_for_no_data_does_not_hide_a_flip(rng):
    x = rng.normal(size=3000)
    y = np.repeat([1, -1], 1500) * x + 0.5 * rng.normal(size=3000)
    X = pd.DataFrame({"x": np.where(rng.random(3000) < 0.04, -9999, x)})
    model = TrackingRegressor(TREES, time_column=False).fit(X[:2500], y[:2500])
    assert np.mean((model.predict(X[2500:]) - y[2500:]) ** 2) < 0.5


def test_the_real_fault_is_shown_beside_the_refusal_of_text(rng):
    X, y = coded(rng, ["a", "b"])
    with pytest.raises(ValueError, match="out of the valid range"):
        TableModel(PoissonRegressor()).fit(X, y - 9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", [Ridge(), LogisticRegression()], ids=repr)
def test_a_table_model_passes_the_checks_of_its_estimators_kind(estimator):
    found = estimator_checks.check_estimator(TableModel(estimator), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in found if r["status"] == "failed"} == {}
