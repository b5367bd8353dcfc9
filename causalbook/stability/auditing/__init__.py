"""The audit: a verdict for every column. The test behind it is in ``heterogeneity``."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from causalbook._support.checks import check_count, check_number
from causalbook._support.progress import progress
from causalbook.selection import OnlineLearner
from causalbook.stability.auditing.contrasts import Contrast, Result, contrasts, examine
from causalbook.stability.auditing.design import Design, build
from causalbook.stability.auditing.heterogeneity import CannotTell
from causalbook.stability.auditing.offsets import Model, check_model
from causalbook.stability.auditing.relatives import is_part_time, restates
from causalbook.stability.reading.table import Source, Time, load
from causalbook.stability.reading.target import FEWEST_IN_A_CLASS
from causalbook.stability.regression import LOGISTIC
from causalbook.stability.report import VERDICTS, Report
from causalbook.stability.table import NotEnoughData, Table

FEWEST_ROWS = 200
MIN_EFFECT = 0.04
_TOO_LARGE_FOR_BLANKS = 0.2  # an effect, in the units of MIN_EFFECT
_ROWS_A_TERM = 12
_CHUNK = 50_000
_PART_TIME = "blank far more often in some periods than in others"
_EXPLAINED_BY_BLANKS = "this may be a fixed relation that depends on which other columns are blank"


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
    model: Model = "trees",
    min_effect: float = MIN_EFFECT,
    encoding: str | None = None,
) -> Report:
    """Find the columns whose relation to the target, given the others, changes over time.

    Stable does not mean causal: it means that these rows show no change.

    Parameters
    ----------
    frame_or_path
        A pandas or Polars DataFrame; a CSV file, which may be compressed; an Excel workbook; or a
        Parquet file or folder.
    target
        The column to predict: classes, a count or a quantity.
    time
        The column to sort by, or a list of them with the slowest first. Without it the rows are
        taken to be in time order.
    columns
        The columns of the model; by default, all the others.
    alpha
        The chance of any false alarm among them.
    seed
        Deals the rows into folds for ``model``.
    group
        The column that says which rows come from one customer, patient or other unit.
    task
        ``"classification"`` (or ``"binary"``, ``"multiclass"``), ``"count"`` or ``"regression"``.
        By default it is read from the target's values, and the report says how.
    model
        The one relation that all periods are compared with: ``"trees"``, ``"linear"`` or a
        scikit-learn estimator.
    min_effect
        A smaller change is not called unstable. It is in log-odds, in the log of a count's rate, or
        in sds of a quantity's residuals, per sd of the column.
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
    table = load(frame_or_path, target, time, columns, group=group, task=task, encoding=encoding)
    return assess(table, alpha, model=model, min_effect=min_effect, seed=seed)


def check_settings(alpha: float, model: Model, min_effect: float, seed: int) -> None:
    check_number("alpha", alpha, 0, 1, strict=True)
    check_number("min_effect", min_effect)
    check_count("seed", seed, 0)
    check_model(model)


def assess(
    table: Table,
    alpha: float,
    *,
    model: Model = "trees",
    min_effect: float = MIN_EFFECT,
    seed: int = 0,
) -> Report:
    """Audit a table that is already typed and in order."""
    check_settings(alpha, model, min_effect, seed)
    _require_enough(table)
    names = list(table.columns)
    restating = [n for n in names if restates(table.columns[n], table.y, table.has_classes)]
    design = build(table.columns.drop(columns=restating) if restating else table.columns)
    _require_rows(table, _ROWS_A_TERM * design.matrix.shape[1])
    part_time = [name for name in design.terms if is_part_time(design.blanks(name))]
    regressions, reading = contrasts(table)
    examined = [
        examine(table, design, contrast, part_time, model, seed) if design.terms else {}
        for contrast in regressions
    ]
    tests = sum(isinstance(result, Result) for found in examined for result in found.values())
    v_shares, rows, weights, changes = _v_shares(design, regressions), [], {}, {}
    notes = design.notes | table.unread
    notes |= dict.fromkeys(restating, "restates the target, so the others were tested without it")
    for name in names:
        outcomes = [found[name] for found in examined if name in found]
        verdict, best, remark = _verdict(outcomes, alpha / max(1, tests), min_effect)
        row = {"verdict": verdict, "effect": np.nan, "p_value": np.nan, "lead": 0.0}
        remarks = [remark, "", notes.get(name, ""), _PART_TIME if name in part_time else ""]
        if best:
            row |= {
                "effect": best.effect,
                "p_value": min(1, best.p_value * tests),
                "lead": best.lead,
            }
            weights[name] = best.trajectory
            if verdict != "stable":
                changes[name] = best.describe()
            if best.copies:
                remarks[1] = f"tested with its near-copies {', '.join(map(str, best.copies))}"
        note = "; ".join(filter(None, remarks)).replace(").; ", "). Also: ")
        rows.append(row | {"v_share": v_shares.get(name, np.nan), "note": note})
    verdicts = pd.DataFrame(rows, pd.Index(names, name="column", tupleize_cols=False))
    order = np.lexsort(
        [-verdicts.pop("lead"), -verdicts.effect, verdicts.verdict.map(VERDICTS.index)]
    )
    units = regressions[0].units if len(regressions) == 1 else f"log-odds of {table.target}"
    rows_used = len(table.y), table.dropped
    return Report(verdicts.iloc[order], *rows_used, alpha, units, weights, reading, changes)


def _verdict(
    outcomes: list[Result | CannotTell], level: float, min_effect: float
) -> tuple[str, Result | None, str]:
    """A column's verdict over all the regressions, the result that decided it, and why."""
    results = [outcome for outcome in outcomes if isinstance(outcome, Result)]
    if not results:
        return "untestable", None, str(outcomes[0]) if outcomes else ""
    clear = sorted((r for r in results if r.p_value < level), key=lambda r: r.size, reverse=True)
    if not clear:
        return "stable", min(results, key=lambda result: result.p_value), ""
    if clear[0].size < min_effect:
        return "stable", clear[0], "changed, but by less than min_effect"
    for result in clear:
        given_blanks = result.given_blanks or result
        remains = given_blanks.p_value < level and given_blanks.size >= min_effect
        if result.size >= min_effect and (remains or result.size >= _TOO_LARGE_FOR_BLANKS):
            return "unstable", result, result.describe()
    return "untestable", clear[0], f"{clear[0].describe()} But {_EXPLAINED_BY_BLANKS}"


def _require_rows(table: Table, needed: int) -> None:
    if (n := len(table.y)) < needed:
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


def _v_shares(design: Design, regressions: list[Contrast]) -> dict[Hashable, float]:
    """The paper's v, which needs binary features: a number counts as on above its mean."""
    if not design.terms:
        return {}
    v = np.zeros(design.matrix.shape[1])
    for rows, y, family, *_ in regressions:
        learner = OnlineLearner(loss="log" if family is LOGISTIC else "squared")
        X = design.matrix[rows]
        for start in progress(range(0, len(y), _CHUNK), "Measuring v", X.size):
            learner.partial_fit(X[start : start + _CHUNK] > 0, y[start : start + _CHUNK])
        v += learner.v_
    total = sum(v[terms].sum() for terms in design.terms.values())
    return {name: v[terms].sum() / total for name, terms in design.terms.items()}
