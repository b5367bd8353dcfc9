"""The audit: a verdict for every column. The test behind it is in ``scan``."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from causalbook._support.checks import check_count, check_number
from causalbook._support.progress import progress
from causalbook.stability.auditing import jumps, pricing, records, reporting, verdicts
from causalbook.stability.auditing.contrasts import Contrast, contrasts
from causalbook.stability.auditing.copies import near_copies
from causalbook.stability.auditing.deployed import task_of
from causalbook.stability.auditing.design import Design, build, left_out
from causalbook.stability.auditing.examination import Examination
from causalbook.stability.auditing.models import Model, Watched, check_model
from causalbook.stability.auditing.records import Record
from causalbook.stability.auditing.timeline import MOST_CELLS, Timeline
from causalbook.stability.auditing.verdicts import Judgement
from causalbook.stability.reading.table import Source, Time, load
from causalbook.stability.reading.target import FEWEST_IN_A_CLASS
from causalbook.stability.report import Report
from causalbook.stability.table import NotEnoughData, Table

FEWEST_ROWS = 100  # the shortest table on which false alarms were measured
MIN_EFFECT = 0.04  # ignoring a change so small adds under 0.2% to the loss
_ROWS_A_TERM = 10  # the usual rule of thumb for a regression
_MOST_SUMS = 10**7  # cells × terms², which keeps the sums of the widest table within a gigabyte


def audit(
    frame_or_path: Source,
    target: Hashable = "y",
    time: Time = None,
    columns: Sequence[Hashable] | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    *,
    group: Hashable | None = None,
    task: str | None = None,
    model: Model = "curves",
    min_effect: float = MIN_EFFECT,
    encoding: str | None = None,
) -> Report:
    """Find what changed in a table, and when: a column's weight, its own record, or the level.

    Stable does not mean causal: it means that these rows rule out a change that matters.

    Parameters
    ----------
    frame_or_path
        A pandas or Polars DataFrame; a CSV file, which may be compressed; an Excel workbook; or a
        Parquet file or folder.
    target
        The column to predict: classes, a count or a quantity.
    time
        The column to sort by, or a list of them with the slowest first. Without it the rows are
        taken to be in time order, unless a column of dates says otherwise.
    columns
        The columns of the model; by default, all the others.
    alpha
        The chance of any false alarm among them. The level is tested at ``alpha`` too.
    seed
        Deals the rows into folds, for the models that the audit fits.
    group
        The column that says which rows come from one customer, patient or other unit.
    task
        ``"classification"`` (or ``"binary"``, ``"multiclass"``); ``"count"``, on which effects
        multiply; ``"regression"``, on which they add; or ``"number"``, for whichever of those two
        predicts held-out rows better. By default, text and a few common whole numbers are classes,
        and the rest is a number. The report says which it took.
    model
        Your own model, already fitted, which gets its columns as you gave them. The report then
        shows its loss, and what each column costs it. Otherwise the audit fits its own relation:
        ``"curves"``, ``"trees"`` (which adds boosted trees to those), ``"linear"``, or any unfitted
        scikit-learn estimator.
    min_effect
        A change that is shown to be smaller is called stable. It is half the weight's swing, in
        log-odds, the log of a count's rate, or sds of the residuals, per sd of the column.
    encoding
        That of a text file, if it is not UTF-8.

    Examples
    --------
    >>> import pandas as pd
    >>> from causalbook import audit
    >>> from causalbook.worlds.mdp import ColoredMDP
    >>> steps = ColoredMDP(seed=0).draw(50_000)
    >>> frame = pd.DataFrame({"digit": pd.Categorical(steps.digit), "green": steps.green})
    >>> audit(frame.assign(y=steps.label), target="y").unstable
    ['green']
    """
    check_settings(alpha, model, min_effect, seed)
    task = task or task_of(model)
    table = load(frame_or_path, target, time, columns, group=group, task=task, encoding=encoding)
    return assess(table, alpha, model=model, min_effect=min_effect, seed=seed)


def check_settings(alpha: float, model: Model, min_effect: float, seed: int) -> None:
    """Refuse bad settings before any file is read."""
    check_number("alpha", alpha, 0, 1, strict=True)
    check_number("min_effect", min_effect)
    check_count("seed", seed, 0)
    check_model(model)


# Trees wait for all their threads at every split, which takes ages if another job has a core.
@threadpool_limits.wrap(1, "openmp")
def assess(
    table: Table,
    alpha: float,
    *,
    model: Model = "curves",
    min_effect: float = MIN_EFFECT,
    seed: int = 0,
) -> Report:
    """Audit a table that is already typed and in order."""
    check_settings(alpha, model, min_effect, seed)
    _require_enough(table)
    whole = Timeline(table.when)
    target_record = records.of_target(table, whole, alpha)
    if target_record and target_record.kind == "dead":  # such rows say nothing of any column
        table = table.rows(np.delete(np.arange(len(table.y)), target_record.rows(whole, True)))
        _require_enough(table)

    timeline = Timeline(table.when)
    reasons = left_out(table)
    columns = table.columns.drop(columns=list(reasons)) if reasons else table.columns
    design = build(columns)
    _require_rows(table, _ROWS_A_TERM * sum(len(part.tested) for part in design.parts.values()))
    regressions, reading = contrasts(table, design)
    events = _records(columns, design, regressions, timeline, alpha)
    faults = {name: record for name, record in events.items() if record.kind}
    design = _without_false_values(columns, design, faults, timeline)
    watched = Watched(model, table, design, regressions, alpha, seed)

    found, level = _weights(table, design, regressions, watched, faults, alpha, min_effect)
    found |= {name: verdicts.untestable(reason) for name, reason in reasons.items()}
    for name, record in events.items():
        verdicts.add_record(found[name], record, "It", timeline)
    if target_record:
        verdicts.add_record(level, target_record, f"The target {table.target}", whole)
    verdicts.add_copies(found, near_copies(design))
    pricing.add_costs(found, level, watched, timeline, alpha)
    for name, note in design.notes.items():
        if note and name not in faults:
            found[name].notes.append(note)

    units = regressions[0].units if len(regressions) == 1 else f"log-odds of {table.target}"
    return reporting.report(table, found, level, watched, alpha, units, reading)


def _records(
    columns: pd.DataFrame,
    design: Design,
    regressions: list[Contrast],
    timeline: Timeline,
    alpha: float,
) -> dict[Hashable, Record]:
    """What happened in the record of each column to which anything did."""
    events = {}
    for name in progress(columns.columns, "Reading records", columns.size):
        column = columns[name].copy()  # a column of a row-major array is slow to scan
        trial = partial(jumps.is_fault, column, name, design, regressions)
        terms = design.parts[name].terms
        record = records.of_column(column, terms, timeline, alpha / len(design.parts), trial)
        if record:
            events[name] = record
    return events


def _without_false_values(
    columns: pd.DataFrame, design: Design, faults: dict[Hashable, Record], timeline: Timeline
) -> Design:
    """The design, with blanks for values that are stuck or in other units."""
    false = {name: fault for name, fault in faults.items() if fault.kind in ("dead", "rescaled")}
    if not false:
        return design
    columns = columns.copy(deep=False)
    for name, fault in false.items():
        is_false = np.zeros(len(columns), bool)
        is_false[fault.rows(timeline, doubtful=True)] = True
        columns[name] = columns[name].mask(is_false)
    return build(columns)


def _weights(
    table: Table,
    design: Design,
    regressions: list[Contrast],
    watched: Watched,
    faults: dict[Hashable, Record],
    alpha: float,
    min_effect: float,
) -> tuple[dict[Hashable, Judgement], Judgement]:
    """The judgement of each column's weight, and of the level, from every regression."""
    edges = Timeline(table.when).edges
    cells = min(MOST_CELLS, _MOST_SUMS // (1 + len(design.names)) ** 2)
    results: dict[Hashable, list] = {name: [] for name in design.parts}
    levels = []
    for place, contrast in enumerate(regressions):
        rows = contrast.rows if len(contrast.rows) < len(table.y) else slice(None)
        timeline = Timeline(table.when.iloc[rows], cells)
        middles = contrast.rows[timeline.middles]
        is_faulty = {
            name: (edges[fault.start] <= middles) & (middles < edges[fault.stop])
            for name, fault in faults.items()
        }
        own = design.rows(rows)
        scores = watched.scores(place, own)
        model = watched.explained[place]
        examination = Examination(contrast, own, timeline, model, scores, watched.curved)
        group = None if table.group is None else table.group[rows]
        by_column, level = examination.results(is_faulty, group, alpha / len(regressions))
        levels.append(level)
        for name, result in by_column.items():
            results[name].append(result)
    no_terms = "it has no two common values to compare"
    found = {
        name: verdicts.of_weight(each, min_effect) if each else verdicts.untestable(no_terms)
        for name, each in results.items()
    }
    return found, verdicts.of_weight(levels, min_effect)


def _require_rows(table: Table, needed: int) -> None:
    n = len(table.y)
    if n < needed:
        raise NotEnoughData(f"There are too few rows: {n:,}, where these columns need {needed:,}.")


def _require_enough(table: Table) -> None:
    _require_rows(table, FEWEST_ROWS)
    second = np.sort(np.r_[0, np.unique(table.y, return_counts=True)[1]])[-2]
    if table.has_classes and second < FEWEST_IN_A_CLASS:
        raise NotEnoughData(
            f"The target {table.target!r} has too few rows of its rarer class: {second}, "
            f"where the audit needs {FEWEST_IN_A_CLASS}."
        )
    if table.when.iloc[0] == table.when.iloc[-1]:
        raise NotEnoughData(f"All rows have the same time, {table.when.iloc[0]}.")
    if (np.diff(table.y) >= 0).all() or (np.diff(table.y) <= 0).all():
        raise NotEnoughData(f"The rows are sorted by the target {table.target!r}, not by time.")
