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

CURVE_E = [step / 10 for step in range(11)]  # e, the chance of a flipped colour, from 0 to 1


def _accuracies(
    name: str, is_right: np.ndarray, environment: np.ndarray, n_environments: int
) -> dict[str, float]:
    """The percent right over all rows as ``name``, and in each environment as ``name_1``, ..."""
    percent = 100.0 * is_right
    accuracies = {name: percent.mean()}
    for number in range(n_environments):
        accuracies[f"{name}_{number + 1}"] = percent[environment == number].mean()
    return accuracies


def on_colored_mnist(
    seed: int,
    source: str,
    train_e: Sequence[float],
    test_e: float,
    estimator: str | type[invariance.ERM],
    greyscale: bool = False,
    colour_by: str = "label",
    noise: float = NOISE,
    **settings: Any,
) -> pd.DataFrame:
    """One run of Zeng et al.'s Colored MNIST experiment, as a row of accuracies in percent.

    Columns: ``train`` and ``validation``, each pooled and by environment (``train_1``, ...); the
    ``validation_size`` of one environment; ``test``, at ``test_e``; and ``e=0.0`` to ``e=1.0``, the
    same along ``CURVE_E``.
    """
    digits, held_out = load_digits(source)
    world = ColoredMNIST(digits, train_e, noise=noise, colour_by=colour_by, seed=seed)
    method = getattr(invariance, estimator) if isinstance(estimator, str) else estimator
    model = method(seed=seed, **settings)

    def view(images: np.ndarray) -> np.ndarray:
        return images.sum(axis=1) if greyscale else images  # axis 1 holds red and green

    def predict(images: np.ndarray) -> np.ndarray:
        return model.predict(view(images))

    X, y, environment = world.train()
    model.fit(view(X), y, environment)
    row = _accuracies("train", predict(X) == y, environment, len(train_e))

    X, y, environment = world.validation()
    row |= _accuracies("validation", predict(X) == y, environment, len(train_e))
    row["validation_size"] = len(y) // len(train_e)

    test, *curve = world.accuracy(predict, held_out, [test_e, *CURVE_E])
    row["test"] = test
    for e, accuracy in zip(CURVE_E, curve, strict=True):
        row[f"e={e}"] = accuracy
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
    """One network on a stored stream of Javed et al.'s images. Columns: ``seen`` and ``unseen``.

    ``environments`` says how the examples are grouped: by the latent (``"oracle"``), as inferred
    from their order (``"time"``), by a coin (``"random"``), or not at all (``"none"``).
    ``"oracle_samples"`` is the paper's Oracle IRM: an equal sample for each value of the latent.
    """
    train, held_out = load_digits(source)
    world = CuedWorld(train, cue, latent, seed, switch=switch, noise=noise)
    streams = world.conditioned() if environments == "oracle_samples" else [world]
    steps_each = steps // len(streams)
    samples = [stream.draw(steps_each) for stream in streams]
    pool_rows = np.concatenate([rows for rows, _ in samples])
    X = as_floats(world.pool[pool_rows])
    y = np.concatenate([labels for _, labels in samples])
    if environments == "oracle":
        # The same seed gives the same course of the latent as the images had.
        groups = ColoredMDP(latent, switch=switch, noise=noise, seed=seed).draw(steps).latent
    elif environments == "time":
        groups = environments_from_time(X, y, seed=seed, device=device)
    elif environments == "random":
        rng = np.random.default_rng([seed, Substream.RANDOM_ENVIRONMENTS])
        groups = rng.integers(2, size=steps)
    else:
        groups = np.arange(len(y)) // steps_each  # one for each stream
    # A stretch in which the latent never moves has nothing to compare, and is scored as it is.
    has_several_groups = groups.min() < groups.max()
    method = getattr(invariance, estimator) if has_several_groups else invariance.ERM
    model = method(seed=seed, device=device, **settings).fit(X, y, groups)
    scores = world.score(lambda images: model.predict(as_floats(images)), held_out)
    return pd.DataFrame([scores])
