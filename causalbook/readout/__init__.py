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
from causalbook.readout import solution, wording
from causalbook.readout.balancing import balancing_weights
from causalbook.readout.cues import Objections, Rule
from causalbook.readout.discriminant import ClassSums
from causalbook.readout.history import HeldRows, History
from causalbook.readout.restless import Blocks, Restless
from causalbook.readout.solution import BINARY, Conclusion
from causalbook.readout.tally import Findings, Tally, dense

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FEATURES = 5000  # the sums of products take 200 MB at this width
MAX_CLASSES = 100  # the blocks hold a sum for each class
_ROWS_FOR_ORIGIN = 1000  # whose median is a typical value of each feature
_INPUT: dict[str, Any] = {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}
_PARTS = {
    "tally": Tally,
    "history": History,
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
    environments, than in others. It is taken for a cue unless a fixed, curved model of the label
    could account for that, or nothing else predicts the label. The readout gives cues no weight,
    and learns from rows that are reweighted so that the cues no longer predict the label.

    A cue that never changes is kept, and one that drifts with a change of domain may be. A sound
    feature whose own tie to the label drifts is removed. With environments, it assumes independent
    rows within each. If their shares of the classes differ, it compares the classes within each.

    It takes up to 5,000 features, dense or sparse, and 100 classes, in one pass and fixed memory.
    Time grows with rows × features². After ``fit`` it holds no row. While it is fed by
    ``partial_fit`` it holds up to 32,768, and so does its pickle. A call that fails or is
    interrupted changes nothing.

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
            self.partial_fit(X, y, None, environment, sample_weight)
            findings = self._solve()
            cues = self._solution().restless
            self.tally_: Tally = self.tally_.restarted(cues, findings.plain, findings.balanced)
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
        with whole_or_nothing(self):
            rule = self._rule()
            is_first = not hasattr(self, "tally_")
            rows, labels = validate_data(self, X, y, reset=is_first, **_INPUT)
            check_classification_targets(labels)
            weights = checked_weights(sample_weight, len(labels))
            names = np.zeros(len(labels))
            if environment is not None:
                names = one_a_row("environment", environment, len(labels)).to_numpy()
            if not weights.all():
                counts = weights > 0
                rows, labels, weights, names = (a[counts] for a in (rows, labels, weights, names))
            if is_first:
                self._start(rows, labels if classes is None else classes, environment is not None)
            if self.tally_.by_environment != (environment is not None):
                raise ValueError("Give an environment in every call of partial_fit, or in none.")
            self.tally_ = self.tally_.plus(rows, self._codes(labels), weights, names, rule)
            self._solved: list[Conclusion] = []  # filled when asked for, so small chunks are cheap
        return self

    def _rule(self) -> Rule:
        check_count("seed", self.seed, 0)
        alpha = check_number("alpha", self.alpha, 0, 1)
        remove = check_choice("remove", self.remove, ("cues", "all"))
        return Rule(alpha, self.balance, Objections if remove == "cues" else None)

    def _start(self, rows: np.ndarray, classes: ArrayLike, by_environment: bool) -> None:
        self.classes_: np.ndarray = np.unique(classes)
        if len(self.classes_) < BINARY:
            raise ValueError("y holds only one class; partial_fit takes the rest as classes=.")
        check_count("the number of classes", len(self.classes_), BINARY, MAX_CLASSES)
        check_count("the number of features", rows.shape[1], 1, MAX_FEATURES)
        origin = np.median(dense(rows[:_ROWS_FOR_ORIGIN]), axis=0)
        self.tally_ = Tally(origin, len(self.classes_), by_environment, self.seed)

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        strange = np.setdiff1d(labels, self.classes_)
        if strange.size:
            raise ValueError(f"y holds {strange[0]}, which the first call's classes did not.")
        return np.searchsorted(self.classes_, labels)

    def _solve(self) -> Findings:
        """Work out the readout from all the rows so far, and keep it in ``_solved``."""
        findings = self.tally_.findings(self._rule())
        words, is_warning = wording.explanation(findings)
        if solution.has_unequal_shares(findings, self.alpha):
            findings = solution.within_environments(findings, self.tally_)
            words = f"{words} {wording.UNEQUAL_SHARES}"
        self._solved.append(solution.conclusion(findings, self.tally_, self.classes_, words))
        if is_warning and self.alpha:
            warnings.warn(words, stacklevel=3)
        return findings

    def _solution(self) -> Conclusion:
        check_is_fitted(self)
        if not self._solved:
            self._solve()
        return self._solved[0]

    @property
    def explanation_(self) -> str:
        """What was removed or left, and why."""
        return self._solution().explanation

    @property
    def directions_(self) -> np.ndarray:
        """What was removed: (directions, features), each row of unit length."""
        directions = self._solution().restless.directions
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    @property
    def p_values_(self) -> np.ndarray:
        """For each direction, the chance of so much restlessness in a steady stream."""
        return self._solution().restless.p_values

    @property
    def block_length_(self) -> int | None:
        """Roughly the rows over which the first direction holds still."""
        return self._solution().block_length

    @property
    def coef_(self) -> np.ndarray:
        """The weights: a row for each class, or one row for two classes."""
        coef = self._solution().coef
        return np.diff(coef, axis=0) if len(coef) == BINARY else coef

    @property
    def intercept_(self) -> np.ndarray:
        """The intercept of each row of ``coef_``."""
        intercept = self._solution().intercept
        return np.diff(intercept) if len(intercept) == BINARY else intercept

    def _known_rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_INPUT)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log-odds of the second class or, with more classes, a score for each."""
        scores = self._known_rows(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == BINARY else scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of ``classes_``."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([np.zeros_like(scores), scores])
        return softmax(scores, axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class."""
        predicted = self.predict_proba(X).argmax(1)
        return self.classes_[predicted]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The same features with each cue set to its mean, for another model to learn from."""
        rows = dense(self._known_rows(X))
        cues = self.readings(X)
        return (rows - cues @ self._solution().restless.directions).astype(rows.dtype)

    def readings(self, X: ArrayLike) -> np.ndarray:
        """Each row's reading of each removed direction, in sds within a class, about 0."""
        rows = self._known_rows(X)
        detectors = self._solution().restless.detectors
        return rows @ detectors.T - detectors @ self._solution().centre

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
        return wording.report(self._solution(), self.get_feature_names_out())

    def courses(self) -> pd.DataFrame:
        """Trajectories: how far each class stands from the rest along each removed direction.

        The ``gap`` is in sds within a class, and ``block`` is its middle row or its environment.
        Of two classes, only the second is given.
        """
        return self._solution().courses.copy()

    def plot(self) -> "Figure":
        """Draw :meth:`courses` for the six strongest directions."""
        from causalbook.readout.drawing import draw_courses  # matplotlib is slow to import

        return draw_courses(self._solution(), self.tally_.by_environment)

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
