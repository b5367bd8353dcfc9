"""What cells and files are read as."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalbook import audit
from causalbook._support.style import render
from causalbook.stability import forward_test
from causalbook.stability.reading.table import load
from causalbook.stability.reading.values import moments, typed
from causalbook.worlds.tables import simulate

WHEN = pd.Series(pd.date_range("1997-03-01 13:05", "2003-12-31", freq="97h"))
TABLE = simulate("abrupt", len(WHEN), width=2).round(4).assign(t=WHEN)
CLEAR = """%d/%m/%y, %m/%d/%Y, %d.%m.%Y %H:%M, %Y-%m-%d %I:%M %p, %d %B %Y, %d-%b-%y, %m.%Y, %d%m%Y,
%Y%m%d, %b %Y, %Y-%m, %y-%m-%d, %b-%y, %a %b %d %H:%M:%S +0100 %Y, %Y年%m月%d日"""


def shuffled(values):
    return values.sample(frac=1, random_state=0)


def follows_the_truth(read):
    return read.sort_index().is_monotonic_increasing and read.nunique() > 20


@pytest.mark.parametrize("form", [form.strip() for form in CLEAR.split(",")])
def test_dates_are_put_in_order(form):
    assert follows_the_truth(moments(shuffled(WHEN.dt.strftime(form))))


@pytest.mark.parametrize(
    "spelt",
    [
        WHEN.dt.strftime("%d%m%Y").astype(int),
        WHEN.dt.strftime("%m.%Y").astype(float),
        WHEN.dt.year + WHEN.dt.dayofyear / 367,
        (WHEN - pd.Timestamp("1887")).dt.days,
        "Q" + WHEN.dt.quarter.astype(str) + " " + WHEN.dt.year.astype(str),
        WHEN.dt.strftime("%d %b %Y").where(WHEN.index % 2 == 0, WHEN.dt.strftime("%Y-%m-%d")),
    ],
    ids=["digits", "month point year", "decimal years", "serial days", "quarters", "mixed"],
)
def test_other_times_are_put_in_order(spelt):
    assert follows_the_truth(moments(shuffled(spelt)))


@given(
    st.integers(0, 999), st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%y-%m-%d", "%b-%y", "%d%m%y"])
)
def test_dates_in_order_are_never_reordered(seed, form):
    rng = np.random.default_rng(seed)
    days = np.sort(rng.integers(rng.choice([12, 100, 9000]), size=30))
    when = pd.Series(pd.Timestamp("1995") + pd.to_timedelta(days, "D"))
    assert moments(when.dt.strftime(form)).is_monotonic_increasing


@pytest.mark.parametrize(
    ("spelt", "cause"),
    [
        (WHEN[WHEN.dt.day < 13].dt.strftime("%d/%m/%Y"), "day or the month"),
        (pd.Series(pd.date_range("2024", periods=99, freq="min")).dt.strftime("%H:%M"), "no date"),
        (pd.Series(pd.date_range("2024", periods=99)).dt.strftime("%b-%d"), "no year"),
    ],
)
def test_an_unclear_time_is_read_only_if_the_rows_follow_it(spelt, cause):
    assert follows_the_truth(moments(spelt))
    with pytest.raises(ValueError, match=cause):
        moments(shuffled(spelt))


def test_days_first_and_months_first_in_one_column_are_refused():
    with pytest.raises(ValueError, match="No one layout"):
        moments(pd.Series(["31/01/2024", "02/28/2024"]))


@pytest.mark.parametrize(
    "forms",
    [
        {"date": "%d/%m/%Y", "clock": "%H:%M"},
        {"Day": "%d", "Month": "%b", "Year": "%Y"},
        {"season": "%Y", "nth": "%j"},
    ],
)
def test_a_time_may_be_several_columns(forms):
    parts = {name: WHEN.dt.strftime(form) for name, form in forms.items()}
    table = load(shuffled(TABLE.assign(**parts)), "y", list(forms), ["x0"])
    assert table.columns.x0.equals(TABLE.x0)


def test_the_slowest_part_of_a_time_comes_first():
    with pytest.raises(ValueError, match="slowest part of the time first; here that is 'yr'"):
        load(TABLE.assign(wk=WHEN.dt.dayofyear // 7, yr=WHEN.dt.year), "y", ["wk", "yr"], None)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        ("none mild severe n/a", "mild none severe"),
        ("NA EU", "eu na"),
        ("NA EU APAC", "apac eu na"),
        ("+ -", "+ -"),
        ("yes no NA None", "no yes"),
        ("cat dog NA ?", "cat dog"),
        ("01002 02004 10001 NA", "01002 02004 10001"),
    ],
)
def test_labels_and_blanks(cells, levels):
    assert typed(pd.Series(cells.split())).cat.categories.tolist() == levels.split()


def test_a_declared_categorical_is_taken_as_it_is():
    column = typed(pd.Series(["a", "A", "NA", "1"], dtype="category"))
    assert column.tolist() == ["a", "A", "NA", "1"]


def test_the_tables_decimal_mark_settles_thousands():
    amounts = np.arange(700, 700 + len(TABLE))
    spelt = TABLE.assign(x1=[f"{i:,}".replace(",", ".") for i in amounts])
    for mark, x1 in [(",", spelt.x1), (".", spelt.x1.str.replace(".", ","))]:
        table = load(
            spelt.assign(x0=TABLE.x0.astype(str).str.replace(".", mark), x1=x1), "y", "t", None
        )
        assert table.columns.x1.tolist() == amounts.tolist()
    assert "thousands" in load(spelt, "y", "t", None).unread["x1"]


def save_workbook(path):
    TABLE.to_excel(path / "t.xlsx", index=False, startrow=2)
    return path / "t.xlsx", {}


def save_folder(path):
    for part, rows in enumerate(np.array_split(TABLE.index, 12)):
        TABLE.loc[rows].drop(columns="t").to_parquet(path / f"part-{part}.parquet", index=False)
    return path, {"time": None}


def save_utf16(path):
    TABLE.to_csv(path / "t.txt", index=False, sep="\t", encoding="utf-16")
    return path / "t.txt", {"encoding": "utf-16"}


def save_broken_header(path):
    TABLE.rename(columns={"x0": "x0\n(net)"}).to_csv(path / "t.csv", index=False)
    return path / "t.csv", {}


@pytest.mark.parametrize(
    "save",
    [
        save_workbook,
        save_folder,
        save_utf16,
        save_broken_header,
        lambda _: (pl.from_pandas(TABLE), {}),
    ],
)
def test_sources(save, tmp_path):
    source, options = save(tmp_path)
    table = load(source, "y", columns=None, **{"time": "t"} | options)
    np.testing.assert_array_equal(np.c_[table.columns, table.y], TABLE[["x0", "x1", "y"]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [(b"0,1\n", "more than 20,000,000 rows"), (b"0,1,", "has a line of more than")],
)
def test_a_file_past_the_limits_is_refused_before_it_is_held(row, cause, tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x,y\n") + 25 * gzip.compress(row * 10**6))
    tracemalloc.start()
    with pytest.raises(ValueError, match=cause):
        audit(tmp_path / "t.csv.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # the text alone is 100 MB


def test_names_of_two_levels():
    frame = TABLE.set_axis(pd.MultiIndex.from_product([TABLE.columns, ["mean"]]), axis=1)
    names = ("y", "mean"), ("t", "mean")
    assert "('x0', 'mean')" in audit(frame, *names).to_csv()
    assert forward_test(frame, *names)[1].accuracy.notna().all()


@pytest.mark.filterwarnings("error")
def test_names_that_the_font_lacks_are_numbered_with_a_key(capsys):
    frame = TABLE.set_axis(["価格", "Größe", "結果", "日付"], axis=1)
    figure = audit(frame, "結果", "日付").plot(["価格", "Größe"])
    assert render(figure, "png") and "#1: 価格" in capsys.readouterr().out
    assert [axis.get_title().split()[0] for axis in figure.axes] == ["#1", "Größe"]


def test_named_periods_keep_their_names():
    frame = TABLE.assign(y=TABLE.x0 * np.where(WHEN.dt.year < 2001, 1, -1) + TABLE.x1)
    parts = frame.assign(yr=WHEN.dt.year, half=1 + WHEN.dt.month // 7)
    phases = frame.assign(phase=pd.cut(WHEN.dt.year, [0, 2000, 9999], labels=["pilot", "$live"]))
    for table, time, words in [(parts, ("yr", "half"), "half 2001, 1"), (phases, "phase", "$live")]:
        report = audit(table, time=time, columns=["x0"])
        assert words in report.table.note["x0"] and render(report.plot(), "png")
