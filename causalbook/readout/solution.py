"""From a tally to a readout: the weights, and the trajectories of what was removed."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbook.readout.base_rates import confounded_part, equal_shares_p_value
from causalbook.readout.discriminant import ClassSums, Discriminant, discriminant
from causalbook.readout.restless import FOLDS, Blocks, Restless
from causalbook.readout.tally import Findings, Tally

BINARY = 2  # classes, which share one row of weights and one trajectory
_MOST_POINTS = 256  # of a trajectory; a plot can show no more


class Conclusion(NamedTuple):
    """What was removed, the readout, and the trajectories and words that describe them."""

    restless: Restless
    coef: np.ndarray
    intercept: np.ndarray
    centre: np.ndarray
    sd: np.ndarray
    courses: pd.DataFrame
    block_length: int | None
    explanation: str


def has_unequal_shares(findings: Findings, alpha: float) -> bool:
    """Whether there are environments, and their shares of the classes differ."""
    history = findings.history
    if not (history.by_environment and alpha):
        return False
    return equal_shares_p_value(history.blocks.merged(FOLDS).counts) < alpha


def within_environments(findings: Findings, tally: Tally) -> Findings:
    """The same findings, with the classes' means compared within each environment."""
    environments = findings.history.blocks.merged(FOLDS)
    mass = environments.counts.sum()
    # Rows from before a restart were corrected then.
    shifts = -confounded_part(environments) * mass / (mass + tally.earlier_mass)
    return findings._replace(
        plain=findings.plain.shifted(shifts), balanced=findings.balanced.shifted(shifts)
    )


def conclusion(findings: Findings, tally: Tally, classes: np.ndarray, words: str) -> Conclusion:
    """The readout that avoids the cues, and their trajectories."""
    history = findings.history
    cues = toward_last_class(findings.cues, history.blocks)
    fitted = readout(findings.balanced, tally.origin, cues)
    steady_rows = max(1, history.rows // cues.slow)  # half a period of the fastest slow wave
    factor = steady_rows // (2 * history.block_length)
    course = courses(history.blocks, list(tally.environments), cues, factor, classes)
    is_over_time = len(cues.directions) > 0 and not history.by_environment
    return Conclusion(cues, *fitted, course, steady_rows if is_over_time else None, words)


def readout(sums: ClassSums, origin: np.ndarray, cues: Restless) -> Discriminant:
    """The discriminant that gives the ``cues`` no weight, from sums taken about ``origin``."""
    moments = sums.moments()
    return discriminant(moments._replace(means=moments.means + origin), cues.directions)


def toward_last_class(cues: Restless, blocks: Blocks) -> Restless:
    """A direction's sign is arbitrary, and this one makes its trajectory read as expected."""
    means = blocks.class_means()
    signs = np.where(cues.detectors @ (means[-1] - means[0]) < 0, -1, 1)[:, None]
    return cues._replace(directions=signs * cues.directions, detectors=signs * cues.detectors)


def courses(
    blocks: Blocks,
    environments: Sequence[Hashable],
    cues: Restless,
    factor: int,
    classes: np.ndarray,
) -> pd.DataFrame:
    """Each class's gap from the rest along each direction.

    There is a point for each of the ``environments``, or else for every ``factor`` blocks.
    """
    factor = max(factor, math.ceil(len(blocks.counts) / _MOST_POINTS))
    counts, sums = blocks.merged(FOLDS if environments else factor)
    sizes = counts.sum(1, keepdims=True)
    readings = sums @ cues.detectors.T  # (points, classes, directions)
    with np.errstate(divide="ignore", invalid="ignore"):  # a block may lack a class
        others = (readings.sum(1, keepdims=True) - readings) / (sizes - counts)[..., None]
        gaps = readings / counts[..., None] - others
    if len(classes) == BINARY:
        classes = classes[1:]  # the first class's gap only mirrors the second's
        gaps = gaps[:, 1:]
    middle_rows = np.cumsum(sizes) - sizes[:, 0] / 2
    levels = [environments or middle_rows, classes, range(len(cues.detectors))]
    index = pd.MultiIndex.from_product(levels, names=["block", "class", "direction"])
    return pd.DataFrame({"gap": gaps.ravel()}, index).reset_index()
