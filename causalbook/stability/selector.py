"""The audit as a scikit-learn feature selector, for streams and pipelines."""

from collections.abc import Hashable
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from causalbook._stored import selector as stored
from causalbook._stored.retired import retired_classes
from causalbook._support.checks import check_choice, check_count
from causalbook._support.pickling import packed, unpacked
from causalbook._support.validation import validate_data, whole_or_nothing
from causalbook.stability.auditing import FEWEST_ROWS, MIN_EFFECT, assess, check_settings
from causalbook.stability.auditing.deployed import task_of
from causalbook.stability.auditing.models import Model
from causalbook.stability.reading.table import MAX_COLUMNS, load, refuse_disorder
from causalbook.stability.reading.target import TASKS
from causalbook.stability.report import Report
from causalbook.stability.table import MAX_LEVELS, NotEnoughData, Table

Labels: TypeAlias = ArrayLike | None


class Reservoir:
    """A uniform sample of the stream that remembers its order (reservoir sampling)."""

    def __init__(self, size: int, width: int, seed: int) -> None:
        self.rows = np.zeros((size, width + 1))  # the features, and then the target
        self.position = np.zeros(size, np.int64)  # of each row in the stream
        self.seen = 0
        self.rng = np.random.default_rng(seed)
        self.labels: dict[str, np.ndarray] | None = None  # the rows' times and groups, if given
        self.classes: list[str] = []
        self.reports: dict[Hashable, Report | None] = {}

    def continued(self) -> Self:
        """A copy to add to, which shares the slots. If that is interrupted, a retry is exact.

        This one's count and generator stay as they are, so the retry fills the same slots again.
        """
        sample = copy(self)
        sample.rng = deepcopy(self.rng)
        sample.reports = {}
        return sample

    def _numbers(self, y: np.ndarray) -> np.ndarray:
        if y.dtype.kind in "biuf" or not isinstance(y[0], str):
            return y.astype(float)
        classes = list(dict.fromkeys([*self.classes, *pd.unique(y)]))
        check_count("the number of classes in y", len(classes), 1, MAX_LEVELS)
        self.classes = classes
        return pd.Index(classes).get_indexer(y).astype(float)

    def add(self, X: np.ndarray, y: np.ndarray, labels: dict[str, np.ndarray]) -> None:
        """Offer more rows. Row t draws a slot from 0 to t, and is kept if that slot exists."""
        if self.seen and set(labels) != set(self.labels or {}):
            raise ValueError("Give time and group with every chunk of rows, or with none.")
        y = self._numbers(y)
        position = self.seen + np.arange(len(y))
        if np.isnan(y).any():
            raise ValueError("y holds a missing value.")
        drawn = (self.rng.random(len(y)) * (position + 1)).astype(np.int64)
        slot = np.where(position < len(self.rows), position, drawn)
        kept = np.flatnonzero(slot < len(self.rows))[::-1]
        kept = kept[np.unique(slot[kept], return_index=True)[1]]  # the latest claim on a slot wins
        self.rows[slot[kept]] = np.c_[X[kept], y[kept]]
        self.position[slot[kept]] = position[kept]
        self.labels = self.labels or {role: np.empty(len(self.rows), object) for role in labels}
        for role, values in labels.items():
            self.labels[role][slot[kept]] = values[kept]
        self.seen += len(y)

    def table(self, names: list[Any], task: str | None) -> Table:
        """The sample in the stream's order, ready to be audited."""
        order = np.argsort(self.position[: self.seen])
        X = self.rows[order, :-1]
        y = self.rows[order, -1]
        frame = pd.DataFrame(X).assign(
            y=np.take(self.classes, y.astype(int)) if self.classes else y,
            row=self.position[order],
            **{role: values[order].tolist() for role, values in (self.labels or {}).items()},
        )
        time = "time" if "time" in frame else "row"
        group = "group" if "group" in frame else None
        table = load(frame, "y", time, range(len(names)), group=group, task=task)
        given = pd.DataFrame(X, columns=names)
        return replace(
            table, columns=table.columns.set_axis(names, axis=1), source=given.__getitem__
        )


_PARTS = {"sample": Reservoir}

__getattr__ = retired_classes(__name__)


@dataclass(eq=False, repr=False)
class StableFeatureSelector(SelectorMixin, BaseEstimator):
    """Drop the numeric features that the audit calls unstable or broken, and keep the rest.

    It audits a uniform sample of at most ``max_rows`` rows, in order, so its memory is fixed and
    its power stops growing there. How the stream is cut into chunks makes no difference. It
    refuses rows that are too few to test. After ``fit`` it holds no row. While it is fed by
    ``partial_fit`` it holds the sample, and so does its pickle.

    Parameters
    ----------
    max_rows
        The size of the sample.
    seed
        Draws the sample, and deals it into folds.
    alpha, task, model, min_effect
        As for :func:`causalbook.audit`.

    Examples
    --------
    >>> import pandas as pd
    >>> from causalbook import StableFeatureSelector
    >>> from causalbook.worlds.mdp import FEATURE_NAMES, ColoredMDP
    >>> selector = StableFeatureSelector()
    >>> for X, y in ColoredMDP(seed=0).chunks(200_000):
    ...     selector = selector.partial_fit(pd.DataFrame(X, columns=FEATURE_NAMES), y)
    >>> print(*selector.get_feature_names_out())
    0 1 2 3 4 5 6 7 8 9
    """

    alpha: float = 0.05
    max_rows: int = 50_000
    seed: int = 0
    _: KW_ONLY
    task: str | None = None
    model: Model = "curves"
    min_effect: float = MIN_EFFECT

    def fit(self, X: ArrayLike, y: ArrayLike, time: Labels = None, group: Labels = None) -> Self:
        """Start afresh on rows in time order, or with each row's ``time``, and its ``group``."""
        with whole_or_nothing(self):
            self.__dict__.pop("sample_", None)
            self.__dict__.pop("report_", None)
            report = self.partial_fit(X, y, time, group)._audit()
            self.report_: Report | None = report
            del self.sample_
        return self

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, time: Labels = None, group: Labels = None
    ) -> Self:
        """Add the next rows. The audit itself waits until its result is asked for.

        After ``fit``, what that dropped stays dropped, and the new rows are audited by themselves.
        """
        with whole_or_nothing(self, X, "sample_"):
            check_settings(self.alpha, self.model, self.min_effect, self.seed)
            check_choice("task", self.task, (None, *TASKS))
            check_count("max_rows", self.max_rows, FEWEST_ROWS)
            afresh = not (hasattr(self, "sample_") or hasattr(self, "report_"))
            rows, targets = validate_data(self, X, y, reset=afresh, ensure_all_finite="allow-nan")
            check_count("the number of features", rows.shape[1], 1, MAX_COLUMNS)
            if time is None and isinstance(X, pd.DataFrame):
                refuse_disorder(X)
            given = {"time": time, "group": group}
            labels = {k: pd.Series(v).to_numpy(object) for k, v in given.items() if v is not None}
            check_consistent_length(rows, *labels.values())
            if not hasattr(self, "sample_"):
                self.sample_: Reservoir = Reservoir(self.max_rows, rows.shape[1], self.seed)
            self.sample_ = self.sample_.continued()
            self.sample_.add(rows, targets, labels)
        return self

    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def report(self) -> Report | None:
        """The latest audit, or ``None`` while ``partial_fit`` has had too few rows to test."""
        check_is_fitted(self)
        if hasattr(self, "sample_"):
            reports = self.sample_.reports
            key = self._key()
            if key not in reports:
                try:
                    reports[key] = self._audit()
                except NotEnoughData:
                    reports[key] = None
            if reports[key]:
                return reports[key]
        return getattr(self, "report_", None)

    def _key(self) -> Hashable:
        return self.alpha, self.task, str(self.model), self.min_effect

    def _audit(self) -> Report:
        if self.sample_.seen < FEWEST_ROWS:
            raise NotEnoughData(f"There are too few rows: {self.sample_.seen}, not {FEWEST_ROWS}.")
        table = self.sample_.table(self._names(), self.task or task_of(self.model))
        return assess(
            table, self.alpha, model=self.model, min_effect=self.min_effect, seed=self.seed
        )

    def _get_support_mask(self) -> np.ndarray:
        reports = [self.report(), getattr(self, "report_", None)]
        if not any(reports) and not hasattr(self, "report_"):
            self._audit()  # which says why it cannot
        dropped = [name for each in reports if each for name in each.unstable + each.broken]
        return np.array([name not in dropped for name in self._names()])

    def __getstate__(self) -> dict[str, Any]:
        return packed(super().__getstate__(), _PARTS) | {"format": 4}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = unpacked(stored.upgraded(state), _PARTS)
        state.pop("format", None)
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
