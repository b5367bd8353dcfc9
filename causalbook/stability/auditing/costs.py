"""When a model's loss rose, and what share of its latest loss each column explains."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from causalbook.stability.auditing import glm
from causalbook.stability.auditing.contributions import Explained
from causalbook.stability.auditing.course import Course, Step
from causalbook.stability.auditing.design import Design
from causalbook.stability.auditing.series import follow
from causalbook.stability.auditing.timeline import SHORTEST_SIDE, Timeline
from causalbook.stability.regression import LOGISTIC

MARGIN = 0.02  # a share of the loss that matters. 8,000 real rows can usually rule out that much
_ROUNDING = 1e-9  # stands for a loss of 0, which has no logarithm


class Periods(NamedTuple):
    """The ``course`` of the loss, its ``rise`` if it has one, and two stretches to compare.

    The *earlier* rows end at row ``earlier``, and the *latest* begin at row ``latest``. Those are
    the same row, unless the loss rose for a spell.
    """

    course: Course | None
    rise: Step | None
    earlier: int
    latest: int


def _likeliest_rise(losses: np.ndarray, timeline: Timeline) -> int:
    """The cell at which the log of the cells' mean loss steps up most clearly, even if by chance.

    With m of the n rows before it, that is where the CUSUM, over √(m (n − m)), is lowest.
    """
    rows = np.bincount(timeline.cell, ~np.isnan(losses))
    means = np.bincount(timeline.cell, np.nan_to_num(losses)) / rows.clip(1)
    logs = np.log(means.clip(_ROUNDING * means.max() + _ROUNDING**2))
    cusum = np.cumsum(rows * (logs - np.average(logs, weights=rows)))[:-1]
    before = rows.cumsum()[:-1]
    return 1 + int(np.argmin(cusum / np.sqrt(before * (rows.sum() - before)).clip(1)))


def sharpest_rise(course: Course | None) -> Step | None:
    """The clearest of a course's main steps that go up."""
    rises = [step for step in course.main if step.size > 0] if course else []
    return max(rises, key=lambda step: step.chi2, default=None)


def periods(losses: np.ndarray, timeline: Timeline, alpha: float) -> Periods:
    """Scan each row's loss, which is NaN in rows that were not scored.

    The scan gets square roots, so that a few wild rows cannot hide a rise in all the others.
    """
    course = follow(np.sqrt(losses.clip(0)), timeline, alpha)
    rise = sharpest_rise(course)
    earlier = latest = _likeliest_rise(losses, timeline)
    if course and course.kind == "spell" and rise == course.main[0]:
        earlier = course.main[0].at
        latest = course.main[1].at
    return Periods(course, rise, timeline.edges[earlier], timeline.edges[latest])


def worth(model: Explained, name: Hashable) -> np.ndarray:
    """What each row's loss would rise by without a column's contribution: its importance."""
    without = model.score - model.contributions.get(name, 0)
    return model.family.losses(without, model.y) - model.family.losses(model.score, model.y)


def refitting_gain(model: Explained, rows: np.ndarray, terms: np.ndarray) -> float:
    """The fall in some ``rows``' total loss if an intercept and (rows, p) ``terms`` are fitted.

    They are fitted on top of the model's score. What chance would gain is taken off, which is half
    the noise's variance for each regressor.
    """
    y = model.y[rows]
    score = model.score[rows]
    X = np.c_[np.ones(len(y)), terms]
    mended = model.family.loss(score + X @ glm.fit(X, y, model.family, offset=score), y)
    noise = 1 if model.family is LOGISTIC else 2 * mended / max(1, len(y))
    return model.family.loss(score, y) - mended - noise * X.shape[1] / 2


class Costs:
    """Shares of the latest loss of a model, which is given for each contrast, at its ``rows``.

    A column can cost a model in two ways. It may have *lost* its worth, as when it is joined to the
    wrong rows. Or it may be *misweighted*, as when its effect has grown.
    """

    def __init__(
        self, models: list[Explained], rows: list[np.ndarray], design: Design, periods: Periods
    ) -> None:
        self._models = models
        self._rows = rows
        self._design = design
        self._periods = periods
        self._every_row = np.concatenate(rows)
        self._losses = np.concatenate([m.family.losses(m.score, m.y) for m in models])
        self._last = max(periods.latest, (1 - SHORTEST_SIDE) * len(design.matrix))

    def _rise(self, values: np.ndarray) -> float:
        """The mean of some values in the latest rows, less that in the earlier, over the loss."""
        is_earlier = self._every_row < self._periods.earlier
        is_latest = self._every_row >= self._periods.latest
        if not (is_earlier.any() and self._losses[is_latest].any()):
            return 0
        return (values[is_latest].mean() - values[is_earlier].mean()) / self._losses[
            is_latest
        ].mean()

    def lost(self, names: Collection[Hashable]) -> dict[Hashable, float]:
        """How far each column's worth fell, from the earlier rows to the latest.

        If one column is spoilt, the model's loss without it stays as it was, so that its fall is
        just the rise in the loss. No fall can explain more, so if any is larger, all are scaled
        down.
        """
        falls = {}
        for name in names:
            falls[name] = max(
                0, -self._rise(np.concatenate([worth(m, name) for m in self._models]))
            )
        largest = max(falls.values(), default=0)
        scale = np.clip(self.rise() / largest, 0, 1) if largest else 0
        return {name: scale * fall for name, fall in falls.items()}

    def rise(self) -> float:
        """The share of the latest loss that the earlier rows did not have."""
        return self._rise(self._losses)

    def _regained(self, name: Hashable | None, start: float, stop: float) -> float:
        """What refitting the intercept, and any column, would gain in each of a span of rows."""
        gain = 0.0
        count = 0
        for model, rows in zip(self._models, self._rows, strict=True):
            span = np.flatnonzero((start <= rows) & (rows < stop))
            part = self._design.parts.get(name)
            terms = self._design.matrix[np.ix_(rows[span], part.tested if part else [])]
            if name in model.contributions:
                terms = np.c_[terms, model.contributions[name][span]]
            gain += refitting_gain(model, span, terms)
            count += len(span)
        return gain / max(1, count)

    def _share(self, gain: float) -> float:
        """A gain in each of the last rows, as a share of their loss."""
        losses = self._losses[self._every_row >= self._last]
        return max(0, gain / losses.mean()) if losses.any() else 0

    def misweighted(self, name: Hashable, beyond_earlier: bool) -> float:
        """What refitting a column's terms and contribution would gain in the last rows.

        With ``beyond_earlier``, what it would have gained in the earlier rows is taken off, since a
        model that always had the wrong weight has not gone bad.
        """

        def gain(start: float, stop: float) -> float:
            return max(0, self._regained(name, start, stop) - self._regained(None, start, stop))

        always = gain(0, self._periods.earlier) if beyond_earlier else 0
        return self._share(gain(self._last, np.inf) - always)

    def of_level(self, explained: float) -> float:
        """What refitting the intercept would gain, less what a broken column has ``explained``."""
        return max(0, self._share(self._regained(None, self._last, np.inf)) - explained)
