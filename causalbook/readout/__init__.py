"""A linear classifier that will not use the directions that do not hold still."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from causalbook._stored import readout as stored
from causalbook._stored.retired import retired_classes
from causalbook._support.checks import check_choice, check_count, check_number
from causalbook._support.pickling import packed
from causalbook._support.validation import (
    checked_weights,
    one_a_row,
    validate_data,
    whole_or_nothing,
)
from causalbook.readout.balancing import balancing_weights
from causalbook.readout.discriminant import ClassSums, discriminant
from causalbook.readout.restless import Blocks, Restless
from causalbook.readout.solution import Conclusion, courses, explanation, toward_last_class
from causalbook.readout.tally import HeldRows, Rule, Tally, dense

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FEATURES, MAX_CLASSES = 5000, 100
_INPUT: dict[str, Any] = {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}
_MOST_PANELS = 6
_PARTS = {
    "tally": Tally,
    "blocks": Blocks,
    "held rows": HeldRows,
    "class sums": ClassSums,
    "restless": Restless,
    "solution": Conclusion,
}

__getattr__ = retired_classes(__name__)


class StableReadout(ClassifierMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A linear classifier that finds the cues in its features, and avoids them.

    A direction is restless if the classes differ along it by more at some times, or in some
    environments, than in others. It is taken for a cue unless a change in the features themselves
    could be behind that, or nothing else predicts the label. The readout gives cues no weight, and
    learns from rows that are reweighted so that the cues no longer predict the label.

    A cue that never changes is kept, and one that drifts with a change of domain may be. A sound
    feature whose own tie to the label drifts is removed. With environments, it assumes
    independent rows within each.

    It takes up to 5,000 features, dense or sparse, and 100 classes, in one pass and fixed memory.
    Time grows with rows × features². After ``fit`` it holds no row. While it is fed by
    ``partial_fit`` it holds up to 32,768, and so does its pickle.

    Parameters
    ----------
    alpha
        The chance of finding a restless direction in a steady stream. 0 finds none in any stream.
    remove
        ``"cues"``, or ``"all"`` to remove every restless direction, whatever may be behind it.
    balance
        ``False`` leaves the rows unweighted, which is quicker and worse with several cues.
    seed
        Shuffles the rows when they have environments. In time order nothing is random.

    Attributes
    ----------
    explanation_
        What was removed or left, and why, in words. It is also a warning if drift was left, or if
        the rows were too few.
    directions_
        What was removed: a row of unit length for each direction, strongest first.
    p_values_
        For each, the chance of so much restlessness in a steady stream.
    block_length_
        Roughly the rows over which the first holds still; ``None`` with environments or no cue.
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

    def __init__(
        self, alpha: float = 0.01, *, remove: str = "cues", balance: bool = True, seed: int = 0
    ) -> None:
        self.alpha = alpha
        self.remove = remove
        self.balance = balance
        self.seed = seed

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        environment: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Start afresh on rows in time order, or in any order with each row's ``environment``.

        A ``sample_weight`` above 1 counts as that many rows.
        """
        with whole_or_nothing(self):
            self.__dict__.pop("tally_", None)
            self.partial_fit(X, y, None, environment, sample_weight)._solve(forget=True)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        environment: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add the next rows. Name the ``classes`` at first, unless the first rows hold them all.

        Without environments, how the stream is cut changes the result only by rounding. After
        ``fit``, what that removed stays removed, and further cues are sought in the new rows alone.
        """
        with whole_or_nothing(self, X, "tally_"):
            rule, afresh = self._rule(), not hasattr(self, "tally_")
            rows, labels = validate_data(self, X, y, reset=afresh, **_INPUT)
            check_classification_targets(labels)
            weights = checked_weights(sample_weight, len(labels))
            names = np.zeros(len(labels))
            if environment is not None:
                names = one_a_row("environment", environment, len(labels)).to_numpy()
            if not weights.all():
                rows, labels, weights, names = (
                    a[weights > 0] for a in (rows, labels, weights, names)
                )
            if afresh:
                self._start(rows, labels if classes is None else classes, environment is not None)
            if self.tally_.by_environment != (environment is not None):
                raise ValueError("Give an environment in every call of partial_fit, or in none.")
            self.tally_.add(rows, self._codes(labels), weights, names, rule)
            self._solved: list[Conclusion] = []  # filled when asked for, so small chunks are cheap
        return self

    def _rule(self) -> Rule:
        check_count("seed", self.seed, 0)
        remove = check_choice("remove", self.remove, ("cues", "all"))
        return Rule(check_number("alpha", self.alpha, 0, 1), self.balance, remove)

    def _start(self, rows: np.ndarray, classes: ArrayLike, by_environment: bool) -> None:
        self.classes_: np.ndarray = np.unique(classes)
        if len(self.classes_) < 2:
            raise ValueError("y holds only one class; partial_fit takes the rest as classes=.")
        check_count("the number of classes", len(self.classes_), 2, MAX_CLASSES)
        check_count("the number of features", rows.shape[1], 1, MAX_FEATURES)
        origin = np.median(dense(rows[:1000]), axis=0)
        self.tally_: Tally = Tally(origin, len(self.classes_), by_environment, self.seed)

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        if (strange := np.setdiff1d(labels, self.classes_)).size:
            raise ValueError(f"y holds {strange[0]}, which the first call's classes did not.")
        return np.searchsorted(self.classes_, labels)

    def _solve(self, forget: bool = False) -> None:
        tally = self.tally_
        found, objection, plain, balanced = tally.conclude(self._rule())
        found = toward_last_class(found, tally.blocks)
        fitted = discriminant(tally.moments(balanced), found.directions)
        length = max(1, tally.rows // found.slow)
        course = courses(tally, found, length // (2 * tally.block_length), self.classes_)
        words, is_doubtful = explanation(tally, len(found.directions), objection)
        is_over_time = len(found.directions) and not tally.by_environment
        self._solved.append(
            Conclusion(found, *fitted, course, length if is_over_time else None, words)
        )
        if forget:
            tally.restart(found, plain, balanced)
        if is_doubtful and self.alpha:
            warnings.warn(words, stacklevel=3)

    def _solution(self) -> Conclusion:
        check_is_fitted(self)
        if not self._solved:
            self._solve()
        return self._solved[0]

    @property
    def explanation_(self) -> str:
        return self._solution().explanation

    @property
    def directions_(self) -> np.ndarray:
        directions = self._solution().restless.directions
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    @property
    def p_values_(self) -> np.ndarray:
        return self._solution().restless.p_values

    @property
    def block_length_(self) -> int | None:
        return self._solution().block_length

    @property
    def coef_(self) -> np.ndarray:
        coef = self._solution().coef
        return np.diff(coef, axis=0) if len(coef) == 2 else coef

    @property
    def intercept_(self) -> np.ndarray:
        intercept = self._solution().intercept
        return np.diff(intercept) if len(intercept) == 2 else intercept

    def _known_rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_INPUT)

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
        rows, cues = dense(self._known_rows(X)), self.readings(X)
        return (rows - cues @ self._solution().restless.directions).astype(rows.dtype)

    def readings(self, X: ArrayLike) -> np.ndarray:
        """Each row's reading of each removed direction, in sds within a class, about 0."""
        rows, solution = self._known_rows(X), self._solution()
        return rows @ solution.restless.detectors.T - solution.restless.detectors @ solution.centre

    def balancing_weights(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """A ``sample_weight`` for any other model, under which the cues say nothing of ``y``."""
        cues = self.readings(X)
        labels = self._codes(one_a_row("y", y, len(cues)).to_numpy())
        weights = balancing_weights(cues, labels) if cues.size else np.ones(len(cues))
        return weights / weights.mean()

    def extremes(self, X: ArrayLike, direction: int = 0, count: int = 5) -> pd.DataFrame:
        """The ``count`` rows at each ``end`` of a removed direction, which show what the cue is.

        The index is a DataFrame's own, or else the rows' positions.
        """
        cues = self.readings(X)
        if not cues.size:
            raise ValueError(f"There is no direction to show. {self.explanation_}")
        check_count("direction", direction, 0, cues.shape[1] - 1)
        reading = pd.Series(cues[:, direction], X.index if isinstance(X, pd.DataFrame) else None)
        ends = {
            "low": reading.nsmallest(check_count("count", count)),
            "high": reading.nlargest(count),
        }
        return pd.concat(ends, names=["end"]).rename("reading").reset_index("end")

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
        return self._solution().courses.copy()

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
                places = range(len(rows)) if by_environment else rows.block
                axis.plot(places, rows.gap, **look, label=f"class {name}")
            if by_environment:
                axis.set_xticks(range(len(rows)), rows.block, parse_math=False)
            axis.set_title(f"Direction {number} (p = {self.p_values_[number]:.1g})", fontsize=10)
            axis.set_ylabel("Class gap (sds)")
        axes[-1].set_xlabel("Environment" if by_environment else "Row")
        if shown and len(self.classes_) > 2:
            for text in axes[0].legend(fontsize=8, ncols=5).get_texts():
                text.set_parse_math(False)
        return figure

    def __getstate__(self) -> dict[str, Any]:
        return packed(super().__getstate__(), _PARTS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(stored.opened(state, _PARTS))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tally_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
