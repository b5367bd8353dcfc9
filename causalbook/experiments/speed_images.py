"""Speed of the image methods against plain torch."""

from functools import partial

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

# Arjovsky et al.'s set-up for Colored MNIST.
_PUBLISHED_IRM_STEPS = 501
_PUBLISHED_IRM_WIDTH = 390
_SAME_WITHIN = 1e-6  # the relative gap allowed between our scores and the plain ones


def _plain_score(
    images: torch.Tensor, y: np.ndarray, conv: torch.Tensor, fc: torch.Tensor, ridge: float
) -> tuple[float, float]:
    """PwB*'s v and loss, by a forward pass in torch and three fits of scikit-learn's ``Ridge``.

    The first half of the rows have one value of the latent, and give weights w₁; the second half
    give w₂. v is the variance of X (w₁ − w₂), and the loss is the squared error of a pooled fit.
    """
    filtered = torch.conv2d(images, conv, padding=1).flatten(1)
    X = (filtered @ fc > 0).double().numpy()

    def fit(rows: np.ndarray) -> Ridge:
        return Ridge(alpha=ridge * len(rows)).fit(X[rows], y[rows])  # its loss is a sum, not a mean

    every_row = np.arange(len(y))
    first_half, second_half = np.split(every_row, 2)
    v = np.var(X @ (fit(first_half).coef_ - fit(second_half).coef_))
    loss = np.mean((fit(every_row).predict(X) - y) ** 2)
    return v, loss


def proposal(source: str, rounds: int) -> pd.DataFrame:
    """The time of a PwB* proposal against plain torch, which must give the same scores.

    One row is for a change to the filters, which scores a whole network, and one for the mean over
    ``rounds`` of a search. The columns are those of :func:`.speed.ratios`.
    """
    train, _ = load_digits(source)
    evaluator = make_evaluator("oracle", CuedWorld(train))
    search = Search(evaluator, train.coloured.shape, PRUNING)
    network = search.network
    windows = evaluator.draw()
    images = torch.tensor(np.concatenate([x.to_array() for x, _ in windows])).float()
    y = np.concatenate([labels for _, labels in windows]).astype(float)
    conv = torch.tensor(network.conv).float()
    fc = torch.tensor(network.fc).float().flatten(0, 2)
    plain = partial(_plain_score, images, y, conv, fc, evaluator.ridge)

    ours = evaluator.score(network, windows)
    np.testing.assert_allclose((ours.v, ours.loss), plain(), rtol=_SAME_WITHIN)
    peer = {"torch with Ridge": seconds(plain, repeats=2)}
    progress: list = []
    whole_search = seconds(lambda: progress.extend(search.rounds(rounds)))
    one_score = seconds(lambda: evaluator.score(network, windows), repeats=3)
    return pd.concat(
        [
            ratios("PwB* conv proposal", one_score, peer),
            ratios("PwB* proposal, on average", whole_search / progress[-1].proposals, peer),
        ]
    )


def _full_batch_seconds(
    inputs: list[torch.Tensor], labels: list[torch.Tensor], width: int
) -> float:
    """The time of Arjovsky et al.'s run, as that of one full-batch step times their number.

    ``inputs`` and ``labels`` hold a tensor for each environment.
    """
    n_pixels = inputs[0].shape[1]
    model = nn.Sequential(
        nn.Linear(n_pixels, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, 1),
    )
    optimiser = torch.optim.Adam(model.parameters())

    def step() -> None:
        logits = [model(x)[:, 0] for x in inputs]
        optimiser.zero_grad()
        loss = penalties.risks(logits, labels).mean() + penalties.irm(logits, labels)
        loss.backward()
        optimiser.step()

    return _PUBLISHED_IRM_STEPS * seconds(step, repeats=2)


def irm(source: str) -> pd.DataFrame:
    """The time of our whole IRM run on Colored MNIST against full-batch training.

    That is timed at our width and at the published one. The columns are those of
    :func:`.speed.ratios`.
    """
    train, _ = load_digits(source)
    X, y, environment = ColoredMNIST(train).train()
    in_environment = [environment == number for number in (0, 1)]
    inputs = [torch.tensor(X[rows]).flatten(1) for rows in in_environment]
    labels = [torch.tensor(y[rows]).float() for rows in in_environment]
    model = IRM().set_params(**RECIPE, **IRM_SAMPLED)
    peers = {}
    for width in (model.width, _PUBLISHED_IRM_WIDTH):
        name = f"full batch at width {width} (extrapolated)"
        peers[name] = _full_batch_seconds(inputs, labels, width)
    ours = seconds(lambda: model.fit(X, y, environment))
    return ratios("IRM run", ours, peers)
