"""The regressions that a target calls for, and one column's result in one of them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbook.stability.auditing.blocks import BlockFits, fit_blocks
from causalbook.stability.auditing.description import describe
from causalbook.stability.auditing.design import Design
from causalbook.stability.auditing.heterogeneity import CannotTell, explained_alone, judge
from causalbook.stability.auditing.offsets import Model, fit_offset
from causalbook.stability.auditing.relatives import families
from causalbook.stability.periods import date_starts, plan
from causalbook.stability.reading.extremes import capped
from causalbook.stability.regression import LINEAR, LOGISTIC, POISSON, Family, Response
from causalbook.stability.table import Table


class Contrast(NamedTuple):
    """One regression: its rows, its target scaled for fitting, and what a weight of 1 is worth."""

    rows: slice | np.ndarray
    y: np.ndarray
    family: Family
    unit: float
    units: str


def contrasts(table: Table) -> tuple[list[Contrast], str]:
    """The regressions, and how the target was read.

    Several classes are each compared with the commonest, on the rows of those two. That is the
    multinomial logit, in which a third class's base rate makes no difference.
    """
    y, name, every = table.y, table.target, slice(None)
    if len(table.classes) == 2:
        units, reading = f"log-odds of {name} = {table.classes[1]}", "two classes"
        found, note = [Contrast(every, y, LOGISTIC, 1.0, units)], ""
    elif table.has_classes:
        values, counts = np.unique(y, return_counts=True)
        label = {v: table.classes[int(v)] if table.classes else f"{v:g}" for v in values}
        base, found, note = values[counts.argmax()], [], ""
        for value in values[values != base]:
            rows = np.flatnonzero((y == value) | (y == base))
            units = f"log-odds of {name} = {label[value]} against {label[base]}"
            found.append(Contrast(rows, (y[rows] == value).astype(float), LOGISTIC, 1.0, units))
        reading = f"{len(values)} classes ({', '.join(label.values())})"
    elif table.task == "count":
        (y, note), reading = capped(y, 0.01, least_span=10), "a count"
        found = [Contrast(every, y / max(1, y.mean()), POISSON, 1.0, f"the log of {name}'s rate")]
    else:
        (y, note), reading = capped(y, 0.01), "a quantity"
        found = [Contrast(every, (y - y.mean()) / y.std(), LINEAR, y.std(), f"units of {name}")]
    reading += note and f", with {note}"
    return found, f"The target {name} was read as {reading}.{table.remark}"


@dataclass(frozen=True)
class Result:
    """``size`` is the effect on the scale of ``min_effect``; ``lead`` ranks near-copies.

    ``given_blanks`` is the result when the relation may depend on which columns were being logged.
    """

    p_value: float
    effect: float
    size: float
    lead: float
    copies: list[Hashable]
    trajectory: pd.DataFrame
    describe: Callable[[], str]
    given_blanks: "Result | None" = None


Outcomes = dict[Hashable, Result | CannotTell]


def _trajectory(
    fits: BlockFits, terms: np.ndarray, own: np.ndarray, dispersion: float, levels: list[str] | None
) -> pd.DataFrame:
    """A column's weight and standard error by block; for levels, of the one that moves most.

    The other levels, and any near-copies, move with it as they do in the data.
    """
    variances = fits.spread.diagonal()[own] + 1e-12
    along = fits.spread[np.ix_(own, terms)] / variances[:, None]
    weights = fits.weights[:, terms] @ along.T
    covariance = fits.covariance[..., *np.ix_(terms, terms)]
    errors = np.sqrt(dispersion * np.einsum("ai,kij,aj->ka", along, covariance, along).clip(1e-24))
    precision = errors**-2.0
    scatter = (weights - np.average(weights, 0, precision)) ** 2 - errors**2
    term = int(np.argmax((variances * np.average(scatter, 0, precision)).round(9)))
    scale = 1 if levels else np.sqrt(variances[term])
    return pd.DataFrame(
        {
            "weight": scale * weights[:, term],
            "error": scale * errors[:, term],
            "level": levels[term] if levels else "",
        }
    )


def _results(fits: BlockFits, design: Design, contrast: Contrast, when: pd.Series) -> Outcomes:
    edges, found = fits.periods.edges, Outcomes()
    middles = pd.Index(when.iloc[(edges[:-1] + edges[1:]) // 2])
    yardstick = np.sqrt(fits.noise) if contrast.family is LINEAR else 1.0
    for family in families(fits.spread, design.terms):
        terms = np.r_[tuple(design.terms[name] for name in family)]
        try:
            p_value, effect, dispersion = judge(fits, terms)
        except CannotTell as reason:
            found |= dict.fromkeys(family, reason)
            continue
        for name in family:
            own, copies = np.r_[design.terms[name]], [other for other in family if other != name]
            lead = explained_alone(fits, terms, own) if copies else 0.0
            trajectory = _trajectory(fits, terms, own, dispersion, design.levels.get(name))
            trajectory.index = middles
            trajectory[["weight", "error"]] *= contrast.unit
            in_words = partial(describe, name, trajectory, when, edges, contrast.units)
            sizes = contrast.unit * effect, effect / yardstick
            found[name] = Result(p_value, *sizes, lead, copies, trajectory, in_words)
    return found


def examine(
    table: Table,
    design: Design,
    contrast: Contrast,
    part_time: list[Hashable],
    model: Model,
    seed: int,
) -> Outcomes:
    """Each column's result in one regression.

    The arrival of a ``part_time`` column changes what the others have to explain. So they count as
    changed only if they do so both without it and beside it. The fit in which its blanks may
    interact with them is kept too, as ``given_blanks``.
    """
    design = replace(design, matrix=design.matrix[contrast.rows])
    y, family, when = contrast.y, contrast.family, table.when.iloc[contrast.rows]
    dates, group = date_starts(when), None if table.group is None else table.group[contrast.rows]

    def results(terms: Design, offset: np.ndarray) -> Outcomes:
        fits = fit_blocks(terms.matrix, y, family, offset=offset, dates=dates, group=group)
        return _results(fits, terms, contrast, when)

    def offset_of(terms: Design) -> np.ndarray:
        periods = plan(dates, family.evidence(y), terms.matrix.shape[1])
        return fit_offset(model, terms, Response(y, family, periods, group), seed)

    found = results(design, offset_of(design))
    if 0 < len(part_time) < len(design.terms):
        rest = design.without(part_time)
        offset = offset_of(rest)
        without, beside = results(rest, offset), results(design, offset)
        for name, result in without.items():
            if isinstance(result, Result) and isinstance(other := beside[name], Result):
                if other.p_value > result.p_value:
                    result = replace(result, p_value=other.p_value)
                if other.size < result.size:
                    result = replace(other, p_value=result.p_value)
            if isinstance(result, Result) and isinstance(given_blanks := found[name], Result):
                result = replace(result, given_blanks=given_blanks)
            found[name] = result
    return found
