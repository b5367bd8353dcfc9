"""The same table, saved as people save it, gives the same report."""

import os

import numpy as np
import pandas as pd
import pytest

from causalbook import audit
from causalbook._support.storage import data_dir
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
    pd.testing.assert_frame_equal(
        audit(tmp_path / "table.csv", time="day").table, audit(TABLE, time="day").table
    )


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
    assert (report.n_rows, report.table.verdict[clock]) == (rows, "untestable")
