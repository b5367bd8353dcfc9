"""Environments inferred from nothing but the order of the examples."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans

from causalbook._support.checks import check_count
from causalbook._support.validation import off_device
from causalbook.invariance.training import ERM

# Both were picked by hand.
_PLAIN_STEPS = 300  # of training for the plain model: half of ERM's default warm-up
_RESTARTS = 4  # of k-means


def environments_from_time(
    X: ArrayLike, y: ArrayLike, block: int = 200, seed: int = 0, device: str = "cpu"
) -> np.ndarray:
    """Label each row 0 or 1: did a plain model find its block of steps easy, or hard?

    A model that leans on a drifting feature does well in some periods and badly in others. The
    blocks' mean errors are split in two by k-means, so ``block`` should be far shorter than those
    periods.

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
    model = ERM(warm_up_steps=_PLAIN_STEPS, penalty_steps=0, seed=seed, device=device).fit(X, y)
    is_true_class = labels[:, None] == model.classes_
    error = 1 - model.predict_proba(X)[is_true_class]

    last_block = len(labels) // block - 1  # it also takes the rows that are left over
    block_of_row = np.minimum(np.arange(len(labels)) // block, last_block)
    mean_error = np.bincount(block_of_row, error) / np.bincount(block_of_row)

    clusters = KMeans(2, n_init=_RESTARTS, random_state=seed).fit(mean_error[:, None])
    is_hard = clusters.labels_ == clusters.cluster_centers_.argmax()
    return is_hard[block_of_row].astype(int)
