import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from causalbook.selection import GATE_RULES, OnlineLearner, loop
from causalbook.worlds.mdp import ColoredMDP
from tests.test_variance import equations_2_and_3


@pytest.mark.parametrize("loss", ["log", "squared"])
@pytest.mark.parametrize(
    ("rule", "irm"),
    [(None, 0), (None, 2), ("printed_algorithm2", 0), ("released", 0)],
)
@pytest.mark.parametrize("gate_rate", [0.05, 1e-3])
def test_learner_equals_autograd_with_torch_adam(rng, loss, rule, irm, gate_rate):
    X, y = rng.integers(2, size=(150, 5)), rng.integers(2, size=150)
    w, bias = (torch.zeros(n, dtype=torch.float64, requires_grad=True) for n in (5, 1))
    w.data += rule == "released"
    optimiser = torch.optim.Adam([w, bias], 0.02)
    u, v, g = np.zeros((3, 5))
    for step, (f, target) in enumerate(zip(X, y, strict=True), 1):
        scale = torch.ones(1, dtype=torch.float64, requires_grad=True)
        z = scale * (w @ torch.tensor(f * (expit(g) if rule else 1.0)) + bias)
        risk = torch.log1p(z.exp()) - target * z if loss == "log" else (z - target) ** 2 / 2
        (slope,) = torch.autograd.grad(risk, scale, create_graph=True)
        optimiser.zero_grad()
        shrunk = torch.cat([w, bias]) if rule == "released" else w
        (risk + irm * slope**2 + 0.01 * shrunk.abs().sum() + 0.02 * shrunk @ shrunk).backward()
        optimiser.step()
        if rule == "released" and step > 40:
            g = g - (v - (1 + gate_rate) * v.mean()) / np.linalg.norm(v)
        elif rule and step > 40:
            g = g - gate_rate * v
        u, v = equations_2_and_3(u, v, w.detach().numpy(), f, 0.9, 0.95)
    learner = OnlineLearner(
        rule,
        loss=loss,
        learning_rate=0.02,
        l1=0.01,
        l2=0.02,
        irm_penalty=irm,
        alpha=0.9,
        beta=0.95,
        gate_rate=gate_rate,
        warm_up=40,
    ).fit(X, y)
    expected = [w.detach().numpy(), u, v, expit(g) if rule else np.ones(5)]
    np.testing.assert_allclose(
        [learner.weights_, learner.u_, learner.v_, learner.gates_], expected, atol=1e-9
    )


@pytest.mark.parametrize(
    ("rule", "move"),
    [("printed", lambda v: (v - v.mean()) / (v @ v)), ("printed_softmax", softmax)],
)
def test_periodic_rules_move_at_step_50_000(rule, move):
    steps = ColoredMDP().draw(50_000)
    X, y = steps.one_hot(), steps.label
    learner = OnlineLearner(rule, warm_up=0, learning_rate=0.05).fit(X[:-1], y[:-1])
    assert (learner.gates_ == 0.5).all()
    learner.partial_fit(X[-1], y[-1])
    np.testing.assert_allclose(learner.gates_, expit(-move(learner.v_)))


@pytest.mark.parametrize(
    ("rule", "own"), [(None, 0.999), ("printed", 0.999), ("working", 0.999), ("released", 0.99997)]
)
def test_each_rule_has_its_own_alpha_unless_one_is_given(rule, own):
    for given_alpha, alpha in {None: own, 0.5: 0.5}.items():
        learner = OnlineLearner(rule, alpha=given_alpha).fit([[1]], [1])
        assert learner.u_ == pytest.approx((1 - alpha) * learner.weights_)


@given(st.lists(st.integers(1, 2999), unique=True), st.sampled_from(GATE_RULES))
def test_cutting_the_stream_changes_nothing(cuts, rule):
    steps = ColoredMDP().draw(3000)
    whole, cut = (OnlineLearner(rule, warm_up=100, record_every=700) for _ in range(2))
    whole.fit(steps.one_hot(), steps.label)
    for rows in np.split(np.arange(3000), sorted(cuts)):
        cut.partial_fit(steps.one_hot()[rows], steps.label[rows])
    assert np.array_equal(whole.decision_function(np.eye(12)), cut.decision_function(np.eye(12)))
    assert whole.history_.equals(cut.history_)
    assert whole.history_.step.unique().tolist() == [700, 1400, 2100, 2800]


@pytest.mark.parametrize(
    ("settings", "X", "y", "cause"),
    [
        ({"alpha": 2}, [[1]], [1], "alpha"),
        ({"gate_rule": "best"}, [[1]], [1], "gate_rule"),
        ({}, np.zeros((1, 100_001)), [1], "number of features"),
        ({}, [[np.nan]], [1], "NaN"),
        ({}, [[1]], [3], "0 and 1"),
        ({}, [[1]], [1, 0], "each of X's 1 rows"),
    ],
)
def test_bad_input_is_named(settings, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        OnlineLearner(**settings).fit(X, y)


def test_one_example_may_be_one_dimensional_and_keeps_its_names():
    frame = pd.DataFrame({"a": [1, 0], "b": [0, 1]})
    learner = OnlineLearner().partial_fit(frame.iloc[0], 1).partial_fit(frame.iloc[1], 0)
    assert learner.weights_ == pytest.approx(OnlineLearner().fit(frame, [1, 0]).weights_)
    assert learner.feature_names_in_.tolist() == ["a", "b"]


def test_gates_that_never_had_a_turn_say_so():
    X, y = np.eye(2)[np.arange(100) % 2], np.arange(100) % 2
    for learner in (OnlineLearner("working"), OnlineLearner("printed", warm_up=10)):
        with pytest.warns(UserWarning, match="warm_up"):
            learner.fit(X, y)
    with pytest.warns(UserWarning, match="warm_up"):
        OnlineLearner("released").partial_fit(X, y).predict(X)
    with pytest.warns(UserWarning, match="afresh"):
        OnlineLearner(warm_up=0).fit(X, y).set_params(gate_rule="released").predict(X)
    with warnings.catch_warnings(action="error"):
        OnlineLearner("released", warm_up=99).fit(X, y).predict(X)


def test_the_default_step_under_squared_error_follows_the_errors(rng):
    X, y = rng.integers(2, size=(30, 3)), rng.normal(500, 20, 30)
    w, errors = torch.tensor([0, 0, 0, y[0]], requires_grad=True), []
    optimiser = torch.optim.Adam([w])
    for f, target in zip(X, y, strict=True):
        error = w @ torch.tensor([*f, 1.0], dtype=w.dtype) - target
        errors.append(error.item())
        size = np.sqrt(np.mean(np.square(errors)))
        optimiser.zero_grad()
        optimiser.param_groups[0]["lr"] = 1e-3 * size
        (error**2 / 2 + 1e-4 * size * w[:3].abs().sum()).backward()
        optimiser.step()
    learner = OnlineLearner(loss="squared").fit(X, y)
    np.testing.assert_allclose([*learner.weights_, learner.intercept_], w.detach(), atol=1e-9)


@pytest.mark.parametrize("rule", GATE_RULES)
def test_it_predicts_before_the_first_update(rule):
    learner = OnlineLearner(rule)
    assert learner.predict([1, 0, 3]).tolist() == [0]
    assert learner.decision_function(np.ones((2, 4))).tolist() == [0, 0]
    assert learner.partial_fit([1, 0], 1).n_features_in_ == 2


@pytest.mark.parametrize(("x", "y"), [([np.nan, 1], 1), ([np.inf, 1], 1), ([1, 0], 2), ([1], 1)])
def test_a_single_example_that_is_refused_changes_nothing(x, y):
    learner = OnlineLearner().partial_fit(np.ones(2), 1)
    before = learner.state_.copy()
    with pytest.raises(ValueError):
        learner.partial_fit(np.array(x, float), y)
    assert learner.steps_ == 1 and np.array_equal(learner.state_, before)


@pytest.mark.parametrize(("share", "factor"), [(0.001, 100), (0.005, 1000), (0.002, -50)])
@pytest.mark.parametrize("rule", [None, "working"])
def test_mistyped_values_leave_the_weights_as_they_were(rng, rule, share, factor):
    X = rng.normal(170, 12, (40_000, 2))
    y = X @ [0.8, -0.3] + rng.normal(0, 6, len(X))
    is_mistyped = rng.random(len(X)) < share
    is_mistyped[5] = True
    X[is_mistyped, 0] *= factor
    learner = OnlineLearner(rule, loss="squared").fit(X, y)
    assert learner.weights_ * learner.gates_ == pytest.approx([0.8, -0.3], abs=0.08)


def test_a_feature_that_really_moves_far_is_followed(rng):
    X = rng.normal(size=(40_000, 1)) * np.repeat([1, 100], 20_000)[:, None]
    learner = OnlineLearner(loss="squared").fit(X, 2 * X[:, 0] + rng.normal(size=len(X)))
    assert learner.weights_ == pytest.approx([2], abs=0.1)


@pytest.mark.parametrize("loss", ["log", "squared"])
@pytest.mark.parametrize("pieces", [1, 40, 20_000])
def test_rows_that_are_sorted_by_their_target_are_objected_to(rng, loss, pieces):
    X = rng.normal(size=(20_000, 2))
    y = X[:, 0] + rng.normal(size=len(X))
    y = y > 0.5 if loss == "log" else y + 1e9

    def feed(order):
        learner = OnlineLearner(loss=loss)
        for rows in np.split(order, pieces) if pieces < len(y) else order:
            learner.partial_fit(X[rows], y[rows])

    with pytest.warns(UserWarning, match="sorted"):
        feed(np.argsort(y))
    with warnings.catch_warnings(action="error"):
        feed(np.arange(len(y)))


@pytest.mark.parametrize("calls", [1, 2, 5])
def test_an_interrupted_batch_of_any_size_can_be_retried(monkeypatch, calls):
    steps = ColoredMDP((0.6, 0.99), switch=2e-3).draw(12_000)
    X, y = steps.one_hot(), steps.label
    learner = OnlineLearner("working", record_every=100).partial_fit(X[:10_000], y[:10_000])
    whole = copy.deepcopy(learner).partial_fit(X[10_000:], y[10_000:])
    assert learner.gates_.all() and not whole.gates_.all()
    learn_rows, made = loop.learn_rows, []

    def interrupted(*arguments):
        made.append(learn_rows(*arguments))
        if len(made) == calls:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "learn_rows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        learner.partial_fit(X[10_000:], y[10_000:])
    learner.partial_fit(X[10_000:], y[10_000:])
    assert np.array_equal(learner.state_, whole.state_)
    assert learner.report().equals(whole.report()) and learner.history_.equals(whole.history_)
