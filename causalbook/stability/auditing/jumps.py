"""Is a jump in a column real, or a change of units? The target is asked, on held-out rows."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing import glm
from causalbook.stability.auditing.contrasts import Contrast
from causalbook.stability.auditing.design import SAMPLE_ROWS, Design
from causalbook.stability.terms import NumberTerms

_CLEAR = 3  # standard errors, by which the one version must beat the other
_HARM = 0.1  # of the loss. A change of season can seem to do a third as much, by trial


def _some(contrast: Contrast, span: slice) -> np.ndarray:
    """A sample of the contrast's rows that lie in a ``span`` of the table's."""
    rows = np.arange(*contrast.rows.searchsorted([span.start, span.stop]))
    return rows[evenly_spaced(len(rows), SAMPLE_ROWS)]


def is_fault(
    column: pd.Series,
    name: Hashable,
    design: Design,
    contrasts: list[Contrast],
    before: slice,
    after: slice,
    usual: NumberTerms,
    odd: NumberTerms,
) -> bool:
    """Does undoing the jump help a straight-line model that learnt from the rows before it?

    The model predicts the rows ``after`` it twice: with the column as it stands, and with it given
    the mean and sd that it had. If the jump is real, the target follows it, and the first
    is better. The second must be better by a margin that matters, and beyond chance. It must
    also beat the column held at its mean, or all that it shows is that the line cannot extrapolate.
    """
    place = design.parts[name].places[0]
    undone = odd.of(column)[:, 0]
    as_it_stands = (odd.centre + odd.scale * undone - usual.centre) / usual.scale
    elsewhere = usual.of(column)[:, 0]

    def regressors(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        X = np.c_[design.matrix[rows], np.ones(len(rows))]
        X[:, place] = values[rows]
        return X

    gains = []
    loss = 0.0
    loss_if_held = 0.0
    for contrast in contrasts:
        family = contrast.family
        learnt = _some(contrast, before)
        tried = _some(contrast, after)
        weights = glm.fit(regressors(contrast.rows[learnt], elsewhere), contrast.y[learnt], family)
        raw, mended, held = (
            family.losses(regressors(contrast.rows[tried], values) @ weights, contrast.y[tried])
            for values in (as_it_stands, undone, np.zeros_like(undone))
        )
        gains.append(raw - mended)
        loss += mended.sum()
        loss_if_held += held.sum()
    gain = np.concatenate(gains)
    is_better = gain.sum() > max(_HARM * loss, _CLEAR * gain.std() * np.sqrt(len(gain)))
    return is_better and loss < loss_if_held
