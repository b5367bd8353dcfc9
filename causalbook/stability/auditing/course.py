"""The course of a quantity that changed: sharp steps where the rows show them, on a smooth curve.

The scan says roughly where the changes are. Here each step must earn its place against a smooth
curve, by a form of the Bayesian information criterion (BIC), and only then gets a date.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from causalbook.stability.auditing.evidence import CellEvidence
from causalbook.stability.auditing.noise import Noise, steps
from causalbook.stability.auditing.scan import Wavelets, Windows
from causalbook.stability.auditing.timeline import MOST_CELLS, SHORTEST_SIDE

_DEGREES = 0, 1, 2, 4, 8, 16  # of the smooth curve; the last can follow about four seasons
_MOST_STEPS = 12  # more would be too many to read, and the course is irregular anyway
PRICE = np.log(MOST_CELLS)  # in χ², of each fitted size, as in the BIC
_PRICE_OF_A_DATE = 3  # by which a step must beat a line; chosen by trial
_CLEAR = 3 * PRICE  # the χ² that a step needs if it is not the only change: chance reaches 2
# How far a date's χ² may fall short of the best, in a 95% interval: 7.35 (Hansen, 2000).
PLAUSIBLE = -2 * np.log(1 - np.sqrt(0.95))
_ONE_WAY = 0.8  # a curve that correlates this well with time is a drift
_TAILS = 0.05, 0.95  # the quantiles that stand for the low and high of an irregular course


class Step(NamedTuple):
    """The quantity moves by ``size`` at the start of cell ``at``, or of one in the interval."""

    at: int
    earliest: int
    latest: int
    size: float
    chi2: float


class Course(NamedTuple):
    """``fitted`` is the quantity in each of K cells, less its mean: a mix of the (m, K) ``shapes``.

    ``main`` are the steps that are at least half as large as any other part of the course.
    ``kind`` is step, spell, drift or irregular. ``swing`` is how far the quantity moves, and
    ``error`` the standard error of that. ``gain`` is the χ² of the whole course.
    """

    shapes: np.ndarray
    fitted: np.ndarray
    steps: list[Step]
    main: list[Step]
    kind: str
    swing: float
    error: float
    gain: float


class _Shapes:
    """Every shape that a course may use, with U = F S and V = F C Fᵀ for their matrix F.

    A step at cell c is shape c − 1. The Legendre polynomials of the clock come after the steps.
    """

    def __init__(self, evidence: CellEvidence, noise: Noise, clock: np.ndarray) -> None:
        self.cells = len(clock)
        self.F = np.vstack([steps(self.cells), legvander(clock, _DEGREES[-1]).T[1:]])
        self.U = self.F @ evidence.score
        self.V = self.F @ evidence.covariance @ self.F.T + evidence.floor * np.eye(len(self.F))
        self._floor = evidence.floor
        self._contrasts = Wavelets(evidence)
        self._v_iid = noise.v_iid

    def places(self, cuts: Sequence[int], degree: int) -> list[int]:
        """The rows of F for steps at ``cuts`` on a curve of ``degree``."""
        return [cut - 1 for cut in cuts] + [self.cells - 1 + power for power in range(degree)]

    def sizes(self, places: list[int]) -> np.ndarray:
        """The least-squares sizes of some shapes, V⁻¹ U."""
        return np.linalg.solve(self.V[np.ix_(places, places)], self.U[places])

    def noise(self, cuts: Sequence[int], cut: int) -> float:
        """v_iid times the sandwich, for the contrast at ``cut`` between its neighbours."""
        start = max((other for other in cuts if other < cut), default=0)
        stop = min((other for other in cuts if other > cut), default=self.cells)
        window = Windows(*np.array([[start], [cut], [stop]]))
        return self._v_iid * float(self._contrasts.excess(window)[0])

    def profile(self, cuts: Sequence[int], degree: int) -> np.ndarray:
        """The χ² that one more step would add at each cell (the profile likelihood). Shape (K,)."""
        given = self.places(cuts, degree)
        shared = self.V[given, : self.cells - 1]
        mimicked = np.linalg.solve(self.V[np.ix_(given, given)], shared)
        U = self.U[: self.cells - 1] - self.U[given] @ mimicked
        V = self.V.diagonal()[: self.cells - 1] - np.sum(shared * mimicked, axis=0)
        return np.r_[0, U**2 / (V.clip(0) + self._floor)]


def _settled(shapes: _Shapes, cuts: list[int], degree: int) -> dict[int, float]:
    """Move each step in turn to its likeliest cell, given the others. Returns each one's χ²."""
    cuts = list(cuts)
    strengths: dict[int, float] = {}
    while cuts:
        cuts.pop()
        others = [*cuts, *strengths]
        profile = shapes.profile(others, degree)
        profile[[0, *others]] = -1
        cut = int(profile.argmax())
        strengths[cut] = profile[cut] / shapes.noise(others, cut)
    return strengths


def _clear_steps(shapes: _Shapes, cuts: list[int], degree: int) -> list[int]:
    """Add steps to ``cuts`` while the next is clear, and then drop those that are not."""
    most = min(_MOST_STEPS, shapes.cells - 1 - degree)
    cuts = list(_settled(shapes, cuts[:most], degree))
    while len(cuts) < most:
        profile = shapes.profile(cuts, degree)
        cut = int(profile.argmax())
        if profile[cut] / shapes.noise(cuts, cut) < _CLEAR:
            break
        cuts.append(cut)
    fewest = 0 if degree else 1
    strengths = _settled(shapes, cuts or [1] * fewest, degree)
    while len(strengths) > fewest and min(strengths.values()) < _CLEAR:
        del strengths[min(strengths, key=lambda cut: strengths[cut])]
        strengths = _settled(shapes, list(strengths), degree)
    return sorted(strengths)


def _dated(shapes: _Shapes, cuts: list[int], degree: int, cut: int, size: float) -> Step:
    """A step, with the cells between its neighbours at which it would fit nearly as well."""
    others = [other for other in cuts if other != cut]
    profile = shapes.profile(others, degree) / shapes.noise(others, cut)
    edges = [0, *cuts, shapes.cells]
    near = np.arange(edges[edges.index(cut) - 1] + 1, edges[edges.index(cut) + 1])
    plausible = near[profile[near] >= profile[cut] - PLAUSIBLE]
    return Step(cut, int(plausible[0]), int(plausible[-1]), size, profile[cut])


def _joined(found: list[Step]) -> list[Step]:
    """A change in the middle of a cell shows as a step at each of its ends. Make those one."""
    joined = found[:1]
    for before, step in pairwise(found):
        is_next_door = step.at == before.at + 1 and step.size * before.size > 0
        if is_next_door and joined[-1] is before:
            larger = max(before, step, key=lambda each: abs(each.size))
            size = before.size + step.size
            chi2 = before.chi2 + step.chi2
            joined[-1] = Step(larger.at, before.earliest, step.latest, size, chi2)
        else:
            joined.append(step)
    return joined


def _kind(main: list[Step], fitted: np.ndarray, clock: np.ndarray) -> str:
    """The name of a course, from its main steps or, if it has none, from its direction."""
    if not main:
        is_one_way = np.ptp(fitted) and abs(np.corrcoef(fitted, clock)[0, 1]) > _ONE_WAY
        return "drift" if is_one_way else "irregular"
    if len({step.size > 0 for step in main}) == 1:
        return "step"
    is_there_and_back = not main[2:]
    return "spell" if is_there_and_back else "irregular"


def low_and_high(fitted: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Two values between which the quantity spends nine tenths of its evidence."""
    return np.quantile(fitted, _TAILS, weights=information + 1e-300, method="inverted_cdf")


def _price(step_count: int, degree: int) -> float:
    """What a course must gain in χ² to be worth its steps and the degree of its curve."""
    return PRICE * (degree + step_count) + _PRICE_OF_A_DATE * step_count


def fit(evidence: CellEvidence, noise: Noise, cuts: list[int], clock: np.ndarray) -> Course:
    """The course whose χ² most exceeds its price, starting from ``cuts``."""
    shapes = _Shapes(evidence, noise, clock)
    overall = shapes.noise([], shapes.cells // 2)

    def gain(cuts: list[int], degree: int) -> float:
        places = shapes.places(cuts, degree)
        return shapes.U[places] @ shapes.sizes(places) / overall

    # With two cells, a line and a step are one shape, and the step has a date.
    degrees = [degree for degree in _DEGREES if 2 * degree < shapes.cells]
    tried = {}
    scores: dict[int, float] = {}
    most = np.inf
    for degree in degrees:
        if scores and most - PRICE * degree < max(scores.values()):
            break  # not even the finest curve, with the first steps for nothing, would pay
        tried[degree] = _clear_steps(shapes, cuts, degree)
        scores[degree] = gain(tried[degree], degree) - _price(len(tried[degree]), degree)
        most = gain(tried[0], degrees[-1])
    degree = max(scores, key=lambda degree: scores[degree])
    cuts = tried[degree]

    places = shapes.places(cuts, degree)
    sizes = shapes.sizes(places)
    F = evidence.centred(shapes.F[places])
    fitted = sizes @ F
    smooth = sizes[len(cuts) :] @ F[len(cuts) :]
    dated = [_dated(shapes, cuts, degree, *each) for each in zip(cuts, sizes, strict=False)]
    found = _joined(dated)
    smooth_swing = np.ptp(low_and_high(smooth, evidence.information))
    largest = max([smooth_swing, *(abs(step.size) for step in found)])
    main = [step for step in found if abs(step.size) >= largest / 2]

    # A small step that could be almost anywhere only makes up for what the curve misses.
    widest = SHORTEST_SIDE * shapes.cells
    found = [step for step in found if step in main or step.latest - step.earliest <= widest]

    kind = _kind(main, fitted, clock)
    swing = np.ptp(low_and_high(fitted, evidence.information) if kind == "irregular" else fitted)
    chi2 = gain(cuts, degree)
    return Course(F, fitted, found, main, kind, swing, swing / np.sqrt(chi2 + 1e-300), chi2)
