"""What a ``StableReadout`` has concluded, with the trajectories and words that describe it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbook.readout.restless import FEWEST_BLOCKS, FOLDS, Blocks, Restless
from causalbook.readout.tally import Tally

_MOST_POINTS = 256  # of a trajectory; a plot can show no more
_FEW_ROWS = 2000  # below which real cues are often missed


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


def toward_last_class(found: Restless, blocks: Blocks) -> Restless:
    """A direction's sign is arbitrary, and this one makes its trajectory read as expected."""
    means = blocks.sums.sum(0) / blocks.counts.sum(0).clip(1e-300)[:, None]
    signs = np.where(found.detectors @ (means[-1] - means[0]) < 0, -1, 1)[:, None]
    return found._replace(directions=signs * found.directions, detectors=signs * found.detectors)


def explanation(tally: Tally, removed: int, objection: str | None) -> tuple[str, bool]:
    """What was done and why, and whether the user should be warned of it."""
    done = f"StableReadout removed {removed or 'no'} direction{'' if removed == 1 else 's'}"
    if objection:
        overrule = 'To remove all that are restless, pass remove="all".'
        return f"{done}. It saw drift and left it, because {objection}. {overrule}", True
    if removed:
        return f"{done}, and saw no other drift.", False
    if tally.by_environment and len(tally.environments) < 2:
        return "With one environment, StableReadout can find nothing to remove.", True
    if tally.blocks.merged(tally.persistence).is_mixed().sum() < FEWEST_BLOCKS:
        return (
            "StableReadout could not look for restless directions: the rows are too few, or are "
            "sorted by class. The label must change about 200 times, and thousands to do well."
        ), True
    nothing = f"StableReadout found no restless direction in {tally.rows:,} rows, and removed none"
    if len(tally.sample.y) < _FEW_ROWS * tally.persistence:
        return f"{nothing}. The rows are too few, or too alike, to rule out a cue.", True
    return f"{nothing}. A cue that drifts little, or not at all, would be missed.", False


def courses(tally: Tally, found: Restless, factor: int, classes: np.ndarray) -> pd.DataFrame:
    """Each class's gap from the rest along each direction, ``factor`` blocks at a time."""
    factor = max(factor, -(-len(tally.blocks.counts) // _MOST_POINTS))
    counts, sums = tally.blocks.merged(FOLDS if tally.by_environment else factor)
    sizes, readings = counts.sum(1, keepdims=True), sums @ found.detectors.T
    with np.errstate(divide="ignore", invalid="ignore"):  # a block may lack a class
        others = (readings.sum(1, keepdims=True) - readings) / (sizes - counts)[..., None]
        gaps = readings / counts[..., None] - others
    first = int(len(classes) == 2)
    middles = np.cumsum(sizes) - sizes[:, 0] / 2
    axes = list(tally.environments) or middles, classes[first:], range(gaps.shape[2])
    index = pd.MultiIndex.from_product(axes, names=["block", "class", "direction"])
    return pd.DataFrame({"gap": gaps[:, first:].ravel()}, index).reset_index()
