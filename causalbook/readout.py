"""A linear classifier that will not use the directions that do not hold still."""

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from causalbook._support.checks import check_count, check_number
from causalbook._support.validation import one_a_row, validate_data
from causalbook.restless import FEWEST_BLOCKS, FOLDS, Blocks, Restless
from causalbook.tally import Moments, Tally

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FEATURES, MAX_CLASSES = 5000, 100
_FLOATS = [np.float64, np.float32]
_RIDGES = np.logspace(-8, 2, 41)[::-1]  # largest first, so that a tie goes to the safer
_MOST_FREEDOM = 0.95  # of the rows: nearer 1, GCV is 0 / 0 and would favour interpolating
_ROUNDING = 1e-9
_MOST_PANELS, _MOST_POINTS = 6, 256


class _Solution(NamedTuple):
    restless: Restless
    coef: np.ndarray
    intercept: np.ndarray
    centre: np.ndarray
    sd: np.ndarray


def _best_ridge(correlation: np.ndarray, with_label: np.ndarray, loss: float, rows: float) -> float:
    """The ridge λ of least generalised cross-validation error, in regressing label on features.

    Along an eigenvector of ``correlation``, with eigenvalue s and covariance c with the label, the
    ridge's weight is w = c / (s + λ). Starting from the ``loss`` of no weights at all,

        error = loss − Σ (2 w c − s w²),    freedom = 1 + Σ s / (s + λ),
        GCV = error / (1 − freedom / rows)².
    """
    s, axes = np.linalg.eigh(correlation)
    c = with_label @ axes

    def gcv(ridge: float) -> float:
        w = c / (s + ridge)
        error, freedom = loss - np.sum(2 * w * c - s * w**2), 1 + np.sum(s / (s + ridge))
        if freedom > _MOST_FREEDOM * rows:
            return np.inf
        return max(error, _ROUNDING) / (1 - freedom / rows) ** 2

    # A negative eigenvalue shows the size of the rounding, which a ridge must clearly exceed.
    return min((ridge for ridge in _RIDGES if ridge > -10 * s.min()), key=gcv)


def _toward_last_class(found: Restless, blocks: Blocks) -> Restless:
    """A direction's sign is arbitrary, and this one makes its trajectory read as expected."""
    means = blocks.sums.sum(0) / blocks.counts.sum(0).clip(1)[:, None]
    signs = np.where(found.detectors @ (means[-1] - means[0]) < 0, -1, 1)[:, None]
    return found._replace(directions=signs * found.directions, detectors=signs * found.detectors)


def _discriminant(moments: Moments, found: Restless) -> _Solution:
    """Linear discriminant analysis whose weights w obey D w = 0 for the restless directions D.

    With A = cov(x | y) + ridge and a class's mean μ, w = A⁻¹μ − A⁻¹Dᵀ (D A⁻¹Dᵀ)⁻¹ D A⁻¹μ.
    """
    shares, means, within, rows = moments
    centre = shares @ means
    means = np.where(shares[:, None] > 0, means - centre, 0)
    total = within + means.T * shares @ means
    sd = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), 1))
    scale, D = np.outer(sd, sd), found.directions / sd
    ridge = _best_ridge(total / scale, shares[:, None] * means / sd, 1 - shares @ shares, rows)
    solved = np.linalg.solve(within / scale + ridge * np.eye(len(sd)), np.r_[means / sd, D].T)
    free, along = solved[:, : len(means)], solved[:, len(means) :]
    coef = (free - along @ np.linalg.solve(D @ along, D @ free)).T / sd
    intercept = np.log(shares.clip(1e-300)) - np.sum(coef * (centre + means / 2), axis=1)
    if len(coef) == 2:
        coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
    return _Solution(found, coef, intercept, centre, sd)


class StableReadout(ClassifierMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A linear classifier that finds the restless directions of its features, and avoids them.

    A direction is restless if the classes differ along it by more at some times, or in some
    environments, than in others. The readout gives such directions no weight, and learns from rows
    that are reweighted so that they no longer predict the label. It makes one pass over the rows.

    It assumes that the sound features keep their distribution given the label, so one that drifts
    is removed too, and that a cue changes slowly, so one that never changes is kept. With
    environments it assumes independent rows within each. Its relatives are the weight variance
    of Javed et al. (2020), ISR-Mean (Wang et al., 2022) and inverse-probability weighting.

    It takes up to 5,000 features and 100 classes. Memory is fixed, and includes up to 8,192 of the
    rows, which a pickle therefore holds. Time grows with rows × features².

    Parameters
    ----------
    alpha
        The chance of removing anything from a steady stream. 0 removes nothing from any stream.
    balance
        ``False`` leaves the rows unweighted, which is quicker and worse with several cues.
    seed
        Shuffles the rows when they have environments. In time order nothing is random.

    Attributes
    ----------
    directions_
        What was removed: a row of unit length for each direction, strongest first.
    p_values_
        For each, the chance of so much restlessness in a steady stream.
    block_length_
        The rows to a block at which they showed best; ``None`` with environments or no directions.
    coef_, intercept_
        As in scikit-learn's linear classifiers. ``coef_ @ directions_.T`` is zero.

    Examples
    --------
    >>> from causalbook import StableReadout
    >>> from causalbook.worlds.mdp import ColoredMDP
    >>> world = ColoredMDP(seed=0)
    >>> steps = world.draw(200_000)
    >>> readout = StableReadout().fit(steps.one_hot(), steps.label)
    >>> print(len(readout.directions_), world.score_one_hot(readout.predict))
    1 {'seen': 75.0, 'unseen': 75.0}
    """

    def __init__(self, alpha: float = 0.01, *, balance: bool = True, seed: int = 0) -> None:
        self.alpha = alpha
        self.balance = balance
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike, environment: ArrayLike | None = None) -> Self:
        """Start afresh on rows in time order, or in any order with each row's ``environment``."""
        self._take(X, y, environment, None, afresh=True)._solution()
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        environment: ArrayLike | None = None,
    ) -> Self:
        """Add the next rows. Name the ``classes`` at first, unless the first rows hold them all.

        Without environments, how the stream is cut changes the result only by rounding.
        """
        return self._take(X, y, environment, classes, afresh=not hasattr(self, "tally_"))

    def _take(
        self,
        X: ArrayLike,
        y: ArrayLike,
        environment: ArrayLike | None,
        classes: ArrayLike | None,
        afresh: bool,
    ) -> Self:
        check_number("alpha", self.alpha, 0, 1)
        check_count("seed", self.seed, 0)
        rows, labels = validate_data(self, X, y, reset=afresh, dtype=_FLOATS)
        check_classification_targets(labels)
        names = None
        if environment is not None:
            names = one_a_row("environment", environment, len(rows)).to_numpy()
        known = np.unique(labels if classes is None else classes) if afresh else self.classes_
        if (strange := np.setdiff1d(labels, known)).size:
            raise ValueError(f"y holds {strange[0]}, which the first call's classes did not.")
        if afresh:
            if len(known) < 2:
                raise ValueError("y holds only one class; partial_fit takes the rest as classes=.")
            check_count("the number of classes", len(known), 2, MAX_CLASSES)
            check_count("the number of features", rows.shape[1], 1, MAX_FEATURES)
        tally = (
            Tally(rows, len(known), names is not None, self.balance, self.seed)
            if afresh
            else self.tally_
        )
        if tally.by_environment != (names is not None):
            raise ValueError("Give an environment in every call of partial_fit, or in none.")
        tally.add(rows, np.searchsorted(known, labels), names, self.alpha)
        self.classes_: np.ndarray = known
        self.tally_: Tally = tally
        self._solved: list[_Solution] = []  # filled when asked for, so that small chunks are cheap
        return self

    def _solution(self) -> _Solution:
        check_is_fitted(self)
        if not self._solved:
            found = _toward_last_class(self.tally_.restless(self.alpha), self.tally_.blocks)
            self._solved.append(_discriminant(self.tally_.moments(found.detectors), found))
            if reason := self._why_it_cannot_work(found):
                warnings.warn(reason, stacklevel=3)
        return self._solved[0]

    def _why_it_cannot_work(self, found: Restless) -> str | None:
        tally, counts = self.tally_, self.tally_.blocks.counts
        if len(found.directions) == self.n_features_in_:
            return "Every direction is restless, so StableReadout has nothing left to predict from."
        if tally.by_environment and len(tally.environments) < 2:
            return "With one environment, StableReadout can find nothing to remove."
        if np.count_nonzero(np.count_nonzero(counts, axis=1) > 1) < FEWEST_BLOCKS * 0.75:
            return (
                "StableReadout could not look for restless directions: the rows are too few, or "
                "are sorted by class. It needs 512 or more, with the classes mixed."
            )
        return None

    @property
    def directions_(self) -> np.ndarray:
        directions = self._solution().restless.directions
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    @property
    def p_values_(self) -> np.ndarray:
        return self._solution().restless.p_values

    @property
    def block_length_(self) -> int | None:
        found = self._solution().restless
        is_over_time = len(found.directions) and not self.tally_.by_environment
        return found.factor * self.tally_.block_length if is_over_time else None

    @property
    def coef_(self) -> np.ndarray:
        return self._solution().coef

    @property
    def intercept_(self) -> np.ndarray:
        return self._solution().intercept

    def _known_rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=_FLOATS)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log-odds of the second class or, with more classes, a score for each."""
        scores = self._known_rows(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of ``classes_``."""
        scores = self.decision_function(X)
        return softmax(np.c_[0 * scores, scores] if scores.ndim == 1 else scores, axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class."""
        predicted = self.predict_proba(X).argmax(1)
        return self.classes_[predicted]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The same features with each cue set to its mean, for another model to learn from."""
        rows, solution = self._known_rows(X), self._solution()
        cues = (rows - solution.centre) @ solution.restless.detectors.T
        return (rows - cues @ solution.restless.directions).astype(rows.dtype)

    def report(self) -> pd.DataFrame:
        """A row for each removed direction: its p-value, and the features that it moves most."""
        solution = self._solution()
        names = self.get_feature_names_out()
        strongest = []
        for sizes in np.abs(solution.restless.directions) / solution.sd:
            top = np.argsort(-sizes)[:3]
            strongest.append(", ".join(names[top[sizes[top] > sizes.max() / 3]]))
        table = pd.DataFrame({"p_value": self.p_values_, "main_features": strongest})
        return table.rename_axis("direction")

    def courses(self) -> pd.DataFrame:
        """Trajectories: how far each class stands from the rest along each removed direction.

        The ``gap`` is in sds within a class, and ``block`` is its middle row or its environment.
        Of two classes, only the second is given.
        """
        found, tally = self._solution().restless, self.tally_
        factor = max(found.factor, -(-len(tally.blocks.counts) // _MOST_POINTS))
        counts, sums = tally.blocks.merged(FOLDS if tally.by_environment else factor)
        sizes, readings = counts.sum(1, keepdims=True), sums @ found.detectors.T
        with np.errstate(divide="ignore", invalid="ignore"):  # a block may lack a class
            others = (readings.sum(1, keepdims=True) - readings) / (sizes - counts)[..., None]
            gaps = readings / counts[..., None] - others
        first = int(len(self.classes_) == 2)
        middles = np.cumsum(sizes) - sizes[:, 0] / 2
        axes = list(tally.environments) or middles, self.classes_[first:], range(gaps.shape[2])
        index = pd.MultiIndex.from_product(axes, names=["block", "class", "direction"])
        return pd.DataFrame({"gap": gaps[:, first:].ravel()}, index).reset_index()

    def plot(self) -> "Figure":
        """Draw :meth:`courses` for the six strongest directions."""
        from causalbook._support.style import panels, series

        courses, by_environment = self.courses(), self.tally_.by_environment
        shown = min(len(self.p_values_), _MOST_PANELS)
        figure, axes = panels(max(1, shown), 1, 2.4, sharex=True)
        axes[0].set_title("No direction was removed")
        for number, axis in enumerate(axes[:shown]):
            by_class = courses[courses.direction == number].groupby("class")
            for place, (name, rows) in enumerate(by_class):
                look = series(place) | {"linestyle" if by_environment else "marker": ""}
                axis.plot(
                    range(len(rows)) if by_environment else rows.block,
                    rows.gap,
                    **look,
                    label=f"class {name}",
                )
            if by_environment:
                axis.set_xticks(range(len(rows)), rows.block, parse_math=False)
            axis.set_title(f"Direction {number} (p = {self.p_values_[number]:.1g})", fontsize=10)
            axis.set_ylabel("Class gap (sds)")
        axes[-1].set_xlabel("Environment" if by_environment else "Row")
        if shown and len(self.classes_) > 2:
            for text in axes[0].legend(fontsize=8, ncols=5).get_texts():
                text.set_parse_math(False)
        return figure

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tally_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
