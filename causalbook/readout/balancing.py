"""Weights of rows under which a cue no longer predicts the label."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

# A cue that is read with noise needs a few cells, and a cell some 50 rows to estimate P(y | cell).
_CELLS_A_CUE, _MOST_CELLS, _ROWS_A_CELL = 4, 32, 50
_ROWS_TO_CLUSTER = 2048  # enough to fill the most cells


def round_off(shares: np.ndarray) -> np.ndarray:
    """Round numbers from 0 to 1 to flags, carrying each error to the next, so that sums hold."""
    return np.diff(np.floor(np.cumsum(shares) + 0.5), prepend=0) > 0


def _cells(cues: np.ndarray) -> np.ndarray:
    """Group the rows whose cues read alike."""
    sample = cues[:: -(-len(cues) // _ROWS_TO_CLUSTER)]
    count = min(_CELLS_A_CUE * cues.shape[1], _MOST_CELLS, -(-len(sample) // _ROWS_A_CELL))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct readings than cells
        return KMeans(count, n_init=1, max_iter=10, random_state=0).fit(sample).predict(cues)


def balancing_weights(
    cues: np.ndarray, labels: np.ndarray, given: np.ndarray | None = None
) -> np.ndarray:
    """Weights of rows under which the detectors' readings, ``cues``, say nothing of the label.

    A readout that is only held to no *mean* effect of a cue still uses it near its boundary.
    These weights take away the reason to. Rows are grouped into cells by their cues, and a row of
    class y gets

        P(y) / P(y | cell)  ÷  Σ_k P(k)² / P(k | cell).

    The first factor makes label and cell independent. The second depends on the cell alone, and
    keeps a rare row from outweighing the rest: for two equal classes it comes to
    2 P(not y | cell). The chances count each row by its ``given`` weight.
    """
    cell, classes = _cells(cues), labels.max() + 1
    flat = np.bincount(classes * cell + labels, given, classes * (cell.max() + 1))
    counts = flat.reshape(-1, classes) * len(labels) / flat.sum()
    shares = counts.sum(0) / len(labels)
    # Half a row more in each cell keeps every chance above zero.
    ratios = shares * (counts.sum(1, keepdims=True) + 0.5) / (counts + 0.5 * shares + 1e-12)
    return (ratios / (ratios @ shares)[:, None])[cell, labels]
