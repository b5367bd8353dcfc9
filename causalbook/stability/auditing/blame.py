"""Blame one column at a time, since a change in one weight shows in its neighbours too."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from causalbook._support.progress import progress
from causalbook.stability.auditing import course, noise
from causalbook.stability.auditing.course import Course
from causalbook.stability.auditing.evidence import CellEvidence
from causalbook.stability.auditing.fitting import LEVEL, Change, Fit, Regression
from causalbook.stability.auditing.noise import Noise
from causalbook.stability.auditing.scan import Scan, scan

_MOST_FITS = 3  # a second fit seldom finds a new change, and a third almost never


class Places(NamedTuple):
    """A column's places among the moving terms.

    Of its ``terms``, the ``slopes`` are tested. So is its ``contribution``, if that is more than a
    straight line.
    """

    terms: list[int]
    slopes: list[int]
    contribution: int | None

    @property
    def tested(self) -> list[int]:
        """The terms whose weights are scanned."""
        return self.slopes if self.contribution is None else [*self.slopes, self.contribution]

    @property
    def tests(self) -> int:
        """The number of tests to allow for. The rows decide if the contribution's is made."""
        return len(self.slopes) + 1


class TermTest(NamedTuple):
    """The scan of one term's weight.

    ``scanned`` is its ``evidence``, less what the accused columns could be to blame for.
    """

    term: int
    evidence: CellEvidence
    scanned: CellEvidence
    noise: Noise
    scan: Scan


class Finding(NamedTuple):
    """A column's ``tests``; those that ``found`` a change; and the one that is ``followed``."""

    p_value: float
    tests: list[TermTest]
    found: list[int]
    followed: TermTest | None = None
    course: Course | None = None

    @property
    def chi2(self) -> float:
        """The largest χ² of a change that was found, which says how much it would explain."""
        return max(t.scan.strength * t.noise.v_iid for t in self.tests if t.term in self.found)


class _Accused(NamedTuple):
    """A column whose weights may move by (m, K) ``shapes``, through the regressors of ``change``.

    ``knock_on`` is (moving terms, K): how far that could move each other term's weight.
    """

    shapes: np.ndarray
    change: Change
    knock_on: np.ndarray


class Inquiry:
    """Tests each column of a ``regression`` at ``alpha``, given the others' changes."""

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
        self._contributions = regression.change(np.ones((1, regression.timeline.cells)), terms)
        self._fits: dict[tuple, Fit] = {}

    def _changes(self, but: Hashable | None = None) -> list[Change]:
        return [each.change for name, each in self._accused.items() if name != but]

    def refit(self) -> None:
        """Fit the regression with every change that has been found."""
        self._regression.fit([*self._level, *self._changes()])
        self._fits.clear()

    def _fit(self, name: Hashable, with_contributions: bool) -> Fit:
        """The fit against which a column is tested. All that are not accused share one."""
        tested = name if name in self._accused else None
        if (tested, with_contributions) not in self._fits:
            changes = [self._regression.segments, *self._level, *self._changes(but=tested)]
            if with_contributions:
                changes.append(self._contributions)
            self._fits[tested, with_contributions] = self._regression.given(changes)
        return self._fits[tested, with_contributions]

    def _test(
        self, term: int, evidence: CellEvidence, scanned: CellEvidence, alpha: float
    ) -> TermTest:
        measured = noise.measure(evidence, self._regression.is_serial or term == LEVEL)
        if self._group is not None:
            regression = self._regression
            x = regression.moving(term)
            scores = x * regression.residual
            information = x**2 * regression.curvature
            cell = regression.timeline.cell
            by_group = noise.over_groups(evidence, scores, information, cell, self._group)
            measured = max(measured, by_group, key=lambda each: each.v_iid)
        return TermTest(term, evidence, scanned, measured, scan(scanned, measured, alpha))

    def _test_column(self, name: Hashable, terms: Iterable[int]) -> Finding:
        """Test some of a column's terms, with Bonferroni's correction for all that it has.

        A slope is allowed the knock-on effect of each column that was accused before it. And
        contributions overlap where columns interact, so one that changes just as such a column
        does is no evidence against its own.
        """
        places = self._places[name]
        alpha = self._alpha / places.tests
        names = list(self._accused)
        earlier = names[: names.index(name)] if name in names else names
        tests = []
        for term in terms:
            is_contribution = term == places.contribution
            scanned = evidence = self._fit(name, is_contribution).evidence(term)
            for accused in (self._accused[other] for other in earlier):
                if is_contribution:
                    scanned = scanned.given(accused.shapes)
                else:
                    scanned = scanned.allowing(accused.knock_on[term])
            tests.append(self._test(term, evidence, scanned, alpha))
        if len(places.slopes) > 1 and any(test.scan.p_value < alpha for test in tests):
            tests = self._against_other_levels(name, tests, alpha)
        p_value = min(test.scan.p_value for test in tests) * places.tests
        found = [test for test in tests if test.scan.p_value < alpha]

        def claim(test: TermTest) -> float:
            """A slope is easier to read, so a contribution must be twice as clear."""
            return test.scan.strength / (2 if test.term == places.contribution else 1)

        followed = max(found, key=claim, default=None)
        return Finding(p_value, tests, [test.term for test in found], followed)

    def _against_other_levels(
        self, name: Hashable, tests: list[TermTest], alpha: float
    ) -> list[TermTest]:
        """The same tests, with at least the noise that the column's middle level has.

        If every store has good and bad months, one store's are no change in the column.
        """
        fit = self._fit(name, with_contributions=False)
        levels = [fit.evidence(term) for term in self._places[name].slopes]
        usual = noise.over_levels(levels, self._regression.is_serial)
        return [
            test._replace(noise=usual, scan=scan(test.scanned, usual, alpha))
            if usual.v_iid > test.noise.v_iid
            else test
            for test in tests
        ]

    def _with_course(self, finding: Finding) -> Finding:
        test = finding.followed
        if test is None:
            return finding
        clock = self._regression.timeline.clock
        return finding._replace(course=course.fit(test.evidence, test.noise, test.scan.cuts, clock))

    def _knock_on(
        self, name: Hashable, term: int, sound: slice | np.ndarray, filled: list[int]
    ) -> np.ndarray:
        """How far each other term's weight would move if this one's effect were lost.

        When a column stops telling what it did, the columns that go with it take over its part
        (omitted-variable bias). Each does so by its weight in the regression of ``term`` on them,
        in the ``sound`` cells. What its ``filled`` terms still tell is not lost.
        """
        others = [t for other, each in self._places.items() if other != name for t in each.terms]
        shares = np.zeros(self._regression.width)
        shares[others] = self._regression.regressed(term, others + filled, sound)[: len(others)]
        return shares

    def accuse_broken(
        self, name: Hashable, is_faulty: np.ndarray, spread: float, is_filled: bool
    ) -> None:
        """Allow for a contribution, of sd ``spread``, that is lost in the faulty cells."""
        places = self._places[name]
        term = places.tested[-1]
        shares = self._knock_on(name, term, ~is_faulty, places.slopes if is_filled else [])
        shape = is_faulty.astype(float)
        self._accuse(name, shape[None], [term], np.outer(shares, spread * shape))

    def _accuse(
        self, name: Hashable, shapes: np.ndarray, terms: list[int], knock_on: np.ndarray
    ) -> None:
        """Let a column's ``terms``, and its contribution, move by ``shapes``."""
        if name in self._accused:
            shapes = np.vstack([self._accused[name].shapes, shapes])
        contribution = self._places[name].contribution
        moving = sorted({*terms, contribution or terms[0]})
        change = self._regression.change(shapes, moving)
        self._accused[name] = _Accused(shapes, change, knock_on)
        self._fits.clear()

    def _accuse_in_turn(self, suspects: dict[Hashable, Finding]) -> None:
        """Accuse the clearest, and test the other suspects again, until none is left."""
        while suspects:
            name = max(suspects, key=lambda n: suspects[n].chi2)
            finding = self._with_course(suspects.pop(name))
            assert finding.course and finding.followed
            first_change = min((step.at for step in finding.course.main), default=None)
            shares = self._knock_on(name, finding.followed.term, slice(first_change), [])
            knock_on = np.outer(shares, finding.course.fitted)
            self._accuse(name, finding.course.shapes, finding.found, knock_on)
            self._changed.add(name)
            again = {n: self._test_column(n, each.found) for n, each in suspects.items()}
            suspects = {n: each for n, each in again.items() if each.found}

    def columns(self) -> dict[Hashable, Finding]:
        """Each column's finding. Whenever new ones are accused, the regression is fitted anew.

        The level goes first: where it moves within a segment, a slow column would take the blame.
        """
        level = self.level(self._alpha).course
        if level:
            self._level = [self._regression.change(level.shapes, [LEVEL])]
        names = [name for name, places in self._places.items() if places.tested]
        work = len(names) * len(self._regression.y)
        confirmed: dict[Hashable, Finding] = {}
        for fit in range(1, _MOST_FITS + 1):
            findings = {
                name: self._test_column(name, self._places[name].tested)
                for name in progress(names, "Scanning", work)
            }
            new = {n: each for n, each in findings.items() if each.found and n not in self._changed}
            if not new or fit == _MOST_FITS:
                break
            self._accuse_in_turn(dict(new))
            # Once a change that separates the classes is fitted, its standard error is huge (the
            # Hauck–Donner effect). So what is clear before that fit stands.
            confirmed |= {n: self._test_column(n, new[n].found) for n in new if n in self._changed}
            self.refit()
        for name, finding in confirmed.items():
            if finding.found and finding.p_value < findings[name].p_value:
                latest = findings[name] if findings[name].found else finding
                findings[name] = latest._replace(p_value=finding.p_value)
        return {name: self._with_course(finding) for name, finding in findings.items()}

    def level(self, alpha: float) -> Finding:
        """The level's finding, given the columns' changes but without the segments' intercepts."""
        evidence = self._regression.given(self._changes()).evidence(LEVEL)
        test = self._test(LEVEL, evidence, evidence, alpha)
        if test.scan.p_value >= alpha:
            return Finding(test.scan.p_value, [test], [])
        return self._with_course(Finding(test.scan.p_value, [test], [LEVEL], test))
