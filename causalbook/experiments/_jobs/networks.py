"""Single runs of the torch methods: on Colored MNIST, and on the image stream."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalbook import invariance
from causalbook._support.substreams import Substream
from causalbook.invariance.time_order import environments_from_time
from causalbook.worlds.colored_mnist import ColoredMNIST, as_floats
from causalbook.worlds.cues import CuedWorld
from causalbook.worlds.mdp import NOISE, SWITCH, ColoredMDP
from causalbook.worlds.mnist import load_digits

CURVE_E = [step / 10 for step in range(11)]


def on_colored_mnist(
    seed: int,
    source: str,
    train_e: Sequence[float],
    test_e: float,
    estimator: str | type[invariance.ERM],
    greyscale: bool = False,
    colour_by: str = "label",
    noise: float = 0.25,
    **settings: Any,
) -> pd.DataFrame:
    """Accuracies: training and validation by environment, test, and along ``CURVE_E``."""
    digits, held_out = load_digits(source)
    world = ColoredMNIST(digits, train_e, noise=noise, colour_by=colour_by, seed=seed)

    def view(images: np.ndarray) -> np.ndarray:
        return images.sum(1) if greyscale else images

    train = X, y, environment = world.train()
    method = getattr(invariance, estimator) if isinstance(estimator, str) else estimator
    model = method(seed=seed, **settings).fit(view(X), y, environment)
    row = {}
    for name, (X, y, environment) in {"train": train, "validation": world.validation()}.items():
        right = 100.0 * (model.predict(view(X)) == y)
        row[name] = right.mean()
        row |= {f"{name}_{i + 1}": right[environment == i].mean() for i in range(len(train_e))}
    row["validation_size"] = len(y) // len(train_e)
    test, *curve = world.accuracy(lambda X: model.predict(view(X)), held_out, [test_e, *CURVE_E])
    row |= {"test": test} | {f"e={e}": value for e, value in zip(CURVE_E, curve, strict=True)}
    return pd.DataFrame([row])


def on_stream(
    seed: int,
    source: str,
    latent: Sequence[float],
    steps: int,
    environments: str,
    estimator: str,
    cue: str = "colour",
    switch: float = SWITCH,
    noise: float = NOISE,
    device: str = "cpu",
    **settings: Any,
) -> pd.DataFrame:
    """One method on a stored stream, in ``oracle``, ``time``, ``random`` or ``none`` environments.

    ``"oracle_samples"`` is the paper's Oracle IRM: an equal sample for each value of the latent.
    """
    train, held_out = load_digits(source)
    world = CuedWorld(train, cue, latent, seed, switch=switch, noise=noise)
    streams = world.conditioned() if environments == "oracle_samples" else [world]
    rows, labels = zip(*(each.draw(steps // len(streams)) for each in streams), strict=True)
    X, y = as_floats(world.pool[np.concatenate(rows)]), np.concatenate(labels)
    if environments == "oracle":
        groups = ColoredMDP(latent, switch=switch, noise=noise, seed=seed).draw(steps).latent
    elif environments == "time":
        groups = environments_from_time(X, y, seed=seed, device=device)
    elif environments == "random":
        rng = np.random.default_rng([seed, Substream.RANDOM_ENVIRONMENTS])
        groups = rng.integers(2, size=steps)
    else:
        groups = np.arange(len(y)) // len(rows[0])
    # A stretch in which the latent never moves has nothing to compare, and is scored as it is.
    method = getattr(invariance, estimator) if np.ptp(groups) else invariance.ERM
    model = method(seed=seed, device=device, **settings).fit(X, y, groups)
    return pd.DataFrame([world.score(lambda images: model.predict(as_floats(images)), held_out)])
