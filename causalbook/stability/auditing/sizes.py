"""How large a weight's change is, or could be, in the report's units and in the column's own."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from causalbook.stability.auditing import wording
from causalbook.stability.auditing.blame import TermTest
from causalbook.stability.auditing.course import Course, low_and_high
from causalbook.stability.auditing.glm import FREE_SD
from causalbook.stability.auditing.noise import step_sums
from causalbook.stability.auditing.scan import Wavelets, Windows
from causalbook.stability.auditing.timeline import SHORTEST_SIDE, Timeline, cut

_CONFIDENCE = 0.95  # of a bound
_BLOCKS = 24  # of a plotted trajectory: few enough for each to have an estimate worth drawing
_LEAST_SHARE = 1e-3  # of the usual information; a block with less is left blank


class Scale(NamedTuple):
    """What one term's weight means. Each number turns a fitted weight into something else.

    ``shown`` gives the report's ``before`` and ``after``, and ``per_sd`` its ``effect`` and
    ``bound``. ``own`` gives the column's own units, which ``words`` name. ``level`` names
    the level that the term stands for, if any.
    """

    subject: str
    shown: float
    per_sd: float
    own: float
    words: str
    level: str = ""


def ruled_out(test: TermTest, timeline: Timeline, may_be_absent: bool) -> tuple[float, float]:
    """Half the size of a step that could have gone unseen: its estimate, and its upper bound.

    Over the steps with at least ``SHORTEST_SIDE`` of the rows on each side, it is the largest

        (|U| / V + t √(v_iid × excess / V)) / 2,

    where t is Student's quantile for a one-sided interval. One level of many ``may_be_absent``
    for a time, and has no weight then. So it needs that share of its information on each side, too.
    """
    U, V = step_sums(test.evidence)
    V = V + (2 * FREE_SD) ** -2  # no weight is thought to go beyond ± FREE_SD
    information = test.evidence.information
    cells = len(information)
    of_rows = timeline.edges[1:-1] / timeline.edges[-1]
    shorter_side = np.minimum(of_rows, 1 - of_rows)
    if may_be_absent:
        own = information.cumsum()[:-1] / (information.sum() + test.evidence.floor)
        shorter_side = np.min([shorter_side, own, 1 - own], axis=0)
    is_covered = shorter_side >= min(SHORTEST_SIDE, shorter_side.max())
    cuts = np.arange(1, cells)
    whole = Windows(np.zeros_like(cuts), cuts, np.full_like(cuts, cells))
    errors = np.sqrt(test.noise.v_iid * Wavelets(test.evidence).excess(whole) / V)
    bounds = np.abs(U / V) + stats.t.ppf(_CONFIDENCE, test.noise.freedom) * errors
    worst = np.argmax(bounds * is_covered)
    return abs(U[worst] / V[worst]) / 2, bounds[worst] / 2


def found(test: TermTest, course: Course) -> tuple[float, float]:
    """Half the swing of a weight that changed: its estimate, and its upper bound."""
    margin = stats.t.ppf(_CONFIDENCE, test.noise.freedom) * course.error
    return course.swing / 2, (course.swing + margin) / 2


def trajectory(
    test: TermTest, course: Course | None, pooled: float, scale: Scale, timeline: Timeline
) -> pd.DataFrame:
    """The ``weight`` in each block of time, its standard ``error``, and the ``fitted`` one.

    A block's weight is the fitted one plus S / I, for the scores S that the course leaves.
    """
    edges = cut(timeline.edges, _BLOCKS)
    fitted = np.full(timeline.cells, pooled)
    left = test.evidence
    if course:
        edges = np.union1d(edges, timeline.edges[[step.at for step in course.steps]])
        fitted += course.fitted
        left = left.given(course.shapes)
    first_cells = timeline.edges.searchsorted(edges[:-1])
    information = np.add.reduceat(left.information, first_cells)
    information[information <= _LEAST_SHARE * information.mean()] = np.nan
    fitted = np.add.reduceat(left.information * fitted, first_cells) / information
    columns = {
        "weight": fitted + np.add.reduceat(left.score, first_cells) / information,
        "error": np.sqrt(test.noise.v_iid / information),
        "fitted": fitted,
    }
    blocks = scale.shown * pd.DataFrame(columns, timeline.block_times(edges))
    return blocks.assign(level=scale.level)


def described(
    test: TermTest, course: Course, pooled: float, scale: Scale, timeline: Timeline
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The report's entries for a weight that changed, and a row of ``dates`` for each change."""
    fitted = pooled + course.fitted
    extremes = low_and_high(fitted, test.evidence.information)
    before, after = wording.ends(course, scale.shown * fitted, scale.shown * extremes)
    story = wording.story(course, scale.own * fitted, scale.own * extremes, timeline)
    entries = wording.timing(course, timeline) | {"before": before, "after": after}
    dates = [] if course.main else [dict(entries)]
    for step in course.steps:
        before, after = wording.sides(step, scale.shown * fitted)
        dates.append(wording.dated(step, timeline) | {"before": before, "after": after})
    return entries | {"note": f"{scale.subject} {story}, {scale.words}."}, dates
