"""What scikit-learn asks of every estimator. The API page lists the same exceptions."""

import sys
from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks

from causalbook import StableFeatureSelector, StableReadout, TrackingClassifier, invariance
from causalbook.invariance import ERM
from causalbook.selection import OnlineLearner
from causalbook.variance import VarianceTracker

QUICK = {
    "warm_up_steps": 40,
    "penalty_steps": 1,
    "learning_rate": 0.03,
    "batch_size": 16,
    "width": 8,
}


class DealtIRM(invariance.IRM):
    """The checks give no environments, which a penalised method needs."""

    def fit(self, X, y):
        inputs, _ = self._validate(X, y, reset=True)
        return super().fit(X, y, np.arange(len(inputs)) % 2)


ONE_EXAMPLE = "a 1-D X is one example"
ROUNDING = "single precision rounds a row by its place in the batch"
TORCH = dict.fromkeys(
    ["check_methods_subset_invariance", "check_methods_sample_order_invariance"], ROUNDING
)
EXCEPTIONS = {
    StableReadout: {},
    OnlineLearner: dict.fromkeys(["check_fit2d_predict1d"], ONE_EXAMPLE),
    invariance.ERM: TORCH,
    DealtIRM: TORCH,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model",
    [
        StableReadout(),
        OnlineLearner(loss="squared"),
        invariance.ERM(**QUICK),
        DealtIRM(0.1, **QUICK),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimator_checks(model):
    excepted = EXCEPTIONS[type(model)]
    found = estimator_checks.check_estimator(model, expected_failed_checks=excepted, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in found if r["status"] == "failed"} == {}


@pytest.mark.parametrize("model", [StableReadout(), OnlineLearner(), invariance.ERM(**QUICK)])
def test_reordered_columns_are_refused(model, rng):
    X = pd.DataFrame(rng.integers(2, size=(600, 2)), columns=["a", "b"])
    fitted = clone(model).fit(X, X.a)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(X[["b", "a"]])


@pytest.mark.parametrize(
    "model", [StableReadout(), StableFeatureSelector(), OnlineLearner(), invariance.ERM(**QUICK)]
)
@pytest.mark.parametrize("cells", [pd.date_range("2024-01-01", periods=4), list("abcd")])
def test_a_column_that_is_not_numbers_is_named(model, cells):
    with pytest.raises(ValueError, match="'when'"):
        model.fit(pd.DataFrame({"a": [0, 1, 0, 1], "when": cells}), [0, 1, 0, 1])


@pytest.mark.parametrize(
    "model",
    [
        OnlineLearner("working"),
        StableReadout(alpha=0),
        StableFeatureSelector(),
        TrackingClassifier(LogisticRegression()),
    ],
    ids=repr,
)
def test_an_update_that_is_refused_or_interrupted_changes_nothing(model, rng):
    X, y = rng.normal(size=(31_000, 3)), rng.integers(2, size=31_000)
    with pytest.raises(ValueError):
        model.partial_fit(X[:10], y[:9])
    assert not hasattr(model, "n_features_in_")
    before = joblib.hash(deepcopy(model.partial_fit(X[:1000], y[:1000])))

    def interrupt(frame, event, _):
        is_ours = "causalbook" in frame.f_globals.get("__name__", "")
        is_update = frame.f_code.co_name in ("add", "_add", "advance", "_look_and_record")
        if event == "return" and is_ours and is_update:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[1000:], y[1000:])
    finally:
        sys.setprofile(None)
    assert joblib.hash(deepcopy(model)) == before


def test_a_short_update_of_the_selector_can_be_retried(rng, monkeypatch):
    X, y = rng.normal(size=(3000, 3)), rng.integers(2, size=3000)
    whole = StableFeatureSelector(max_rows=1000).partial_fit(X, y)
    retried = StableFeatureSelector(max_rows=1000).partial_fit(X[:2000], y[:2000])
    add = type(retried.sample_).add

    def interrupted(*arguments):
        add(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(type(retried.sample_), "add", interrupted)
        retried.partial_fit(X[2000:], y[2000:])
    retried.partial_fit(X[2000:], y[2000:])
    assert retried.sample_.seen == 3000
    np.testing.assert_array_equal(retried.sample_.rows, whole.sample_.rows)


class OnAGpu(torch.Tensor):
    """NumPy is refused until the tensor is brought back, as it is on a real one."""

    def __array__(self, *arguments, **options):
        raise TypeError("Use Tensor.cpu() first.")

    def numpy(self):
        self.__array__()

    def cpu(self):
        return self.as_subclass(torch.Tensor)


@pytest.mark.filterwarnings("ignore:StableReadout")
@pytest.mark.parametrize(
    "learnt",
    [
        lambda X, y, e: StableReadout().fit(X, y, e, sample_weight=e + 1).decision_function(X),
        lambda X, y, e: OnlineLearner().fit(X, y).decision_function(X[0]),
        lambda X, y, e: ERM(warm_up_steps=5, penalty_steps=0).fit(X, y, e).predict_proba(X),
        lambda X, y, e: VarianceTracker(3).update(X, X > 0).v,
    ],
)
def test_tensors_on_any_device_give_what_arrays_do(rng, learnt):
    arrays = rng.normal(size=(200, 3)), *rng.integers(2, size=(2, 200))
    tensors = (torch.tensor(array).as_subclass(OnAGpu) for array in arrays)
    np.testing.assert_array_equal(learnt(*tensors), learnt(*arrays))
