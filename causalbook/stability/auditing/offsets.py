"""One flexible relation for all time. The blocks are tested on what it leaves over.

A straight line through a curve tilts as a column drifts, though the relation has not changed.
"""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from causalbook._support.substreams import Substream
from causalbook.stability.auditing.design import Design
from causalbook.stability.cross_fitting import FOLDS, out_of_fold
from causalbook.stability.regression import LINEAR, LOGISTIC, Response, newton

Model: TypeAlias = str | BaseEstimator
_MOST_ROWS = 100_000  # to learn from; every row is then predicted
_MOST_KNOTS, _KNOTS_A_COLUMN = 150, 8
_CLEAR_PAIR = 3  # a z-score
_MOST_ROUNDS = 3
_CHUNK = 50_000


def check_model(model: Any) -> None:
    is_named = isinstance(model, str) and model in ("trees", "linear")
    if not is_named and (isinstance(model, type) or not hasattr(model, "predict")):
        raise ValueError(
            f"model must be 'trees', 'linear' or a scikit-learn estimator, not {model!r}."
        )


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _CHUNK + 1)


def _bends(X: np.ndarray, numbers: list[int], budget: float) -> tuple[np.ndarray, np.ndarray]:
    """The terms and the quantiles at which their lines may bend."""
    each = int(min(budget / max(1, len(numbers)), _KNOTS_A_COLUMN))
    bends = [
        (term, knot)
        for term in numbers
        for knot in np.unique(np.quantile(X[:, term], np.linspace(0, 1, each + 2)[1:-1]))
        if X[:, term].min() < knot < X[:, term].max()
    ]
    terms, knots = np.array(bends, np.float32).reshape(-1, 2).T
    return terms.astype(int), knots


def _pairs(X: np.ndarray, residual: np.ndarray, budget: float) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of centred terms whose product goes most clearly with the residuals."""
    scores = X * residual[:, None].astype(np.float32)
    z = np.abs(np.triu(scores.T @ X / np.sqrt((scores**2).T @ X**2 + 1e-12), 1))
    best = np.argsort(-z, axis=None, kind="stable")[: int(budget)]
    first, second = np.unravel_index(best[z.flat[best] > _CLEAR_PAIR], z.shape)
    return first, second


def _smooth(design: Design, sample: np.ndarray, sampled: Response) -> np.ndarray:
    """The scores of a regression with bends in its lines, and products of its terms.

    Trees fit such smooth shapes only coarsely, and what they missed would look like change.
    """
    numbers = [place.start for name, place in design.terms.items() if name not in design.levels]
    budget, X = min(_MOST_KNOTS, sampled.family.evidence(sampled.y) / 25), design.matrix[sample]
    (bent, knots), centre = _bends(X, numbers, budget), X.mean(0)
    first = second = np.zeros(0, int)

    def basis(X: np.ndarray) -> np.ndarray:
        products = (X[:, first] - centre[first]) * (X[:, second] - centre[second])
        return np.hstack([X, np.maximum(X[:, bent] - knots, 0), products])

    blocks = sampled.blocks(basis(X), np.zeros(len(X)))
    fit = newton(blocks, np.zeros(blocks[0].X.shape[1]))
    first, second = _pairs(X - centre, sampled.y - fit.means(blocks), budget / 3)
    if len(first):
        blocks = sampled.blocks(basis(X), np.zeros(len(X)))
        fit = newton(blocks, np.r_[fit.weights, np.zeros(len(first))], fit.intercepts)
    chunks = _chunks(np.arange(len(design.matrix)))
    scores = np.concatenate([basis(design.matrix[rows]) @ fit.weights for rows in chunks])
    return scores - scores.mean()


def _scaled(
    proposal: np.ndarray, offset: np.ndarray, response: Response
) -> tuple[float, float, np.ndarray]:
    """The best multiple of a ``proposal`` to add, its z-score, and the mean that then results."""
    blocks = response.blocks(proposal[:, None], offset)
    fit = newton(blocks, np.zeros(1))
    fitted = fit.means(blocks)
    noise = response.dispersion(fitted) + 1e-12
    return fit.weights[0], fit.weights[0] * np.sqrt(fit.hessian[0, 0] / noise), fitted


def _tree_columns(design: Design, offset: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The offset and each column as one byte: a level's number, or a quantile's, with 0 blank."""

    def quantile(values: np.ndarray) -> np.ndarray:
        cuts = np.unique(np.quantile(values[sample], np.linspace(0, 1, 129)[1:-1]))
        return 1 + np.searchsorted(cuts, values) + (values >= cuts[-1])

    columns = np.empty((len(offset), len(design.terms) + 1), np.uint8, order="F")
    for number, (name, place) in enumerate(design.terms.items()):
        if name in design.levels:
            columns[:, number] = design.matrix[:, place].argmax(1)
        else:
            columns[:, number] = (1 - design.blanks(name)) * quantile(design.matrix[:, place.start])
    columns[:, -1] = quantile(offset)
    return columns


def _trees(
    design: Design, sample: np.ndarray, sampled: Response, fold: np.ndarray, seed: int
) -> np.ndarray:
    """A smooth fit, and then boosted trees for the rest, as far as they help out of fold.

    Both are fitted beside the segments' intercepts, so that neither learns how the base rate moves.
    """
    offset, family = _smooth(design, sample, sampled), sampled.family
    columns = _tree_columns(design, offset, sample)
    trees = HistGradientBoostingRegressor(
        learning_rate=0.2,
        max_iter=150,
        max_leaf_nodes=16,
        l2_regularization=10,
        categorical_features=[*(name in design.levels for name in design.terms), False],
        early_stopping=True,
        validation_fraction=0.15,
        n_iter_no_change=5,
        random_state=seed % 2**32,
    )
    _, _, fitted = _scaled(np.zeros(len(sample)), offset[sample], sampled)

    def newton_step(learn: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """One step of Newton's method is a weighted regression on the working residuals."""
        train, curvature = learn[sample], np.maximum(family.variance(fitted), 1e-3)
        working, weight = (sampled.y - fitted) / curvature, curvature[train]
        trees.fit(columns[sample[train]], working[train], None if family is LINEAR else weight)
        return np.concatenate([trees.predict(part) for part in _chunks(columns[rows])])

    for _ in range(_MOST_ROUNDS):
        proposal = out_of_fold(fold, newton_step, design.matrix.size)
        share, z, fitted = _scaled(proposal[sample], offset[sample], sampled)
        if z > 2:
            offset = offset + share * proposal
        if z < 10 or family is LINEAR:
            break
    return offset


def _users_model(
    model: Any, design: Design, response: Response, sample: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    """Out-of-fold scores of an estimator that is given the design's terms as a DataFrame."""
    y, family = response.y, response.family
    if is_classifier(model) and family is not LOGISTIC:
        raise ValueError(f"{type(model).__name__} is a classifier, but the target is not classes.")
    X = pd.DataFrame(design.matrix, columns=design.names(), copy=False)
    has_margin = is_classifier(model) and not hasattr(model, "predict_proba")

    def fit_and_score(learn: np.ndarray, rows: np.ndarray) -> np.ndarray:
        train = sample[learn[sample]]
        fitted = clone(model).fit(X.iloc[train], y[train])
        if not is_classifier(model):
            return fitted.predict(X[rows])
        return (
            fitted.decision_function(X[rows]) if has_margin else fitted.predict_proba(X[rows])[:, 1]
        )

    scores = out_of_fold(fold, fit_and_score, design.matrix.size).astype(float)
    if family is LINEAR or has_margin:
        return scores
    floor = min(y.mean(), 1 - y.mean() if family is LOGISTIC else 1) / 100
    return (
        logit(scores.clip(floor, 1 - floor)) if family is LOGISTIC else np.log(scores.clip(floor))
    )


def fit_offset(model: Model, design: Design, response: Response, seed: int) -> np.ndarray:
    """Each row's score under ``model``. A group's rows are held out together."""
    y, family, periods, group = response
    if model == "linear":
        return np.zeros(len(y))
    rng = np.random.default_rng([seed, Substream.RANDOM_FOLDS])
    sample = np.sort(rng.permutation(len(y))[:_MOST_ROWS])
    units = np.arange(len(y)) if group is None else np.unique(group, return_inverse=True)[1]
    units = units if units.max() >= FOLDS else np.arange(len(y))
    fold = rng.permutation(units.max() + 1)[units] % FOLDS
    sampled = Response(y[sample], family, periods.of_rows(sample))
    if model == "trees":
        with threadpool_limits(1, "openmp"):  # small trees gain little, and stall on a busy machine
            return _trees(design, sample, sampled, fold, seed)
    scores = _users_model(model, design, response, sample, fold)
    scores -= scores.mean()
    share, _, _ = _scaled(scores[sample], np.zeros(len(sample)), sampled)
    return max(0.0, share) * scores
