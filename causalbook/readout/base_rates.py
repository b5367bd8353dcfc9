"""Environments whose shares of the classes differ, so that the environment is itself a cue.

If the user's environments are a cue's own groups, such as the two backgrounds of a picture, the
cue never varies within one, and no gap is restless. But the classes then differ overall by more
than they do within any environment (confounding), and that part of the gap can be taken out.
"""

import numpy as np
from scipy import stats

from causalbook.readout.restless import NEARLY_ZERO, Blocks

_ROUNDING = 1e-9  # of the largest: a contrast with less information than this has none


def equal_shares_p_value(counts: np.ndarray) -> float:
    """Pearson's χ² test that every environment, a row of ``counts``, has the same class shares."""
    seen = counts[np.ix_(counts.any(1), counts.any(0))]
    return stats.chi2_contingency(seen).pvalue


def confounded_part(environments: Blocks) -> np.ndarray:
    """How much of each class's mean it owes to its environments, (classes, features).

    Within environments the classes' means are (ΣV)⁺ ΣC, up to a constant: those of a regression
    with a fixed effect for each environment. The overall means μ exceed them by (ΣV)⁺ (ΣVμ − ΣC).
    """
    C, V = (part.sum(0) for part in environments.covariances())
    mass = environments.counts.sum(0)
    contrasts = np.linalg.matrix_rank(V, _ROUNDING * mass.sum(), hermitian=True)
    if contrasts < np.count_nonzero(mass) - 1:
        raise ValueError(
            "Some classes never share an environment with the rest, so the label cannot be told "
            "from the environment. Give environments that each hold several classes."
        )
    excess = np.linalg.pinv(V, _ROUNDING, hermitian=True) @ (V @ environments.class_means() - C)
    return excess - mass @ excess / mass.sum().clip(NEARLY_ZERO)
