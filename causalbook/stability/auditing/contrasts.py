"""The regressions that a target calls for. Their link is chosen by a trial on held-out rows."""

from typing import NamedTuple

import numpy as np

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing import glm
from causalbook.stability.auditing.basis import Curves
from causalbook.stability.auditing.course import PRICE
from causalbook.stability.auditing.design import SAMPLE_ROWS, Design
from causalbook.stability.auditing.fitting import segment_of_cell
from causalbook.stability.auditing.timeline import Timeline
from causalbook.stability.reading.extremes import capped
from causalbook.stability.regression import LINEAR, LOGISTIC, POISSON, Family
from causalbook.stability.table import BINARY, Table

_TARGET_TAIL = 0.01  # the target is capped only far beyond this quantile, where typos lie
LEAST_MEAN = 0.01  # of the target's mean: a prediction of 0 or less has no logarithm


class Contrast(NamedTuple):
    """One regression: its ``rows`` of the table, and its target ``y``, scaled for fitting.

    A score s is ``origin + unit × s`` in the ``units``. ``classes`` are the table's two values of
    the target, if it has classes: the one that counts as 0, and then the one that counts as 1.
    """

    rows: np.ndarray
    y: np.ndarray
    family: Family
    units: str
    unit: float = 1
    origin: float = 0
    classes: tuple[float, ...] = ()


def _of_classes(table: Table) -> tuple[list[Contrast], str]:
    """Each class against the commonest, on the rows of those two.

    That is the multinomial logit, in which a third class's base rate makes no difference.
    """
    values, counts = np.unique(table.y, return_counts=True)
    if len(values) == len(table.classes) == BINARY:
        units = f"log-odds of {table.target} = {table.classes[1]}"
        contrast = Contrast(np.arange(len(table.y)), table.y, LOGISTIC, units, classes=(0, 1))
        return [contrast], "two classes"
    base = values[counts.argmax()]
    found = []
    for value in values[values != base]:
        rows = np.flatnonzero((table.y == value) | (table.y == base))
        units = f"log-odds of {table.target} = {table.label(value)} against {table.label(base)}"
        y = (table.y[rows] == value).astype(float)
        if table.when.iloc[rows[0]] != table.when.iloc[rows[-1]]:  # or nothing can change
            found.append(Contrast(rows, y, LOGISTIC, units, classes=(base, value)))
    return found, f"{len(values)} classes ({', '.join(map(table.label, values))})"


def as_quantity(y: np.ndarray, target: object) -> Contrast:
    """The regression in which effects add."""
    scaled = (y - y.mean()) / y.std()
    return Contrast(np.arange(len(y)), scaled, LINEAR, f"units of {target}", y.std(), y.mean())


def _as_count(y: np.ndarray, target: object) -> Contrast:
    """The regression in which effects multiply."""
    units = f"the log of {target}'s rate"
    return Contrast(np.arange(len(y)), y / y.mean(), POISSON, units, origin=np.log(y.mean()))


def with_segments(functions: np.ndarray, prior: np.ndarray, segment: np.ndarray) -> tuple:
    """The regressors ``functions``, then 1, then an indicator for each segment; and their prior."""
    indicators = segment[:, None] == np.unique(segment)
    X = np.hstack([functions, np.ones((len(segment), 1)), indicators])
    return X, np.r_[prior, np.full(1 + indicators.shape[1], glm.FREE_SD)]


def _effects_multiply(table: Table, y: np.ndarray, design: Design) -> bool:
    """Does a model in logs predict held-out rows better than one in the target's own units?

    Both have a curve for each column and an intercept for each segment, and are fitted to every
    second row. Their squared errors on the other rows are divided by the mean of their predictions,
    so that the largest targets do not decide. The logs must win by the price of one parameter.
    """
    sample = evenly_spaced(len(y), SAMPLE_ROWS)
    evidence = LINEAR.evidence(sample[::2])
    timeline = Timeline(table.when)
    segment = segment_of_cell(timeline, evidence)[timeline.cell[sample]]
    curves = Curves(design, evidence, bends=True)
    X, prior = with_segments(curves(design.matrix[sample]), curves.prior, segment)
    learnt = sample[::2]
    held_out = y[sample[1::2]]

    weights = glm.fit(X[::2], as_quantity(y, "").y[learnt], LINEAR, prior)
    added = y.mean() + y.std() * X[1::2] @ weights
    weights = glm.fit(X[::2], _as_count(y, "").y[learnt], POISSON, prior)
    multiplied = np.minimum(y.mean() * POISSON.mean(X[1::2] @ weights), y.max())

    size = np.maximum(added + multiplied, LEAST_MEAN * y.mean())
    if_added = np.sum((held_out - added) ** 2 / size)
    if_multiplied = np.sum((held_out - multiplied) ** 2 / size)
    return len(held_out) * (if_added - if_multiplied) > PRICE * if_multiplied


def contrasts(table: Table, design: Design) -> tuple[list[Contrast], str]:
    """The regressions, and a sentence on how the target was read."""
    if table.has_classes:
        found, reading = _of_classes(table)
    else:
        y, capping = capped(table.y, _TARGET_TAIL)
        can_be_tried = table.task == "number" and y.min() >= 0
        if table.task == "count" or (can_be_tried and _effects_multiply(table, y, design)):
            found = [_as_count(y, table.target)]
            reading = "a count or an amount, on which effects multiply"
        else:
            found = [as_quantity(y, table.target)]
            reading = "a quantity, on which effects add"
        if capping:
            reading += f", with {capping}"
    return found, f"The target {table.target} was read as {reading}.{table.remark}"
