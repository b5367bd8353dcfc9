"""The audit's own model, which serves when the user brings none that is fitted."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from causalbook._support.substreams import Substream
from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing import glm
from causalbook.stability.auditing.basis import Curves
from causalbook.stability.auditing.contrasts import LEAST_MEAN, Contrast, with_segments
from causalbook.stability.auditing.contributions import Explained, predictions_without
from causalbook.stability.auditing.design import SAMPLE_ROWS, Design
from causalbook.stability.auditing.fitting import segment_of_cell
from causalbook.stability.auditing.timeline import Timeline
from causalbook.stability.cross_fitting import FOLDS, out_of_fold
from causalbook.stability.regression import LINEAR, LOGISTIC, Family
from causalbook.stability.terms import LevelTerms

# Few, shallow and quick to learn: they need only find the strongest interactions.
_SMALL_TREES = {"max_iter": 20, "learning_rate": 0.25, "max_leaf_nodes": 16, "max_bins": 32}
_STRETCHES = 100  # long enough to outlast most noise, and short enough to leave no season out
_WORTH_KEEPING = 0.01  # the share of the held-out loss that the trees must remove


def folds(rows: int, group: np.ndarray | None, seed: int) -> np.ndarray:
    """A random fold for each row. A group's rows share one, or else those of a short stretch do.

    Neighbours may share their noise, which a model would otherwise seem to predict.
    """
    units = np.arange(rows) * _STRETCHES // rows
    if group is not None and len(np.unique(group)) > FOLDS:
        units = np.unique(group, return_inverse=True)[1]
    rng = np.random.default_rng([seed, Substream.RANDOM_FOLDS])
    return rng.permutation(units.max() + 1)[units] % FOLDS


def boosted_trees(seed: int, **settings: Any) -> Any:
    """scikit-learn's histogram boosting, which is slow to import."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(random_state=seed % 2**32, **settings)


def _for_trees(design: Design) -> pd.DataFrame:
    """One feature for each column, by its place: its number, or its level's rank by frequency."""
    features = {}
    for place, part in enumerate(design.parts.values()):
        terms = design.matrix[:, part.places]
        features[place] = terms.argmax(1) if isinstance(part.terms, LevelTerms) else terms[:, 0]
    return pd.DataFrame(features, dtype=float)


class Interactions:
    """Boosted trees on what the curves leave. Each row is scored by trees that did not see it."""

    def __init__(
        self, design: Design, residual: np.ndarray, weight: np.ndarray, fold: np.ndarray, seed: int
    ) -> None:
        X = _for_trees(design)
        self._trees = {}
        for held_out in range(FOLDS):
            learn = fold != held_out
            tree = boosted_trees(seed, early_stopping=False, **_SMALL_TREES)
            self._trees[held_out] = tree.fit(X[learn], residual[learn], sample_weight=weight[learn])
        left = weight @ (residual - self.score(design, fold)) ** 2
        self.are_useful = left < (1 - _WORTH_KEEPING) * (weight @ residual**2)

    def score(self, design: Design, fold: np.ndarray) -> np.ndarray:
        """What the trees add to the score of each of these rows."""
        X = _for_trees(design)
        return out_of_fold(
            fold, lambda _, rows: self._trees[fold[rows][0]].predict(X[rows]), X.size
        )

    def contributions(self, design: Design, fold: np.ndarray) -> np.ndarray:
        """What they add to each column's contribution. Shape (columns, rows)."""
        X = _for_trees(design)
        found = np.tile(self.score(design, fold), (X.shape[1], 1))
        for held_out in np.unique(fold):
            rows = fold == held_out
            without = predictions_without(self._trees[held_out].predict, X[rows], X)
            found[:, rows] -= np.mean(list(without.values()), axis=1)
        return found


def explain(
    contrast: Contrast,
    rows: np.ndarray,
    design: Design,
    timeline: Timeline,
    cell: np.ndarray,
    fold: np.ndarray,
    curved: bool,
    seed: int,
) -> tuple[Explained, Interactions | None]:
    """One relation for all time, fitted to some ``rows`` of a contrast; and its trees, if any.

    It has a line for each column. If ``curved``, the lines bend, and boosted trees learn from what
    they leave. An intercept for each segment keeps a moving level out of all this, and is then
    replaced by the mean of those intercepts. ``design``, ``cell`` and ``fold`` are of those
    rows alone.
    """
    y = contrast.y[rows]
    family = contrast.family
    curves = Curves(design, family.evidence(y), curved)
    functions = curves(design.matrix)
    segment = segment_of_cell(timeline, family.evidence(y))[cell]
    X, prior = with_segments(functions, curves.prior, segment)
    weights = glm.fit(X, y, family, prior)
    contributions = {name: functions[:, at] @ weights[at] for name, at in curves.places.items()}
    with_level = X @ weights
    score = functions @ weights[: len(curves.prior)]
    score += np.mean(with_level - score)

    if not curved or len(design.parts) <= 1:
        return Explained(rows, y, family, score, contributions), None

    mean = family.mean(with_level)
    curvature = np.maximum(family.variance(mean), LEAST_MEAN * family.variance(mean).mean())
    trees = Interactions(design, (y - mean) / curvature, curvature, fold, seed)
    if not trees.are_useful:
        return Explained(rows, y, family, score, contributions), None
    for name, added in zip(design.parts, trees.contributions(design, fold), strict=True):
        contributions[name] += added
    return Explained(rows, y, family, score + trees.score(design, fold), contributions), trees


def as_score(mean: np.ndarray, family: Family, usual: float) -> np.ndarray:
    """A predicted ``mean`` on the scale of the link, kept off where that is infinite."""
    if family is LINEAR:
        return mean
    if family is LOGISTIC:
        least = LEAST_MEAN * min(usual, 1 - usual)
        return family.link(mean.clip(least, 1 - least))
    return family.link(mean.clip(LEAST_MEAN * usual))


def cross_fitted(
    estimator: Any, design: Design, contrast: Contrast, fold: np.ndarray
) -> np.ndarray:
    """An unfitted estimator's score for each row, from a copy that learnt from the other folds."""
    if is_classifier(estimator) and contrast.family is not LOGISTIC:
        name = type(estimator).__name__
        raise ValueError(f"{name} is a classifier, but the target is not classes.")
    X = pd.DataFrame(design.matrix, columns=design.names)
    y = contrast.y
    sample = evenly_spaced(len(y), FOLDS * SAMPLE_ROWS)

    def fit_and_score(learn: np.ndarray, rows: np.ndarray) -> np.ndarray:
        learnt = sample[learn[sample]]
        if not np.ptp(y[learnt]):  # a rare class may lie wholly in one fold
            return as_score(np.full(rows.sum(), y.mean()), contrast.family, y.mean())
        fitted = clone(estimator).fit(X.iloc[learnt], y[learnt])
        if not is_classifier(fitted):
            return as_score(fitted.predict(X[rows]), contrast.family, y.mean())
        if hasattr(fitted, "predict_proba"):
            return as_score(fitted.predict_proba(X[rows])[:, 1], LOGISTIC, y.mean())
        return fitted.decision_function(X[rows])

    return out_of_fold(fold, fit_and_score, X.size)
