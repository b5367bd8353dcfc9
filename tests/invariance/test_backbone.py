"""A backbone gets X as the user gave it, both to fit and to predict."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from causalbook.invariance import ERM, VREx

SHORT = {"warm_up_steps": 3, "penalty_steps": 2, "batch_size": 8}
Y = np.arange(40) % 2
ENVIRONMENT = np.arange(40) // 2 % 2


def watched(backbone):
    """The backbone, and a list that gains every input which it, or a copy of it, accepts."""
    seen = []
    backbone.register_forward_hook(lambda _, arguments, output: seen.append(arguments[0]))
    return backbone, seen


@pytest.mark.parametrize("shape", [(5,), (3, 2), (2, 3, 4)])
@pytest.mark.parametrize(
    ("given", "received"),
    [
        (np.bool_, torch.bool),
        (np.uint8, torch.uint8),
        (np.uint16, torch.int64),
        (np.int32, torch.int32),
        (np.int64, torch.int64),
        (np.float32, torch.float32),
        (np.float64, torch.float32),
    ],
)
def test_every_call_gets_rows_of_x(shape, given, received, rng):
    X = (60 * rng.integers(4, size=(40, *shape))).astype(given)
    backbone, seen = watched(nn.Identity())
    model = VREx(backbone=backbone, **SHORT).fit(X, Y, ENVIRONMENT)
    assert np.array_equal(model.features(X), X.reshape(40, -1))
    rows = X.tolist()
    assert len(seen) > 5
    for batch in seen:
        assert batch.dtype == received
        assert all(row in rows for row in batch.tolist())


def nullable(tokens):
    return pd.DataFrame(tokens).astype("Int64")


def categorical(tokens):
    return pd.DataFrame(tokens).astype("category")


@pytest.mark.parametrize(
    "container", [np.uint8, np.int16, np.int64, pd.DataFrame, nullable, categorical, torch.tensor]
)
def test_an_embedding_learns_from_tokens(container, rng):
    tokens = rng.integers(30, size=(200, 3))
    y = tokens[:, 1] < 15
    model = ERM(backbone=nn.Embedding(30, 4), warm_up_steps=80, penalty_steps=0, learning_rate=0.05)
    model.fit(container(tokens), y)
    reopened = pickle.loads(pickle.dumps(model))
    assert reopened.score(container(tokens), y) == 1


@pytest.mark.parametrize("given", [np.bool_, np.uint8, np.int64, np.float16])
def test_a_layer_that_needs_floats_gets_the_same_values_as_floats(given, rng):
    X = (80 * rng.integers(4, size=(40, 1, 4, 4))).astype(given)
    model = ERM(backbone=nn.Conv2d(1, 2, 3), **SHORT)
    expected = model.fit(X.astype(np.float32), Y).predict_proba(X.astype(np.float32))
    assert np.array_equal(model.fit(X, Y).predict_proba(X), expected)


def test_a_missing_token_is_refused(rng):
    X = nullable(rng.integers(9, size=(40, 3)))
    X.iloc[0, 0] = pd.NA
    with pytest.raises(ValueError, match="NaN"):
        ERM(backbone=nn.Embedding(9, 2), **SHORT).fit(X, Y)


def test_a_backbone_in_double_precision_loses_no_digit(rng):
    X = 1e9 + rng.random((40, 3))
    backbone, seen = watched(nn.Linear(3, 2).double())
    ERM(backbone=backbone, **SHORT).fit(X, Y).predict(X)
    assert np.array_equal(seen[-1], X)


def test_a_backbone_that_works_in_place_leaves_x_alone(rng):
    X = rng.normal(size=(40, 3)).astype(np.float32)
    before = X.copy()
    ERM(backbone=nn.ReLU(inplace=True), **SHORT).fit(X, Y).predict(X)
    assert np.array_equal(X, before)


def test_a_backbone_that_takes_no_type_says_why_and_loses_nothing(rng):
    X = rng.integers(9, size=(40, 3))
    model = ERM(backbone=nn.Linear(3, 2), **SHORT).fit(X, Y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match=r"As torch.float32: .*shapes"):
        model.fit(X[:, :2], Y)
    assert np.array_equal(model.predict_proba(X), expected)
