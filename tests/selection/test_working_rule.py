"""The working rule shuts what drifts, and nothing else."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, sparse, stats

from causalbook.experiments._jobs.linear import on_stream
from causalbook.selection import OnlineLearner, gain, prices, working_rule
from causalbook.worlds.mdp import ColoredMDP
from causalbook.worlds.streams import LATER_STREAMS, STREAMS, _simulated

pytestmark = pytest.mark.filterwarnings("error")


def shop(rng, n=30_000, swing=1):
    """The last feature's weight comes and goes."""
    X = np.c_[rng.normal(size=n), rng.random(n) < 0.02, rng.random(n) < 0.5]
    return X, X @ [1, 2, 0] + swing * (np.arange(n) // 3000 % 2) * X[:, 2] + rng.normal(size=n)


def gated(**settings):
    return OnlineLearner("working", loss="squared", **settings)


@pytest.mark.parametrize("stream", [name for name in STREAMS if name not in LATER_STREAMS])
def test_design_streams_lose_what_drifts_and_steady_ones_are_learnt_as_with_no_gates(stream):
    plain, working, *_ = on_stream(stream, seed=0, steps=300_000).itertuples()
    assert (working.shut_rightly, working.shut_wrongly) == (working.spurious, 0)
    assert (working.loss == pytest.approx(plain.loss, rel=1e-9)) == (working.spurious == 0)


@pytest.mark.parametrize(
    ("world", "steps", "shut", "best"),
    [
        ({}, 150_000, [10, 11], 75),
        ({"latent": [0.84, 0.86]}, 1_000_000, [10, 11], 75),
        ({"noise": 0.1}, 1_000_000, [10, 11], 90),
        ({"latent": [0.85]}, 1_000_000, [], 85),
    ],
)
@pytest.mark.parametrize("rule", ["simple", "working"])
def test_the_papers_world(rule, world, steps, shut, best):
    world = ColoredMDP(**world)
    rows = world.draw(steps)
    learner = OnlineLearner(rule).fit(rows.one_hot(), rows.label)
    assert np.flatnonzero(learner.gates_ == 0).tolist() == shut
    assert world.score_one_hot(learner.predict)["seen"] == best


def regression(rng, **settings):
    X, y, spurious, *_ = _simulated(rng, 300_000, **settings)
    return gated().fit(X, y).gates_[spurious:]


def random_walk(rng, states, prize, steps, **settings):
    """TD(0), a hundred targets at a time. Leaving on the right earns the ``prize``."""
    here, pairs = states // 2, []
    for move in rng.choice([-1, 1], steps):
        pairs.append((here, here + move))
        here = here + move if 0 <= here + move < states else states // 2
    learner, flags = gated(**settings), np.eye(states)
    for here, there in np.reshape(pairs, (-1, 100, 2)).swapaxes(1, 2):
        values = np.r_[learner.predict(flags), prize, 0]
        learner.partial_fit(flags[here], values[there])
    return learner.gates_


def seasonal_curve(rng):
    X = rng.normal(size=(100_000, 3))
    X[:, 0] += np.sin(np.arange(len(X)) / 3000)
    return gated().fit(X, X[:, 0] ** 2 / 4 + X[:, 1] + rng.normal(size=len(X))).gates_


@pytest.mark.parametrize(
    ("allowance", "sound_gates", "settings"),
    [
        ("jitter", random_walk, {"states": 5, "prize": 1, "steps": 100_000, "learning_rate": 0.03}),
        ("unsettled", random_walk, {"states": 19, "prize": 20, "steps": 300_000}),
        ("spread", regression, {"spread": 0.3, "curve": lambda x: 2 * np.tanh(x[0])}),
        ("wander", seasonal_curve, {}),
        ("leak", regression, {"drifts": "cycle", "correlation": 0.8}),
    ],
)
def test_without_an_allowance_sound_features_are_shut(
    monkeypatch, allowance, sound_gates, settings
):
    def runs_that_err():
        return sum(not sound_gates(np.random.default_rng(s), **settings).all() for s in range(4))

    assert runs_that_err() <= 1
    monkeypatch.setitem(working_rule.ALLOWANCES, allowance, lambda look, j: 0)
    assert runs_that_err() >= 3


def all_change(rng, how, weights, flags=False, n=100_000):
    """Every feature is sound, but in the middle of the stream all the weights change together."""
    X = rng.normal(size=(n, len(weights)))
    X = X > 0.3 if flags else X
    score = (X - X.mean(0)) / X.std(0) @ weights
    if how == "inflation":
        return X, (20 + score + rng.normal(size=n)) * np.linspace(1, 1.6, n), "squared"
    y = score > rng.logistic(size=n)
    if how == "noise":
        y[30_000:60_000] ^= rng.random(30_000) < 0.2
    else:
        y[45_000:52_000] = True
    return X, y, "log"


@pytest.mark.parametrize("how", ["noise", "outage", "inflation"])
@pytest.mark.parametrize(
    ("weights", "flags"),
    [([2, -1, 0.6, 0], False), ([2, -1, 0.6, 0], True), ([2, 0.5], False), ([2, 0, 0], False)],
)
def test_a_change_in_every_weight_shuts_nothing(rng, how, weights, flags):
    X, y, loss = all_change(rng, how, weights, flags)
    assert OnlineLearner("working", loss=loss).fit(X, y).gates_.all()
    assert not OnlineLearner("simple", loss=loss).fit(X, y).gates_[0]


def test_a_drifting_feature_is_still_shut_while_every_weight_changes(rng):
    X, y, _ = all_change(rng, "inflation", [2, -1, 0.6, 0])
    y += 0.3 * X[:, 3] * (-1) ** (np.arange(len(y)) // 9000)
    assert gated().fit(X, y).gates_.tolist() == [1, 1, 1, 0]


def test_the_only_useful_feature_is_shut_if_its_weight_changes_sign(rng):
    X = rng.normal(size=(60_000, 3))
    y = X[:, 0] * (-1) ** (np.arange(len(X)) // 6000) + rng.normal(size=len(X))
    assert gated().fit(X, y).gates_.tolist() == [0, 1, 1]


def test_a_smooth_feature_is_shut_only_if_its_weight_moves(rng):
    X = signal.lfilter([0.2], [1, -0.98], rng.normal(size=(80_000, 3)), axis=0)
    steady = X[:, 0] - X[:, 2] + rng.normal(size=len(X))
    moving = steady + X[:, 1] * (-1) ** (np.arange(len(X)) // 7000)
    assert gated().fit(X, steady).gates_.tolist() == [1, 1, 1]
    assert gated().fit(X, moving).gates_.tolist() == [1, 0, 1]


def test_the_lead_over_the_gain_is_the_t_of_the_paths_sum_against_their_difference(rng):
    a, b = stats.zscore(rng.normal(size=(2, 40)), axis=1)
    path, gain_path = 2 * a + b, a + b
    line = stats.linregress(path + gain_path, path - gain_path)
    assert gain.lead(path, gain_path) == pytest.approx(line.slope / line.stderr)


@pytest.mark.parametrize("name", ["cycle_correlated", "two_drifts_sticky", "wandering_bend"])
@pytest.mark.parametrize("rule", ["simple", "working"])
def test_every_verdict_can_be_worked_out_from_the_report(rng, rule, name):
    X, y, _, loss, _ = STREAMS[name](rng, 70_000)
    report = OnlineLearner(rule, loss=loss).fit(X, y).report()
    np.testing.assert_allclose(report.ratio, report.v / report.v_iid)
    is_shut = report.ratio > report.threshold
    if rule == "working":
        largest = report[list(working_rule.ALLOWANCES)].max(axis=1)
        is_shut = report.own_ratio > report.threshold + largest
    verdict = np.select([is_shut, report.ratio > report.threshold], ["shut", "cannot tell"], "-")
    assert report.verdict.replace("no drift found", "-").tolist() == verdict.tolist()
    assert set(verdict) != {"-"}


@pytest.mark.parametrize("rows", [40_000, 150_000])
def test_the_price_is_what_a_learner_with_no_gates_gains_over_the_trial(rng, rows):
    X, y = shop(rng, rows)
    report = gated().fit(X, y).report()
    start = report.shut_at[2]
    stop = min(rows, start + prices.TRIAL_STEPS)
    with_gates, without = (
        OnlineLearner(rule, loss="squared").fit(X[:stop], y[:stop]).squared_errors_
        for rule in ("working", None)
    )
    assert report.price[2] == pytest.approx((with_gates - without) / (stop - start))
    assert report.price[2] > 0.05 and report.price[:2].isna().all()


def test_the_price_of_colour_is_its_lead_over_the_digit_in_points_of_accuracy():
    rows = ColoredMDP().draw(200_000)
    report = OnlineLearner("working").fit(rows.one_hot(), rows.label).report()
    trial = slice(report.shut_at[10], report.shut_at[10] + prices.TRIAL_STEPS)
    colour, digit = (np.mean((said == rows.label)[trial]) for said in (rows.green, rows.digit >= 5))
    lead = 100 * (colour - digit)
    assert report.price.dropna().to_dict() == pytest.approx({10: lead, 11: lead}, abs=1.5)


def test_the_report_has_the_evidence_and_the_step(rng):
    X, y = shop(rng)
    table = pd.DataFrame(X, columns=["price", "rare", "advert"]).assign(unused=0)
    learner = gated(record_every=512).fit(table, y)
    report = learner.report()
    assert report.verdict.tolist() == ["no drift found", "no drift found", "shut", "untested"]
    assert (report.v / report.v_iid > 2).tolist() == [False, False, True, False]
    assert report.shut_at["advert"] == learner.history_.query("gate == 0").step.min()
    order = rng.permutation(len(y))
    assert gated().fit(table.iloc[order], y[order]).report().shut_at.isna().all()


def test_a_shut_feature_leaves_its_average_to_the_bias(rng):
    X, y = shop(rng)
    learner = gated().fit(X, y + 3 * X[:, 2])
    step = learner.report().shut_at[2]
    just_shut = gated().fit(X[:step], (y + 3 * X[:, 2])[:step])
    assert just_shut.predict(X).mean() == pytest.approx((y + 3 * X[:, 2]).mean(), abs=0.5)


@settings(max_examples=10)
@given(st.floats(-6, 6), st.floats(-100, 100))
def test_a_features_units_change_nothing(power, origin):
    X, y = shop(np.random.default_rng(0))
    converted = X.copy()
    converted[:, 0] = (X[:, 0] + origin) * 10**power
    first, second = gated().fit(X, y), gated().fit(converted, y)
    assert second.gates_.tolist() == [1, 1, 0]
    np.testing.assert_allclose(first.predict(X), second.predict(converted), atol=0.01)


@settings(max_examples=10)
@given(st.floats(-3, 6), st.floats(-1000, 1000))
def test_the_targets_units_change_nothing(power, origin):
    X, y = shop(np.random.default_rng(0))
    first, second = gated().fit(X, y), gated().fit(X, (y + origin) * 10**power)
    assert second.gates_.tolist() == [1, 1, 0]
    np.testing.assert_allclose(first.predict(X), second.predict(X) / 10**power - origin, atol=0.02)


@pytest.mark.parametrize("row", [5000, 29_000])
@pytest.mark.parametrize("place", ["feature", "target"])
def test_one_wild_value_does_not_spoil_the_model(rng, row, place):
    X, y = shop(rng, 60_000)
    clean, rows = gated().fit(X, y), X.copy()
    (X[:, 0] if place == "feature" else y)[row] = 999_999
    wild = gated().fit(X, y)
    assert wild.gates_.tolist() == [1, 1, 0]
    assert np.std(wild.predict(rows) - clean.predict(rows)) < 0.2


@settings(max_examples=10)
@given(st.lists(st.integers(1, 29_999), unique=True))
def test_cutting_or_storing_the_stream_changes_nothing(cuts):
    X, y = shop(np.random.default_rng(0))
    whole, cut = gated().fit(X, y), gated()
    for rows in np.split(np.arange(len(y)), sorted(cuts)):
        cut = pickle.loads(pickle.dumps(cut.partial_fit(X[rows], y[rows])))
    assert np.array_equal(whole.predict(X), cut.predict(X))
    assert whole.report().equals(cut.report())


def test_single_rows_and_sparse_rows_give_the_same(rng):
    X, y = shop(rng)
    whole, singly = gated().fit(X, y), gated()
    for row, target in zip(X, y, strict=True):
        singly.partial_fit(row, target)
    for other in (singly, gated().fit(sparse.csr_array(X), y)):
        assert np.array_equal(whole.predict(X), other.predict(X))
        assert whole.report().equals(other.report())


def test_ten_thousand_sparse_features(rng):
    X, y = shop(rng)
    rare = sparse.random_array((len(y), 9997), density=1e-3, rng=rng) != 0
    learner = gated().fit(sparse.hstack([X, rare]), y)
    assert np.flatnonzero(learner.gates_ == 0).tolist() == [2]


def test_memory_does_not_grow_and_a_fitted_learner_holds_no_row(rng):
    X, y = shop(rng, 300_001 + 2**18 + 2**20)
    short, long = (pickle.dumps(gated().fit(X[:n], y[:n])) for n in (300_001, len(y)))
    assert len(long) < len(short) + 20
    assert X[-1, 0].tobytes() not in long and y[-1].tobytes() not in long
    assert not pickle.loads(long)._sums[2:6].any()
