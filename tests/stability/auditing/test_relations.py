"""The audit accuses a column when its relation changed, and for no other reason."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import LinearSVC

from causalbook import StableFeatureSelector, audit
from causalbook.stability import forward_test
from causalbook.worlds import real_tables
from causalbook.worlds.awkward_tables import TRAPS, trap

N = 3000
TIME = np.linspace(0, 1, N)
SIGN = np.where(TIME < 0.5, 1, -1)


@pytest.fixture
def table(rng):
    steady, flips = rng.normal(size=(2, N))
    y = rng.binomial(1, expit(steady + SIGN * flips))
    return pd.DataFrame({"steady": steady, "flips": flips, "y": y})


@pytest.mark.parametrize("kind", TRAPS)
def test_a_trap_raises_no_alarm_and_hides_no_reversal(kind):
    for seed, reversal in [(0, False), (1, False), (2, True)]:
        frame, keywords = trap(kind, seed, reversal)
        # Twenty steady tables would raise one alarm by chance at the default alpha.
        assert (
            audit(frame, alpha=0.05 if reversal else 0.01, **keywords).unstable == ["b"] * reversal
        )


@pytest.mark.parametrize(
    ("kind", "without"),
    [
        ("curve with drift", {"model": "linear"}),
        ("interaction with drift", {"model": "linear"}),
        ("growing counts", {"task": "regression", "model": "linear"}),
    ],
)
def test_the_traps_are_real(kind, without):
    assert audit(trap(kind, 0)[0], **without).unstable


@pytest.mark.parametrize(
    ("step", "at", "verdict"),
    [(0.12, 0.5, "inconclusive"), (0.4, 0.5, "unstable"), (0.15, 0.25, "unstable")],
)
def test_a_small_change_just_as_logging_begins_cannot_be_told_from_a_fixed_one(
    step, at, verdict, rng
):
    time, (x, late, noise) = np.linspace(0, 1, 12_000), rng.normal(size=(3, 12_000))
    y = (1 + np.where(time < at, step, -step)) * x + noise
    frame = pd.DataFrame({"x": x, "late": np.where(time < 0.5, np.nan, late), "y": y})
    row = audit(frame).table.loc["x"]
    assert row.verdict == verdict


def test_a_panels_slow_noise_widens_the_bound_and_accuses_nothing():
    frame, keywords = trap("panel", 0)
    for units in None, 100, 5:
        named = frame.assign(unit=frame.index % units) if units else frame
        report = audit(named, **keywords, group=units and "unit")
        assert not report.unstable and report.table.verdict["b"] != "untestable"
        assert report.table.bound["a"] > 1.5 * report.table.bound["c"]


def test_customers_who_outlast_a_block_need_their_group(rng):
    def alarms(**keywords):
        return sum(
            bool(audit(t, columns=["a"], model="linear", **keywords).unstable) for t in tables
        )

    tables = []
    for _ in range(10):
        who = np.argsort(rng.random(100)[np.arange(N) // 30] + 0.6 * rng.random(N)) // 30
        a, own = rng.normal(size=(2, 100))[:, who]
        y = a + own + 0.3 * rng.normal(size=N)
        tables.append(pd.DataFrame({"a": a, "who": who, "y": y}))
    assert alarms(group="who") <= 1 < 4 <= alarms()


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([3, 20, 400]))
def test_the_order_of_rows_with_equal_times_changes_nothing(seed, dates):
    frame = (
        trap("typos", seed, True, rows=1200)[0].round().assign(t=np.arange(1200) * dates // 1200)
    )
    first, second = (audit(rows, time="t") for rows in (frame, frame.sort_values(["y", "a"])))
    pd.testing.assert_frame_equal(first.table, second.table)


@pytest.mark.parametrize(
    ("odd", "note"),
    [([-9999] * 40, "-9999"), ([999, -999] * 9, "-999, 999"), (range(50, 999, 99), "941")],
)
def test_odd_cells_hide_nothing_and_are_pointed_out(odd, note, table, rng):
    table.loc[rng.choice(N, len(odd), replace=False), "flips"] = list(odd)
    report = audit(table)
    assert report.unstable == ["flips"] and note in report.table.note["flips"]
    assert report.table.effect["flips"] == pytest.approx(1, abs=0.2)


def test_a_far_value_that_is_common_is_no_code(table):
    refunds = (10 + table.flips).mask(table.steady > 0.5, 100)
    assert audit(table.assign(y=refunds)).n_dropped == 0
    assert audit(table.assign(y=refunds.replace(100, -200))).n_dropped == (refunds == 100).sum()


def test_a_no_data_code_in_the_target_is_a_blank(table):
    table.loc[::50, "y"] = -9999
    report = audit(table)
    assert (report.n_dropped, report.unstable) == (60, ["flips"])
    assert "two classes" in report.reading and "-9999" in report.reading


@pytest.mark.parametrize(
    "copy", [lambda t, noise: t.flips + noise, lambda t, noise: t.flips + t.steady + noise]
)
def test_near_copies_name_each_other(copy, table, rng):
    report = audit(table.assign(twin=copy(table, 0.03 * rng.normal(size=N))))
    assert {"flips", "twin"} <= set(report.unstable)
    assert "twin" in report.table.note["flips"] and "flips" in report.table.note["twin"]


@pytest.mark.parametrize(
    "restated",
    [
        lambda t: np.where(t.y, "closed", "open"),
        lambda t: t.y * (5 + t.steady**2),
        lambda t: t.steady.where(t.y == 1),
    ],
)
def test_a_copy_of_the_target_is_left_out(restated, table):
    report = audit(table.assign(status=restated(table)))
    assert "a copy of the target" in report.table.note["status"]
    assert report.table.drop("status").equals(audit(table).table)


def test_three_classes_give_one_report_in_any_coding(table, rng):
    scores = np.c_[table.steady, SIGN * table.flips, 2 * TIME] + rng.gumbel(size=(N, 3))
    codings = [[0, 1, 2], [30, 10, 20], ["none", "mild", "severe"]]
    reports = [audit(table.assign(y=np.take(c, scores.argmax(1)))) for c in codings]
    for report in reports:
        assert report.unstable == ["flips"] and "3 classes" in report.reading
        np.testing.assert_allclose(report.table.effect, reports[0].table.effect)
    named = table.assign(y=np.take(codings[2], scores.argmax(1)))
    assert forward_test(named)[1].log_loss.between(0.5, 1.5).all()


@pytest.mark.parametrize(
    ("draw", "task", "reading"),
    [
        (lambda rng: rng.poisson(5, N), "count", "a count"),
        (lambda rng: np.r_[2, rng.binomial(1, 0.05, N - 1)], None, "a quantity"),
        (lambda rng: rng.integers(1, 6, N), None, "5 classes"),
        (lambda rng: rng.integers(1, 6, N), "regression", "a quantity"),
        (lambda rng: rng.integers(-20, 20, N), None, "a quantity"),
    ],
)
def test_the_report_says_how_it_read_the_target(draw, task, reading, table, rng):
    report = audit(table.assign(y=draw(rng)), task=task, model="linear")
    assert f"read as {reading}" in " ".join(repr(report).split())


def test_a_trivial_change_is_not_unstable_however_clear(rng):
    x, noise = rng.normal(size=(2, 150_000))
    frame = pd.DataFrame({"x": x, "y": np.repeat([1, 1.04], 75_000) * x + noise})
    row = audit(frame, model="linear").table.loc["x"]
    assert row.verdict == "stable" and row.p_value < 1e-4 and "min_effect" in row.note
    assert audit(frame, model="linear", min_effect=0).unstable == ["x"]


@pytest.mark.parametrize(
    ("course", "words"),
    [
        (SIGN, r"x stepped from (0\.9|1).* to -(0\.9|1).* around February 2024"),
        (2 + SIGN, r"x stepped from (2\.9|3).* to (0\.9|1)"),
        (1 + TIME, r"x drifted from (0\.9|1).* between January 2020 and March 2028"),
        (
            2 + np.sin(6 * np.pi * TIME),
            r"x moved between a low of (0\.9|1).* and a high of (2\.9|3)",
        ),
    ],
)
def test_the_note_says_what_changed(course, words, rng):
    x, noise = rng.normal(size=(2, 2 * N))
    days = pd.date_range("2020", periods=N).repeat(2)
    frame = pd.DataFrame({"x": x, "t": days, "y": course.repeat(2) * x + 0.3 * noise})
    assert re.search(words, audit(frame, time="t").table.note["x"])


@pytest.mark.parametrize(
    "model", [HistGradientBoostingClassifier(max_iter=10), LinearSVC(), Ridge(), "trees"]
)
def test_a_users_model_finds_a_change(model, table):
    assert audit(table.assign(shop=np.resize(["a", "b"], N)), model=model).unstable == ["flips"]


def test_a_users_model_explains_a_curve():
    model = make_pipeline(PolynomialFeatures(), Ridge())
    assert audit(trap("curve with drift", 0)[0], model=model).unstable == []


@pytest.mark.parametrize("kind", ["customers", "growing counts", "daily shock"])
def test_the_selector_gives_the_audits_verdicts(kind):
    frame, keywords = trap(kind, 0, True, rows=3000)
    labels = {role: frame[name] for role, name in keywords.items()}
    selector = StableFeatureSelector().fit(frame[["a", "b", "c"]], frame.y, **labels)
    ours, theirs = selector.report().table, audit(frame, **keywords).table
    assert ours.verdict.to_dict() == theirs.verdict.to_dict()
    assert selector.get_feature_names_out().tolist() == ["a", "c"]


def test_a_real_tables_planted_column_comes_first():
    frame, planted = real_tables.version("gss_abortion", "planted", 0, 6000)
    assert audit(frame, **real_tables.arguments("gss_abortion")).unstable[0] == planted


@pytest.mark.parametrize("decimals", [0, 2])
@pytest.mark.parametrize("multiplies", [False, True])
def test_the_link_is_whichever_holds_the_weights_still(multiplies, decimals, rng):
    a, b, noise = rng.normal(size=(3, N))
    effects = 0.2 * (a + b) + 0.1 * noise
    y = 200 * (np.exp(TIME + effects) if multiplies else 2 + 2 * TIME + effects)
    report = audit(pd.DataFrame({"a": a, "b": b, "y": y.round(decimals)}))
    assert ("multiply" in report.reading, report.unstable) == (multiplies, [])


def test_a_trending_predictor_is_in_the_model_and_hides_no_change(rng):
    x, noise = rng.normal(size=(2, N))
    trend = 20 * TIME + 0.05 * rng.normal(size=N)
    report = audit(pd.DataFrame({"trend": trend, "x": x, "y": 0.2 * trend + SIGN * x + noise}))
    assert report.unstable == ["x"] and report.level.verdict != "unstable"
    assert "in the model" in report.table.note["trend"]


def test_a_flag_that_nearly_settles_the_target_is_tested(rng):
    is_on = rng.random(N) < 0.4
    frame = pd.DataFrame({"is_on": is_on, "y": 12 * is_on + rng.normal(size=N)})
    assert audit(frame).table.verdict["is_on"] == "stable"


@pytest.mark.parametrize("size", [0.5, 20])
def test_levels_that_all_change_at_once_do_not_pass_for_each_others_noise(size, rng):
    store = rng.integers(8, size=N)
    effect = size * np.linspace(-1, 1, 8)[store] * np.where(np.arange(N) < N // 2, 1, -1)
    frame = pd.DataFrame({"store": pd.Categorical(store), "y": effect + rng.normal(size=N)})
    assert audit(frame).unstable == ["store"]


def test_stores_whose_fortunes_wander_are_not_accused(rng):
    wandering = lfilter([0.44], [1, -0.9], rng.normal(size=(220, 25)), axis=0)[100:].ravel()
    day, store = np.divmod(np.arange(N), 25)
    floor = rng.normal(size=25)[store]
    frame = pd.DataFrame({"day": day, "store": pd.Categorical(store), "floor": floor})
    report = audit(frame.assign(y=floor + wandering + 0.5 * rng.normal(size=N)), time="day")
    assert report.unstable == []
