"""The regressions that a target calls for, and each column's result in one of them."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalbook.stability.auditing.basis import Basis, Model, model_scores
from causalbook.stability.auditing.blame import BASELINE, blame
from causalbook.stability.auditing.description import Course
from causalbook.stability.auditing.design import Design
from causalbook.stability.auditing.fitting import Regression
from causalbook.stability.reading.extremes import capped
from causalbook.stability.regression import LINEAR, LOGISTIC, POISSON, Family
from causalbook.stability.table import Table, date_starts


class Contrast(NamedTuple):
    """One regression: its rows, its target scaled for fitting, and the way back to its units."""

    rows: slice | np.ndarray
    y: np.ndarray
    family: Family
    units: str
    unit: float = 1
    origin: float = 0


def contrasts(table: Table) -> tuple[list[Contrast], str]:
    """The regressions, and how the target was read.

    Several classes are each compared with the commonest, on the rows of those two. That is the
    multinomial logit, in which a third class's base rate makes no difference.
    """
    y, name, every = table.y, table.target, slice(None)
    if len(table.classes) == 2:
        units, reading = f"log-odds of {name} = {table.classes[1]}", "two classes"
        found, note = [Contrast(every, y, LOGISTIC, units)], ""
    elif table.has_classes:
        values, counts = np.unique(y, return_counts=True)
        label = {v: table.classes[int(v)] if table.classes else f"{v:g}" for v in values}
        base, found, note = values[counts.argmax()], [], ""
        for value in values[values != base]:
            rows = np.flatnonzero((y == value) | (y == base))
            units = f"log-odds of {name} = {label[value]} against {label[base]}"
            found.append(Contrast(rows, (y[rows] == value).astype(float), LOGISTIC, units))
        reading = f"{len(values)} classes ({', '.join(label.values())})"
    elif table.task == "count":
        (y, note), reading = capped(y, 0.01, least_span=10), "a count"
        units = f"the log of {name}'s rate"
        found = [Contrast(every, y / y.mean(), POISSON, units, origin=np.log(y.mean()))]
    else:
        (y, note), reading = capped(y, 0.01), "a quantity"
        scaled = (y - y.mean()) / y.std()
        found = [Contrast(every, scaled, LINEAR, f"units of {name}", y.std(), y.mean())]
    reading += note and f", with {note}"
    return found, f"The target {name} was read as {reading}.{table.remark}"


class Result(NamedTuple):
    """One weight in one regression. ``row`` is its part of the report.

    ``reach`` is the bound on the scale of ``min_effect``, and ``risk`` is what a change so large
    would add to the regression's ``loss``. ``gain`` ranks changes.
    """

    is_change: bool
    row: dict[str, Any]
    trajectory: pd.DataFrame
    reach: float
    risk: float
    loss: float
    gain: float


def _clock(when: pd.Series, edges: np.ndarray) -> np.ndarray:
    """Each cell's time, from 0 to 1."""
    middles = (edges[:-1] + edges[1:]) // 2
    if when.dtype.kind in "iufmM":
        elapsed = when.iloc[middles] - when.iloc[0]
        middles = (elapsed / (when.iloc[-1] - when.iloc[0])).to_numpy(float)
    return (middles - middles[0]) / np.ptp(middles)


def examine(
    table: Table,
    design: Design,
    contrast: Contrast,
    levels: dict[Hashable, float],
    model: Model,
    seed: int,
) -> dict[Hashable, Result]:
    """The result of each weight that ``levels`` gives a level of significance for."""
    rows, y, family, units, unit, origin = contrast
    design, when = design._replace(matrix=design.matrix[rows]), table.when.iloc[rows]
    dates, group = date_starts(when), None if table.group is None else table.group[rows]
    if len(dates) <= 2:  # two classes that were both seen on one date only
        return {}
    scores = model_scores(model, design, y, family, group, seed)
    date = np.repeat(dates[:-1], np.diff(dates))
    basis = Basis(design, date, family.evidence(y), model in ("curves", "trees"), scores)
    regression = Regression(basis, y, family, dates)
    findings = blame(regression, design.terms, levels, _clock(when, regression.edges), group)
    pooled, results = regression.straight_line(), {}
    yardstick = np.sqrt(regression.noise) if family is LINEAR else 1
    for name, found in findings.items():
        weights = pooled[found.change.terms] + (origin / unit if name == BASELINE else 0)
        course = Course(found, regression, weights, design.levels.get(name), unit)
        row = {
            "effect": unit * found.effect,
            "bound": unit * found.bound,
            "p_value": found.p_value,
        }
        if found.is_change and name == BASELINE:
            row |= course.change(f"The level of {table.target}", when, units)
        elif found.is_change:
            row |= course.change(f"The effect of {name}", when, f"{units}, per sd of {name}")
        risk = found.bound**2 * regression.curvature.sum() / 2
        sizes = found.bound / yardstick, risk, regression.loss, found.gain
        results[name] = Result(found.is_change, row, course.trajectory(when), *sizes)
    return results
