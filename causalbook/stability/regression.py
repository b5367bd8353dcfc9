"""Linear, logistic and Poisson regression with an offset, and an intercept for each segment."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from causalbook.stability.periods import Periods, within

RIDGE = 0.25  # a prior sd of 2 log-odds keeps a separated block's weights finite
_INTERCEPT_RIDGE = 1e-3
_CACHED_ROWS = 1024  # rows worked on at a time, so that a long block is no slower a row


class Family(NamedTuple):
    """A score ``z`` has the loss ``cumulant(z) - y z``, whose slope is ``mean(z) - y``."""

    cumulant: Callable[[np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    variance: Callable[[np.ndarray], np.ndarray]

    def evidence(self, y: np.ndarray) -> float:
        """Rows of the rarer class, or their equal for a count or a quantity."""
        if self is LOGISTIC:
            return min(y.sum(), len(y) - y.sum())
        return len(y) / 2 if self is LINEAR else min(y.sum(), len(y) / 2)


def _exp(z: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(z, 50))


LINEAR = Family(lambda z: z**2 / 2, lambda z: z, np.ones_like)
LOGISTIC = Family(lambda z: np.logaddexp(0, z), expit, lambda mean: mean * (1 - mean))
POISSON = Family(_exp, _exp, lambda mean: mean)


class Local(NamedTuple):
    """A block's sums at given weights, with its intercepts partialled out.

    For n rows, p terms and s segments, ``means`` (s, p) are the segments' means of the terms,
    weighted by ``curvature`` (n,), and ``centred`` (n, p) the terms x less them. Then

        gradient = Σ residual · x,    hessian = Σ curvature · x xᵀ,

    and ``intercept_step`` (s,) is Newton's step for the intercepts alone.
    """

    centred: np.ndarray
    residual: np.ndarray
    curvature: np.ndarray
    hessian: np.ndarray
    gradient: np.ndarray
    intercept_step: np.ndarray
    means: np.ndarray


class Block:
    """Consecutive rows, whose score is ``offset + X @ weights + the segment's intercept``."""

    def __init__(
        self, X: np.ndarray, y: np.ndarray, offset: np.ndarray, segments: np.ndarray, family: Family
    ) -> None:
        self.X, self.y, self.offset, self.family = X, y, offset, family
        self.sizes = np.diff(segments)
        self.segment = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.members = np.eye(len(self.sizes))[:, self.segment]

    def scatter(self) -> np.ndarray:
        """Sums of products about the segments' means: of the terms, and last the offset."""
        X = np.column_stack([self.X, self.offset])
        X -= (self.members @ X / self.sizes[:, None])[self.segment]
        return X.T @ X

    def scores(self, weights: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        return self.offset + self.X @ weights + intercepts[self.segment]

    def loss(self, weights: np.ndarray, intercepts: np.ndarray) -> float:
        z = self.scores(weights, intercepts)
        losses = self.family.cumulant(z) - self.y * z
        return losses.sum() + _INTERCEPT_RIDGE * intercepts @ intercepts / 2

    def local(self, weights: np.ndarray, intercepts: np.ndarray) -> Local:
        X = self.X.astype(float, order="C")
        fitted = self.family.mean(self.offset + X @ weights + intercepts[self.segment])
        curvature, residual = self.family.variance(fitted), self.y - fitted
        mass = self.members @ curvature + _INTERCEPT_RIDGE
        means = (self.members * curvature) @ X / mass[:, None]
        hessian = _INTERCEPT_RIDGE * means.T @ means
        for start in range(0, len(X), _CACHED_ROWS):
            rows = slice(start, start + _CACHED_ROWS)
            X[rows] -= means[self.segment[rows]]
            scaled = X[rows] * np.sqrt(curvature[rows])[:, None]
            hessian += scaled.T @ scaled
        penalty = _INTERCEPT_RIDGE * intercepts
        step = (self.members @ residual - penalty) / mass
        return Local(X, residual, curvature, hessian, residual @ X + penalty @ means, step, means)


class Response(NamedTuple):
    """What a regression explains: the target, how its rows are cut, and their groups, if any."""

    y: np.ndarray
    family: Family
    periods: Periods
    group: np.ndarray | None = None

    def blocks(self, X: np.ndarray, offset: np.ndarray) -> list[Block]:
        segments = self.periods.segments
        return [
            Block(X[a:b], self.y[a:b], offset[a:b], within(segments, a, b), self.family)
            for a, b in pairwise(self.periods.edges)
        ]

    def dispersion(self, fitted: np.ndarray) -> float:
        """The squared residuals over what the family expects; for a quantity, their variance."""
        return np.sum((self.y - fitted) ** 2) / self.family.variance(fitted).sum()


class Fit(NamedTuple):
    weights: np.ndarray
    intercepts: list[np.ndarray]
    hessian: np.ndarray

    def means(self, blocks: list[Block]) -> np.ndarray:
        pairs = zip(blocks, self.intercepts, strict=True)
        return np.concatenate([b.family.mean(b.scores(self.weights, own)) for b, own in pairs])


def newton(
    blocks: list[Block], centre: np.ndarray, intercepts: list[np.ndarray] | None = None
) -> Fit:
    """Weights that the blocks share, shrunk toward ``centre``, and each block's own intercepts."""

    def loss(weights: np.ndarray, intercepts: list[np.ndarray]) -> float:
        data = sum(block.loss(weights, own) for block, own in zip(blocks, intercepts, strict=True))
        return data + RIDGE * np.sum((weights - centre) ** 2) / 2

    intercepts = intercepts or [np.zeros(len(block.sizes)) for block in blocks]
    weights, current = centre, loss(centre, intercepts)
    for _ in range(50):
        hessian, gradient, own_steps = np.zeros((len(centre),) * 2), RIDGE * (centre - weights), []
        for block, own in zip(blocks, intercepts, strict=True):
            local = block.local(weights, own)
            hessian, gradient = hessian + local.hessian, gradient + local.gradient
            own_steps.append((own, local.intercept_step, local.means))
        step = np.linalg.solve(hessian + RIDGE * np.eye(len(centre)), gradient)
        # Whole steps overshoot when the base rate is far from where the intercepts stand.
        for share in 0.5 ** np.arange(30):
            trial = weights + share * step
            intercepts = [own + share * (alone - means @ step) for own, alone, means in own_steps]
            if (reached := loss(trial, intercepts)) <= current + 1e-9:
                break
        gain, current, weights = current - reached, reached, trial
        if gain < 0.01 or blocks[0].family is LINEAR:
            break
    return Fit(weights, intercepts, hessian)
