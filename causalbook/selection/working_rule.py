"""The working rule: shut a feature whose weight moves by more than chance and the rest explain.

Beside the learner, a frozen copy of it predicts each row. Within a group of a few neighbouring
rows, feature j pulls on that copy's weight by

    q = Σ (error − mean error) (x − mean x),    against h = mean p (1 − p) · Σ (x − mean x)².

A block of groups would move the weight by Σq / Σh. The variance of that over the blocks is v, and
Σq² gives v_iid: what v would be if the groups came in any other order.
"""

import numpy as np
from scipy.special import chdtri

from causalbook._support.compiler import compiled, inlined

GROUP = 8  # rows: too few for the base rate or a feature's level to move, and centring costs one
BLOCKS, BLOCKS_A_LOOK = 128, 16  # the copy is renewed after all the blocks
WARM_UP = 8192  # steps, by which a standardised weight can have reached its size
LEAST_RATIO = 1.5  # of v to v_iid, which rows that are a little alike can reach
LEVEL = 1e-5  # of a false alarm at one look
# Set on the benchmark's design streams. The chapter on feature selection explains them.
JITTER, SPREAD, UNSETTLED, UNSEEN, MOST_EXPLAINED = 1.5, 0.4, 2, 0.1, 2 / 3
LEAK = 0.25  # of a drift into uncorrelated features, which the log loss's curve allows
_LEVEL_RATE = 0.02  # the copy's bias follows the base rate, over a few hundred rows
# Rows of the running sums of a group, whose last column is the bias's, and of the blocks' sums.
COPY, ORIGIN, SUM_X, SUM_EX, SUM_XX = range(5)
PULL, SQUARES, CURVATURE, MEAN, ALTERNATING = range(5)


def longer(block_rows: int) -> int:
    """The next copy's rows to a block. Longer blocks see a smaller drift, but later."""
    return min(max(128, 4 * block_rows), 8192)


@inlined
def observe(
    sums: np.ndarray, row: np.ndarray, active: np.ndarray, target: float, logistic: bool
) -> None:
    """Add a row to the sums of its group. Only its ``active`` features are off their origin."""
    n, z = len(row), sums[COPY, len(row)]
    for i in active:
        z += sums[COPY, i] * (row[i] - sums[ORIGIN, i])
    p = 1 / (1 + np.exp(-z)) if logistic else z
    for i in active:
        x = row[i] - sums[ORIGIN, i]
        sums[SUM_X, i] += x
        sums[SUM_EX, i] += (p - target) * x
        sums[SUM_XX, i] += x * x
    sums[SUM_X, n] += 1
    sums[SUM_EX, n] += p - target
    sums[SUM_XX, n] += p * (1 - p) if logistic else 1


@compiled
def close_group(sums: np.ndarray, block: np.ndarray, sign: int) -> None:
    """Add a whole group to the sums of its block. Groups take turns in their ``sign``."""
    share, errors, curvature = 1 / sums[SUM_X, -1], sums[SUM_EX, -1], sums[SUM_XX, -1]
    for i in range(block.shape[1]):
        mean = share * sums[SUM_X, i]
        pull = sums[SUM_EX, i] - errors * mean
        block[PULL, i] += pull
        block[SQUARES, i] += pull * pull
        block[CURVATURE, i] += curvature * (share * sums[SUM_XX, i] - mean * mean)
        block[MEAN, i] += mean
        block[ALTERNATING, i] += sign * mean
    sums[COPY, -1] -= _LEVEL_RATE * errors
    sums[SUM_X:] = 0


def _unit(columns: np.ndarray) -> np.ndarray:
    """Centred and of length 1, so that products of columns are correlations."""
    columns = columns - columns.mean(0)
    return np.nan_to_num(columns / np.linalg.norm(columns, axis=0))


@np.errstate(all="ignore")  # a feature may not have varied
def judge(
    blocks: np.ndarray,
    block_rows: int,
    step_size: np.ndarray,
    is_number: np.ndarray,
    is_shut: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Each feature's v and v_iid, whether it is restless, and whether it is now to be shut.

    Every term is in units of the feature's own v_iid. ``is_number`` marks those that are not flags.
    """
    pull, squares, curvature, mean, alternating = blocks.swapaxes(0, 1)
    share = curvature / curvature.sum(0)
    noise = np.sqrt(np.mean(squares * (1 - share), axis=0))
    trajectory = (pull - share * pull.sum(0)) / noise
    ratio, v_iid = np.mean(trajectory**2, axis=0), (noise / curvature.mean(0)) ** 2
    freedom = squares.sum(0) ** 2 / np.sum(squares**2, axis=0) - 1
    chance = np.maximum(LEAST_RATIO, chdtri(freedom, LEVEL / len(ratio)) / freedom) - 1
    is_restless = ratio - 1 > chance

    jitter = step_size * np.sqrt(block_rows / v_iid) / 2  # the variance that Adam's steps keep up
    spread = block_rows * np.var(len(share) * share, axis=0) / 4 - 1
    # A fixed curve leaves no more than all the error, which bounds how far it can tilt a weight.
    wander = 2 * (mean.var(0) / np.mean(alternating**2, axis=0) - 1)
    lag, size = (pull.mean(0) / noise) ** 2, noise**2 / curvature.mean(0)
    terms = np.nan_to_num([ratio - 1, is_number * spread, wander, lag, size], posinf=1e99)
    excess, spread, wander, lag, size = terms.clip(0)
    paths, means, features = map(_unit, (trajectory, mean, alternating))
    shut = is_shut.copy()

    for j in sorted(np.flatnonzero(is_restless & ~shut), key=lambda j: -excess[j]):
        overlap = np.abs(features[:, j] @ features)
        leak = ((overlap + LEAK + len(mean) ** -0.5) ** 2 * excess * size / size[j])[shut]
        moved = np.sqrt((lag + excess) * size / size[j])
        unsettled = np.sum((moved - (overlap + LEAK) * moved[j])[~shut].clip(0) ** 2)
        floor = JITTER * jitter[j] + SPREAD * max(spread[j], np.median(spread))
        floor += UNSETTLED * unsettled + UNSEEN * (is_number[j] * wander[j] + leak.sum())

        fits = (paths[:, j] @ np.c_[means, paths[:, shut]]) ** 2
        by_own_mean = paths[np.argsort(mean[:, j]), j].reshape(8, -1).mean(1)
        fits[j] = is_number[j] * len(mean) * np.mean(by_own_mean**2)
        explained = np.sort(np.minimum(fits * excess[j], np.r_[wander, leak]))[-2:].sum()

        is_copy = (overlap[shut] > 0.99).any()  # such as red, once green is shut
        shut[j] = is_copy or (
            excess[j] > chance[j] + floor and explained < MOST_EXPLAINED * excess[j]
        )
    return ratio * v_iid, v_iid, is_restless, shut & ~is_shut
