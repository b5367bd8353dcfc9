"""What scikit-learn asks of every estimator. The API page lists the same exceptions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

from causalbook import StableFeatureSelector, StableReadout, invariance
from causalbook.selection import OnlineLearner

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
