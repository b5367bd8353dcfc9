"""The same table, saved as people save it, gives the same report."""

import os

import numpy as np
import pandas as pd
import pytest

from causalbook import audit
from causalbook._support.storage import data_dir
from causalbook.stability.reading.reader import read_cells
from causalbook.worlds.tables import simulate

TABLE = (
    simulate("abrupt", 600, width=2)
    .round(2)
    .assign(
        x1=lambda t: (t.x1 * 2000).round() + 0.25,
        shop=np.random.default_rng(0).choice(["north", "south"], 600),
        y=lambda t: t.y.map({0: "no", 1: "yes"}),
        day=pd.date_range("2023-01-01", periods=600),
    )
    .sample(frac=1, random_state=0)
)


def csv(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def every_other(column, change):
    return TABLE.assign(
        **{column: TABLE[column].where(TABLE.index % 2 == 0, TABLE[column].map(change))}
    )


SPELLINGS = {
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "tabs": csv(sep="\t"),
    "Windows": "\ufeff" + csv(lineterminator="\r\n"),
    "title": "Sales, by day\n\n" + csv(),
    "empty rows": csv().replace("\n", "\n\n,,,,\n", 5),
    "padding": csv().replace(",", " , "),
    "row names": TABLE.to_csv(index_label=False),
    "rows end in a separator": csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "day first": csv(date_format="%d/%m/%Y"),
    "month first": csv(date_format="%m/%d/%y"),
    "month in words": csv(date_format="%d %b %Y"),
    "target's case": csv(every_other("y", str.upper)).replace(",y,", ",Y,", 1),
    "level's case": csv(every_other("shop", str.title)),
    "full stops": csv(every_other("shop", "{}.".format)),
    "full-width letters": csv(every_other("shop", lambda name: name.replace("o", "ｏ"))),
    "money": csv(TABLE.assign(x1=TABLE.x1.map("${:,.2f}".format))),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(spelling, tmp_path):
    (tmp_path / "table.csv").write_bytes(SPELLINGS[spelling].encode())
    table = audit(tmp_path / "table.csv", time="day").table
    table["note"] = table.note.str.replace("Y = ", "y = ")  # the target keeps its own name
    pd.testing.assert_frame_equal(table, audit(TABLE, time="day").table)


@pytest.mark.parametrize(
    "name", ["table.csv.gz", "table[1].zip", "table.csv.xz", "table.tar.gz", "table.parquet"]
)
def test_containers(name, tmp_path):
    (TABLE.to_parquet if name.endswith("parquet") else TABLE.to_csv)(tmp_path / name, index=False)
    pd.testing.assert_frame_equal(
        audit(str(tmp_path / name), time="day").table, audit(TABLE, time="day").table
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (csv().replace("x1", "x0").encode(), "'x0' appears more than once"),
        (csv().replace("north", "nörth").encode("cp1252"), "UTF-8"),
        ((csv() + "1,2,3,4,5,6,7\n").encode(), "line 602"),
        (csv(sep=";").replace(";y;", ";yy;").encode(), "nearest is 'yy'"),
    ],
    ids=["empty", "duplicate", "encoding", "ragged", "target"],
)
def test_bad_files_name_the_cause(content, cause, tmp_path):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        audit(tmp_path / "table.csv", time="day")


@pytest.mark.parametrize(
    ("name", "options", "rows", "clock"),
    [
        ("bank/bank-additional-full.csv", {}, 41_188, "euribor3m"),
        ("occupancy/datatraining.txt", {"target": "Occupancy", "time": "date"}, 8143, "Humidity"),
    ],
)
def test_real_files(name, options, rows, clock, lacking):
    if not (data_dir() / name).exists():
        # These files cannot be downloaded, so only a data folder that was named must have them.
        (lacking if "CAUSALBOOK_DATA" in os.environ else pytest.skip)(f"there is no {name}")
    report = audit(data_dir() / name, **options)
    assert report.n_rows == rows
    assert report.table.verdict[clock] in ("untestable", "inconclusive")


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d/%m/%Y", "%d %b %Y", "index"])
@pytest.mark.parametrize("step", [0, -1])
def test_rows_that_a_date_shows_to_be_out_of_order_are_refused(form, step):
    def dated(table):
        if form == "index":
            return table.set_index("day")
        return table.assign(day=table.day.dt.strftime(form)) if form else table

    with pytest.raises(ValueError, match="order of the dates in 'day'"):
        audit(dated(TABLE.sort_index()[::step] if step else TABLE))
    assert audit(dated(TABLE.sort_index().assign(born=TABLE.day.to_numpy()))).n_rows == 600


def test_a_column_that_later_parquet_files_add_is_blank_in_the_earlier(tmp_path):
    table = TABLE.sort_index()
    table[:200].drop(columns="x1").to_parquet(tmp_path / "part-0.parquet")
    table[200:].to_parquet(tmp_path / "part-1.parquet")
    assert audit(tmp_path, time="day").broken == ["x1"]


def test_long_text_keeps_its_levels_wherever_it_stands(tmp_path):
    table = TABLE.assign(shop="a" * 2000 + TABLE.shop)
    table.to_parquet(tmp_path / "long.parquet")
    cells = read_cells(tmp_path / "long.parquet", "y", None, 10).shop
    assert cells.nunique() == 2 and cells.str.len().max() < 250
    for row in 2, 300:
        path = tmp_path / f"{row}.csv"
        path.write_text(
            csv(TABLE.assign(shop=TABLE.shop.mask(np.arange(600) == row, "a" * 200_000)))
        )
        assert audit(path, time="day").n_rows == 600
        path.write_text(path.read_text().replace("a" * 200_000, "a" * 1_200_000))
        with pytest.raises(ValueError, match="a line of more"):
            audit(path, time="day")


def test_stray_quotation_marks_are_refused_and_real_ones_are_not(tmp_path):
    lines = csv().splitlines()
    for row in 60, 160:
        lines[row] = '"' + lines[row]
    (tmp_path / "stray.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="stray quotation mark in column 'x0' swallows the 100"):
        audit(tmp_path / "stray.csv", time="day")
    (tmp_path / "real.csv").write_text(csv(TABLE.assign(shop=TABLE.shop + ",\nside")))
    assert audit(tmp_path / "real.csv", time="day").n_rows == 600


def test_the_sheet_that_names_the_target_is_read(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Sales"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Rows", index=False)
    assert audit(path, time="day").n_rows == 600
    with pytest.raises(ValueError, match=r"No sheet .* \(Notes, Rows\)"):
        audit(path, target="sold")


@pytest.mark.parametrize("kind", ["csv", "parquet", "excel"])
def test_a_file_that_is_too_wide_is_refused_by_its_header(kind, tmp_path):
    table = pd.DataFrame(np.ones((3, 600))).add_prefix("x").assign(y=1)
    getattr(table, f"to_{kind}")(
        path := tmp_path / f"wide.{kind.replace('excel', 'xlsx')}", index=False
    )
    with pytest.raises(ValueError, match="has 601 columns"):
        audit(path)


def test_a_folders_partitions_are_a_column(tmp_path):
    TABLE.to_parquet(tmp_path / "shops", partition_cols=["shop"], index=False)
    assert audit(tmp_path / "shops", time="day").table.equals(audit(TABLE, time="day").table)
