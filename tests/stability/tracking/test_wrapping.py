"""A tracking model changes nothing about the estimator that it wraps, but for the drift."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBRegressor

from causalbook import TrackingClassifier, TrackingRegressor
from causalbook.stability.tracking.tracker import Tracker

PAST, ROW = 2400, np.arange(3000)
FLIP = np.where(ROW < 1500, 1, -1)
SMALL = {"n_estimators": 30, "n_jobs": 1}
TREES = HistGradientBoostingRegressor(max_iter=40, random_state=0)


def stream(rng, weight=FLIP):
    X = pd.DataFrame(rng.normal(size=(len(ROW), 2)), columns=["steady", "flips"])
    return X, (X.steady + weight * X.flips + 0.5 * rng.normal(size=len(ROW))).to_numpy()


def error(estimator, X, y, **options):
    """The noise alone gives 0.25, and missing the flip over 1.5."""
    model = TrackingRegressor(estimator).fit(X[:PAST], y[:PAST], **options)
    return np.mean((model.predict(X[PAST:]) - y[PAST:]) ** 2)


@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(),
        PoissonRegressor(),
        TREES,
        LGBMRegressor(**SMALL, verbose=-1),
        XGBRegressor(**SMALL, max_depth=3),
        make_pipeline(StandardScaler(), Ridge()),
        LinearSVC(),
        RidgeClassifier(),
        LGBMClassifier(**SMALL, verbose=-1),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@settings(max_examples=3, deadline=None)
@given(st.integers(0, 1000), st.sampled_from(["float64", "float32", "int64", "Float64"]))
def test_on_steady_rows_it_predicts_as_the_bare_estimator(estimator, seed, dtype):
    X, y = stream(np.random.default_rng(seed), 1)
    X, is_classes = (10 * X).round().astype(dtype), is_classifier(estimator)
    y, wrapper = (y > 0, TrackingClassifier) if is_classes else (y + 10, TrackingRegressor)
    bare, tracked = (
        model.fit(X[:PAST], y[:PAST]).predict(X[PAST:]).astype(float)
        for model in (clone(estimator), wrapper(estimator))
    )
    assert np.mean(np.abs(bare - tracked)) < 0.03


class Spy(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, note=None):
        self.given_ = X, sample_weight, note
        return self

    def predict(self, X):
        return np.zeros(len(X))


def test_a_pipeline_gets_the_rows_and_options_as_they_were_given(rng):
    X, y = stream(rng)
    X = X.assign(code=pd.Series(ROW % 3, dtype=object), town="York").set_axis(ROW[::-1] * 2)
    weights = rng.random(len(y))
    model = TrackingRegressor(make_pipeline(Spy())).fit(X, y, sample_weight=weights, spy__note="a")
    seen, seen_weights, note = model.estimator_[-1].given_
    pd.testing.assert_frame_equal(seen, X)
    assert np.array_equal(seen_weights, weights) and note == "a"


@pytest.mark.parametrize(
    "estimator", [Ridge(), TREES, LGBMRegressor(**SMALL, verbose=-1), XGBRegressor(**SMALL)]
)
def test_what_a_single_estimator_would_refuse_is_encoded(estimator, rng):
    (X, y), shop = stream(rng), rng.integers(40, size=len(ROW))
    X = X.assign(
        shop=[f"shop {k}" for k in shop],
        flips=[Decimal(f"{value:.2f}") for value in X.flips],
        release=[f"v{k}" for k in ROW // 300],
        email=[f"{k}@example.org" for k in ROW],
    )
    X.loc[3, "steady"] = np.nan
    assert error(estimator, X, y + shop % 2) < 0.8
    assert b"@example" not in pickle.dumps(TrackingRegressor(estimator).fit(X, y))


def test_a_level_seen_once_is_never_held_out(rng):
    X, y = stream(rng)
    X["town"] = np.where(ROW == 7, "Hull", rng.choice(["Leeds", "York"], len(y)))
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    assert error(make_pipeline(encode, Ridge()), X, y) < 0.4


@pytest.mark.parametrize(
    "estimator",
    [PoissonRegressor(alpha=0), LGBMRegressor(**SMALL, objective="poisson", verbose=-1)],
)
def test_counts_are_corrected_in_logarithms(estimator, rng):
    X, _ = stream(rng)
    rate = np.exp(1 + 0.5 * X.steady + 0.6 * FLIP * X.flips)
    model = TrackingRegressor(estimator).fit(X[:PAST], rng.poisson(rate[:PAST]))
    assert np.std(np.log(model.predict(X[PAST:]) / rate[PAST:])) < 0.3


def test_a_monotonic_effect_stays_so(rng):
    X, y = stream(rng)
    rising = clone(TREES).set_params(monotonic_cst={"flips": 1})
    line = pd.DataFrame({"steady": 0.0, "flips": np.linspace(-3, 3, 50)})
    assert np.diff(TrackingRegressor(rising).fit(X, y).predict(line)).min() >= 0
    scaled = make_pipeline(StandardScaler().set_output(transform="pandas"), rising)
    assert np.diff(TrackingRegressor(scaled).fit(X, y).predict(line)).min() >= 0


def test_copies_wild_labels_weights_and_sparse_rows(rng):
    X, y = stream(rng)
    rows = np.r_[np.arange(0, PAST, 4).repeat(4), ROW[PAST:]]
    assert error(RandomForestRegressor(15, random_state=0), X.iloc[rows], y[rows]) < 1
    assert error(Ridge(), X, y + 300 * (ROW == PAST - 1)) < 0.5
    is_junk = (rng.random(len(y)) < 0.3) & (ROW < PAST)
    assert error(Ridge(), X, y + 10 * is_junk, sample_weight=1.0 - is_junk[:PAST]) < 0.4
    assert error(Ridge(), csr_array(X.to_numpy()), y) < 0.4


def test_times_are_read_as_the_first_were(rng):
    X, y = stream(rng)
    day = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(ROW // 80, "D"))
    models = [TrackingRegressor(Ridge()) for _ in range(2)]
    for rows in np.split(ROW, [2480, 2560, 2640]):
        for model, time in zip(models, [day, day.dt.strftime("%m/%d/%Y")], strict=True):
            model.partial_fit(X.iloc[rows], y[rows], time[rows])
    assert models[0].predict(X) == pytest.approx(models[1].predict(X))
    with pytest.raises(ValueError, match="same kind"):
        models[0].partial_fit(X, y, ROW)
    with pytest.raises(ValueError, match="'sold'"):
        models[0].fit(X.assign(sold=day)[::-1], y[::-1])


def test_fit_keeps_no_row_and_a_stopped_update_changes_nothing(rng, monkeypatch):
    X, y = stream(rng)
    y = np.digitize(y, [-0.7, 0.7])
    model = TrackingClassifier(LogisticRegression()).fit(X[:1500], y[:1500])
    assert not any(len(tracker.open.y) for tracker in model._correction.trackers)
    before, learn, calls = model.predict_proba(X), Tracker.learn, []

    def stopped(tracker, rows):
        if calls.append(None) or len(calls) == 3:
            raise KeyboardInterrupt
        learn(tracker, rows)

    monkeypatch.setattr(Tracker, "learn", stopped)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X[1500:], y[1500:])
    assert np.array_equal(model.predict_proba(X), before)


def test_it_waits_for_a_second_class(rng):
    X, y = stream(rng, 1)
    model = TrackingClassifier(LogisticRegression())
    assert model.partial_fit(X[y < 0][:50], [0] * 50, classes=[0, 1]).predict(X).max() == 0
    assert model.partial_fit(X, (y > 0).astype(int)).score(X, y > 0) > 0.85


def test_it_can_be_tuned_in_a_pipeline_over_time(rng):
    pipeline = make_pipeline(StandardScaler(), TrackingRegressor(Ridge()))
    grid = {"trackingregressor__estimator__alpha": [1, 1e6]}
    search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(3)).fit(*stream(rng, 1))
    assert search.best_params_ == {"trackingregressor__estimator__alpha": 1}
