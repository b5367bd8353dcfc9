"""Restless directions: those along which the gap between the classes does not hold still.

Javed et al. (2020) ask this of each weight. Asking it of directions lets a cue be spread over any
number of features. ``StableReadout`` and the default search of PwB both find them here.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import fft, linalg, stats

FEWEST_BLOCKS = 24  # fewer cannot show how large chance is
FOLDS = 16  # an environment's rows are dealt at random into this many blocks
NEARLY_ZERO = 1e-300  # stands in for an empty count, so that 0 / 0 is 0
_NEGLIGIBLE = 1e-12  # added to a noise that may be exactly 0
_ROUNDING = 1e-9  # of the rows: a contrast with less information than this has none
_SHRINKAGE = 0.01  # added to each variance; full whitening would magnify the noise in a detector
# The prior's two constants were chosen on the reviews and the speech.
_KNEE = 4  # the principal axis at which the prior has fallen to a half
_LEAN = 2  # the weight of the gap's own direction
_PRIOR_SCALES = np.logspace(-1, 12, 100)  # from a cue below the noise to one with no noise
_ROUNDS = 3  # of estimating a direction and its trajectory in turn; picked by trial


class Blocks(NamedTuple):
    """Each block's rows of each class: their number, and the sum of their features.

    The shapes are (blocks, classes) and (blocks, classes, features).
    """

    counts: np.ndarray
    sums: np.ndarray

    def merged(self, factor: int) -> Self:
        """Longer blocks, each made of ``factor`` neighbours."""
        starts = np.arange(0, len(self.counts), factor)
        return type(self)(np.add.reduceat(self.counts, starts), np.add.reduceat(self.sums, starts))

    def class_means(self) -> np.ndarray:
        """Each class's mean over all the blocks, (classes, features)."""
        return self.sums.sum(0) / self.counts.sum(0).clip(NEARLY_ZERO)[:, None]

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """C_b = Σ (y − ȳ_b)(x − x̄_b)ᵀ and V_b = Σ (y − ȳ_b)(y − ȳ_b)ᵀ, over each block b.

        y is the one-hot label. The shapes are (blocks, classes, features) and (blocks, classes,
        classes).
        """
        shares = self.counts / self.counts.sum(1, keepdims=True).clip(NEARLY_ZERO)
        C = self.sums - shares[:, :, None] * self.sums.sum(1, keepdims=True)
        V = self.counts[:, :, None] * (np.eye(C.shape[1]) - shares[:, None])
        return C, V

    def deviations(self) -> tuple[np.ndarray, np.ndarray]:
        """z_b = C_b − V_b Δ for each block that holds two classes or more, and Δ.

        Δ = (ΣV_b)⁺ ΣC_b is the gap between the classes overall, so z_b is how far the block
        departs from it. Moving all classes alike, or their shares, leaves z_b at zero. Both have a
        row for each contrast between classes, and are scaled to equal noise.
        """
        C, V = self.covariances()
        sizes, axes = np.linalg.eigh(V.sum(0))
        is_known = sizes > _ROUNDING * self.counts.sum()
        contrasts = (axes[:, is_known] / np.sqrt(sizes[is_known])).T
        gap = contrasts @ C.sum(0)
        is_mixed = self.is_mixed()
        z = (contrasts @ (C - V @ (contrasts.T @ gap)))[is_mixed]
        information = np.trace(V, axis1=1, axis2=2)[is_mixed]
        return z * np.sqrt(information.sum() / information)[:, None, None], gap

    def is_mixed(self) -> np.ndarray:
        """Whether each block holds two classes or more."""
        return np.count_nonzero(self.counts, axis=1) > 1


class Drift(NamedTuple):
    """One restless direction, and its ``trajectory``: how the gap moves along it, wave by wave.

    ``is_all`` says that the classes are not shown to differ in any further direction.
    """

    direction: np.ndarray
    detector: np.ndarray
    p_value: float
    trajectory: np.ndarray
    is_all: bool


class Restless(NamedTuple):
    """Directions, strongest first, each a row as long as the features.

    A cue moves the features along its row of ``directions``. Its row of ``detectors``, which is
    cov(x | y)⁻¹ times that, reads the cue off an example. The first shows in ``slow`` waves.
    """

    directions: np.ndarray
    detectors: np.ndarray
    p_values: np.ndarray
    slow: int

    @classmethod
    def nothing(cls, width: int) -> Self:
        """No direction, among ``width`` features."""
        return cls(np.empty((0, width)), np.empty((0, width)), np.empty(0), 1)

    def plus(self, drift: Drift) -> Self:
        """These directions, and one more."""
        return type(self)(
            np.vstack([self.directions, drift.direction]),
            np.vstack([self.detectors, drift.detector]),
            np.append(self.p_values, drift.p_value),
            self.slow if len(self.p_values) else len(drift.trajectory),
        )


def waves(by_block: np.ndarray) -> np.ndarray:
    """The cosine transform over blocks, slowest wave first, without the constant."""
    return fft.dct(by_block, axis=0, norm="ortho")[1:]


def fast(by_wave: np.ndarray) -> np.ndarray:
    """The faster half of the waves, which show what chance alone can do."""
    return by_wave[len(by_wave) // 2 :]


def p_value(energies: np.ndarray, by_chance: np.ndarray, weights: np.ndarray) -> float:
    """An F-test that ``energies`` exceed those ``by_chance``, if each is Σ weight · normal².

    Such a sum is as skewed as a χ² with ν = (Σ weight²)³ / (Σ weight³)² degrees of freedom, and is
    shifted and scaled to be one.
    """
    nu = np.sum(weights**2) ** 3 / np.sum(weights**3) ** 2
    excess = (energies.mean() - by_chance.mean()) / (by_chance.std(ddof=1) + _NEGLIGIBLE)
    return stats.f.sf(1 + excess * np.sqrt(2 / nu), nu * len(energies), nu * len(by_chance))


def _principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matrices that whiten a row, largest principal axis first, and that undo it."""
    variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), 1)
    # Whitening by Cholesky, and then turning, is exact however the features' units differ.
    root = np.linalg.cholesky(covariance + np.diag(_SHRINKAGE * variances))
    turn = np.linalg.eigh(root.T @ root).eigenvectors[:, ::-1]
    return linalg.solve_triangular(root.T, turn), (root @ turn).T


def _prior(gap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where cues live: on the large axes, and along the gap. Eigenvalues, and their vectors.

    P = R + 2 R^½ Δᵀ Δ R^½ / ‖Δ R^½‖², with R = diag 4 / (4 + j) over the principal axes j.
    """
    by_rank = _KNEE / (_KNEE + np.arange(gap.shape[1]))
    lean = gap * np.sqrt(by_rank)  # the small axes of an estimated gap are mostly noise
    lean /= np.linalg.norm(lean) + NEARLY_ZERO
    return np.linalg.eigh(np.diag(by_rank) + _LEAN * lean.T @ lean)


def _direction(slow: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The d of slow ≈ t dᵀ, as seen through unit noise, and its posterior mean of unit length.

    Given d, the trajectory t is the waves' reading of it. Given t, d ~ N(0, τ prior) with the
    likeliest τ. ``slow`` is (waves, features).
    """
    weighted = slow * np.sqrt(prior)
    largest = len(prior) - 1
    _, leading = linalg.eigh(weighted.T @ weighted, subset_by_index=[largest, largest])
    d = leading[:, 0] * np.sqrt(prior)
    variances = 1 + _PRIOR_SCALES[:, None] * prior  # of what is seen, for each τ
    for _ in range(_ROUNDS):
        t = slow @ d
        seen = (t @ slow - len(t) * d) / np.linalg.norm(t)  # less the noise that t and slow share
        deviances = np.sum(np.log(variances) + seen**2 / variances, axis=1)
        d = seen * (1 - 1 / variances[np.argmin(deviances)])
    return seen, d / np.linalg.norm(d)


def _rank_p_value(rows: np.ndarray, rank: int, noise: np.ndarray, weights: np.ndarray) -> float:
    """The chance that noise alone takes ``rows`` so far outside a space of ``rank`` dimensions."""
    singular_values = np.append(linalg.svdvals(rows * np.sqrt(weights)), 0)
    outside = singular_values[[rank]] ** 2
    return p_value(outside, (noise**2 @ weights).ravel(), weights)


def _slow_waves(c: np.ndarray, prior: np.ndarray) -> tuple[int, float]:
    """How many slow waves stand out most, of 2, 4, 8, ..., and the p-value of that.

    ``c`` is (waves, contrasts, features), and a wave's energy is Σ prior · c². The p-value is
    multiplied by the number of tries (Bonferroni).
    """
    energy = np.sum(c**2 @ prior, axis=1)
    weights = np.tile(prior, c.shape[1])
    tries = 2 ** np.arange(1, int(np.log2(len(c) + 1)))
    chance, slow = min((p_value(energy[:m], fast(energy), weights), m) for m in tries)
    return int(slow), chance * len(tries)


def drifts(
    blocks: Blocks, covariance: np.ndarray, alpha: float, known: Restless
) -> Iterator[Drift]:
    """Restless directions beyond the ``known``. ``covariance`` is the features' within classes.

    Chance puts as much energy in the fast waves of z as in the slow ones, and drift does not.
    Each direction that is found is taken out of the waves before the next is sought.
    """
    if not alpha or blocks.is_mixed().sum() < FEWEST_BLOCKS:
        return
    z, gap = blocks.deviations()

    # Work in coordinates that are white, and in which the prior is diagonal.
    whiten, unwhiten = _principal_axes(covariance)
    prior, axes = _prior(gap @ whiten)
    whiten = whiten @ axes
    unwhiten = axes.T @ unwhiten
    removed = np.linalg.qr((known.directions @ whiten).T).Q
    whiten_the_rest = whiten - whiten @ removed @ removed.T
    c = np.tensordot(waves(z), whiten_the_rest, 1)
    gaps = np.tensordot(gap, whiten_the_rest, 1)

    for count in range(1, len(prior) - len(known.directions) + 1):
        slow, chance = _slow_waves(c, prior)
        if chance >= alpha:
            return
        noise = fast(c).std() + _NEGLIGIBLE
        seen, d = _direction(c[:slow].reshape(-1, len(prior)) / noise, prior)
        reading = c @ d
        c -= reading[..., None] * d
        # If the gap lies within the directions found so far, these rows span only that many.
        gaps = np.vstack([gaps, noise * seen])
        is_all = _rank_p_value(gaps, count, fast(c), prior.clip(max=1)) > alpha
        trajectory = reading[:slow] / np.linalg.norm(reading[:slow])
        yield Drift(d @ unwhiten, whiten @ d, chance, trajectory, is_all)
