import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from causalbook import StableReadout
from causalbook._support.style import render
from causalbook.readout import balancing, history, restless, tally
from causalbook.worlds import linear_tests

seeds = st.integers(0, 2**32)


def stream(rng, n=20_000, stay=1000, swing=0.2, classes=2):
    """Column 0 is sound, column 1 is a cue whose agreement swings, and two are noise."""
    y, high = rng.integers(classes, size=n), np.arange(n) // stay % 2
    agrees = rng.random(n) < 0.85 + swing * (high - 0.5)
    X = rng.normal(size=(n, 4))
    X[:, 0] += 2 * y
    X[:, 1] = 0.05 * X[:, 1] + np.where(agrees, y, (y + rng.integers(1, classes, n)) % classes)
    return X, y, high


def with_cue_shuffled(X, rng):
    return np.c_[X[:, 0], rng.permutation(X[:, 1]), X[:, 2:]]


@given(seeds, st.integers(2, 4))
def test_deviations_equal_each_blocks_covariance_with_the_residual(seed, classes):
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(6, 40, 3)), np.eye(classes)[rng.integers(classes, size=(6, 40))]
    z, _ = restless.Blocks(Y.sum(1), Y.swapaxes(1, 2) @ X).deviations()
    X, Y = X - X.mean(1, keepdims=True), Y - Y.mean(1, keepdims=True)
    differences = np.linalg.lstsq(np.vstack(Y), np.vstack(X), rcond=1e-9)[0]
    share = np.sum(Y**2, axis=(1, 2), keepdims=True) / np.sum(Y**2)
    plain = Y.swapaxes(1, 2) @ (X - Y @ differences) / np.sqrt(share)
    metric = np.linalg.pinv(np.vstack(Y).T @ np.vstack(Y), rcond=1e-9)
    assert z.swapaxes(1, 2) @ z == pytest.approx(plain.swapaxes(1, 2) @ metric @ plain)


@pytest.mark.parametrize("width", [1, 10, 200])
def test_the_energy_test_holds_its_level(rng, width):
    weights = 4 / (4 + np.arange(width))
    energies = rng.normal(size=(1500, 36, width)) ** 2 @ weights
    chances = np.array([restless.p_value(each[:4], each[4:], weights) for each in energies])
    assert 0.03 < np.mean(chances < 0.05) < 0.08


def test_balancing_leaves_the_cue_no_say(rng):
    X, y, _ = stream(rng)
    weights = balancing.balancing_weights(X[:, [1]], y)
    for side in (X[:, 1] > 0.5, X[:, 1] < 0.5):
        assert np.average(y[side], weights=weights[side]) == pytest.approx(y.mean(), abs=0.01)


def test_a_steady_stream_gets_linear_discriminant_analysis(rng):
    X, y, _ = stream(rng, swing=0, classes=3)
    readout, plain = StableReadout().fit(X, y), LinearDiscriminantAnalysis().fit(X, y)
    assert readout.directions_.shape == (0, 4) and readout.block_length_ is None
    assert readout.predict_proba(X) == pytest.approx(plain.predict_proba(X), abs=0.01)
    assert np.array_equal(readout.transform(X), X)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("by_environment", [False, True])
def test_the_cue_is_removed_however_it_is_mixed_in(rng, classes, by_environment):
    X, y, high = stream(rng, 50_000, classes=classes)
    order = rng.permutation(len(y)) if by_environment else np.arange(len(y))
    mixing = np.linalg.qr(rng.normal(size=(4, 4)))[0] * [1e-3, 1, 1, 1e4]
    environment = np.take(["low", "high"], high[order]) if by_environment else None
    readout = StableReadout().fit(X[order] @ mixing + 1e5, y[order], environment)
    ceiling = LinearDiscriminantAnalysis().fit(X[:, :1], y).score(X[:, :1], y)
    assert readout.score(with_cue_shuffled(X, rng) @ mixing + 1e5, y) > ceiling - 0.02
    assert len(readout.directions_) == 1 and readout.p_values_[0] < 1e-4
    assert readout.coef_ @ readout.directions_.T == pytest.approx(0, abs=1e-9)


def test_transform_takes_the_cue_out(rng):
    X, y, _ = stream(rng, 60_000)
    readout = StableReadout().fit(X, y)
    cleaned = readout.transform(X)
    assert cleaned[:, 1].std() < 0.1 * X[:, 1].std()
    assert readout.decision_function(cleaned) == pytest.approx(readout.decision_function(X))


@pytest.mark.parametrize("change", ["none", "level", "base rate", "heavy tails", "environments"])
def test_nothing_is_removed_when_the_relation_holds(change):
    alarms = 0
    for seed in range(40):
        rng, time = np.random.default_rng(seed), np.linspace(0, 1, 4000)
        y = rng.random(4000) < (0.2 + 0.6 * time if change in ("base rate", "level") else 0.5)
        X = rng.standard_t(2 if change == "heavy tails" else 50, size=(4000, 5)) + y[:, None]
        X += 3 * time[:, None] * (change == "level")
        environment = (4 * time**2).round() if change == "environments" else None
        alarms += len(StableReadout().fit(X, y, environment).directions_) > 0
    assert alarms <= 2


def test_the_block_length_follows_the_stream(rng):
    quick, slow = (
        StableReadout().fit(*stream(rng, 60_000, stay, swing)[:2]).block_length_
        for stay, swing in ((200, 0.28), (10_000, 0.03))
    )
    assert 100 < quick < 500 and slow > 3000


def test_how_the_stream_is_cut_changes_nothing_and_memory_stays(rng, monkeypatch):
    monkeypatch.setattr(history, "_MOST_BLOCKS", 256)
    monkeypatch.setattr(history, "_MOST_ROWS", 4096)
    X, y, _ = stream(rng, 30_000)
    whole, cut, sizes = StableReadout().fit(X, y), StableReadout(), []
    for rows in np.split(np.arange(30_000), [1, 10, 9000, 17_000]):
        cut.partial_fit(X[rows], y[rows], classes=[0, 1])
        sizes.append(len(pickle.dumps(cut)))
        cut = pickle.loads(pickle.dumps(cut))
    assert cut.coef_ == pytest.approx(whole.coef_, abs=1e-6)
    held_rows = 2 * 4096 * (X.shape[1] + 3)
    assert max(sizes) < 8 * held_rows + 50_000 < X.nbytes


def test_constant_repeated_and_telltale_columns_do_no_harm(rng):
    X, y, _ = stream(rng)
    for dtype in (np.float32, np.float64):
        wide = np.c_[X, X, np.ones(len(y))].astype(dtype)
        assert len(StableReadout().fit(wide, y).directions_) == 1
        assert StableReadout().fit(np.c_[wide, y].astype(dtype), y).score(np.c_[wide, y], y) == 1


@pytest.mark.parametrize("by_environment", [False, True])
def test_it_reports_and_draws_what_it_removed(rng, by_environment):
    X, y, high = stream(rng, stay=5000)
    frame = pd.DataFrame(X, columns=["sound", "cue", "a", "b"])
    environment = np.take([r"$\low$", "high"], high) if by_environment else None
    readout = StableReadout().fit(frame, np.take(["no", "yes"], y), environment)
    assert readout.report().main_features.tolist() == ["cue"]
    courses = readout.courses()
    is_high = courses.block == "high" if by_environment else courses.block // 5000 % 2 == 1
    gaps = courses.gap.groupby(is_high).mean()
    assert gaps.min() > 0
    assert gaps[True] / gaps[False] == pytest.approx(0.9 / 0.5, rel=0.15)
    assert render(readout.plot(), "png").startswith(b"\x89PNG")


@pytest.mark.parametrize("name", linear_tests.PROBLEMS)
def test_the_linear_unit_tests(name):
    train, test = linear_tests.problem(name, 3 if "2" in name else 6)
    assert StableReadout().fit(*train).score(test.X, test.y) >= 0.97
    if "3" in name:
        assert StableReadout(alpha=0).fit(*train).score(test.X, test.y) < 0.8


def test_it_says_when_it_cannot_do_its_job(rng):
    X, y, _ = stream(rng)
    order = np.argsort(y)
    for arguments, cause in [
        ((X[:200], y[:200]), "too few"),
        ((X[order], y[order]), "sorted by class"),
        ((X, y, np.zeros(len(y))), "one environment"),
        ((X[:1000, [0, 2]], y[:1000]), "to rule out a cue"),
        ((X[:, [1]], y), "nothing else"),
    ]:
        with pytest.warns(UserWarning, match=cause):
            readout = StableReadout().fit(*arguments)
        assert cause in readout.explanation_ and not len(readout.directions_)


def test_bad_input_is_named_and_loses_nothing(rng):
    X, y, high = stream(rng)
    readout = StableReadout().fit(X, y)
    before = readout.predict_proba(X)
    for arguments, cause in [
        ({"X": X, "y": y + 1}, "classes"),
        ({"X": X, "y": y, "environment": high}, "every call"),
        ({"X": X, "y": y, "environment": high[1:]}, "each of the"),
        ({"X": X[:, 1:], "y": y}, "features"),
    ]:
        with pytest.raises(ValueError, match=cause):
            readout.partial_fit(**arguments)
    for arguments in [(X[:, :2], np.zeros(len(y))), (X[:, :2], y, None, -np.ones(len(y)))]:
        with pytest.raises(ValueError, match=r"one class|none negative"):
            readout.fit(*arguments)
    assert np.array_equal(readout.predict_proba(X), before)
    with pytest.raises(ValueError, match="5,000"):
        StableReadout().fit(np.zeros((2, 5001)), [0, 1])


def test_a_column_that_is_rarely_far_from_zero_hides_nothing(rng):
    X, y, _ = stream(rng, 30_000)
    rare = 1e-6 * rng.normal(size=(30_000, 8))
    rare[25_000:] = rng.normal(size=(5000, 8))
    readout = StableReadout().fit(pd.DataFrame(np.c_[X, rare]), y)
    assert readout.report().main_features.tolist() == ["x1"]


def harmless(kind, rng, n=6000, width=12):
    """Rows that drift, though no feature is a cue."""
    w, run = np.linspace(1, 0, width), np.arange(n) // 300
    X = rng.normal(size=(n, width))
    if kind == "spread":
        X *= np.where(run % 2, 2, 0.7)[:, None]
    if kind == "one feature's spread":
        X[:, 0] *= np.where(run % 2, 2, 0.7)
    if kind == "mean":
        X += rng.normal(size=(run[-1] + 1, width))[run] * 0.5
    y = X @ w * (np.where(run % 2, 3, 0.7) if kind == "label noise" else 1) > rng.logistic(size=n)
    if kind == "frames of clips":
        return X[: n // 6].repeat(12, 0) + rng.normal(size=(2 * n, width)), y[: n // 6].repeat(12)
    if kind == "domains":
        domains = np.eye(width) + 0.3 * rng.normal(size=(4, width, width))
        X = np.einsum("if,ifg->ig", X, domains[run // 5])
    return X, y


@pytest.mark.filterwarnings("ignore:StableReadout")
@pytest.mark.parametrize(
    "kind", ["spread", "one feature's spread", "mean", "label noise", "frames of clips", "domains"]
)
def test_harmless_drift_is_left_alone(kind):
    fitted = [StableReadout().fit(*harmless(kind, np.random.default_rng(s))) for s in range(20)]
    assert sum(len(readout.directions_) > 0 for readout in fitted) <= 1


def test_the_user_can_overrule_an_objection(rng):
    X, y = harmless("spread", rng)
    with pytest.warns(UserWarning, match='saw drift and left it.*remove="all"'):
        StableReadout().fit(X, y)
    assert len(StableReadout(remove="all").fit(X, y).directions_) > 0


@pytest.mark.parametrize("beside", ["offsets", "repeated rows", "dead features"])
def test_a_cue_is_found_beside_what_is_harmless(rng, beside):
    X, y, _ = stream(rng, 6000, stay=300)
    if beside == "offsets":
        X += 0.1 * X.std(0) * rng.normal(size=(20, 4)).repeat(300, 0)
    if beside == "repeated rows":
        X, y = X.repeat(10, 0), y.repeat(10)
    if beside == "dead features":
        X = np.c_[X, np.zeros((6000, 30))]
    assert StableReadout().fit(X, y).report().main_features.tolist() == ["x1"]


def test_it_shows_the_cue_row_by_row(rng):
    X, y, _ = stream(rng)
    frame = pd.DataFrame(X, index=[f"row {i}" for i in range(len(y))])
    readout = StableReadout().fit(frame, y)
    assert np.corrcoef(readout.readings(frame)[:, 0], X[:, 1])[0, 1] > 0.98
    ends = readout.extremes(frame, count=3)
    assert ends.end.tolist() == ["low"] * 3 + ["high"] * 3
    assert (frame.loc[ends.index, 1] > 0.5).tolist() == [False] * 3 + [True] * 3
    weights = readout.balancing_weights(frame, y)
    assert np.average((X[:, 1] > 0.5) == y, weights=weights) == pytest.approx(0.5, abs=0.02)
    with pytest.raises(ValueError, match="no direction to show"):
        StableReadout(alpha=0).fit(X, y).extremes(X)


def test_sparse_rows_and_weights_give_what_plain_rows_do(rng):
    X, y, _ = stream(rng, 8000)
    plain, given = StableReadout().fit(X, y), rng.integers(3, size=len(y))
    assert StableReadout().fit(csr_array(X), y).coef_ == pytest.approx(plain.coef_)
    weighted = StableReadout().fit(X, y, sample_weight=given)
    repeated = StableReadout().fit(X.repeat(given, 0), y.repeat(given))
    assert weighted.predict_proba(X) == pytest.approx(repeated.predict_proba(X), abs=0.08)
    assert len(weighted.directions_) == 1


def test_a_fitted_readout_holds_no_row_and_can_go_on(rng):
    X, y, _ = stream(rng)
    stored = pickle.dumps(StableReadout().fit(X, y))
    assert len(stored) < X.nbytes / 20 and X[7].tobytes() not in stored
    assert b"causalbook._" not in stored
    readout, (X, y, _) = pickle.loads(stored), stream(rng, swing=0)
    assert len(readout.partial_fit(X, y).directions_) == 1


def fixed_law(kind, rng, n=30_000, width=8):
    """The features change with the season, and the label always follows one curved law."""
    X, season = rng.normal(size=(n, width)), np.sin(np.arange(n) / 1500)
    if kind == "a flag's share":
        X[:, -1] = rng.random(n) < 0.5 + 0.4 * season
        curve = X[:, 0] * (0.3 + 2 * X[:, -1])
    if kind == "a number's mean":
        X[:, -1] += season
        curve = X[:, 0] * (1 + 0.6 * X[:, -1])
    if kind == "a hinge":
        X[:, 0] += 1.5 * season
        curve = 2 * X[:, 0].clip(0) - 1
    if kind == "a spread":
        X[:, 0] *= np.exp(0.6 * season)
        curve = 3 * np.tanh(X[:, 0])
    return X, curve + X[:, 1] - X[:, 2] > rng.logistic(size=n)


@pytest.mark.parametrize("width", [8, 40])
@pytest.mark.parametrize("kind", ["a flag's share", "a number's mean", "a hinge", "a spread"])
def test_a_fixed_curved_law_is_restless_but_is_left_alone(rng, kind, width):
    X, y = fixed_law(kind, rng, width=width)
    with pytest.warns(UserWarning, match="removed no directions.*fixed model"):
        StableReadout().fit(X, y)


@pytest.mark.filterwarnings("ignore:StableReadout")
def test_a_cue_is_removed_beside_a_fixed_curved_law(rng):
    X, y = fixed_law("a flag's share", rng)
    agrees = rng.random(len(y)) < np.where(np.arange(len(y)) // 700 % 2, 0.95, 0.7)
    readout = StableReadout().fit(np.c_[X, y == agrees], y)
    assert readout.report().main_features.tolist() == ["x8"]


def on_backgrounds(rng, agreement, classes, n=9000):
    y = rng.integers(classes, size=n)
    background = np.where(rng.random(n) < agreement, y, rng.integers(classes, size=n))
    X = np.c_[2 * np.eye(classes)[y], 10 * np.eye(classes)[background]]
    return X + rng.normal(size=X.shape), y, background


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("how", ["fit", "one environment at a time", "fit and go on"])
def test_environments_that_are_the_cues_own_groups_give_it_no_weight(rng, classes, how):
    X, y, background = on_backgrounds(rng, 0.8, classes)
    readout = StableReadout()
    if how == "one environment at a time":
        for rows in np.eye(classes, dtype=bool)[background].T:
            readout.partial_fit(X[rows], y[rows], environment=background[rows])
    else:
        readout.fit(X, y, background)
    if how == "fit and go on":
        X, y, background = on_backgrounds(rng, 0.8, classes)
        readout.partial_fit(X, y, environment=background)
    X_new, y_new, _ = on_backgrounds(rng, 0, classes)
    ceiling = StableReadout().fit(X_new, y_new).score(X_new, y_new)
    assert readout.score(X_new, y_new) > ceiling - 0.02
    assert StableReadout(alpha=0).fit(X, y, background).score(X_new, y_new) < ceiling - 0.08
    assert "shares of the classes" in readout.explanation_


def test_environments_that_give_the_label_away_are_refused(rng):
    X, y, background = on_backgrounds(rng, 0.8, 2)
    with pytest.raises(ValueError, match="never share an environment"):
        StableReadout().fit(X, y, 2 * y + background)


@pytest.mark.parametrize("by_environment", [False, True])
@pytest.mark.parametrize("rows", [3, 500, 9000])
def test_an_interrupted_batch_of_any_size_can_be_retried(rng, monkeypatch, rows, by_environment):
    X, y, high = stream(rng, 16_000 + rows)

    def feed(readout, part):
        environment = high[part] + (part.start > 0) if by_environment else None
        return readout.partial_fit(X[part], y[part], environment=environment)

    readout = feed(StableReadout(), slice(0, 16_000))
    whole = feed(copy.deepcopy(readout), slice(16_000, None))
    add = tally.Tally._add

    def interrupted(*arguments):
        add(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(tally.Tally, "_add", interrupted)
        feed(readout, slice(16_000, None))
    assert np.array_equal(feed(readout, slice(16_000, None)).coef_, whole.coef_)
