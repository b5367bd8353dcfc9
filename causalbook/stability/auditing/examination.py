"""One regression from start to end: its terms, its inquiry, and each weight's result."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalbook.stability.auditing import sizes
from causalbook.stability.auditing.basis import Basis, Curves
from causalbook.stability.auditing.blame import Finding, Inquiry, Places
from causalbook.stability.auditing.contrasts import Contrast
from causalbook.stability.auditing.contributions import Explained
from causalbook.stability.auditing.design import Design
from causalbook.stability.auditing.fitting import LEVEL, Regression
from causalbook.stability.auditing.sizes import Scale
from causalbook.stability.auditing.timeline import Timeline
from causalbook.stability.terms import LevelTerms, NumberTerms

_LEAST_CURVE = 0.04  # in sds of the residuals: a contribution nearer a line than this is no more
_SLOW = 0.1  # a term's sd within segments, over its whole sd. This decides only a note's wording


class WeightResult(NamedTuple):
    """One weight in one regression. ``entries`` are its part of the report's row.

    ``reach`` is its bound on the scale of ``min_effect``, and ``risk`` is what a change so large
    would add to the regression's ``loss``. ``gain`` ranks changes, and is 0 if none was found.
    ``limit`` says in words what is ruled out. ``is_slow`` says that the term hardly varies within a
    segment, which is where its weight is measured.
    """

    entries: dict[str, Any]
    dates: list[dict[str, Any]]
    trajectory: pd.DataFrame
    reach: float
    risk: float
    loss: float
    gain: float
    limit: str
    is_slow: bool


def _is_more_than_a_line(model: Explained, contribution: np.ndarray, slope: np.ndarray) -> bool:
    """Does the ``contribution`` depart from a line in the ``slope``'s term, if there is one?"""
    line = np.c_[np.ones(len(slope)), slope]
    beyond = contribution - line @ np.linalg.lstsq(line, contribution)[0]
    mean = model.family.mean(model.score)
    noise = np.sqrt(np.mean((model.y - mean) ** 2)) / model.family.variance(mean).mean()
    return beyond.std() > _LEAST_CURVE * min(1, noise)


class Examination:
    """The regression of one contrast. ``design`` and ``timeline`` are of its rows alone.

    The moving terms are the design's, and then the standardised contributions of the ``model``,
    which have a value only in the rows that it explained.
    """

    def __init__(
        self,
        contrast: Contrast,
        design: Design,
        timeline: Timeline,
        model: Explained,
        scores: np.ndarray,
        curved: bool,
    ) -> None:
        self._contrast = contrast
        self._design = design
        self._timeline = timeline
        self._spreads: dict[Hashable, float] = {}  # the sd of each contribution
        self.places: dict[Hashable, Places] = {}
        width = design.matrix.shape[1]
        for name, part in design.parts.items():
            contribution = model.contributions.get(name, np.zeros(len(model.rows)))
            place = None
            slope = design.matrix[np.ix_(model.rows, part.tested[:1])]
            if _is_more_than_a_line(model, contribution, slope):
                self._spreads[name] = contribution.std()
                place = width + len(self._spreads)
            terms = [1 + term for term in part.places]
            self.places[name] = Places(terms, [1 + term for term in part.tested], place)

        moving = np.full((len(contrast.y), width + len(self._spreads)), np.nan, np.float32)
        moving[:, :width] = design.matrix
        for place, (name, spread) in enumerate(self._spreads.items(), width):
            moving[model.rows, place] = model.contributions[name] / spread
        for part in design.parts.values():
            if isinstance(part.terms, NumberTerms) and part.terms.has_blanks:
                value, flag = part.places
                moving[design.matrix[:, flag] > 0, value] = np.nan

        curves = Curves(design, contrast.family.evidence(contrast.y), curved)
        basis = Basis(design, curves, timeline.cell, curved, scores)
        self._regression = Regression(basis, moving, contrast.y, contrast.family, timeline)

    def results(
        self, faults: dict[Hashable, np.ndarray], group: np.ndarray | None, alpha: float
    ) -> tuple[dict[Hashable, WeightResult], WeightResult]:
        """The results of the columns, which share ``alpha``; and of the level, at ``alpha``.

        ``faults`` marks, for each broken column, the cells in which it is so.
        """
        tested = [name for name, places in self.places.items() if places.tested]
        inquiry = Inquiry(self._regression, self.places, group, alpha / max(1, len(tested)))
        inquiry.refit()
        # A number's blanks are filled from the other columns, which is enough for a straight line.
        broken = [name for name in faults if name in self._spreads]
        for name in broken:
            is_filled = isinstance(self._design.parts[name].terms, NumberTerms)
            inquiry.accuse_broken(name, faults[name], self._spreads[name], is_filled)
        if broken:
            inquiry.refit()
        results = {}
        for name, finding in inquiry.columns().items():
            corrected = finding._replace(p_value=finding.p_value * len(tested))
            results[name] = self._result(name, corrected)
        return results, self._result(None, inquiry.level(alpha))

    def _scale(self, name: Hashable | None, term: int) -> Scale:
        contrast = self._contrast
        unit = contrast.unit
        if term == LEVEL:
            return Scale("The level", unit, unit, unit, f"in {contrast.units}")
        per_sd = unit * self._regression.spreads(term)[0]
        if term == self.places[name].contribution:
            words = "as a multiple of the effect that the model gives it"
            return Scale(f"The effect of {name}", per_sd, per_sd, 1 / self._spreads[name], words)
        part = self._design.parts[name]
        if isinstance(part.terms, LevelTerms):
            level = part.terms.labels[part.places.index(term - 1)]
            words = f"in {contrast.units}, against its other levels"
            return Scale(f"The effect of {name} = {level}", unit, per_sd, unit, words, level)
        words = f"in {contrast.units} for each unit of {name}"
        return Scale(f"The effect of {name}", per_sd, per_sd, unit / part.terms.scale, words)

    def _pooled(self, name: Hashable | None, term: int) -> float:
        """A term's weight over the whole table, in a model with no bends.

        A level's is against the column's other levels, in their own proportions.
        """
        sums = self._regression.sums
        if term == LEVEL:
            mean = sums.target[:, LEVEL].sum() / sums.own[:, LEVEL, LEVEL].sum()
            return mean + self._contrast.origin / self._contrast.unit
        own = self.places[name].terms if term in self.places[name].terms else [term]
        others = [t for other, each in self.places.items() if other != name for t in each.terms]
        weights = self._regression.straight_line(own + others)[: len(own)]
        shared = sums.own[:, term, own].sum(0)
        return shared @ weights / max(shared[own.index(term)], np.finfo(float).tiny)

    def _judged_sd(self, name: Hashable | None, term: int, is_found: bool) -> float:
        """The sd by which a change is judged. A flag counts as if its two values were as common.

        Of many levels, that holds only for one that is found to change: a table has too few rows to
        rule out a change in each rare level by itself.
        """
        if term == LEVEL:
            return 1
        sd = self._regression.spreads(term)[1]
        part = self._design.parts[name]
        is_flag = part.is_flag and term - 1 in part.tested
        if is_flag and (is_found or len(part.tested) == 1):
            return max(sd, np.ptp(self._design.matrix[:, term - 1]) / 2)
        return sd

    def _result(self, name: Hashable | None, finding: Finding) -> WeightResult:
        regression = self._regression
        timeline = self._timeline
        course = finding.course
        if finding.followed and course:
            test = finding.followed
            effect, bound = sizes.found(test, course)
        else:
            has_many = name is not None and len(self.places[name].slopes) > 1
            limits = {t.term: sizes.ruled_out(t, timeline, has_many) for t in finding.tests}
            reaches = {t: limit[1] * self._judged_sd(name, t, False) for t, limit in limits.items()}
            worst = max(reaches, key=lambda term: reaches[term])
            test = next(test for test in finding.tests if test.term == worst)
            effect, bound = limits[worst]
        scale = self._scale(name, test.term)
        pooled = self._pooled(name, test.term)
        entries = {
            "effect": scale.per_sd * effect,
            "bound": scale.per_sd * bound,
            "p_value": finding.p_value,
        }
        dates: list[dict[str, Any]] = []
        if course:
            story, dates = sizes.described(test, course, pooled, scale, timeline)
            entries |= story

        reach = bound * self._judged_sd(name, test.term, course is not None)
        yardstick = min(1, np.sqrt(regression.noise))  # the residuals' sd, or one unit of the link
        subject = scale.subject[0].lower() + scale.subject[1:]
        return WeightResult(
            entries,
            dates,
            sizes.trajectory(test, course, pooled, scale, timeline),
            reach / yardstick,
            reach**2 * regression.curvature.sum() / 2,
            regression.loss,
            course.gain if course else 0,
            f"{subject} of more than {2 * bound * scale.own:.2g}, {scale.words}",
            test.term != LEVEL and np.divide(*regression.spreads(test.term)) < _SLOW,
        )
