"""Five things that move a weight though its feature is not to blame, and how far each can.

Each function gives the part of feature j's ratio v / v_iid that its cause could produce. The
chapter "Gating on your own stream" shows the stream that needs it. The multipliers were set by
trial, on the benchmark of streams and on harder variants of it.
"""

from typing import NamedTuple

import numpy as np

from causalbook.selection.frozen_copy import CopySums
from causalbook.selection.simple_rule import Movement

JITTER = 1.5
UNSETTLED = 2
SPREAD = 0.4
IN_STEP = 1.5  # so a cause spares a weight if it explains two thirds of the movement
LEAST_OVERLAP = 0.25  # the log loss's curve ties even uncorrelated features together
SAME = 0.99  # a correlation above which two features are one, as red and green are
_BINS = 8  # in which a curve of any shape shows, with two blocks in each at the first look
_CAUSES = 2  # as a curve may be the product of two features


class Circumstances(NamedTuple):
    """What the learner knows beside the blocks. The arrays have an entry for each feature.

    ``step_size`` is Adam's, in the weight's own units, and ``is_number`` marks what is no flag.
    """

    block_rows: int
    step_size: np.ndarray
    is_number: np.ndarray
    is_shut: np.ndarray


class Look:
    """One look at the blocks, with the quantities that the allowances share.

    ``excess`` is the ratio less 1. ``scale`` turns it into the variance that the weight's movement
    adds to the score, by which one feature can be compared with another.
    """

    def __init__(self, blocks: CopySums, moves: Movement, circumstances: Circumstances) -> None:
        self.blocks = blocks
        self.moves = moves
        self.block_rows, self.step_size, self.is_number, is_shut = circumstances
        self.is_shut = is_shut.copy()  # which grows as the rule shuts features
        self.excess = _positive(moves.ratio - 1)
        self.scale = _positive(moves.noise / blocks.curvature.mean(0))
        self.paths = unit_columns(moves.path)
        self.means = unit_columns(blocks.mean)
        self.features = unit_columns(blocks.alternating)

    def overlap(self, j: int) -> np.ndarray:
        """The size of each feature's correlation with feature j, from group to group."""
        return np.abs(self.features[:, j] @ self.features)


def unit_columns(columns: np.ndarray) -> np.ndarray:
    """Centred and of length 1, so that products of columns are correlations."""
    centred = columns - columns.mean(0)
    return np.nan_to_num(centred / np.linalg.norm(centred, axis=0))


def _positive(values: np.ndarray) -> np.ndarray:
    """A feature that has not varied gives 0 / 0, and explains nothing."""
    return np.where(values > 0, values, 0)


def jitter(look: Look, j: int) -> float:
    """The learner's own noise, which a TD target inherits: 1.5 · (η / 2) √(block rows / v_iid).

    Adam's steps of size η keep up a variance of η σ / 2 in a weight. Here σ is the standard error
    that a single row would give it, √(block rows · v_iid).
    """
    return JITTER * look.step_size[j] / 2 * np.sqrt(look.block_rows / look.moves.v_iid[j])


def unsettled(look: Look, j: int) -> float:
    """Other open weights that are on the move too: 2 Σ_i (m_i − (overlap_i + ¼) m_j)₊².

    m² is how far a weight has moved and lies from the copy's: (excess + (mean Q)² / noise) · scale,
    over feature j's scale. The part that feature j could itself have caused does not count.
    """
    lag = _positive(look.blocks.pull.mean(0) ** 2 / look.moves.noise)
    moved = np.sqrt((look.excess + lag) * look.scale / look.scale[j])
    caused_by_j = (look.overlap(j) + LEAST_OVERLAP) * moved[j]
    return UNSETTLED * np.sum(_positive(moved - caused_by_j)[~look.is_shut] ** 2)


def spread(look: Look, j: int) -> float:
    """A number whose spread changes, under a curve: 0.4 (block rows · var(H / mean H) / 4 − 1)₊.

    var(H / mean H) / 4 is the variance of the logarithm of the feature's sd, and chance alone makes
    that about 1 / block rows. A flag has two values, through which every curve is straight.
    """
    if not look.is_number[j]:
        return 0
    curvature = look.blocks.curvature[:, j]
    change = np.var(curvature / curvature.mean()) / 4
    return SPREAD * max(0, look.block_rows * change - 1)


def wander(look: Look, j: int) -> float:
    """Features whose means change, under a curve: 1.5 Σ min(R_i² · excess_j, bound_i).

    The sum is over the two largest. R_i is the correlation of weight j's path with feature i's
    mean, block by block; for a number's own mean, R² is that of a step function of it. A mean that
    hardly moves can explain little, so bound = 2 (var mean / its variance by chance − 1).
    """
    blocks = look.blocks
    by_chance = np.mean(blocks.alternating**2, axis=0)
    bounds = _positive(2 * (blocks.mean.var(0) / by_chance - 1))
    in_step = (look.paths[:, j] @ look.means) ** 2
    by_own_mean = look.paths[np.argsort(blocks.mean[:, j]), j]
    steps = by_own_mean.reshape(_BINS, -1).mean(1)
    in_step[j] = steps.var() / by_own_mean.var() if look.is_number[j] else 0
    explained = np.minimum(in_step * look.excess[j], bounds)
    return IN_STEP * np.sort(explained)[-_CAUSES:].sum()


def leak(look: Look, j: int) -> float:
    """The drift of shut features, which passes to their like: 1.5 Σ min(R_i² · excess_j, bound_i).

    R_i is the correlation of the two paths. Over K blocks, an overlap is known to within 1 / √K, so
    bound = (overlap + ¼ + 1 / √K)² · excess_i · scale_i / scale_j. A shut feature that is the same
    as j passes nothing, since its drift is j's own.
    """
    overlap = look.overlap(j)
    most_passed = overlap + LEAST_OVERLAP + len(look.paths) ** -0.5
    bounds = most_passed**2 * look.excess * look.scale / look.scale[j]
    in_step = (look.paths[:, j] @ look.paths) ** 2
    explained = np.minimum(in_step * look.excess[j], bounds)
    return IN_STEP * explained[look.is_shut & (overlap < SAME)].sum()
