"""Blame one column at a time, since a change in one weight shows in its neighbours too."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from causalbook._support.progress import progress
from causalbook.stability.auditing import course, noise
from causalbook.stability.auditing.course import Course
from causalbook.stability.auditing.evidence import Evidence
from causalbook.stability.auditing.noise import Noise
from causalbook.stability.auditing.fitting import LEVEL, Change, Fit, Regression
from causalbook.stability.auditing.glm import FREE_SD
from causalbook.stability.auditing.scan import Scan, scan

_MOST_FITS = 3  # a second fit seldom finds a new change, and a third almost never


class Places(NamedTuple):
    """A column's places among the moving terms: all its ``terms``, the ``slopes`` that are tested,
    and its ``contribution``, if that is more than a straight line.
    """

    terms: list[int]
    slopes: list[int]
    contribution: int | None

    @property
    def tested(self) -> list[int]:
        """The terms whose weights are scanned."""
        return self.slopes if self.contribution is None else [*self.slopes, self.contribution]


class Test(NamedTuple):
    """The scan of one term's weight. ``evidence`` is for its bound, and ``scanned`` its course."""

    term: int
    evidence: Evidence
    scanned: Evidence
    noise: Noise
    scan: Scan


class Finding(NamedTuple):
    """A column's ``tests``; and, if its weight changed, the test that is ``followed`` in time."""

    p_value: float
    tests: list[Test]
    followed: Test | None = None
    course: Course | None = None


class _Accused(NamedTuple):
    """A column whose weights may move by ``shapes``, and the regressors that let them."""

    shapes: np.ndarray
    own: Change
    stand_in: Change


class Inquiry:
    """Tests each column of a fitted ``regression`` at ``alpha``, given the others' changes."""

    def __init__(
        self,
        regression: Regression,
        places: dict[Hashable, Places],
        group: np.ndarray | None,
        alpha: float,
    ) -> None:
        self._regression = regression
        self._places = places
        self._group = group
        self._alpha = alpha
        self._accused: dict[Hashable, _Accused] = {}
        self._changed: set[Hashable] = set()  # those accused for their weight, and not their record
        self._level: list[Change] = []  # its course, once that is found
        # The contributions are not in the basis, so their own tests give them a fixed weight each.
        terms = [each.contribution for each in places.values() if each.contribution]
        fixed = np.ones((1, regression.timeline.cells))
        self._contributions = regression.change(fixed, self._unit_directions(terms))
        self._fits: dict[tuple, Fit] = {}

    def _changes(self, tested: Hashable | None) -> list[Change]:
        """The changes of all columns but one, with the stand-ins of those accused before it."""
        names = list(self._accused)
        earlier = names[: names.index(tested)] if tested in names else names
        own = [self._accused[name].own for name in names if name != tested]
        return own + [self._accused[name].stand_in for name in earlier]

    def _fit(self, name: Hashable, with_contributions: bool) -> Fit:
        """The fit against which a column is tested. All that are not accused share one."""
        tested = name if name in self._accused else None
        if (tested, with_contributions) not in self._fits:
            regression = self._regression
            changes = [regression.segments, *self._level, *self._changes(tested)]
            if with_contributions:
                changes.append(self._contributions)
            self._fits[tested, with_contributions] = regression.given(changes)
        return self._fits[tested, with_contributions]

    def _unit_directions(self, terms: list[int]) -> np.ndarray:
        return np.eye(self._regression.width)[terms]

    def _test(self, term: int, evidence: Evidence, scanned: Evidence, alpha: float) -> Test:
        measured = noise.measure(scanned)
        if self._group is not None:
            x = self._regression.moving(term)
            rows = x * self._regression.residual, x**2 * self._regression.curvature
            by_group = noise.over_groups(
                scanned, *rows, self._regression.timeline.cell, self._group
            )
            measured = max(measured, by_group)
        return Test(term, evidence, scanned, measured, scan(scanned, measured, alpha))

    def _test_column(self, name: Hashable, terms: Iterable[int]) -> Finding:
        """Test some of a column's terms, with Bonferroni's correction for all that it has.

        Contributions overlap where columns interact. So one that changes just as an accused
        column does is no evidence against its own column.
        """
        places = self._places[name]
        alpha = self._alpha / len(places.tested)
        others = [each.shapes for other, each in self._accused.items() if other != name]
        tests = []
        for term in terms:
            is_contribution = term == places.contribution
            scanned = evidence = self._fit(name, is_contribution).evidence(term)
            if is_contribution and others:
                scanned = evidence.given(np.vstack(others))
            tests.append(self._test(term, evidence, scanned, alpha))
        p_value = min(test.scan.p_value for test in tests) * len(places.tested)
        found = [test for test in tests if test.scan.p_value < alpha]
        if not found:
            return Finding(p_value, tests)

        def claim(test: Test) -> float:
            """A slope is easier to read, so a contribution must be twice as clear to be followed."""
            return test.scan.strength / (2 if test.term == places.contribution else 1)

        return Finding(p_value, tests, max(found, key=claim))

    def _with_course(self, finding: Finding) -> Finding:
        test = finding.followed
        if test is None:
            return finding
        clock = self._regression.timeline.clock
        return finding._replace(course=course.fit(test.scanned, test.noise, test.scan.cuts, clock))

    def _stand_in(self, name: Hashable, term: int, cells: np.ndarray) -> np.ndarray:
        """The mix of the other columns' terms that best predicts a ``term`` in some ``cells``.

        When a column stops telling what it did, the columns that go with it take over its part,
        in just these proportions. That is no change of theirs.
        """
        others = [t for other, each in self._places.items() if other != name for t in each.terms]
        gram = self._regression.sums.own[cells].sum(0)
        ridge = np.eye(len(others)) * FREE_SD**2 * gram[LEVEL, LEVEL] / len(self._regression.y)
        direction = np.zeros(len(gram))
        direction[others] = np.linalg.solve(
            gram[np.ix_(others, others)] + ridge, gram[others, term]
        )
        return direction

    def accuse(
        self, name: Hashable, shapes: np.ndarray, terms: list[int], sound: np.ndarray
    ) -> None:
        """Let a column's ``terms`` move by ``shapes``. It was as it should be in the ``sound`` cells."""
        places = self._places[name]
        if name in self._accused:
            shapes = np.vstack([self._accused[name].shapes, shapes])
        telling = places.contribution or places.slopes[0]
        own = self._unit_directions(sorted({*terms, telling}))
        stand_in = self._stand_in(name, telling, sound)[None]
        change = self._regression.change
        self._accused[name] = _Accused(shapes, change(shapes, own), change(shapes, stand_in))
        self._fits.clear()

    def _found_terms(self, name: Hashable, finding: Finding) -> list[int]:
        alpha = self._alpha / len(self._places[name].tested)
        return [test.term for test in finding.tests if test.scan.p_value < alpha]

    def _accuse_in_turn(self, suspects: dict[Hashable, Finding]) -> None:
        """Accuse the clearest, and test the other suspects again, until none is left."""
        while suspects:
            name = max(suspects, key=lambda n: max(t.scan.strength for t in suspects[n].tests))
            finding = self._with_course(suspects.pop(name))
            assert finding.course
            first_change = min((step.at for step in finding.course.main), default=None)
            sound = np.arange(self._regression.timeline.cells)[:first_change]
            self.accuse(name, finding.course.shapes, self._found_terms(name, finding), sound)
            self._changed.add(name)
            again = {n: self._test_column(n, self._found_terms(n, f)) for n, f in suspects.items()}
            suspects = {n: finding for n, finding in again.items() if finding.followed}

    def columns(self) -> dict[Hashable, Finding]:
        """Each column's finding. Whenever new ones are accused, the regression is fitted anew.

        The level goes first: where it moves within a segment, a slow column would take the blame.
        """
        level = self.level(self._alpha).course
        if level:
            self._level = [self._regression.change(level.shapes, self._unit_directions([LEVEL]))]
        names = [name for name, places in self._places.items() if places.tested]
        work = len(names) * len(self._regression.y)
        for fit in range(1, _MOST_FITS + 1):
            found = {
                name: self._test_column(name, self._places[name].tested)
                for name in progress(names, "Scanning", work)
            }
            new = {n: each for n, each in found.items() if each.followed and n not in self._changed}
            if not new or fit == _MOST_FITS:
                break
            self._accuse_in_turn(new)
            self.refit()
        return {name: self._with_course(finding) for name, finding in found.items()}

    def refit(self) -> None:
        """Fit the regression with the accused columns' changes free."""
        self._regression.fit([*self._level, *self._changes(None)])
        self._fits.clear()

    def level(self, alpha: float) -> Finding:
        """The level's finding, given the columns' changes but without the segments' intercepts."""
        evidence = self._regression.given(self._changes(None)).evidence(LEVEL)
        test = self._test(LEVEL, evidence, evidence, alpha)
        followed = test if test.scan.p_value < alpha else None
        return self._with_course(Finding(test.scan.p_value, [test], followed))
