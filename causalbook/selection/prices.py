"""What a shut gate costs now, measured against a twin of the learner that did not shut it."""

from typing import NamedTuple

import numpy as np

from causalbook.selection.loop import MISTAKES, SQUARED_ERRORS, TOTALS

TRIAL_STEPS = 100_000  # for which a twin learns; many times what the other weights need to adjust
_PERCENT = 100


class Trial(NamedTuple):
    """The ``features`` that were shut at a ``step``, when a twin was made."""

    step: int
    features: np.ndarray


def price(learner: np.ndarray, twin: np.ndarray, rows: int, is_logistic: bool) -> float:
    """How much worse the learner has predicted than its twin, over the ``rows`` since they parted.

    That is in percentage points of accuracy or, under squared error, in mean squared error.
    """
    if rows == 0:
        return np.nan
    extra = learner[TOTALS] - twin[TOTALS]
    return _PERCENT * extra[MISTAKES] / rows if is_logistic else extra[SQUARED_ERRORS] / rows
