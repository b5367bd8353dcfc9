"""The simple rule: shut a weight whose v is above what its v_iid allows."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from causalbook.selection.frozen_copy import CopySums

LEVEL = 1e-5  # the chance of a false alarm at one look, which leaves room for a thousand looks
LEAST_RATIO = 1.5  # of v to v_iid, which rows that are a little alike can reach; picked by trial


class Movement(NamedTuple):
    """How each weight moves. ``path`` is (blocks, features), and the rest are (features,).

    The path is the weight's move in each block, in standard errors. ``noise`` is the variance that
    chance gives a block's pull, and ``freedom`` the number of blocks that it rests on, less one.
    """

    path: np.ndarray
    noise: np.ndarray
    v_iid: np.ndarray
    freedom: np.ndarray

    @property
    def ratio(self) -> np.ndarray:
        """The ratio v / v_iid, which is near 1 if the order of the rows means nothing."""
        return np.mean(self.path**2, axis=0)


def movement(blocks: CopySums) -> Movement:
    """Each weight's movement over the blocks.

    With Q and H for a block's pull and curvature, and s = H / ΣH for its share,

        noise = mean (1 − s) Σq²,    path = (Q − s ΣQ) / √noise,    v_iid = noise / (mean H)².

    A Newton step on one block would move the weight by −Q / H, and v is the variance of that.
    """
    share = blocks.curvature / blocks.curvature.sum(0)
    noise = np.mean((1 - share) * blocks.squares, axis=0)
    path = (blocks.pull - share * blocks.pull.sum(0)) / np.sqrt(noise)
    v_iid = noise / blocks.curvature.mean(0) ** 2
    # A rare feature has its noise in a few blocks, which count for less than all would.
    freedom = blocks.squares.sum(0) ** 2 / np.sum(blocks.squares**2, axis=0) - 1
    return Movement(path, noise, v_iid, freedom)


def threshold(freedom: np.ndarray) -> np.ndarray:
    """The ratio that chance gives any of the features only with the probability ``LEVEL``.

    By chance, the ratio is a χ² variable over its degrees of ``freedom``.
    """
    by_chance = chdtri(freedom, LEVEL / len(freedom)) / freedom
    return np.maximum(LEAST_RATIO, by_chance)


def evidence(moves: Movement) -> dict[str, np.ndarray]:
    """The numbers by which the rule judges, by their names in the learner's report."""
    ratio = moves.ratio
    allowed = threshold(moves.freedom)
    return {
        "v": ratio * moves.v_iid,
        "v_iid": moves.v_iid,
        "ratio": ratio,
        "threshold": allowed,
        "is_restless": ratio > allowed,
    }


def judge(blocks: CopySums) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The evidence on each feature, and whether it is to be shut."""
    found = evidence(movement(blocks))
    return found, found["is_restless"]
