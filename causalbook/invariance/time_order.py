"""Environments inferred from nothing but the order of the examples."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans

from causalbook._support.checks import check_count
from causalbook._support.validation import off_device
from causalbook.invariance.training import ERM


def environments_from_time(
    X: ArrayLike, y: ArrayLike, block: int = 200, seed: int = 0, device: str = "cpu"
) -> np.ndarray:
    """Label each row 0 or 1: did a plain model find its block of steps easy, or hard?

    A model that leans on a drifting feature does well in some periods and badly in others. The
    split is made between whole blocks, so ``block`` should be far shorter than those periods.

    Parameters
    ----------
    X, y
        The rows and their classes, in time order.
    block
        The steps in a block.
    seed
        Seeds the model and the clustering.
    device
        The torch device on which that model trains.
    """
    labels = np.asarray(off_device(y))
    check_count("block", block, 2, len(labels) // 2)
    model = ERM(warm_up_steps=300, penalty_steps=0, seed=seed, device=device).fit(X, y)
    error = 1 - model.predict_proba(X)[labels[:, None] == model.classes_]
    blocks = np.minimum(np.arange(len(labels)) // block, len(labels) // block - 1)
    difficulty = np.bincount(blocks, error) / np.bincount(blocks)
    clusters = KMeans(2, n_init=4, random_state=seed).fit(difficulty[:, None])
    return (clusters.labels_ == clusters.cluster_centers_.argmax())[blocks].astype(int)
