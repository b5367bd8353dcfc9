"""Algorithm 1."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from causalbook.linear_irm import Cases, OracleIRM, gradients
from causalbook.worlds.mdp import ColoredMDP


@given(st.integers(0, 2**32))
def test_oracle_irm_gradients_equal_autograd_on_the_raw_examples(seed):
    rng = np.random.default_rng(seed)
    samples = [(rng.integers(2, size=(n, 9)), rng.integers(2, size=n)) for n in (400, 700)]
    g = torch.tensor(rng.normal(size=9), requires_grad=True)
    scale = torch.ones((), dtype=torch.float64, requires_grad=True)
    log_loss = torch.nn.functional.binary_cross_entropy_with_logits
    risks = [
        log_loss(scale * torch.tensor(X).double() @ g, torch.tensor(y).double()) for X, y in samples
    ]
    penalty = sum(torch.autograd.grad(risk, scale, create_graph=True)[0] ** 2 for risk in risks)
    expected = [
        torch.autograd.grad(term, g, retain_graph=True)[0].numpy()
        for term in (sum(risks) / 2, penalty)
    ]
    np.testing.assert_allclose(
        gradients(Cases.tally(samples), g.detach().numpy()), expected, atol=1e-12
    )


def test_oracle_irm_drops_colour_only_with_its_penalty():
    world = ColoredMDP()
    samples = [
        (steps.one_hot(), steps.label) for steps in (w.draw(100_000) for w in world.conditioned())
    ]
    assert world.score_one_hot(OracleIRM().fit(samples).predict)["unseen"] == 75
    assert world.score_one_hot(OracleIRM(penalty=0).fit(samples).predict)["unseen"] == 10
