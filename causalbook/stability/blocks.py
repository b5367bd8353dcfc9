"""The joint model, fitted to all rows and then to each block of consecutive rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

FEWEST_BLOCKS, MOST_BLOCKS = 4, 32
_COSINES = 192  # over all blocks, so that "slow" means the same however many there are
_SEGMENTS = 4  # intercepts in a block, which absorb the base rate even as it moves inside one
_RIDGE = 0.25  # a prior sd of 2 log-odds keeps a separated block's weights finite
_INTERCEPT_RIDGE = 1e-3
_MEMORIES_IN_A_BLOCK = 100
_CACHED_ROWS = 1024  # rows worked on at a time, so that a long block is no slower a row


class _Local(NamedTuple):
    """A block's view of given weights, with its intercepts partialled out."""

    centred: np.ndarray
    residual: np.ndarray
    hessian: np.ndarray
    gradient: np.ndarray
    intercept_step: np.ndarray
    means: np.ndarray


class _Block:
    def __init__(self, X: np.ndarray, y: np.ndarray, logistic: bool) -> None:
        self.X, self.y, self.logistic = X, y, logistic
        self.segment = np.arange(len(y)) * _SEGMENTS // len(y)
        self.members = np.eye(_SEGMENTS)[:, self.segment]

    def scatter(self) -> np.ndarray:
        """Sums of products of the terms about their segments' means."""
        X = self.X.astype(float, order="C")
        X -= (self.members @ X / self.members.sum(1, keepdims=True))[self.segment]
        return X.T @ X

    def loss(self, weights: np.ndarray, intercepts: np.ndarray) -> float:
        z = self.X @ weights + intercepts[self.segment]
        losses = np.logaddexp(0, z) - self.y * z if self.logistic else (z - self.y) ** 2 / 2
        return losses.sum() + _INTERCEPT_RIDGE * intercepts @ intercepts / 2

    def local(self, weights: np.ndarray, intercepts: np.ndarray) -> _Local:
        X = self.X.astype(float, order="C")
        z = X @ weights + intercepts[self.segment]
        fitted = expit(z) if self.logistic else z
        curvature = fitted * (1 - fitted) if self.logistic else np.ones_like(z)
        residual = self.y - fitted
        mass = self.members @ curvature + _INTERCEPT_RIDGE
        means = (self.members * curvature) @ X / mass[:, None]
        hessian = _INTERCEPT_RIDGE * means.T @ means
        for start in range(0, len(X), _CACHED_ROWS):
            rows = slice(start, start + _CACHED_ROWS)
            X[rows] -= means[self.segment[rows]]
            scaled = X[rows] * np.sqrt(curvature[rows])[:, None]
            hessian += scaled.T @ scaled
        pull = _INTERCEPT_RIDGE * intercepts
        step = (self.members @ residual - pull) / mass
        return _Local(X, residual, hessian, residual @ X + pull @ means, step, means)


def _newton(
    blocks: list[_Block], centre: np.ndarray, intercepts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shared weights shrunk toward ``centre``, each block's intercepts, and the Hessian."""

    def loss(weights: np.ndarray, intercepts: np.ndarray) -> float:
        data = sum(block.loss(weights, own) for block, own in zip(blocks, intercepts, strict=True))
        return data + _RIDGE * np.sum((weights - centre) ** 2) / 2

    weights, current = centre, loss(centre, intercepts)
    for _ in range(50):
        parts = [
            block.local(weights, own)[2:] for block, own in zip(blocks, intercepts, strict=True)
        ]
        hessians, gradients, intercept_steps, means = map(np.array, zip(*parts, strict=True))
        hessian, gradient = hessians.sum(0), gradients.sum(0) - _RIDGE * (weights - centre)
        step = np.linalg.solve(hessian + _RIDGE * np.eye(len(centre)), gradient)
        # Whole steps overshoot when the base rate is far from where the intercepts stand.
        for share in 0.5 ** np.arange(30):
            trial = weights + share * step, intercepts + share * (intercept_steps - means @ step)
            if (reached := loss(*trial)) <= current + 1e-9:
                break
        gain, current, (weights, intercepts) = current - reached, reached, trial
        if gain < 0.01 or not blocks[0].logistic:
            break
    return weights, intercepts, hessian


@dataclass(frozen=True)
class BlockFits:
    """Each block's weights, and all that is needed to say how far chance would scatter them.

    ``covariance`` is the posterior's, and ``sampling`` the part of it that comes from the data;
    both assume independent rows. ``wobbles`` are the same weights' responses to slow cosines
    within the block, whose size shows what dependence between rows really does to them.
    ``memory`` is each term's integrated autocorrelation time, in rows, and ``spread`` the terms'
    covariance within segments, the only variation that the weights are estimated from.
    """

    edges: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    sampling: np.ndarray
    wobbles: np.ndarray
    memory: np.ndarray
    spread: np.ndarray


def _fit(X: np.ndarray, y: np.ndarray, logistic: bool, n_blocks: int, cosines: int) -> BlockFits:
    edges = np.linspace(0, len(y), n_blocks + 1).astype(int)
    blocks = [_Block(X[a:b], y[a:b], logistic) for a, b in pairwise(edges)]
    identity = np.eye(X.shape[1])
    pooled, intercepts, _ = _newton(blocks, np.zeros(X.shape[1]), np.zeros((n_blocks, _SEGMENTS)))
    # Indicators that sum to one leave directions that no data can fix. They are no uncertainty.
    spread = np.sum([block.scatter() for block in blocks], axis=0) / len(y)
    sizes, directions = np.linalg.eigh(spread)
    known = directions[:, sizes > 1e-10]
    fits, lagged, squares = [], np.zeros(X.shape[1]), np.full(X.shape[1], 1e-300)
    for block, own in zip(blocks, intercepts, strict=True):
        # Residuals of the pooled fit: a block's own fit would have soaked up the slow noise.
        null = block.local(pooled, own)
        scores = null.centred * null.residual[:, None]
        weights, _, hessian = _newton([block], pooled, own[None])
        inverse = known @ np.linalg.inv(known.T @ (hessian + _RIDGE * identity) @ known) @ known.T
        phase = np.outer(np.arange(1, cosines + 1), np.arange(len(scores)) + 0.5) / len(scores)
        wobbles = np.sqrt(2) * np.cos(np.pi * phase) @ scores @ inverse
        noise = 1.0 if logistic else max(np.mean(null.residual**2), 1e-6)
        fits.append((weights, noise * inverse, noise * inverse @ hessian @ inverse, wobbles))
        lagged += np.einsum("ij,ij->j", scores[1:], scores[:-1])
        squares += np.einsum("ij,ij->j", scores, scores)
    correlation = np.clip(lagged / squares, 0, 1 - 1e-9)
    memory = (1 + correlation) / (1 - correlation)
    weights, covariance, sampling, wobbles = map(np.array, zip(*fits, strict=True))
    # Centring persistent rows moves some noise to frequency zero, where cosines cannot see it.
    wobbles *= np.sqrt(1 + 3 * (memory - 1) * _SEGMENTS / edges[1])
    return BlockFits(edges, weights, covariance, sampling, wobbles, memory, spread)


def fit_blocks(X: np.ndarray, y: np.ndarray, logistic: bool) -> BlockFits:
    """Use as many blocks as the rows, the rarer class and the rows' memory can support."""
    evidence = min(y.sum(), len(y) - y.sum()) if logistic else len(y) / 2
    wanted = int(np.clip(evidence / max(100, 2 * X.shape[1]), FEWEST_BLOCKS, MOST_BLOCKS))

    def plan(memory: float) -> tuple[int, int]:
        room = len(y) / (_MEMORIES_IN_A_BLOCK * memory)
        n_blocks = int(np.clip(room, FEWEST_BLOCKS, wanted))
        return n_blocks, int(
            _COSINES * np.clip(room, n_blocks, MOST_BLOCKS) / MOST_BLOCKS / n_blocks
        )

    fits = _fit(X, y, logistic, *plan(1))
    # The few percent that chance adds to independent rows' memory is not worth a second fit.
    needed = plan(round(fits.memory.max()))
    return fits if needed == plan(1) else _fit(X, y, logistic, *needed)
