from math import exp, log

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy
from sklearn.base import clone

from causalbook import invariance
from causalbook.invariance import layers, penalties
from causalbook.invariance.time_order import environments_from_time
from causalbook.worlds.mdp import IMAGE_LATENT, ColoredMDP

METHODS = [
    invariance.ERM,
    *(
        c
        for name, c in vars(invariance.methods).items()
        if isinstance(c, type) and name[0] != "_" and c.__module__ == invariance.methods.__name__
    ),
]
LOGITS = [[1.0, -2.0], [0.5]]
LABELS = [[1.0, 1.0], [0.0]]
TENSORS = [list(map(torch.tensor, LOGITS)), list(map(torch.tensor, LABELS))]


def sigmoid(z):
    return 1 / (1 + exp(-z))


def risk(e, scale=1.0, bias=0.0):
    pairs = zip(LOGITS[e], LABELS[e], strict=True)
    return np.mean([-log(sigmoid((2 * y - 1) * (scale * z + bias))) for z, y in pairs])


def slope(function):
    return (function(1e-6) - function(-1e-6)) / 2e-6


def two_cues(rng, n=4000):
    """A cue that is right 75% of the time, and one that is right 95% or 75% by environment."""
    y, environment = rng.integers(2, size=(2, n))
    flips = rng.random((n, 2)) < np.c_[np.full(n, 0.25), np.where(environment, 0.25, 0.05)]
    return 2.0 * (y[:, None] ^ flips) - 1, y, environment


def test_irm_penalty():
    slopes = [slope(lambda h, e=e: risk(e, 1 + h)) for e in (0, 1)]
    assert penalties.irm(*TENSORS).item() == pytest.approx(np.mean(np.square(slopes)), rel=1e-5)


def test_vrex_penalty():
    assert penalties.vrex(*TENSORS).item() == pytest.approx(
        ((risk(0) - risk(1)) / 2) ** 2, rel=1e-5
    )


def test_robust_nn_penalty():
    scale = 1 - slope(lambda h: risk(0, 1 + h))
    bias = -slope(lambda h: risk(0, bias=h))
    pairs = [(sigmoid(z), sigmoid(scale * z + bias)) for z in LOGITS[0]]
    expected = np.mean([jensenshannon([p, 1 - p], [q, 1 - q]) ** 2 for p, q in pairs])
    logits = TENSORS[0][0]
    labels = TENSORS[1][0]
    assert penalties.jensen_shannon(
        penalties.adapt(logits, labels), logits
    ).item() == pytest.approx(expected, rel=1e-5)


def test_adversarial_penalties():
    labels = torch.tensor([0.0, 1, 1, 0, 1])
    environment = torch.tensor([0, 0, 0, 1, 1])
    first = torch.tensor([0.9, 0.6, 0.3, 0.2, 0.5])  # D's probability of environment 0
    scores = torch.stack([first, 1 - first], 1).log()
    by_class = torch.where(labels[:, None, None] == torch.arange(2)[:, None], scores[:, None], 7.0)
    five = log(0.9) + (log(0.6) + log(0.3)) / 2 + log(0.8) + log(0.5)
    six = (log(0.9) * 3 / 2 + (log(0.6) + log(0.3)) * 3 / 4) / 3 + (log(0.8) + log(0.5)) / 2
    assert penalties.class_conditional(by_class, labels, environment).item() == pytest.approx(five)
    assert penalties.prior_normalised(scores, labels, environment).item() == pytest.approx(six)


def test_marginal_penalty():
    first = torch.tensor([0.9, 0.6, 0.2])
    scores = torch.stack([first, 1 - first], 1).log()
    environment = torch.tensor([0, 0, 1])
    expected = (log(0.9) + log(0.6)) / 2 + log(0.8)
    assert penalties.marginal(scores, environment).item() == pytest.approx(expected)


def test_posterior_penalty():
    guess = torch.tensor([[0.7, 0.3]])
    posterior = torch.tensor([[0.4, 0.6]])
    gap = penalties.posterior_gap(guess.log(), posterior.log()).item()
    assert gap == pytest.approx(entropy([0.7, 0.3], [0.4, 0.6]), rel=1e-5)


@pytest.mark.parametrize("body", [layers.TwoLayers(40, 7), layers.ConvThenLinear((2, 4, 5), 7)])
def test_sparse_inputs_give_the_dense_values_and_gradients(body, rng):
    X = torch.tensor(rng.normal(size=(30, 40)) * (rng.random((30, 40)) < 0.1)).float()
    assert isinstance(layers.compress(X), coo_array)
    dense = body(X)
    sparse = body(layers.compress(X))
    torch.testing.assert_close(dense, sparse)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), body.parameters()) for out in (dense, sparse))
    )


def test_folded_convolution_equals_a_plain_one(rng):
    body = layers.ConvThenLinear((2, 4, 5), 7)
    X = torch.tensor(rng.normal(size=(9, 2, 4, 5))).float()
    plain = body.layer(torch.conv2d(X, body.kernels, padding=1).flatten(1)).relu()
    torch.testing.assert_close(body(X.flatten(1)), plain)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_the_same_interface(method, rng):
    X = rng.normal(size=(300, 4))
    y = np.where(X[:, 0] > 0, "yes", "no")
    environment = rng.choice(["a", "b", "c"], 300)
    model = method(0.1, warm_up_steps=60, penalty_steps=3, learning_rate=0.01, batch_size=32)
    state = torch.get_rng_state()
    first, second = (clone(model).fit(X, y, environment) for _ in range(2))
    assert first.score(X, y) > 0.9
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.where(X > 2, np.nan, X), y, environment)
    with pytest.raises(ValueError, match="environment holds a missing"):
        model.fit(X, y, [None, *environment[1:]])
    if method is not invariance.ERM:
        with pytest.raises(ValueError, match="environments"):
            model.fit(X, y, np.zeros(300))


@pytest.mark.parametrize(
    ("method", "trusts_the_steady_cue"),
    [
        (invariance.ERM, False),
        (invariance.IRM, True),
        (invariance.VREx, True),
        (invariance.RobustNN, True),
    ],
)
def test_penalties_prefer_the_steady_cue(method, trusts_the_steady_cue, rng):
    model = method(warm_up_steps=200, penalty_steps=150, width=16).fit(*two_cues(rng))
    assert (model.predict([[1, -1], [-1, 1]]).tolist() == [1, 0]) == trusts_the_steady_cue


def test_time_order_recovers_the_latent_and_shuffling_hides_it(rng):
    steps = ColoredMDP(IMAGE_LATENT, switch=3e-4).draw(30_000)
    for order, low, high in [(np.arange(30_000), 0.95, 1), (rng.permutation(30_000), 0.3, 0.7)]:
        hard = environments_from_time(steps.one_hot()[order], steps.label[order])
        assert low < np.mean(hard == (steps.latent[order] == 0.76)) <= high


def test_a_logit_for_each_of_two_classes_gives_the_same_penalties():
    logits, labels = TENSORS
    pairs = [torch.stack([0 * z, z], 1) for z in logits]
    for penalty in (penalties.irm, penalties.vrex):
        torch.testing.assert_close(penalty(pairs, labels), penalty(logits, labels))
    torch.testing.assert_close(
        penalties.jensen_shannon(pairs[0], 2 * pairs[0]),
        penalties.jensen_shannon(logits[0], 2 * logits[0]),
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_a_backbone_and_three_classes(method, rng):
    y = rng.integers(3, size=600)
    X = np.eye(3)[y] + 0.2 * rng.normal(size=(600, 3))
    backbone = torch.nn.Sequential(
        torch.nn.Linear(3, 9), torch.nn.BatchNorm1d(9), torch.nn.Dropout(0.1)
    )
    before = backbone[0].weight.clone()
    settings = {"warm_up_steps": 60, "penalty_steps": 2, "learning_rate": 0.01, "batch_size": 32}
    model = method(0.1, backbone=backbone, seed=np.int64(1), **settings)
    model.fit(X, np.take(["bus", "car", "rail"], y), np.arange(600) % 2)
    assert np.mean(model.predict_proba(X).argmax(1) == y) > 0.95
    assert np.array_equal(model.features(X), model.features(X)) and model.features(X).shape[1] == 9
    assert torch.equal(before, backbone[0].weight)


def test_a_backbone_gets_images_in_their_own_shape(rng):
    X = rng.random((200, 2, 4, 4))
    model = invariance.ERM(backbone=torch.nn.Conv2d(2, 3, 3), warm_up_steps=2, penalty_steps=1)
    assert model.fit(X, np.arange(200) % 2).features(X).shape == (200, 12)


def test_the_scale_of_a_column_changes_nothing(rng):
    X, y, environment = two_cues(rng, 400)
    model = invariance.IRM(warm_up_steps=20, penalty_steps=2)
    first, second = (
        clone(model).fit(table, y, environment).predict_proba(table)
        for table in (15_000 * X + 50_000, 1e-4 * X)
    )
    assert first == pytest.approx(second, abs=1e-3)


def test_a_subclass_with_the_hooks_old_name_fails_and_names_the_new_one():
    class Mixin:
        def _terms(self, batch):
            return 1.0, 0.0

    for bases, body in [
        ((invariance.ERM,), {"_terms": Mixin._terms}),
        ((Mixin, invariance.IRM), {}),
    ]:
        with pytest.raises(TypeError, match="loss_terms"):
            type("Old", bases, body)


def test_frozen_layers_keep_their_batch_statistics(rng):
    X = rng.normal(2, 1, (300, 5)).astype(np.float32)
    backbone = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.BatchNorm1d(8))
    backbone.eval().requires_grad_(False)
    model = invariance.ERM(backbone=backbone, warm_up_steps=20, penalty_steps=0).fit(X, X[:, 0] > 2)
    assert model.features(X) == pytest.approx(backbone(torch.tensor(X)).numpy(), abs=1e-4)
