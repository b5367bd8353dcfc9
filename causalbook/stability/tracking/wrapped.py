"""A user's estimator, fitted to their rows as they are if it can be, and otherwise encoded."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import check_classification_targets

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.cross_fitting import FOLDS, out_of_fold
from causalbook.stability.terms import as_floats
from causalbook.stability.tracking.batch import GivenRows
from causalbook.stability.tracking.encoders import encoders
from causalbook.stability.tracking.masking import RareValueMasker
from causalbook.stability.tracking.schema import LISTS, ColumnType, holds_levels, kind_of

_PROBE_ROWS = 100  # few, so that the trial fit is quick
_PROBE_WORD = "a level, not a number"
_SMOOTHING = 0.02  # of the labels, or separable rows would have no best scale. A round guess
_WIDEST_LOG_SCALE = 15  # margins may be from 3e-7 to 3e6 times the log-odds
# Rows with a level that one fold has to itself are always learnt, if they are under this share.
# More of them mean an identifier, and always learning those would leave nothing held out.
_MOST_LONE = 0.1


def picks_its_columns(estimator: Any) -> bool:
    """Is it tied to the columns of X as they stand? An encoder would then move them under it."""
    parts = [estimator, *estimator.get_params().values()]
    return any(isinstance(part, ColumnTransformer | FrozenEstimator) for part in parts)


def known_classes(estimator: Any, y: np.ndarray) -> np.ndarray | None:
    """The classes in ``y``, with any that a frozen model knows; or ``None`` for a regressor."""
    if not is_classifier(estimator):
        return None
    check_classification_targets(y)
    if isinstance(estimator, FrozenEstimator):
        return np.union1d(y, estimator.classes_)
    return np.unique(y)


@contextmanager
def blanks_named(batch: GivenRows, types: list[ColumnType]) -> Iterator[None]:
    """If the model refuses these rows, name any column that has its first blanks in them."""
    try:
        yield
    except ValueError as refusal:
        for (name, column), column_type in zip(batch.frame.items(), types, strict=True):
            if column.isna().any() and not column_type.has_blanks:
                raise ValueError(
                    f"The estimator refused these rows, in which column {name!r} has blanks for "
                    "the first time. Fill them, or fit with encode=True."
                ) from refusal
        raise


def _fitted(estimator: Any, batch: GivenRows) -> Any:
    """A copy of the estimator, fitted to the batch. A frozen one is its own copy, and stays so."""
    model = clone(estimator)
    options = dict(batch.options or {})
    is_routed = get_config()["enable_metadata_routing"]
    if "sample_weight" in options and isinstance(model, Pipeline) and not is_routed:
        options[f"{model.steps[-1][0]}__sample_weight"] = options.pop("sample_weight")
    model.fit(batch.X, batch.y, **options)
    return model


def _holds_codes(column: pd.Series) -> bool:
    """Does it hold levels that all look like numbers?"""
    if not holds_levels(column):
        return False
    return pd.to_numeric(column.dropna().astype(object), errors="coerce").notna().all()


def _takes_levels_for_numbers(estimator: Any, batch: GivenRows) -> bool:
    """Would it read the zip code "01002" as 1002? If so, it fails on a word, and quotes it."""
    sample = batch.rows(evenly_spaced(len(batch.y), _PROBE_ROWS))
    codes = [name for name, column in sample.frame.items() if _holds_codes(column)]
    if not codes:
        return False
    worded = sample.frame.copy()
    for name in codes:
        dtype = "category" if worded[name].dtype == "category" else object
        worded[name] = pd.Series(_PROBE_WORD, worded.index, dtype)
    try:
        with warnings.catch_warnings(action="ignore"):
            _fitted(estimator, sample._replace(X=worded))
    except Exception as refusal:
        return _PROBE_WORD in str(refusal)
    return False


class _Attempt(NamedTuple):
    """One way to fit: ``steps`` before an ``estimator``, and ``rows`` that any mask has had."""

    estimator: Any
    rows: GivenRows
    steps: dict[str, Any]

    def inputs(self) -> GivenRows:
        """Fit the encoder, if there is one, and give the rows as the estimator gets them."""
        if "encode" not in self.steps:
            return self.rows
        return self.rows._replace(X=self.steps["encode"].fit_transform(self.rows.X, self.rows.y))


def _encoded_attempts(estimator: Any, batch: GivenRows, round_numbers: bool) -> Iterator[_Attempt]:
    masker = RareValueMasker(round_numbers).fit(batch.frame)
    masked = batch._replace(X=masker.transform(batch.frame))
    if masked.X.empty:  # with no column to learn from, all that is left is a constant
        constant = DummyClassifier() if is_classifier(estimator) else DummyRegressor()
        yield _Attempt(constant, masked._replace(options={}), {"mask": masker})
        return
    for encoder in encoders(estimator, masked.X):
        yield _Attempt(estimator, masked, {"mask": masker, "encode": encoder})


def _is_plain(frame: pd.DataFrame) -> bool:
    """Does it hold only finite numbers? Then no encoder can help an estimator that fails on it."""
    columns = (column for _, column in frame.items())
    return all(c.dtype.kind in "biuf" and not np.isnan(as_floats(c)).any() for c in columns)


def _attempts(
    estimator: Any, batch: GivenRows, encode: bool, round_numbers: bool
) -> Iterator[_Attempt]:
    """The ways to try, in order. An encoder is made only once the ways before it have failed."""
    untouched = _Attempt(estimator, batch, {})
    encoded = _encoded_attempts(estimator, batch, round_numbers)
    if encode or batch.frame.empty:
        yield from encoded
    elif picks_its_columns(estimator):
        yield untouched
    elif _takes_levels_for_numbers(estimator, batch):
        yield from encoded
        yield untouched
    else:
        yield untouched
        if not _is_plain(batch.frame):
            yield from encoded


def _margins(model: Any, X: Any) -> np.ndarray:
    """The decision function, with a column for each class. Shape (rows, classes)."""
    margins = model.decision_function(X)
    if margins.ndim == 1:
        return np.column_stack([np.zeros(len(margins)), margins])
    return margins


def _margin_scale(margins: np.ndarray, is_class: np.ndarray) -> float:
    """Temperature scaling: the ``a`` for which ``softmax(a · margins)`` has the least log loss."""
    targets = (1 - _SMOOTHING) * is_class + _SMOOTHING / is_class.shape[1]

    def log_loss(log_scale: float) -> float:
        return -np.sum(targets * log_softmax(np.exp(log_scale) * margins, axis=1))

    best = minimize_scalar(log_loss, bounds=(-_WIDEST_LOG_SCALE, _WIDEST_LOG_SCALE))
    return float(np.exp(best.x))


def _is_lone(labels: Any, fold: np.ndarray) -> np.ndarray:
    """Which rows have a label that occurs in their fold alone."""
    places = pd.factorize(labels, use_na_sentinel=False)[0]
    return (pd.Series(fold).groupby(places).transform("nunique") == 1).to_numpy()


class Wrapped:
    """A fitted copy of an estimator, as ``model``, behind the ``steps`` that encode its input.

    Its *outputs* are the chances of the ``classes``, with shape (rows, classes). For a quantity,
    ``classes`` is ``None`` and they are the predictions, with shape (rows, 1).
    """

    def __init__(self, classes: np.ndarray | None) -> None:
        self.classes = classes
        self.model: Any = None
        self.steps: list[tuple[str, Any]] = []
        self.last_period: float | None = None
        self.margin_scale = 1.0

    def fit(
        self,
        estimator: Any,
        batch: GivenRows,
        period: np.ndarray | None = None,
        *,
        encode: bool = False,
        round_numbers: bool = False,
    ) -> GivenRows:
        """Fit to the first form of the rows that the estimator takes, and return that form.

        Given each row's ``period`` as one more column, it will predict for the latest.
        """
        if encode and isinstance(estimator, FrozenEstimator):
            raise ValueError("A frozen model must get X as it is, so encode cannot be True.")
        if period is not None:
            self.last_period = period.max()
            batch = batch.with_period(period)
        refusals = []
        for attempt in _attempts(estimator, batch, encode, round_numbers):
            try:
                inputs = attempt.inputs()
                self.model = _fitted(attempt.estimator, inputs)
            except Exception as refusal:  # each library has its own kinds of error
                refusals.append(refusal)
                continue
            self.steps = list(attempt.steps.items())
            if self.classes is not None and not hasattr(self.model, "predict_proba"):
                is_class = batch.y[:, None] == self.model.classes_
                self.margin_scale = _margin_scale(_margins(self.model, inputs.X), is_class)
            return inputs
        for message in dict.fromkeys(map(str, refusals[1:])):
            if message != str(refusals[0]):
                refusals[0].add_note(f"With X in another form: {message}")
        raise refusals[0]

    def pipeline(self) -> Pipeline:
        """The steps and the model, as one fitted pipeline."""
        return Pipeline([*self.steps, ("estimator", self.model)])

    def inputs(self, batch: GivenRows) -> Any:
        """What the model gets for these rows."""
        if self.last_period is not None:
            batch = batch.with_period(self.last_period)
        if not self.steps:
            return batch.X
        X = batch.frame
        for _, step in self.steps:
            X = step.transform(X)
        return X

    def outputs(self, inputs: Any, model: Any = None) -> np.ndarray:
        """Its model's outputs for these ``inputs``, or those of another ``model``."""
        model = self.model if model is None else model
        if self.classes is None:
            return np.asarray(model.predict(inputs), float).reshape(-1, 1)
        if hasattr(model, "predict_proba"):
            known = model.predict_proba(inputs)
        else:
            known = softmax(self.margin_scale * _margins(model, inputs), axis=1)
        chances = np.zeros((len(known), len(self.classes)))
        chances[:, np.searchsorted(self.classes, model.classes_)] = known
        return chances

    def held_out_outputs(
        self, inputs: GivenRows, own: np.ndarray, originals: np.ndarray, seed: int | None
    ) -> np.ndarray:
        """Outputs for the training rows, each from a fit that saw neither it nor a copy of it.

        A model that has memorised its rows leaves no residuals to track. Trees that stopped early
        have not, so their ``own`` outputs serve, as do those of a model that is frozen.
        """
        count = originals.max() + 1
        stopped_early = getattr(self.model, "do_early_stopping_", False)
        if isinstance(self.model, FrozenEstimator) or (stopped_early and count == len(originals)):
            return own
        fold = np.random.default_rng(seed).permutation(count)[originals] % FOLDS
        # A fit that has never seen a class or a level may refuse it.
        is_always_learnt = np.zeros(len(fold), bool)
        if self.classes is not None:
            is_always_learnt |= _is_lone(inputs.y, fold)
        if not self.steps:
            for _, column in inputs.frame.select_dtypes(exclude=float).items():
                if kind_of(column) == LISTS:
                    continue
                is_lone = _is_lone(column, fold)
                if is_lone.mean() < _MOST_LONE:
                    is_always_learnt |= is_lone

        def fit_and_score(is_learnt: np.ndarray, is_scored: np.ndarray) -> np.ndarray:
            learnt = inputs.rows(np.flatnonzero(is_learnt | is_always_learnt))
            scored = inputs.rows(np.flatnonzero(is_scored))
            try:
                return self.outputs(scored.X, _fitted(self.model, learnt))
            except ValueError:  # it took all the rows, and cannot do without this fold's
                return own[is_scored]

        return out_of_fold(fold, fit_and_score, inputs.frame.size)
