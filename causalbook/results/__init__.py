"""The recorded and the published results, and tables that set a run beside them."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalbook._support.intervals import half_interval
from causalbook.parameters import STUDY_PARAMETERS

_PACKAGE = Path(__file__).parents[1]
RECORD_DIR = _PACKAGE / "recorded"  # a wheel carries the record inside the package
if not RECORD_DIR.is_dir():
    RECORD_DIR = _PACKAGE.parent / "book" / "recorded"  # a checkout keeps it in the book
# These change how many runs there are or where they happen, and not what one run measures.
_NOT_SCIENCE = {"seed", "n_jobs", "studies", "retune", "bandit_dir", "device"}
_NOT_SCIENCE_ENDINGS = ("_seeds", "_names")
_PLUS_MINUS = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}"  # so that a figure stays on one line


def recorded(table: str) -> pd.DataFrame | None:
    """A table from the last paper-scale run, or ``None`` if it has not been recorded."""
    path = RECORD_DIR / f"{table}.csv"
    return pd.read_csv(path) if path.exists() else None


def _recorded_runs() -> list[dict[str, Any]]:
    """The record's JSON files, each of which says how some tables were made."""
    return [json.loads(path.read_bytes()) for path in sorted(RECORD_DIR.glob("*.json"))]


def provenance() -> pd.DataFrame:
    """How each chapter's record was made: its commit, hardware, versions and settings."""
    return pd.DataFrame(_recorded_runs())


def _recorded_settings(table: str) -> dict[str, Any]:
    """The settings of the run that recorded a table; none, if it has not been recorded."""
    for run in _recorded_runs():
        if table in run["tables"]:
            return run["settings"]
    return {}


def _bears_on_results(name: str, settings: Mapping[str, Any]) -> bool:
    """Whether the setting ``name`` changes what a run with these ``settings`` measures."""
    if name in _NOT_SCIENCE or name.endswith(_NOT_SCIENCE_ENDINGS):
        return False
    if name in STUDY_PARAMETERS and "studies" in settings:
        return bool(settings["studies"])  # it matters only if a side study is run
    return True


def caveats(table: str, settings: Mapping[str, Any]) -> list[str]:
    """Sentences on why a table's record may not match a run with ``settings``."""
    differences = []
    for name, in_record in _recorded_settings(table).items():
        differs = name in settings and settings[name] != in_record
        if differs and _bears_on_results(name, settings):
            differences.append(f"{name} {in_record} (here {settings[name]})")
    if not differences:
        return []
    return [f"The record has other settings: {', '.join(differences)}."]


def published(table: str, column: str = "value") -> pd.DataFrame:
    """The papers' own figures for one of the book's tables, or their ``"margin"``, by row."""
    figures = pd.read_csv(Path(__file__).with_name("published.csv"), dtype={"row": str})
    figures = figures[figures.table == table]
    return figures.pivot(index="row", columns="quantity", values=column)


def _as_text(figures: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Each figure as text after ``prefix``, and a missing one as empty text."""
    text = figures.map(lambda figure: f"{prefix}{figure:g}", na_action="ignore")
    return text.astype(object).fillna("")


def published_text(table: str) -> pd.DataFrame:
    """The papers' figures for a table as text, each with the margin that it was given, if any."""
    values = _as_text(published(table))
    margins = _as_text(published(table, "margin"), prefix=_PLUS_MINUS)
    return values + margins


def count_seeds(table: pd.DataFrame, by: Sequence[str]) -> str:
    """What each mean of :func:`summarise` rests on, in words."""
    if "seed" not in table:
        return "one figure a row, with no interval"
    counts = table.groupby(list(by)).seed.nunique()
    if counts.max() == 1:
        return "one seed, so no interval"
    span = f"{counts.min()} to {counts.max()}" if counts.nunique() > 1 else counts.max()
    return f"means over {span} seeds, ± half their 95% interval"


def _mean_and_margin(values: pd.Series, digits: int) -> str:
    """The mean ± half its 95% interval, as text. A single value has no interval."""
    if values.isna().all():
        return ""
    mean = f"{values.mean():.{digits}f}"
    margin = half_interval(values)
    if np.isnan(margin):
        return mean
    return f"{mean}{_PLUS_MINUS}{margin:.{digits}f}"


def summarise(
    table: pd.DataFrame, by: Sequence[str], values: Sequence[str], digits: int = 1
) -> pd.DataFrame:
    """Each group's mean ± half its 95% interval, as text."""
    # As text, the labels of a run match those read from the record and from the papers.
    labelled = table.astype(dict.fromkeys(by, str))
    groups = labelled.groupby(list(by), sort=False)[list(values)]
    return groups.agg(partial(_mean_and_margin, digits=digits))


def side_by_side(
    name: str, table: pd.DataFrame | None, by: Sequence[str], values: Sequence[str], digits: int = 1
) -> pd.DataFrame:
    """This run, the record and the paper, as far as each has the table called ``name``."""
    sources = {}
    if table is not None:
        sources["this run"] = summarise(table, by, values, digits)
    record = recorded(name)
    if record is not None:
        sources["recorded"] = summarise(record, by, values, digits)
    figures = published_text(name).filter(values)
    if not figures.empty and len(by) == 1:  # a published row has a single label
        sources["published"] = figures.rename_axis(by[0])
    return pd.concat(sources, axis=1, sort=False).fillna("")
