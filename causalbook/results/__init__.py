"""The recorded and the published results, and tables that set a run beside them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalbook._support.intervals import half_interval
from causalbook.parameters import STUDY_PARAMETERS

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the record inside the package; a checkout keeps it in the book.
RECORD_DIR = (
    _PACKAGE / "recorded"
    if (_PACKAGE / "recorded").is_dir()
    else _PACKAGE.parent / "book" / "recorded"
)
# These change how many runs there are or where they happen, and not what one run measures.
_NOT_SCIENCE = {"seed", "n_jobs", "studies", "retune", "bandit_dir", "device"}


def recorded(table: str) -> pd.DataFrame | None:
    """A table from the last paper-scale run, or ``None`` if it has not been recorded."""
    path = RECORD_DIR / f"{table}.csv"
    return pd.read_csv(path) if path.exists() else None


def _chapters() -> list[dict[str, Any]]:
    return [json.loads(path.read_bytes()) for path in sorted(RECORD_DIR.glob("*.json"))]


def provenance() -> pd.DataFrame:
    """How each chapter's record was made: its commit, hardware, versions and settings."""
    return pd.DataFrame(_chapters())


def caveats(table: str, settings: Mapping[str, Any]) -> list[str]:
    """Sentences on why a table's record may not match a run with ``settings``."""
    facts = next((each for each in _chapters() if table in each["tables"]), None)
    if facts is None:
        return []
    differences = [
        f"{name} {value} (here {settings[name]})"
        for name, value in facts["settings"].items()
        if name not in _NOT_SCIENCE
        and not name.endswith(("_seeds", "_names"))
        and (settings.get("studies", True) or name not in STUDY_PARAMETERS)
        and settings.get(name, value) != value
    ]
    return [f"The record has other settings: {', '.join(differences)}."] if differences else []


def published(table: str, column: str = "value") -> pd.DataFrame:
    """The papers' own figures for one of the book's tables, or their ``"margin"``, by row."""
    figures = pd.read_csv(Path(__file__).with_name("published.csv"), dtype={"row": str})
    return figures[figures.table == table].pivot(index="row", columns="quantity", values=column)


def published_text(table: str) -> pd.DataFrame:
    """The same as text, each with the margin that its paper gives, if any."""
    values = published(table).map("{:g}".format, na_action="ignore")
    margins = published(table, "margin").map("\xa0±\xa0{:g}".format, na_action="ignore")
    return values.astype(object).fillna("") + margins.astype(object).fillna("")


def count_seeds(table: pd.DataFrame, by: Sequence[str]) -> str:
    """What each mean of :func:`summarise` rests on, in words."""
    if "seed" not in table:
        return "one figure a row, with no interval"
    counts = table.groupby(list(by)).seed.nunique()
    if counts.max() == 1:
        return "one seed, so no interval"
    span = f"{counts.min()} to {counts.max()}" if counts.nunique() > 1 else counts.max()
    return f"means over {span} seeds, ± half their 95% interval"


def summarise(
    table: pd.DataFrame, by: Sequence[str], values: Sequence[str], digits: int = 1
) -> pd.DataFrame:
    """Each group's mean ± half its 95% interval, as text."""

    def cell(group: pd.Series) -> str:
        if group.isna().all():
            return ""
        margin = half_interval(group)
        return f"{group.mean():.{digits}f}" + (
            "" if np.isnan(margin) else f"\xa0±\xa0{margin:.{digits}f}"
        )

    keyed = table.astype(dict.fromkeys(by, str))
    return keyed.groupby(list(by), sort=False)[list(values)].agg(cell)


def side_by_side(
    name: str, table: pd.DataFrame | None, by: Sequence[str], values: Sequence[str], digits: int = 1
) -> pd.DataFrame:
    """This run, the record and the paper, as far as each has the table called ``name``."""
    parts = {} if table is None else {"this run": summarise(table, by, values, digits)}
    if (record := recorded(name)) is not None:
        parts["recorded"] = summarise(record, by, values, digits)
    if (figures := published_text(name).filter(values)).size and len(by) == 1:
        parts["published"] = figures.rename_axis(by[0])
    return pd.concat(parts, axis=1, sort=False).fillna("")
