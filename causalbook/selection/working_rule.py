"""The working rule: the simple rule, with its bar raised by the largest of five allowances."""

import numpy as np

from causalbook.selection import allowances, gain, simple_rule
from causalbook.selection.allowances import Circumstances, Look
from causalbook.selection.frozen_copy import CopySums

ALLOWANCES = {
    "jitter": allowances.jitter,
    "unsettled": allowances.unsettled,
    "spread": allowances.spread,
    "wander": allowances.wander,
    "leak": allowances.leak,
}
COLUMNS = ("own_ratio", *ALLOWANCES)  # which it adds to the simple rule's evidence


def judge(
    blocks: CopySums, circumstances: Circumstances
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The evidence on each feature, and whether it is shut, now or already.

    A feature is shut if own_ratio > threshold + its largest allowance. ``own_ratio`` is v / v_iid
    without any change that all the weights share. The last column of ``blocks`` is the gain's.
    """
    features = blocks.columns(np.s_[:-1])
    moves = simple_rule.movement(features)
    found = simple_rule.evidence(moves)
    threshold = found["threshold"]
    is_open = ~circumstances.is_shut

    restless = _most_restless_first(moves.ratio, threshold, is_open)
    if restless.size:
        shut_paths = moves.path[:, found["is_restless"] & circumstances.is_shut]
        if gain.could_explain(blocks, restless[0], threshold[restless[0]], shut_paths):
            moves = gain.refitted(moves, blocks)
    own_ratio = moves.ratio
    found["own_ratio"] = own_ratio
    found |= {name: np.full(len(own_ratio), np.nan) for name in ALLOWANCES}

    # In this order, a drifting feature is shut before those to which its drift leaks are judged.
    look = Look(features, moves, circumstances)
    for j in _most_restless_first(own_ratio, threshold, is_open):
        for name, allowance in ALLOWANCES.items():
            found[name][j] = allowance(look, j)
        largest = max(found[name][j] for name in ALLOWANCES)
        look.is_shut[j] = own_ratio[j] > threshold[j] + largest
    return found, look.is_shut


def _most_restless_first(ratio: np.ndarray, threshold: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The features whose ratio is above their threshold."""
    restless = np.flatnonzero((ratio > threshold) & among)
    return restless[np.argsort(-ratio[restless], kind="stable")]
