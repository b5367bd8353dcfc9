import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from causalbook import StableFeatureSelector, audit
from causalbook._support.style import render
from causalbook.stability import forward_test
from causalbook.stability.table import NotEnoughData
from causalbook.worlds.mdp import FEATURE_NAMES, ColoredMDP
from causalbook.worlds.tables import CHANGE, NO_CHANGE, plant, simulate


@pytest.mark.parametrize("scenario", CHANGE)
def test_the_changing_column_is_found(scenario):
    assert audit(simulate(scenario, 50_000)).unstable == ["x0"]


@pytest.mark.parametrize("scenario", NO_CHANGE)
def test_other_kinds_of_change_raise_few_alarms(scenario):
    reports = [audit(simulate(scenario, 4000, seed)) for seed in range(8)]
    assert sum(bool(report.unstable) for report in reports) <= 1
    assert all((report.table.verdict != "untestable").all() for report in reports)


def test_the_effect_is_in_the_targets_units_per_sd(rng):
    x = 5 * rng.normal(size=20_000)
    y = np.repeat([1.0, 3.0], 10_000) * x + rng.normal(size=20_000)  # 10 ± 5 per sd
    assert audit(pd.DataFrame({"x": x, "y": y})).table.effect["x"] == pytest.approx(5, rel=0.05)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.floats(1e-3, 1e6), st.floats(-1e6, 1e6))
def test_units_order_and_shuffled_rows_change_nothing(seed, scale, shift):
    table = simulate("abrupt", 1500, seed, width=3)
    other = (
        table.assign(x1=scale * (table.x1 + shift), t=range(1500))
        .sample(frac=1, random_state=seed)
        .iloc[:, ::-1]
    )
    np.testing.assert_allclose(
        *(report.table.p_value.sort_index() for report in (audit(table), audit(other, time="t"))),
        atol=1e-3,
    )


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda n, rng: np.ones(n), "constant"),
        (lambda n, rng: np.full(n, np.nan), "empty"),
        (lambda n, rng: rng.permutation(n), "identifier"),
        (lambda n, rng: [f"order {i}" for i in range(n)], "identifier"),
        (lambda n, rng: np.linspace(0, 1, n) + 1e-3 * rng.normal(size=n), "time"),
        (lambda n, rng: pd.date_range("2020", periods=n), "time"),
        (lambda n, rng: ["oops", *map(str, rng.random(n - 1))], "holds 'oops'"),
        (lambda n, rng: rng.choice(["1,234", "12"], n), "decimal comma"),
        (lambda n, rng: [[1, 2][:k] for k in rng.integers(3, size=n)], "lists"),
    ],
)
def test_untestable_columns_give_their_reason(make, reason, rng):
    row = audit(simulate("stationary", 3000, width=2).assign(odd=make(3000, rng))).table.loc["odd"]
    assert row.verdict == "untestable"
    assert reason in row.note


def test_blanks_are_filled_or_counted(rng):
    table = simulate("abrupt", 30_000, width=3).assign(
        flag=pd.array(rng.choice([True, False, None], 30_000), "boolean")
    )
    table.loc[::7, "x0"] = table.loc[::100, "y"] = None
    report = audit(table)
    assert (report.unstable, report.n_dropped, report.n_rows) == (["x0"], 300, 29_700)
    assert "300 dropped" in " ".join(repr(report).split())


def test_names_stay_text():
    table = simulate("abrupt", 2000, width=4).set_axis(
        ["<b>", "$x$", "=1+1", r"$\nope{$", "y"], axis=1
    )
    report = audit(table)
    assert "<b>" not in report._repr_html_() and "&lt;b&gt;" in report._repr_html_()
    assert "$x$" not in report._repr_html_()
    assert "\n'=1+1," in report.to_csv()
    figure = report.plot()
    assert render(figure, "png")
    assert not any(axis.title.get_parse_math() for axis in figure.axes)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (
            lambda t: t.rename(columns={"y": "outcome"}),
            {"target": "outcom"},
            "nearest is 'outcome'",
        ),
        (lambda t: t.assign(y=1), {}, "only one value"),
        (lambda t: t[:50], {}, "too few rows"),
        (lambda t: t.assign(y=np.arange(1000) % 200 == 0), {}, "rarer class"),
        (lambda t: t.sort_values("y"), {}, "sorted by the target"),
        (lambda t: t.assign(y=[f"case {i % 50}" for i in t.index]), {}, "50 classes"),
        (lambda t: t.assign(y=t.x0), {"task": "count"}, "not a count"),
        (lambda t: t.assign(y=t.x0), {"task": "binary"}, "not two"),
        (lambda t: t.assign(y=np.resize([*"abc"], 1000)), {"task": "count"}, "not a number"),
        (lambda t: t, {"task": "ranking"}, "task must be"),
        (lambda t: t, {"model": "forest"}, "model must be"),
        (lambda t: t.assign(y=t.x0 + t.x1), {"model": LogisticRegression()}, "is a classifier"),
        (lambda t: t, {"min_effect": -1}, "min_effect"),
        (lambda t: t, {"group": "x2"}, "group 'x2' is not a column"),
        (lambda t: t.assign(t=2024), {"time": "t"}, "same time"),
        (lambda t: t.assign(y=np.r_[t.y[1:], 512]), {}, "holds 512"),
        (lambda t: t.set_axis(["a", "a", "y"], axis=1), {}, "'a' appears more than once"),
        (lambda t: t.assign(t="soon"), {"time": "t"}, "cannot be read as a date"),
        (
            lambda t: t.assign(t=np.resize(["01/02/2024", "02/01/2024"], 1000)),
            {"time": "t"},
            "day or the month",
        ),
        (lambda t: t.assign(y=["oops", *map(str, t.x0[1:])]), {}, "holds 'oops'"),
        (lambda t: t.assign(y=np.resize(["1,234", "12"], 1000)), {}, "decimal comma"),
        (lambda t: t.join(pd.DataFrame(np.zeros((1000, 500)))), {}, "up to 500 columns"),
        (lambda t: t, {"alpha": 2}, "alpha"),
    ],
)
def test_bad_tables_get_one_clear_sentence(change, options, cause):
    with pytest.raises(ValueError, match=cause):
        audit(change(simulate("stationary", 1000, width=2)), **options)


def test_dropping_a_planted_column_mends_the_future():
    past, scores = forward_test(plant(simulate("stationary", 20_000), "y"))
    assert past.unstable[0] == "planted"
    assert scores.accuracy[0] < 30 < 55 < scores.accuracy[1]


class Lengthened(StableFeatureSelector):
    """The checks' tables are too short to audit, so this one sees their rows over and over."""

    def _audit(self):
        sample, rng = self.sample_, np.random.default_rng(0)
        sample.rows = sample.rows[rng.integers(min(sample.seen, 200), size=200)]
        sample.rows[:, -1] += rng.normal(size=200) * (not sample.classes)
        sample.position, sample.seen = np.arange(200), 200
        return super()._audit()


@parametrize_with_checks([Lengthened(max_rows=200)])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips itself
    check(estimator)


def test_the_selector_refuses_what_it_cannot_test_and_keeps_what_it_had():
    table = simulate("abrupt", 20_000, width=3).assign(x2=lambda t: t.x2.mask(t.index > 15_000, 0))
    X, y = table.drop(columns="y"), table.y
    selector = StableFeatureSelector().fit(X, y)
    for rows in X[:50], pd.DataFrame(np.random.default_rng(0).normal(size=(300, 60))):
        with pytest.raises(NotEnoughData, match="too few rows"):
            selector.fit(rows, y[: len(rows)])
        waiting = StableFeatureSelector().partial_fit(rows, y[: len(rows)])
        assert waiting.report() is None
        with pytest.raises(NotEnoughData, match="too few rows"):
            waiting.get_support()
    stored = pickle.dumps(selector)
    assert not any(cell.tobytes() in stored for cell in X.x0.to_numpy()[::50])
    selector = pickle.loads(stored).partial_fit(X[:300], y[:300])
    assert "inconclusive" in selector.report().table.verdict.tolist()
    assert selector.get_feature_names_out().tolist() == ["x1"]


@settings(max_examples=6)
@given(st.lists(st.integers(1, 2999), unique=True, max_size=30))
def test_the_selector_ignores_how_the_stream_is_cut(cuts):
    table = simulate("abrupt", 3000, width=2)
    X, y = table.drop(columns="y"), table.y.map({0: "no", 1: "yes"})
    whole, cut = StableFeatureSelector(max_rows=700).fit(X, y), StableFeatureSelector(max_rows=700)
    for rows in np.split(np.arange(3000), sorted(cuts)):
        cut.partial_fit(X.iloc[rows], y.iloc[rows])
    assert whole.report().table.equals(cut.report().table)


@pytest.mark.parametrize(("latent", "kept"), [((0.8, 0.9), 10), (0.85, 12)])
def test_the_selector_streams_in_fixed_memory_through_pickles(latent, kept):
    selector, sizes = StableFeatureSelector(), []
    for X, y in ColoredMDP(latent).chunks(300_000):
        stored = pickle.dumps(selector.partial_fit(pd.DataFrame(X, columns=FEATURE_NAMES), y))
        selector, sizes = pickle.loads(stored), [*sizes, len(stored)]
    assert max(sizes) - min(sizes) < 100
    assert selector.get_feature_names_out().tolist() == list(FEATURE_NAMES[:kept])
