"""Weights of rows under which a cue no longer predicts the label."""

import math
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

_CELLS_A_CUE = 4  # a cue that is read with noise needs a few
_ROWS_A_CELL = 50  # to estimate P(y | cell)
_MOST_CELLS = 32
_ROWS_TO_CLUSTER = 2048  # enough to fill the most cells
_KMEANS_ROUNDS = 10  # cells need only be compact, and not the best
_PSEUDO_ROWS = 0.5  # added to each cell, so that every chance is above zero
_NEGLIGIBLE = 1e-12  # keeps a class with no rows from dividing by zero


def round_off(shares: np.ndarray) -> np.ndarray:
    """Round numbers from 0 to 1 to flags, carrying each error to the next, so that sums hold."""
    rounded_totals = np.floor(np.cumsum(shares) + 0.5)
    return np.diff(rounded_totals, prepend=0) > 0


def _cells(cues: np.ndarray) -> np.ndarray:
    """Group the rows whose cues read alike, by k-means."""
    sample = cues[:: math.ceil(len(cues) / _ROWS_TO_CLUSTER)]
    count = min(_CELLS_A_CUE * cues.shape[1], _MOST_CELLS, math.ceil(len(sample) / _ROWS_A_CELL))
    clusters = KMeans(count, n_init=1, max_iter=_KMEANS_ROUNDS, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct readings than cells
        return clusters.fit(sample).predict(cues)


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
    cell = _cells(cues)
    classes = labels.max() + 1
    flat = np.bincount(classes * cell + labels, given, classes * (cell.max() + 1))
    counts = flat.reshape(-1, classes) * len(labels) / flat.sum()  # (cells, classes)
    shares = counts.sum(0) / len(labels)
    in_cell = counts.sum(1, keepdims=True) + _PSEUDO_ROWS
    ratios = shares * in_cell / (counts + _PSEUDO_ROWS * shares + _NEGLIGIBLE)
    weights = ratios / (ratios @ shares)[:, None]
    return weights[cell, labels]
