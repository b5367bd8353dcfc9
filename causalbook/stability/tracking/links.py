"""The link: the scale on which corrections add to a model's outputs, which makes them *scores*."""

import numpy as np
import pandas as pd
from scipy.special import log_expit, logit, softmax

from causalbook._support.intervals import half_interval
from causalbook.stability.regression import LINEAR, LOGISTIC, POISSON

FAMILIES = {"identity": LINEAR, "log": POISSON, "logit": LOGISTIC}
BINARY = 2  # classes
_LEAST_MEAN = 1e-12  # stands in for 0, which has no logarithm
# A forest's chance of exactly 0 or 1 has no log-odds. The filters take it as this far from sure.
_DOUBT = 1e-4
_LEAST_SHARE = 0.01  # of a positive prediction, that a correction must leave. It is arbitrary
_WORTHWHILE = 0.01  # of the loss; a smaller gain is not worth a change of units. A round value


def _scored(chances: np.ndarray) -> np.ndarray:
    """Of two classes, only the second needs a score."""
    return chances[:, 1:] if chances.shape[1] == BINARY else chances


def as_targets(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """What each score predicts: the quantity, or 1 for its class. Shape (rows, scores)."""
    if classes is None:
        return y[:, None]
    unknown = np.setdiff1d(y, classes)
    if len(unknown):
        raise ValueError(f"y holds the class {unknown[0]}, which the first rows lacked.")
    return _scored(y[:, None] == classes).astype(float)


def as_scores(link: str, outputs: np.ndarray) -> np.ndarray:
    """Predictions, their logarithms, or each class's log-odds against the rest."""
    if link == "identity":
        return outputs
    if link == "log":
        return np.log(outputs.clip(_LEAST_MEAN))
    log_odds = logit(_scored(outputs))
    return np.nan_to_num(log_odds, nan=np.nan, posinf=logit(1 - _DOUBT), neginf=logit(_DOUBT))


def corrected_log_odds(chances: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The log-odds of a model's ``chances``, plus the ``shift``. Shape (rows, scores).

    A class that it ruled out gets the odds ``_DOUBT · (exp(shift) - 1)``, if that is positive. So
    it stays ruled out where nothing has moved, and can come back where something has. A class
    that it was sure of is the mirror image.
    """
    scored = _scored(chances)
    with np.errstate(divide="ignore", over="ignore"):
        revived = np.log(_DOUBT * np.expm1(shift.clip(0)))
        doubted = -np.log(_DOUBT * np.expm1((-shift).clip(0)))
    return np.select([scored == 0, scored == 1], [revived, doubted], logit(scored) + shift)


def as_chances(log_odds: np.ndarray) -> np.ndarray:
    """Each class's chance, from its log-odds against the rest. Shape (rows, classes)."""
    if log_odds.shape[1] == 1:
        log_odds = np.column_stack([-log_odds, log_odds])
    return softmax(log_expit(log_odds), axis=1)


def kept_positive(own: np.ndarray, corrected: np.ndarray) -> np.ndarray:
    """The ``corrected`` predictions, held above 0 wherever the model's ``own`` are."""
    return np.where(own >= 0, np.maximum(corrected, _LEAST_SHARE * own), corrected)


def forecasts_better(errors: np.ndarray, other_errors: np.ndarray, lengths: np.ndarray) -> bool:
    """Are the first squared ``errors`` clearly less, by a paired t test over these blocks?"""
    starts = np.cumsum(lengths) - lengths
    gains = pd.Series(np.add.reduceat(other_errors - errors, starts))
    matters = gains.sum() > _WORTHWHILE * other_errors.sum()
    return matters and gains.mean() > half_interval(gains)


def count_like_evidence(y: np.ndarray, mean: np.ndarray, weight: np.ndarray) -> float:
    """The log-likelihood ratio for errors that grow as the root of the ``mean``, as a count's do.

    Each error is taken as Laplace, so that no wild label decides. Its size is ``b · s``, where
    ``s`` is that root, or else 1. With the best ``b``, which is the mean of ``|error| / s``, the
    log-likelihood is ``-Σ weight · log(b · s)`` plus a constant. All shapes are (rows,).
    """

    def log_likelihood(spread: np.ndarray) -> float:
        best_size = np.average(np.abs(y - mean) / spread, weights=weight)
        return -weight @ np.log(best_size * spread + _LEAST_MEAN)

    return log_likelihood(np.sqrt(mean)) - log_likelihood(np.ones(len(y)))
