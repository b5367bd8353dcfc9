"""The test: Javed et al.'s v against v_iid, at every time scale.

There is one contrast, a Haar wavelet: the quantity on the left of a *window* against that on its
right. The widest window is the whole table, and each scale halves the width. At each scale, the
largest χ² shows a break (the sup-LM test of Andrews, 1993), and the mean χ² is v, which shows a
quantity that is restless throughout.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from causalbook.stability.auditing.evidence import CellEvidence
from causalbook.stability.auditing.noise import Noise

_SCALES = 6  # the narrowest windows are a 32nd of the table, which is 6 cells of 200
_SHIFTS = 4  # windows start every quarter of their width, so a change is mid-way in some window
_CUTS = 8  # and are cut at each eighth, so that a break is always near a cut


class Windows(NamedTuple):
    """Each window runs from cell ``start`` up to ``stop``, and is split at cell ``cut``."""

    start: np.ndarray
    cut: np.ndarray
    stop: np.ndarray


class Scan(NamedTuple):
    """What the scan found. ``strength`` is the largest χ² over v_iid.

    ``cuts`` has the cut of each of the narrowest significant windows that do not overlap. Each
    such window holds a change (narrowest significance pursuit: Fryzlewicz, 2021).
    """

    p_value: float
    strength: float
    cuts: list[int]


@cache
def windows(cells: int, scale: int) -> Windows:
    """The windows of one scale. Neither side of a cut is under half the narrowest width."""
    width = cells / 2**scale
    shortest = max(1, cells // 2**_SCALES)
    found = set()
    for start in np.linspace(0, cells - width, _SHIFTS * (2**scale - 1) + 1):
        for eighth in range(1, _CUTS):
            edges = round(start), round(start + width * eighth / _CUTS), round(start + width)
            if np.diff(edges).min() >= shortest:
                found.add(edges)
    return Windows(*np.array(sorted(found), int).reshape(-1, 3).T)


@cache
def neighbours(cells: int, scale: int) -> Windows:
    """The windows of one scale that lie end to end, each cut in the middle."""
    edges = np.linspace(0, cells, 2 ** (scale + 1) + 1).round().astype(int)
    return Windows(edges[:-2:2], edges[1:-1:2], edges[2::2])


class Wavelets:
    """The χ² of any window, from running totals of the ``evidence``.

    The contrast f is −1 / ΣI on the left of the cut and 1 / ΣI on its right, each sum being over
    that side. So f S is the quantity on the right less that on the left, and

        χ² = (f S)² / (f C fᵀ) / excess,    excess = max(1, Σ f² O / Σ f² I).

    The excess is a sandwich variance: where the rows are noisier than the model expects, or one
    row is wild, a score counts for less.
    """

    def __init__(self, evidence: CellEvidence) -> None:
        self._floor = evidence.floor
        self._S = np.r_[0, evidence.score.cumsum()]
        self._I = np.r_[0, evidence.information.cumsum()]
        self._O = np.r_[0, evidence.squares.cumsum()]
        self._C = np.zeros((len(self._S), len(self._S)))
        self._C[1:, 1:] = evidence.covariance.cumsum(0).cumsum(1)

    def _heights(self, window: Windows) -> tuple[np.ndarray, np.ndarray]:
        """The size of f on the left and on the right."""
        start, cut, stop = window
        left = 1 / (self._I[cut] - self._I[start] + self._floor)
        right = 1 / (self._I[stop] - self._I[cut] + self._floor)
        return left, right

    def excess(self, window: Windows) -> np.ndarray:
        """How much noisier each window's rows are than the model expects; at least 1."""
        start, cut, stop = window
        left, right = self._heights(window)
        observed = left**2 * (self._O[cut] - self._O[start])
        observed += right**2 * (self._O[stop] - self._O[cut])
        return np.maximum(1, observed / (left + right))

    def chi2(self, window: Windows) -> np.ndarray:
        """The χ² of each window, if its rows are independent."""
        left, right = self._heights(window)
        # A sum of f times anything is a mix of its running totals at the window's three edges.
        edges = np.array(window)
        mix = np.array([left, -left - right, right])
        difference = np.sum(mix * self._S[edges], axis=0)
        variance = np.einsum("iw,ijw,jw->w", mix, self._C[edges[:, None], edges], mix)
        variance = variance.clip(0) + self._floor * np.sum(mix**2, axis=0)
        return difference**2 / variance / self.excess(window)


def share_of_alpha(scale: int) -> float:
    """1 / ((s + 1)(s + 2)), which adds up to under 1, and gives most to the widest windows."""
    return 1 / ((scale + 1) * (scale + 2))


def _narrowest_apart(found: list[tuple[int, int, int]]) -> list[int]:
    """The cuts of those windows that overlap none before them in the list."""
    kept: list[tuple[int, int, int]] = []
    for start, cut, stop in found:
        if all(stop <= first or last <= start for first, _, last in kept):
            kept.append((start, cut, stop))
    return [cut for _, cut, _ in kept]


def scan(evidence: CellEvidence, noise: Noise, alpha: float) -> Scan:
    """Test every window at every scale, with Bonferroni's correction.

    A scale's share of ``alpha`` is split in half. One half is shared by its windows, each of which
    has an F test of χ² / v_iid. The other is for the F test of v / v_iid.
    """
    cells = len(evidence.score)
    contrasts = Wavelets(evidence)
    p_value = 1.0
    strength = 0.0
    significant = []  # narrowest first, and at each scale clearest first
    for scale in reversed(range(_SCALES)):
        if cells < 2 ** (scale + 1):
            continue
        share = share_of_alpha(scale) / 2
        tried = windows(cells, scale)
        ratios = contrasts.chi2(tried) / noise.v_iid
        of_break = special.fdtrc(1, noise.freedom, ratios.max()) * len(ratios) / share
        p_value = min(p_value, of_break)
        strength = max(strength, ratios.max())
        if scale:  # the mean of one window would only repeat the test for a break
            v = contrasts.chi2(neighbours(cells, scale)).mean()
            p_value = min(p_value, special.fdtrc(2**scale, noise.freedom, v / noise.v_iid) / share)

        if of_break < alpha:
            critical = special.stdtrit(noise.freedom, alpha * share / len(ratios) / 2) ** 2
            for place in np.argsort(-ratios)[: np.sum(ratios > critical)]:
                significant.append((tried.start[place], tried.cut[place], tried.stop[place]))
    return Scan(p_value, strength, _narrowest_apart(significant))
