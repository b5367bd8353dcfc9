"""Near-copies: columns of which a model would use one in place of another."""

from collections.abc import Hashable

import numpy as np

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing.design import SAMPLE_ROWS, Design

_SHARED_BY_COPIES = 0.95  # of their variance: beyond this, the rows can seldom tell which changed
_RIDGE = 1e-5  # so that exact copies, and a column's levels, have a precision matrix


def _squared_correlations(covariance: np.ndarray) -> np.ndarray:
    variances = covariance.diagonal()
    return covariance**2 / np.outer(variances, variances)


def near_copies(design: Design) -> dict[Hashable, list[Hashable]]:
    """For each column, those of whose terms most have a twin among its own.

    Two terms are twins if they share nearly all their variance: by themselves, or given the other
    terms, as a total and its part do. The second is their partial correlation.
    """
    parts = {name: part.tested for name, part in design.parts.items() if part.tested}
    if not parts:
        return {}
    sample = design.matrix[evenly_spaced(len(design.matrix), SAMPLE_ROWS)]
    covariance = np.atleast_2d(np.cov(sample.T)) + _RIDGE * np.eye(sample.shape[1])
    plain = _squared_correlations(covariance)
    partial = _squared_correlations(np.linalg.inv(covariance))
    are_twins = np.maximum(plain, partial) > _SHARED_BY_COPIES
    copies = {}
    for name, own in parts.items():
        has_twin = are_twins[own].any(0)
        others = [other for other in parts if other != name]
        copies[name] = [other for other in others if has_twin[parts[other]].mean() > 1 / 2]
    return copies
