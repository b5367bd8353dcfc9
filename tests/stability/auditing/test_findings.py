"""What changed, when, and at what cost; and what is ruled out."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from causalbook import audit
from causalbook._support.style import render
from causalbook.worlds import documented

N = 3000
ROW = np.arange(N)
TIME = ROW / N


def table(rng, weight=1, level=0):
    a, b, noise = rng.normal(size=(3, N))
    b = 0.6 * a + 0.8 * b
    return pd.DataFrame({"a": a, "b": b, "y": level + a + weight * b + noise})


def test_a_step_has_its_date_its_two_weights_and_its_cost():
    rows = [
        audit(table(np.random.default_rng(seed), np.where(ROW < 2000, 1, 1.5))).table.loc["b"]
        for seed in range(20)
    ]
    found = pd.DataFrame(rows).query("change == 'step'")
    assert len(found) >= 18 and ((found.earliest <= 2000) & (found.latest >= 2000)).mean() >= 0.85
    assert (found.latest - found.earliest).median() < 400 and (found.bound > 0.25).mean() >= 0.8
    excess = (2 / 3 * 0.5) ** 2
    means = found[["before", "after", "effect", "cost"]].mean().tolist()
    assert means == pytest.approx([1, 1.5, 0.25, excess / (1 + excess)], rel=0.12)


def test_a_spell_has_two_ends_in_the_users_own_times(rng):
    days = pd.date_range("2020", periods=N)
    frame = table(rng, np.where((ROW > 900) & (ROW < 1500), -1, 1))
    report = audit(frame.assign(day=days.strftime("%Y-%m-%d")), time="day")
    row = report.table.loc["b"]
    assert (report.unstable, row.change) == (["b"], "spell")
    assert row.earliest <= days[900] <= row.latest and abs((row.ended_at - days[1500]).days) < 30
    figure = report.plot(["b"])
    assert render(figure, "png") and str(row.changed_at)[:10] in figure.axes[0].get_title()


def test_a_level_that_steps_blames_no_column(rng):
    report = audit(table(rng, level=1.0 * (ROW >= 1000)))
    assert report.level.verdict == "unstable" and set(report.table.verdict) == {"stable"}
    assert report.level.after - report.level.before == pytest.approx(1, abs=0.15)
    assert report.level.earliest <= 1000 <= report.level.latest


def test_stable_needs_rows_and_says_what_they_rule_out(rng):
    frame = table(rng).assign(b=lambda t: 10 * t.b)
    few, many = audit(frame[:100]).table.loc["b"], audit(frame).table.loc["b"]
    assert (few.verdict, many.verdict) == ("inconclusive", "stable")
    assert many.bound < 0.15 < few.bound
    in_own_units = float(many.note.split("more than ")[1].split(",")[0])
    assert in_own_units == pytest.approx(2 * many.bound / 10, rel=0.06)


def test_a_note_has_the_columns_own_units_and_the_table_has_sds(rng):
    kilograms = rng.uniform(0, 40, N)
    price = np.where(ROW < 1800, 1.5, 2.1) * kilograms + rng.normal(size=N)
    row = audit(pd.DataFrame({"kg": kilograms, "price": price}), "price", task="regression").table
    assert "from 1.5 to 2.1 " in row.note["kg"] and "price for each unit of kg" in row.note["kg"]
    assert row.before["kg"] == pytest.approx(1.5 * kilograms.std(), rel=0.03)


@pytest.mark.parametrize("rows", [300, N])
@pytest.mark.parametrize("size", [3, 15, 1000])
def test_a_dip_of_any_depth_is_found_and_dated(size, rows, rng):
    first, last = rows // 2, rows * 6 // 10
    y = rng.normal(size=rows)
    y[first:last] -= size
    level = audit(pd.DataFrame({"y": y})).level
    assert (level.verdict, level.change) == ("unstable", "spell")
    assert [level.changed_at, level.ended_at] == pytest.approx([first, last], abs=rows / 100)


def test_every_step_of_a_weight_is_dated(rng):
    steps = [600, 1400, 2300]
    report = audit(table(rng, np.array([1, 2, 0.5, 1.5])[np.digitize(ROW, steps)]))
    assert report.dates.column.tolist() == ["b"] * 3
    assert report.dates.changed_at.tolist() == pytest.approx(steps, abs=60)
    assert report.dates.after.tolist() == pytest.approx([2, 0.5, 1.5], abs=0.2)


@pytest.mark.parametrize("size", [1, 5, 100])
@pytest.mark.parametrize("shape", [TIME, TIME**2, np.sin(9 * TIME)])
def test_a_smooth_change_gets_no_date(shape, size, rng):
    report = audit(table(rng, level=size * shape), task="regression")
    assert report.level.verdict == "unstable" and report.level.change in ("drift", "irregular")
    assert report.dates.changed_at.isna().all() and not report.unstable


def test_a_weight_that_is_restless_throughout_is_found(rng):
    swings = 0.35 * (-1) ** np.digitize(ROW, np.sort(rng.integers(N, size=25)))
    assert audit(table(rng, 1 + swings)).unstable == ["b"]


def test_a_rare_flag_is_judged_by_its_own_rows(rng):
    is_rare, noise = rng.random(40_000) < 0.02, rng.normal(size=40_000)
    y = 0.45 * is_rare * (np.arange(40_000) < 20_000) + noise
    report = audit(pd.DataFrame({"is_rare": is_rare, "y": y}), min_effect=0.06)
    assert report.unstable == ["is_rare"] and report.table.bound["is_rare"] < 0.06


def test_a_change_of_shape_that_leaves_the_slope_alone_is_found(rng):
    a, b, noise = rng.normal(size=(3, N))
    y = a + np.where(ROW < 2000, 1.5, 0) * np.abs(b) + noise
    report = audit(pd.DataFrame({"a": a, "b": b, "y": y}))
    assert report.unstable == ["b"] and abs(report.table.changed_at["b"] - 2000) < 90


FAULTS = {
    "Fahrenheit": ("rescaled", lambda b: 1.8 * b + 32),
    "Kelvin": ("rescaled", lambda b: b + 273),
    "cents": ("rescaled", lambda b: 100 * b),
    "inches": ("rescaled", lambda b: b / 2.54),
    "zero": ("dead", lambda b: 0),
    "code": ("dead", lambda b: np.where(ROW % 9, -200, np.nan)),
    "blank": ("blank", lambda b: np.nan),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize(("start", "weight"), [(1200, 1), (2700, 1), (1200, 0)])
def test_a_fault_is_named_and_dated_and_its_partner_is_spared(name, start, weight, rng):
    frame, (kind, spoil) = table(rng, weight), FAULTS[name]
    report = audit(frame.assign(b=frame.b.mask(start <= ROW, spoil(frame.b))))
    row = report.table.loc["b"]
    if kind == "rescaled" and not weight and not report.broken:  # only the target could tell
        assert not report.unstable and "from row 12" in row.note
        return
    assert (report.broken, report.unstable, row.change) == (["b"], [], kind)
    assert abs(row.changed_at - start) < 40 and row.earliest <= row.changed_at <= row.latest


@pytest.mark.parametrize("name", ["Fahrenheit", "zero"])
def test_a_fault_that_begins_within_a_long_date(name, rng):
    frame, (kind, spoil) = table(rng).assign(year=ROW // 300), FAULTS[name]
    b = 1.0 * (frame.b > 1)
    row = audit(frame.assign(b=b.mask(ROW >= 1350, spoil(b))), time="year").table.loc["b"]
    assert row.change == kind and row.earliest <= 4 <= row.latest


SOUND = {
    "trend": lambda e: e + 5 * TIME,
    "one season": lambda e: e + 3 * np.sin(6.3 * TIME + 1),
    "terms and holidays": lambda e: e + 4 * (np.sin(19 * TIME) > 0),
    "snow": lambda e: (e + 3 * np.sin(6.3 * TIME + 1)).clip(0),
    "wandering": lambda e: lfilter([1], [1, -0.95], e),
    "a real rise": lambda e: e + 3 * (TIME > 0.6),
    "rare": lambda e: 1.0 * (e > 2.3),
    "a jump that the target follows": lambda e: np.where(TIME < 0.5, e, 2 * e + 3),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_column_that_only_moves_is_not_broken(name, rng):
    frame = table(rng, 0)
    b = SOUND[name](frame.b.to_numpy())
    report = audit(frame.assign(b=b, y=frame.y + b))
    assert not report.broken and not report.unstable


def test_the_seat_belt_law():
    frame, keywords = documented.load("seat belts")
    level = audit(frame, **keywords).level
    assert level.changed_at == pd.Timestamp("1983-02-01") and level.after < level.before - 0.2


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda b: b + 273, "(1 times the earlier ones, plus 273)"),
        (lambda b: 4 * b - 900, "minus 900"),
    ],
)
def test_a_change_of_units_is_put_in_words(spoil, words, rng):
    frame = table(rng)
    assert words in audit(frame.assign(b=frame.b.mask(ROW >= 1200, spoil(frame.b)))).table.note["b"]


@pytest.mark.parametrize(("start", "share"), [(1800, 0.3), (2940, 1)])
def test_a_rise_in_the_share_of_blanks_is_a_fault(start, share, rng):
    frame = table(rng)
    report = audit(frame.assign(b=frame.b.mask((start <= ROW) & (rng.random(N) < share))))
    assert (report.broken, report.unstable, report.table.change["b"]) == (["b"], [], "blank")
    assert abs(report.table.changed_at["b"] - start) < 40


def test_a_level_that_is_renamed_is_a_fault_and_a_new_one_is_only_noted(rng):
    frame = table(rng).assign(road=rng.choice(["north", "south", "ring"], N))
    is_late_ring = (ROW >= 1900) & (frame.road == "ring")
    renamed = audit(frame.assign(road=frame.road.mask(is_late_ring, "orbital"))).table.loc["road"]
    assert (renamed.verdict, renamed.change) == ("broken", "relabelled")
    assert "orbital in place of ring" in renamed.note and abs(renamed.changed_at - 1900) < 40
    is_new = (ROW >= 1900) & (rng.random(N) < 0.3)
    added = audit(frame.assign(road=frame.road.mask(is_new, "tunnel"))).table.loc["road"]
    assert added.verdict != "broken" and "never has the level tunnel" in added.note


@pytest.mark.parametrize(("spoil", "change"), [(0.0, "dead"), (np.nan, "blank")])
def test_the_target_has_a_record_too(spoil, change, rng):
    frame = table(rng, level=9).assign(day=ROW // 10)
    is_spoilt = (ROW >= 1500) & (ROW < 2100) & (rng.random(N) < (0.6 if change == "blank" else 1))
    report = audit(frame.assign(y=frame.y.mask(is_spoilt, spoil)), time="day")
    assert (report.level.verdict, report.level.change, report.unstable) == ("broken", change, [])
    assert [report.level.changed_at, report.level.ended_at] == pytest.approx([150, 210], abs=4)


@pytest.mark.parametrize("error", ["#REF!", "#NAME?", "#NULL!", "#SPILL!"])
def test_a_spreadsheets_error_is_a_blank(error, rng):
    frame = table(rng, np.where(ROW < 1500, 1, -1)).round(3).astype({"b": object})
    frame.loc[7, "b"] = error
    assert audit(frame).unstable == ["b"]


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "timestamp[s][pyarrow]", "int64[pyarrow]"])
def test_columns_that_pyarrow_backs_give_the_same_report(dtype, rng):
    days = ROW // 10 if "int" in dtype else pd.date_range("2022", periods=300).repeat(10)
    frame = table(rng, np.where(ROW < 1500, 1, -1)).assign(day=days, kind=np.resize([*"pqr"], N))
    backed = frame.convert_dtypes(dtype_backend="pyarrow").astype({"day": dtype})
    assert audit(backed, time="day").to_csv() == audit(frame, time="day").to_csv()


@pytest.mark.parametrize("name", ["Kelvin", "zero"])
@pytest.mark.parametrize("month", [1, 11])
def test_a_fault_in_a_table_with_few_dates(name, month, rng):
    frame, (kind, spoil) = table(rng).assign(month=ROW // 250), FAULTS[name]
    spoilt = frame.assign(b=frame.b.mask(frame.month >= month, spoil(frame.b)))
    row = audit(spoilt, time="month").table.loc["b"]
    assert (row.change, row.changed_at) == (kind, month)


def test_levels_that_follow_one_another_are_no_fault(rng):
    report = audit(table(rng).assign(season=[f"season {row // 300}" for row in ROW]))
    assert report.table.verdict["season"] in ("inconclusive", "untestable")


def test_a_level_that_is_renamed_for_a_while_is_a_fault(rng):
    road = pd.Series(rng.choice(["ring", "lane", "street"], N))
    road[(road == "ring") & (ROW >= 1000) & (ROW < 1800)] = "orbital"
    row = audit(table(rng).assign(road=road)).table.loc["road"]
    assert row.change == "relabelled" and "orbital in place of ring" in row.note
    assert [row.changed_at, row.ended_at] == pytest.approx([1000, 1800], abs=40)
