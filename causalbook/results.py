"""The recorded and the published results, and tables that set a run beside them."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

_PACKAGE = Path(__file__).parent
# A wheel carries the record inside the package; a checkout keeps it in the book.
RECORD_DIR = (
    _PACKAGE / "recorded"
    if (_PACKAGE / "recorded").is_dir()
    else _PACKAGE.parent / "book" / "recorded"
)


def recorded(table: str) -> pd.DataFrame | None:
    """A table from the last paper-scale run, or ``None`` if it has not been recorded."""
    path = RECORD_DIR / f"{table}.csv"
    return pd.read_csv(path) if path.exists() else None


def provenance() -> pd.DataFrame:
    """How each chapter's record was made, a row a chapter."""
    files = sorted(RECORD_DIR.glob("*.json"))
    return pd.DataFrame([json.loads(path.read_bytes()) for path in files])


def published(table: str) -> pd.DataFrame:
    """The papers' own figures for one of the book's tables, indexed by row."""
    figures = pd.read_csv(_PACKAGE / "published.csv", dtype={"row": str})
    return figures[figures.table == table].pivot(index="row", columns="quantity", values="value")


def half_interval(values: pd.Series) -> float:
    """Half the width of the 95% t interval of a mean; NaN for a single value."""
    return values.sem() * stats.t.ppf(0.975, len(values) - 1) if len(values) > 1 else np.nan


def summarise(
    table: pd.DataFrame, by: Sequence[str], values: Sequence[str], digits: int = 1
) -> pd.DataFrame:
    """Each group's mean ± half its 95% interval, as text."""

    def cell(group: pd.Series) -> str:
        margin = half_interval(group)
        return f"{group.mean():.{digits}f}" + (
            "" if np.isnan(margin) else f"\xa0±\xa0{margin:.{digits}f}"
        )

    keyed = table.astype(dict.fromkeys(by, str))
    return keyed.groupby(list(by), sort=False)[list(values)].agg(cell)


def side_by_side(
    name: str, table: pd.DataFrame, by: Sequence[str], values: Sequence[str], digits: int = 1
) -> pd.DataFrame:
    """This run, the record and the paper, as far as each has the table called ``name``."""
    parts = {"this run": summarise(table, by, values, digits)}
    if (record := recorded(name)) is not None:
        parts["recorded"] = summarise(record, by, values, digits)
    if (figures := published(name).filter(values)).size and len(by) == 1:
        parts["published"] = figures.map("{:g}".format, na_action="ignore").rename_axis(by[0])
    return pd.concat(parts, axis=1, sort=False).fillna("")
