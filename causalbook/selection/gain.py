"""A change in every weight at once is no one feature's fault.

Noisy labels shrink all the weights, and inflation of the target grows them. Either is a change in
the frozen copy's overall gain, whose sums are the last column of the blocks. So the gain is let go
on learning, as the copy's bias is, unless a single weight is the better explanation.
"""

import numpy as np

from causalbook.selection.allowances import SAME, unit_columns
from causalbook.selection.frozen_copy import CopySums
from causalbook.selection.simple_rule import Movement, movement

LEAST_LEAD = 1  # standard error; by trial, since 2 began to miss the paper's colour


def could_explain(blocks: CopySums, j: int, threshold: float, shut_paths: np.ndarray) -> bool:
    """Whether a change of gain could be why weight j's ratio is above its ``threshold``.

    ``shut_paths`` is (blocks, features), for the shut features that are still restless.
    """
    pair = blocks.columns([j, -1])
    moves = movement(pair)
    path, gain_path = moves.path.T
    if np.isnan(gain_path).any():  # the copy's score has not varied
        return False
    # If the feature is all that the copy uses, its weight is the gain. But no noise turns a gain
    # negative, as a variance above 1 would.
    feature, score = unit_columns(pair.alternating).T
    is_alone = abs(feature @ score) > SAME
    gain_variance = moves.ratio[-1] * moves.v_iid[-1]
    if is_alone:
        return bool(gain_variance < 1)
    # Their drift moves the gain too, so the two are compared without it, if j is restless still.
    own_path, own_gain_path = _residuals(moves.path, shut_paths).T
    if np.mean(own_path**2) > threshold:
        return bool(lead(own_path, own_gain_path) < LEAST_LEAD)
    return bool(lead(path, gain_path) < LEAST_LEAD)


def lead(path: np.ndarray, gain_path: np.ndarray) -> float:
    """By how many standard errors one weight's ratio exceeds the gain's.

    Whichever of the two really moves drags the other along by less, so the one with the larger
    ratio is the better explanation. Over K blocks, with ratios a and b and a mean product c, the
    paired test of two variances is t = (a − b) √(K − 2) / (2 √(a b − c²)).
    """
    a = np.mean(path**2)
    b = np.mean(gain_path**2)
    c = np.mean(path * gain_path)
    return (a - b) * np.sqrt(len(path) - 2) / (2 * np.sqrt(a * b - c**2))


def refitted(moves: Movement, blocks: CopySums) -> Movement:
    """What is left of each weight's path, after a regression on the gain's."""
    gain_path = movement(blocks.columns([-1])).path
    return moves._replace(path=_residuals(moves.path, gain_path))


def _residuals(paths: np.ndarray, causes: np.ndarray) -> np.ndarray:
    """What least squares on the columns of ``causes`` leaves of each column of ``paths``."""
    axes = np.linalg.qr(causes).Q
    return paths - axes @ (axes.T @ paths)
