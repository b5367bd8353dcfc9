"""Speed of the image methods against plain torch."""

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import Ridge
from torch import nn

from causalbook.experiments._jobs.searches import make_evaluator
from causalbook.experiments.speed import ratios, seconds
from causalbook.experiments.zeng_table1 import IRM_SAMPLED, RECIPE
from causalbook.invariance import IRM, penalties
from causalbook.pwb import PRUNING, Search
from causalbook.worlds.colored_mnist import ColoredMNIST
from causalbook.worlds.cues import CuedWorld
from causalbook.worlds.mnist import load_digits

_PUBLISHED_IRM_STEPS, _PUBLISHED_IRM_WIDTH = 501, 390


def proposal(source: str, rounds: int) -> pd.DataFrame:
    """A PwB* proposal against a forward pass and ridge fits, which must give the same scores."""
    train, _ = load_digits(source)
    evaluator = make_evaluator("oracle", CuedWorld(train))
    search = Search(evaluator, train.coloured.shape, PRUNING)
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
    progress: list = []
    spent = seconds(lambda: progress.extend(search.rounds(rounds)))
    one_score = seconds(lambda: evaluator.score(network, windows), 3)
    return pd.concat(
        [
            ratios("PwB* conv proposal", one_score, peer),
            ratios("PwB* proposal, on average", spent / progress[-1].proposals, peer),
        ]
    )


def irm(source: str) -> pd.DataFrame:
    """A whole Colored MNIST run against Arjovsky et al.'s set-up, extrapolated from its steps."""
    X, y, environment = ColoredMNIST(load_digits(source)[0]).train()
    parts = [environment == e for e in (0, 1)]
    inputs = [torch.tensor(X[rows]).flatten(1) for rows in parts]
    labels = [torch.tensor(y[rows]).float() for rows in parts]

    def full_batch_run(width: int) -> float:
        layers = nn.Linear(392, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        model = nn.Sequential(*layers, nn.Linear(width, 1))
        optimiser = torch.optim.Adam(model.parameters())

        def step() -> None:
            logits = [model(x)[:, 0] for x in inputs]
            optimiser.zero_grad()
            (penalties.risks(logits, labels).mean() + penalties.irm(logits, labels)).backward()
            optimiser.step()

        return _PUBLISHED_IRM_STEPS * seconds(step, 2)

    model = IRM().set_params(**RECIPE, **IRM_SAMPLED)
    peers = {
        f"full batch at width {width} (extrapolated)": full_batch_run(width)
        for width in (model.width, _PUBLISHED_IRM_WIDTH)
    }
    return ratios("IRM run", seconds(lambda: model.fit(X, y, environment)), peers)
