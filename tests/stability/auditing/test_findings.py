"""What changed, when, and at what cost; and what is ruled out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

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
    assert (
        render(figure := report.plot(), "png")
        and str(row.changed_at)[:10] in figure.axes[0].get_title()
    )


def test_a_level_that_steps_blames_no_column(rng):
    report = audit(table(rng, level=1.0 * (ROW >= 1000)))
    assert report.level.verdict == "unstable" and set(report.table.verdict) == {"stable"}
    assert report.level.after - report.level.before == pytest.approx(1, abs=0.15)
    assert report.level.earliest <= 1000 <= report.level.latest


def test_stable_needs_rows_and_the_note_says_how_many(rng):
    frame = table(rng)
    few, many = audit(frame[:100]).table.loc["b"], audit(frame).table.loc["b"]
    needed = int(few.note.split("about ")[1].split()[0].replace(",", ""))
    assert (few.verdict, many.verdict) == ("inconclusive", "stable")
    assert 300 < needed < 10_000 and many.bound < 0.15 < few.bound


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
        (lambda b: b + 273, "units: its earlier values, plus 273."),
        (lambda b: 4 * b - 900, "minus 900"),
    ],
)
def test_a_change_of_units_is_put_in_words(spoil, words, rng):
    frame = table(rng)
    assert words in audit(frame.assign(b=frame.b.mask(ROW >= 1200, spoil(frame.b)))).table.note["b"]
