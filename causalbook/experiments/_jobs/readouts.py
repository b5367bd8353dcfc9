"""Single runs of ``StableReadout``: on painted images, real features and small problems."""

import warnings
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from causalbook._support.substreams import Substream
from causalbook.random_features import RandomFeatures
from causalbook.readout import StableReadout, restless
from causalbook.selection import OnlineLearner
from causalbook.worlds import linear_tests, real_tasks
from causalbook.worlds.cues import CuedWorld
from causalbook.worlds.mdp import ColoredMDP
from causalbook.worlds.mnist import load_digits

_CHUNK = 8192


def on_images(
    seed: int,
    source: str,
    steps: int,
    features: int,
    cues: Sequence[str] = ("colour",),
    balance: bool = True,
    shuffled: bool = False,
    **stream: Any,
) -> pd.DataFrame:
    """One pass over random features, which are made from the first images of the stream."""
    train, held_out = load_digits(source)
    world = CuedWorld(train, cues, seed=seed, **stream)
    rows, labels = world.draw(steps)
    if shuffled:
        order = np.random.default_rng([seed, Substream.SHUFFLE]).permutation(steps)
        rows, labels = rows[order], labels[order]
    describe = RandomFeatures(world.pool[rows[:_CHUNK]], features, seed)
    # A long stream shows each image many times, and its features need working out only once.
    known = describe(world.pool) if steps > 2 * len(world.pool) else None
    model = StableReadout(balance=balance)
    for start in range(0, steps, _CHUNK):
        chunk = rows[start : start + _CHUNK]
        X = describe(world.pool[chunk]) if known is None else known[chunk]
        model.partial_fit(X, labels[start : start + _CHUNK])
    scores = world.score(lambda images: model.predict(describe(images)), held_out)
    return pd.DataFrame([scores | {"steps": steps, "removed": len(model.directions_)}])


def on_real_features(seed: int, data: str, task: str, rows: int) -> pd.DataFrame:
    """The plain readout, the stable one, and that without each of its ingredients in turn."""
    train, test = real_tasks.draw(data, task, rows, seed)
    environment = train.group if task == "named domains" else None

    def scored(**settings: Any) -> dict[str, float]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of drift it left
            model = StableReadout(**settings).fit(train.X, train.y, environment)
        return real_tasks.scores(model.predict(test.X), test) | {"removed": len(model.directions_)}

    results = {
        "plain": scored(alpha=0),
        "stable_readout": scored(),
        "stable_readout_no_objections": scored(remove="all"),
        "stable_readout_no_balancing": scored(balance=False),
    }
    with patch.object(restless, "_prior", return_value=np.linalg.eigh(np.eye(train.X.shape[1]))):
        results["stable_readout_no_prior"] = scored()
    return pd.DataFrame(results).T.reset_index(names="method")


def on_one_hot(
    seed: int, method: str, latent: Sequence[float], steps: int, **chances: Any
) -> pd.DataFrame:
    """``"stable_readout"`` or ``"variance_gating"`` on the paper's twelve features."""
    world = ColoredMDP(latent, seed=seed, **chances)
    is_gating = method == "variance_gating"
    model = OnlineLearner("working") if is_gating else StableReadout()
    for X, y in world.chunks(steps):
        model.partial_fit(X, y)
    removed = np.nan if is_gating else len(model.directions_)
    return pd.DataFrame([world.score_one_hot(model.predict) | {"removed": removed}])


def sound_drift(seed: int, swing: float, steps: int) -> pd.DataFrame:
    """No cue at all, but the label agrees with the digit 75% of the time ± half of ``swing``."""
    stream = ColoredMDP([0.75 - swing / 2, 0.75 + swing / 2], noise=0, seed=seed).draw(steps)
    model = StableReadout().fit(stream.one_hot()[:, :10], stream.green)
    right = np.mean(model.predict(np.eye(10)) == (np.arange(10) >= 5))
    return pd.DataFrame([{"accuracy": 25 + 50 * right, "removed": len(model.directions_)}])


def linear_test(seed: int, problem: str, environments: int) -> pd.DataFrame:
    """Test errors on a linear unit test. The oracle trains where the spurious part is shuffled."""
    train, test = linear_tests.problem(problem, environments, seed=seed)
    half = np.arange(len(test.y)) % 2 == 0
    models = {
        "erm": LogisticRegression().fit(train.X, train.y),
        "plain_readout": StableReadout(alpha=0).fit(*train),
        "stable_readout": StableReadout().fit(*train),
        "oracle": StableReadout(alpha=0).fit(test.X[half], test.y[half]),
    }
    errors = [1 - model.score(test.X[~half], test.y[~half]) for model in models.values()]
    return pd.DataFrame({"method": list(models), "error": errors})
