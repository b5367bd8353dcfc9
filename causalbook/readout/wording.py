"""What a ``StableReadout`` tells its user: its explanation, and the table of what it removed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbook.readout.restless import FEWEST_BLOCKS, FOLDS
from causalbook.readout.solution import Conclusion
from causalbook.readout.tally import Findings

UNEQUAL_SHARES = (
    "The environments differ in their shares of the classes, so it compared the classes within "
    "each, and does not use the environment to guess the label."
)
_FEW_ROWS = 2000  # below which real cues are often missed
_MOST_NAMED = 3  # features for a direction, which fit on a line
_LEAST_NAMED = 1 / 3  # of the largest feature's move; arbitrary


class Explanation(NamedTuple):
    """What was done and why, and whether the user should be warned of it."""

    words: str
    is_warning: bool


def explanation(findings: Findings) -> Explanation:
    """Say what was removed, or why nothing was."""
    removed = len(findings.cues.directions)
    done = f"StableReadout removed {removed or 'no'} direction{'' if removed == 1 else 's'}"
    if findings.objection:
        left = f"It saw drift and left it, because {findings.objection}."
        overrule = 'To remove all that are restless, pass remove="all".'
        return Explanation(f"{done}. {left} {overrule}", True)
    if removed:
        return Explanation(f"{done}, and saw no other drift.", False)

    history = findings.history
    persistence = history.persistence()
    if history.by_environment and len(history.blocks.counts) == FOLDS:
        return Explanation("With one environment, StableReadout can find nothing to remove.", True)
    if history.blocks.merged(persistence).is_mixed().sum() < FEWEST_BLOCKS:
        words = (
            "StableReadout could not look for restless directions: the rows are too few, or are "
            "sorted by class. The label must change about 200 times, and thousands to do well."
        )
        return Explanation(words, True)
    none = f"StableReadout found no restless direction in {history.rows:,} rows, and removed none."
    if len(history.sample.y) < _FEW_ROWS * persistence:
        return Explanation(f"{none} The rows are too few, or too alike, to rule out a cue.", True)
    return Explanation(f"{none} A cue that drifts little, or not at all, would be missed.", False)


def report(solution: Conclusion, names: np.ndarray) -> pd.DataFrame:
    """A row for each removed direction: its p-value, and the features that it moves most."""
    main_features = []
    for direction in solution.restless.directions:
        moves = np.abs(direction) / solution.sd
        largest = np.argsort(-moves)[:_MOST_NAMED]
        named = largest[moves[largest] > _LEAST_NAMED * moves.max()]
        main_features.append(", ".join(names[named]))
    table = pd.DataFrame({"p_value": solution.restless.p_values, "main_features": main_features})
    return table.rename_axis("direction")
