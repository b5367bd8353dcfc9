"""A deployed model keeps its nature when it is tracked, and learns what comes after ``fit``."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

from causalbook import TrackingClassifier, TrackingRegressor
from causalbook.stability import TableModel

ROW = np.arange(3000)
DAY = ROW // 10
FLIP = np.where(ROW < 1500, 1, -1)
TREES = HistGradientBoostingRegressor(max_iter=25, random_state=0)
SMALL = {"n_estimators": 25, "n_jobs": 1}
RISING = clone(TREES).set_params(monotonic_cst=[0, 1])


def both_flip(rng):
    X = pd.DataFrame(rng.normal(size=(len(ROW), 2)), columns=["free", "held"])
    return X, (FLIP * (X.free + X.held) + 0.5 * rng.normal(size=len(ROW))).to_numpy()


def error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        RISING,
        GridSearchCV(TREES, {"monotonic_cst": [{"held": 1}]}, cv=2),
        LGBMRegressor(**SMALL, mc=[0, 1], verbose=-1),
        LGBMRegressor(**SMALL, monotone_constraint="0,1", verbose=-1),
        XGBRegressor(**SMALL, monotone_constraints="(0,1)", max_depth=2),
        make_pipeline(
            make_column_transformer((StandardScaler(), ["held", "free"])),
            clone(TREES).set_params(monotonic_cst=[1, 0]),
        ),
        VotingRegressor([("trees", RISING)]),
        TransformedTargetRegressor(RISING, transformer=StandardScaler()),
    ],
    ids=range(8),
)
def test_a_constraint_is_kept_and_the_other_column_is_tracked(estimator, is_frozen, rng):
    X, y = both_flip(rng)
    if is_frozen:
        estimator = FrozenEstimator(clone(estimator).fit(X[:1000], y[:1000]))
    model = TrackingRegressor(estimator).fit(X, y)
    line = np.linspace(-2, 2, 30)
    assert np.diff(model.predict(pd.DataFrame({"free": 0.0, "held": line}))).min() > -1e-6
    along_free = model.predict(pd.DataFrame({"free": line, "held": 0.0}))
    assert along_free[-1] - along_free[0] < -1.5  # untracked, it is 0 or more


def test_positive_weights_are_kept_but_a_stacks_positive_shares_bind_nothing(rng):
    X, y = both_flip(rng)
    positive = TrackingRegressor(Ridge(positive=True)).fit(X.assign(town="York"), y)
    assert not {"free", "held"} & set(positive.weights_)
    stack = StackingRegressor([("a", Ridge()), ("b", Ridge(9))], LinearRegression(positive=True))
    assert error(TrackingRegressor(stack).fit(X[:2400], y[:2400]), X[2400:], y[2400:]) < 0.5


@pytest.mark.parametrize(
    "estimator",
    [
        PoissonRegressor(alpha=0),
        RandomForestRegressor(10, min_samples_leaf=3, random_state=0),
        TransformedTargetRegressor(Ridge(), func=lambda y: np.log(y + 0.1), inverse_func=np.exp),
    ],
    ids=["Poisson", "forest", "transformed"],
)
@pytest.mark.filterwarnings("ignore:The provided functions")
def test_positive_predictions_stay_positive(estimator, rng):
    X, signal = both_flip(rng)
    y = rng.poisson(np.exp(0.6 * signal - 1))
    frozen = FrozenEstimator(clone(estimator).fit(X[:1000], y[:1000]))
    model = TrackingRegressor(frozen).fit(X[:2400], y[:2400])
    assert model.predict(2 * X).min() >= 0
    assert error(model, X[2400:], y[2400:]) < 0.8 * error(frozen, X[2400:], y[2400:])


def test_the_link_is_measured_or_named(rng):
    X, signal = both_flip(rng)
    counts = rng.poisson(np.exp(1 + 0.5 * X.free))
    assert TrackingRegressor(PoissonRegressor(alpha=0)).fit(X, counts).link_ == "log"
    assert TrackingRegressor(Ridge()).fit(X, 20 + signal).link_ == "identity"
    assert TrackingRegressor(Ridge(), link="log").fit(X, 20 + signal).link_ == "log"
    with pytest.raises(ValueError, match="positive predictions"):
        TrackingRegressor(Ridge(), link="log").fit(X, X.free)


def test_a_target_that_turns_negative_is_held_back_only_with_a_warning(rng):
    X, _ = both_flip(rng)
    y = 3 * FLIP + 0.5 * rng.normal(size=len(ROW))
    held, free = (
        TrackingRegressor(Ridge(), link=link).fit(X[:1000], y[:1000])
        for link in ("auto", "identity")
    )
    with pytest.warns(UserWarning, match="link='identity'"):
        assert held.partial_fit(X[1000:], y[1000:]).predict(X).min() > 0
    assert free.partial_fit(X[1000:], y[1000:]).predict(X).max() < -2


def test_a_deployed_model_is_corrected_for_a_change_before_the_first_rows(rng):
    X, y = both_flip(rng)
    deployed = Ridge().fit(X[:1000], y[:1000])
    before = deployed.coef_.copy()
    changed = TrackingRegressor(FrozenEstimator(deployed)).fit(X[2000:2500], y[2000:2500])
    assert error(changed, X[2500:], y[2500:]) < 0.35  # the deployed model's is 8
    steady = TrackingRegressor(FrozenEstimator(deployed)).fit(X[1000:1500], y[1000:1500])
    assert error(steady, X, deployed.predict(X)) < 0.01
    np.testing.assert_array_equal(deployed.coef_, before)
    with pytest.warns(UserWarning, match="FrozenEstimator"):
        TrackingRegressor(deployed).fit(X, y)


def test_a_deployed_classifier_may_know_a_class_that_the_first_rows_lack(rng):
    X, signal = both_flip(rng)
    y = np.digitize(signal, [-1, 1])
    deployed = FrozenEstimator(LogisticRegression().fit(X[:1000], y[:1000]))
    first = np.flatnonzero(y[:1500] < 2)
    model = TrackingClassifier(deployed).fit(X.iloc[first], y[first])
    assert model.partial_fit(X[1500:2500], y[1500:2500]).score(X[2500:], y[2500:]) > 0.6


def test_small_chances_have_no_floor_and_a_ruled_out_class_can_return(rng):
    X = rng.normal(size=(3000, 1))
    y = rng.random(3000) < expit(6 * X[:, 0])
    plain = LogisticRegression(C=100).fit(X, y).predict_proba(3 * X)
    for wrapper in (TrackingClassifier, TableModel):
        chances = wrapper(LogisticRegression(C=100)).fit(X, y).predict_proba(3 * X)
        np.testing.assert_allclose(np.log(chances[:, 1]), np.log(plain[:, 1]), atol=0.3)
    y = y == (FLIP > 0)
    forest = FrozenEstimator(RandomForestClassifier(5, random_state=0).fit(X[:1000], y[:1000]))
    assert TrackingClassifier(forest).fit(X, y).score(X[-500:], y[-500:]) > 0.8


@pytest.mark.parametrize(
    ("off", "on", "effect"),
    [(0, 1, 3), (0, 500, 30), (False, True, 3), ("no", "yes", 3), (np.nan, 1, 3), (None, "x", 3)],
)
@pytest.mark.parametrize("estimator", [Ridge(), None])
def test_a_flag_that_is_first_used_after_fit_is_learnt(estimator, off, on, effect, rng):
    is_on = (ROW >= 800) & (rng.random(len(ROW)) < 0.4)
    X = pd.DataFrame({"x": rng.normal(size=len(ROW)), "sale": [on if k else off for k in is_on]})
    y = X.x + effect * is_on + rng.normal(size=len(ROW))
    model = TrackingRegressor(estimator).fit(X[:800], y[:800])
    for start in range(800, 2400, 80):
        model.partial_fit(X[start : start + 80], y[start : start + 80])
    assert error(model, X[2400:], y[2400:]) < 1.35
    assert any(name.startswith("sale") for name in model.weights_) and model.pace_.index.is_unique


ARRIVALS = {
    "the newest first": lambda rng: np.split(ROW[1000:2400], 14)[::-1],
    "the oldest last": lambda rng: [ROW[1500:2400], ROW[1000:1500]],
    "at random": lambda rng: np.split(rng.permutation(ROW[1000:2400]), 20),
    "with lags": lambda rng: np.split(1000 + np.argsort(ROW[:1400] + 500 * rng.random(1400)), 70),
}


@pytest.mark.parametrize("order", ARRIVALS)
def test_the_order_in_which_labels_arrive_hardly_matters(order, rng):
    X, y = both_flip(rng)
    day = pd.Timestamp("2024-01-01", tz="Europe/Oslo") + pd.to_timedelta(DAY, "D")
    model = TrackingRegressor(Ridge()).fit(X[:1000], y[:1000], day[:1000])
    for rows in ARRIVALS[order](rng):
        model.partial_fit(X.iloc[rows], y[rows], day[rows])
    assert error(model, X[2400:], y[2400:]) < 0.4  # with the flip unlearnt, it is 8
    assert model.weights_.index.is_monotonic_increasing and model.weights_.index[0] == day[0]


def test_labels_from_before_the_first_rows_do_not_pass_for_news(rng):
    X, y = both_flip(rng)
    model = TrackingRegressor(Ridge()).fit(X[1000:2400], y[1000:2400], DAY[1000:2400])
    assert error(model.partial_fit(X[:1000], y[:1000], DAY[:1000]), X[2400:], y[2400:]) < 0.4
