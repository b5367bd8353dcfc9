"""Speed of the image methods against plain torch."""

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import Ridge
from torch import nn

from causalbook.experiments.pwb_runs import make_evaluator
from causalbook.experiments.speed import ratios, seconds
from causalbook.experiments.zeng_table1 import IRM_SAMPLED, RECIPE
from causalbook.invariance import IRM, penalties
from causalbook.pwb import Search
from causalbook.worlds.colored_mnist import ColoredMNIST
from causalbook.worlds.mdp import IMAGE_LATENT, ColoredMDP
from causalbook.worlds.mnist import load_digits

_PUBLISHED_IRM_STEPS = 501


def proposal(source: str, rounds: int) -> pd.DataFrame:
    """A PwB* proposal against a forward pass and ridge fits, which must give the same scores."""
    train, _ = load_digits(source)
    evaluator = make_evaluator("oracle", ColoredMDP(IMAGE_LATENT), train)
    search = Search(evaluator, train.coloured.shape)
    network, windows = search.network, evaluator.draw()
    images = torch.tensor(np.concatenate([x.to_array() for x, _ in windows])).float()
    y = np.concatenate([labels for _, labels in windows]).astype(float)
    conv, fc = torch.tensor(network.conv).float(), torch.tensor(network.fc).float().flatten(0, 2)

    def plain() -> tuple[float, float]:
        X = (torch.conv2d(images, conv, padding=1).flatten(1) @ fc > 0).double().numpy()
        parts = [*np.split(np.arange(len(y)), 2), np.arange(len(y))]
        first, second, pooled = (
            Ridge(evaluator.ridge * len(rows)).fit(X[rows], y[rows]) for rows in parts
        )
        return np.var(X @ (first.coef_ - second.coef_)), np.mean((pooled.predict(X) - y) ** 2)

    np.testing.assert_allclose(evaluator.score(network, windows)[:2], plain(), rtol=1e-6)
    peer = {"torch with Ridge": seconds(plain, 2)}
    course: list = []
    spent = seconds(lambda: course.extend(search.rounds(rounds)))
    one_score = seconds(lambda: evaluator.score(network, windows), 3)
    return pd.concat(
        [
            ratios("PwB* proposal, on average", spent / course[-1].proposals, peer),
            ratios("PwB* conv proposal", one_score, peer),
        ]
    )


def irm(source: str) -> pd.DataFrame:
    """A whole Colored MNIST run against Arjovsky et al.'s set-up, extrapolated from its steps."""
    X, y, environment = ColoredMNIST(load_digits(source)[0]).train()
    parts = [environment == e for e in (0, 1)]
    inputs = [torch.tensor(X[rows]).flatten(1) for rows in parts]
    labels = [torch.tensor(y[rows]).float() for rows in parts]
    model = nn.Sequential(
        nn.Linear(392, 390), nn.ReLU(), nn.Linear(390, 390), nn.ReLU(), nn.Linear(390, 1)
    )
    optimiser = torch.optim.Adam(model.parameters())

    def full_batch_step() -> None:
        logits = [model(x)[:, 0] for x in inputs]
        optimiser.zero_grad()
        (penalties.risks(logits, labels).mean() + penalties.irm(logits, labels)).backward()
        optimiser.step()

    peer = _PUBLISHED_IRM_STEPS * seconds(full_batch_step, 2)
    ours = seconds(lambda: IRM().set_params(**RECIPE, **IRM_SAMPLED).fit(X, y, environment))
    return ratios("IRM run", ours, {"full batch at width 390 (extrapolated)": peer})
