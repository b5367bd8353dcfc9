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

_CHUNK = 8192  # images whose features are worked out at once, which bounds the memory
_DIGITS = 10  # the first features of the one-hot MDP
_AGREEMENT = 0.75  # of the label with the digit, in Javed et al.'s section 3.1.1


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
    """One pass of the readout over random features of a stream of images, painted with ``cues``.

    The features are made from the stream's first images. Columns: ``seen``, ``unseen``, ``steps``,
    and how many directions were ``removed``.
    """
    train, held_out = load_digits(source)
    world = CuedWorld(train, cues, seed=seed, **stream)
    rows, labels = world.draw(steps)  # rows of the world's pool of images
    if shuffled:
        order = np.random.default_rng([seed, Substream.SHUFFLE]).permutation(steps)
        rows = rows[order]
        labels = labels[order]
    describe = RandomFeatures(world.pool[rows[:_CHUNK]], features, seed)
    # A long stream shows each image many times, and its features need working out only once.
    known = describe(world.pool) if steps > 2 * len(world.pool) else None
    model = StableReadout(balance=balance)
    for start in range(0, steps, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        X = describe(world.pool[rows[chunk]]) if known is None else known[rows[chunk]]
        model.partial_fit(X, labels[chunk])
    scores = world.score(lambda images: model.predict(describe(images)), held_out)
    return pd.DataFrame([scores | {"steps": steps, "removed": len(model.directions_)}])


def on_real_features(seed: int, data: str, task: str, rows: int) -> pd.DataFrame:
    """The plain readout, the stable one, and that without each of its ingredients in turn.

    Columns: ``method``, ``accuracy``, ``worst_group``, and how many directions were ``removed``.
    """
    train, test = real_tasks.draw(data, task, rows, seed)
    environment = train.group if task == "named domains" else None

    def scored(**settings: Any) -> dict[str, float]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of drift it left
            model = StableReadout(**settings).fit(train.X, train.y, environment)
        scores = real_tasks.scores(model.predict(test.X), test)
        return scores | {"removed": len(model.directions_)}

    results = {
        "plain": scored(alpha=0),  # at which nothing is significant, and so nothing is removed
        "stable_readout": scored(),
        "stable_readout_no_objections": scored(remove="all"),
        "stable_readout_no_balancing": scored(balance=False),
    }
    flat_prior = np.linalg.eigh(np.eye(train.X.shape[1]))  # which favours no direction
    with patch.object(restless, "_prior", return_value=flat_prior):
        results["stable_readout_no_prior"] = scored()
    return pd.DataFrame(results).T.reset_index(names="method")


def on_one_hot(
    seed: int, method: str, latent: Sequence[float], steps: int, **chances: Any
) -> pd.DataFrame:
    """``"stable_readout"`` or ``"variance_gating"`` on Javed et al.'s twelve one-hot features.

    Columns: ``seen``, ``unseen``, and how many directions were ``removed`` (blank for gating).
    """
    world = ColoredMDP(latent, seed=seed, **chances)
    is_gating = method == "variance_gating"
    model = OnlineLearner("working") if is_gating else StableReadout()
    for X, y in world.chunks(steps):
        model.partial_fit(X, y)
    removed = np.nan if is_gating else len(model.directions_)
    return pd.DataFrame([world.score_one_hot(model.predict) | {"removed": removed}])


def sound_drift(seed: int, swing: float, steps: int) -> pd.DataFrame:
    """The readout with no cue at all, where the label agrees with the digit 75% ± ``swing`` / 2.

    Columns: the exact ``accuracy`` at an agreement of 75%, and the directions ``removed``.
    """
    # With no label noise, the MDP's colour has just that tie to the digit, so it is our label.
    agreements = [_AGREEMENT - swing / 2, _AGREEMENT + swing / 2]
    stream = ColoredMDP(agreements, noise=0, seed=seed).draw(steps)
    model = StableReadout().fit(stream.one_hot()[:, :_DIGITS], stream.green)
    usual_label = np.arange(_DIGITS) >= _DIGITS // 2
    share_right = np.mean(model.predict(np.eye(_DIGITS)) == usual_label)
    # A digit that is given its usual label scores 75%, and any other 25%.
    best = 100 * _AGREEMENT
    worst = 100 - best
    accuracy = worst + (best - worst) * share_right
    return pd.DataFrame([{"accuracy": accuracy, "removed": len(model.directions_)}])


def linear_test(seed: int, problem: str, environments: int) -> pd.DataFrame:
    """Each ``method``'s test ``error`` on one of the linear unit tests of Aubin et al. (2021).

    The oracle trains on the even test rows, where the spurious part is shuffled. All are scored on
    the odd ones.
    """
    train, test = linear_tests.problem(problem, environments, seed=seed)
    is_even = np.arange(len(test.y)) % 2 == 0
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of drift it left
        stable_readout = StableReadout().fit(*train)
    models = {
        "erm": LogisticRegression().fit(train.X, train.y),
        "plain_readout": StableReadout(alpha=0).fit(*train),
        "stable_readout": stable_readout,
        "oracle": StableReadout(alpha=0).fit(test.X[is_even], test.y[is_even]),
    }
    errors = [1 - model.score(test.X[~is_even], test.y[~is_even]) for model in models.values()]
    return pd.DataFrame({"method": list(models), "error": errors})
