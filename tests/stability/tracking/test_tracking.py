"""Tracking follows what drifts, leaves alone what does not, and says which is which."""

import pickle
from copy import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

from causalbook import TrackingClassifier, TrackingRegressor
from causalbook.experiments import drop_or_track
from causalbook.experiments._jobs import rivals
from causalbook.experiments._jobs.backtests import on_trajectory
from causalbook.stability.regression import LOGISTIC
from causalbook.stability.tracking import drift
from causalbook.stability.tracking.blocks import Block, ScoredRows, block_sums
from causalbook.worlds.drifting import drifting, with_weight

PAST = 3200


def split(course, **options):
    table = drifting(course, 4000, **options)
    X, y = table.drop(columns="y"), table.y
    return X[:PAST], y[:PAST], X[PAST:], y[PAST:]


def random_blocks(rng, count, p):
    roots = rng.normal(size=(count, p + 2, p))
    return [drift.BlockSums(r.T @ r, rng.normal(size=p), int(rng.integers(5, 50))) for r in roots]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 3))
def test_a_filters_mean_is_that_of_one_big_gaussian(seed, count, p):
    rng = np.random.default_rng(seed)
    blocks, steps = random_blocks(rng, count, p), rng.uniform(0, 0.1, (2, p))
    filters = drift.Filters.start(2, p)
    for block in blocks:
        filters = filters.later(steps).updated(block)
    estimates = np.concatenate([np.linalg.solve(b.hessian, b.linear) for b in blocks])
    errors = block_diag(*(np.linalg.inv(block.hessian) for block in blocks))
    shared_steps = np.minimum.outer(*[np.arange(1, count + 1)] * 2)
    for step, mean in zip(steps, filters.means, strict=True):
        walk = np.kron(shared_steps, np.diag(step))
        walk += np.kron(np.ones((count, count)), drift.PRIOR_VARIANCE * np.eye(p))
        plain = walk @ np.linalg.solve(walk + errors, estimates)
        np.testing.assert_allclose(mean, plain[-p:], atol=1e-8)


def test_the_record_is_what_a_change_gained_on_a_later_block(rng):
    first, second = random_blocks(rng, 2, 3)
    steps = np.array([[0.0] * 3, [0.5] * 3])
    before = drift.Filters.start(2, 3).later(steps).updated(first)
    after, (pooled, own) = before.later(steps).updated(second), before.means

    def log_likelihood(w):
        return second.linear @ w - w @ second.hessian @ w / 2

    gained = log_likelihood(pooled + 0.4 * (own - pooled)) - log_likelihood(pooled)
    assert 0.4 * after.slope[0, 1] - 0.4**2 * after.curvature[0, 1] / 2 == pytest.approx(gained)
    assert not after.slope[1:].any()


def test_the_rivals_least_squares_are_those_of_the_recursion(rng):
    X, y = rng.normal(size=(300, 2)), rng.normal(size=300) + np.linspace(0, 2, 300)
    rows = ScoredRows(X, y, np.zeros(300), np.ones(300), np.arange(300), np.ones(300, bool))
    rival = rivals.LeastSquares(rows, "identity")
    forgetting = 0.5 ** (1 / (300 * rival.value))
    w, P = np.zeros(3), np.eye(3)
    for x, target in zip(np.c_[np.ones(300), X], y, strict=True):
        gain = P @ x / (forgetting + x @ P @ x)
        w, P = w + gain * (target - x @ w), (P - np.outer(gain, x @ P)) / forgetting
    assert forgetting < 1 and rival.correction == pytest.approx(w, abs=0.15)
    assert rivals.OnlineSGD(rows, "identity").correction[0] > 1


def test_a_blocks_sums_give_the_plain_gradient_and_hessian(rng):
    X, offset, weights = 1 + rng.normal(size=(300, 2)), rng.normal(size=300), rng.normal(size=3) / 3
    y, terms = rng.integers(2, size=300), np.c_[np.ones(300), X]
    sums = block_sums(Block(X, y, offset, LOGISTIC, np.ones(300)), weights)
    chance = expit(offset + terms @ weights)
    np.testing.assert_allclose(sums.hessian, terms.T * chance * (1 - chance) @ terms, atol=0.01)
    np.testing.assert_allclose(
        sums.linear - sums.hessian @ weights, (y - chance) @ terms, atol=0.01
    )


@pytest.mark.parametrize("model", ["linear", "trees"])
@pytest.mark.parametrize("target", ["quantity", "classes"])
def test_it_matches_a_steady_model_and_wins_back_a_change(model, target):
    def run(course):
        return on_trajectory(course, model, target, 50, 4000, drop_or_track.MODELS).iloc[0]

    assert run("steady").relative_loss == pytest.approx(100, abs=0.5)
    assert run("step" if model == "trees" else "drift").won_back > 40


def test_a_model_that_memorises_is_tracked_too():
    X, y, later, truth = split("step")
    forest = RandomForestRegressor(10, bootstrap=False, max_features=2, random_state=0)
    model = TrackingRegressor(forest).fit(X, y)
    errors = [mean_squared_error(truth, m.predict(later)) for m in (model, model.estimator_)]
    assert errors[0] < 0.7 * errors[1]


def test_it_shows_the_pace_and_the_course():
    X, y, *_ = split("step")
    days = pd.Series(pd.date_range("2020", periods=PAST // 10).repeat(10), name="day")
    model = TrackingRegressor(Ridge()).fit(X.rename(columns={"x0": "$a^$"}), y, days)
    assert (
        model.pace_.index[0] == "$a^$"
        and model.pace_.iloc[0] > 5 * model.pace_.filter(like="x").max()
    )
    course = model.weights_["$a^$"]
    assert course.index[0] == days[0] and course.index.name == "day"
    np.testing.assert_allclose(course.iloc[[5, -3]], [1, -0.5], atol=0.2)
    assert model.plot(2)._repr_png_() and model.plot(2).axes[0].get_title() == "$a^$"


@pytest.mark.parametrize("chunk", [80, 800])
def test_partial_fit_follows_a_reversal_that_the_past_never_showed(chunk):
    table = with_weight(np.repeat([3.0, -3.0], [1600, 1000]), width=3, classes=True)
    X, y = table.drop(columns="y"), table.y
    model = TrackingClassifier(LogisticRegression()).fit(X[:1600], y[:1600])
    before = model.estimator_.coef_.copy()
    for start in range(1600, 2400, chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    assert log_loss(y[2400:], model.predict_proba(X[2400:])) < 0.45
    np.testing.assert_array_equal(model.estimator_.coef_, before)


def test_a_long_stream_is_still_followed_in_bounded_memory():
    table = with_weight(np.repeat([1.0, -1.0], [700, 9300]), width=2)
    X, y = table.drop(columns="y"), table.y
    model, sizes = TrackingRegressor(Ridge()), []
    for start in range(0, 9100, 700):
        model.partial_fit(X[start : start + 700], y[start : start + 700])
        sizes.append(len(pickle.dumps(model)))
    assert sizes[-1] < 1.1 * sizes[3]
    assert mean_squared_error(y[9100:], model.predict(X[9100:])) < 1.25


def test_a_long_batch_is_cut_into_few_blocks_and_weights_compare_across_batches():
    table = with_weight(np.repeat([1.0, -1.0], [9000, 1000]), width=2)
    X, y = table.drop(columns="y"), table.y
    model = TrackingRegressor(Ridge()).fit(X[:700], y[:700], sample_weight=np.full(700, 1000))
    assert len(model.partial_fit(X[700:9000], y[700:9000]).weights_) < 66
    slight, full = (
        copy(model).partial_fit(X[9000:], y[9000:], sample_weight=np.full(1000, weight))
        for weight in (0.01, 1000)
    )
    assert full.weights_.x0.iloc[-1] < -0.5 and slight.weights_.x0.iloc[-1] > 0.5


def test_the_default_trees_keep_no_exact_cell():
    X, y, *_ = split("steady")
    stored = pickle.dumps(TrackingRegressor().fit(X[:1000], y[:1000]))
    assert sum(cell.tobytes() in stored for cell in X.x0.to_numpy()[:1000]) < 3


@pytest.mark.parametrize("estimator", [None, Ridge()])
def test_levels_blanks_and_shuffled_rows_with_tied_times(estimator, rng):
    shop, x = rng.choice(["north", "south", None], 3000), rng.normal(size=3000)
    month = pd.period_range("2020-01", periods=30, freq="M").repeat(100)
    y = x + (shop == "north") * np.repeat([1, -1], [2000, 1000]) + 0.3 * rng.normal(size=3000)
    X = pd.DataFrame({"shop": shop, "x": np.where(x > 2, np.nan, x), "on": month.to_timestamp()})
    order = rng.permutation(3000)
    model = TrackingRegressor(estimator).fit(
        X.iloc[order], y[order], month.strftime("%b %Y")[order]
    )
    new = pd.DataFrame({"shop": ["north", "south", "new"], "x": [0, 0, None], "on": X.on[0]})
    predicted = model.predict(new)
    assert predicted[0] - predicted[1] == pytest.approx(-1, abs=0.2) and np.isfinite(predicted[2])
    np.testing.assert_allclose(model.predict(pl.from_pandas(new)), predicted)
    assert model.pace_.index[0] == "shop" and len(model.weights_) == 30


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
def test_three_classes(estimator, rng):
    X, sign = rng.normal(size=(3000, 2)), np.repeat([2, -2], [1800, 1200])
    y = np.take(
        ["a", "b", "c"],
        (np.c_[sign * X[:, 0], X[:, 1], 0 * sign] + rng.gumbel(size=(3000, 3))).argmax(1),
    )
    model = TrackingClassifier(estimator).fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > model.estimator_.score(X[2500:], y[2500:]) + 0.1
    assert model.weights_["a"]["0"].iloc[-1] < -1 and model.plot()


def test_the_time_column_catches_a_change_of_shape(rng):
    x, late = rng.normal(size=4000), np.arange(4000) > 2400
    y = np.where(late, 1 + np.cos(3 * x), 0) + 0.3 * rng.normal(size=4000)
    trees, X = HistGradientBoostingRegressor(max_iter=40), x[:, None]
    with_it, without = (
        TrackingRegressor(trees, time_column=on).fit(X[:PAST], y[:PAST]).predict(X[PAST:])
        for on in ("auto", False)
    )
    assert mean_squared_error(y[PAST:], with_it) < 0.7 * mean_squared_error(y[PAST:], without)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: m.fit(X, y, time="date"), "one value for each row"),
        (lambda m, X, y: m.fit(X, y, time=X.x0.where(X.x0 > 0)), "time is blank"),
        (lambda m, X, y: m.fit(X[["x1"]], 0 * y), "1 class"),
        (lambda m, X, y: m.partial_fit(X, y + 1), "the class 2"),
        (lambda m, X, y: m.partial_fit(X.assign(x1="high"), y), "high"),
        (lambda m, X, y: m.set_params(columns=["x9"]).fit(X, y), "'x9' is not a column"),
        (lambda m, X, y: m.set_params(estimator=Ridge()).fit(X, y), "must be a scikit-learn cl"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(call, message):
    X, y = (part[:200] for part in split("steady", classes=True)[:2])
    model = TrackingClassifier(LogisticRegression()).fit(X, y, np.arange(200))
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        call(model, X, y)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_it_says_when_it_has_too_few_dates():
    X, y, *_ = split("step")
    with pytest.warns(UserWarning, match="too few rows or dates"):
        TrackingRegressor(Ridge()).fit(X, y, X.index // 2000)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model", [TrackingRegressor(Ridge()), TrackingClassifier(LogisticRegression())], ids=repr
)
def test_estimator_checks(model):
    found = estimator_checks.check_estimator(model, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in found if r["status"] == "failed"} == {}
