"""Single runs on the one-hot MDP, which Figure 4 and Tables 1, 2 and 4 share."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import pandas as pd

from causalbook.linear_irm import OracleIRM
from causalbook.selection import OnlineLearner
from causalbook.worlds.mdp import NOISE, ColoredMDP
from causalbook.worlds.replay import replay

_BUFFER = 500_000  # examples that v_iid is replayed from, as in the paper


def _world(latent: Sequence[float], seed: int, settings: dict[str, Any]) -> ColoredMDP:
    """Take any ``switch`` and ``noise`` out of ``settings``, which leaves the learner's."""
    chances = {name: settings.pop(name) for name in ("switch", "noise") if name in settings}
    return ColoredMDP(latent, seed=seed, **chances)


def train_online(
    seed: int, latent: Sequence[float], steps: int, buffer: int | None = None, **settings: Any
) -> OnlineLearner:
    """One pass over the stream, or over draws from a replay ``buffer`` of it."""
    chunks = _world(latent, seed, settings).chunks(steps)
    learner = OnlineLearner(**settings)
    for features, labels in replay(chunks, buffer, seed) if buffer else chunks:
        learner.partial_fit(features, labels)
    return learner


def train_oracle(seed: int, latent: Sequence[float], examples: int, **settings: Any) -> OracleIRM:
    """Oracle IRM on ``examples`` examples, split evenly over the latent's values."""
    worlds = _world(latent, seed, settings).conditioned()
    samples = (world.draw(max(1, examples // len(worlds))) for world in worlds)
    return OracleIRM(**settings).fit([(steps.one_hot(), steps.label) for steps in samples])


def _outcome(learner: OnlineLearner, world: ColoredMDP) -> dict[str, float]:
    closed = {"closed_digit_gates": int((learner.gates_[:10] < 0.1).sum())}
    return world.score_one_hot(learner.predict) | closed


def online(seed: int, latent: Sequence[float], **settings: Any) -> pd.DataFrame:
    """Exact accuracies of an online learner, and how many digit gates it has all but closed."""
    learner = train_online(seed, latent, **settings)
    return pd.DataFrame([_outcome(learner, _world(latent, seed, settings))])


def over_gate_rates(
    seed: int, latent: Sequence[float], steps: int, gate_rates: Sequence[float], **settings: Any
) -> pd.DataFrame:
    """:func:`online` for each of ``gate_rates``. The warm-up is the same, so it is run once."""
    world = _world(latent, seed, settings)
    warm = OnlineLearner(**settings)
    for features, labels in world.chunks(warm.warm_up):
        warm.partial_fit(features, labels)
    learners = [deepcopy(warm).set_params(gate_rate=rate) for rate in gate_rates]
    for features, labels in world.chunks(steps - warm.warm_up):
        for learner in learners:
            learner.partial_fit(features, labels)
    return pd.DataFrame(
        [{"gate_rate": each.gate_rate} | _outcome(each, world) for each in learners]
    )


def oracle(seed: int, latent: Sequence[float], **settings: Any) -> pd.DataFrame:
    """Exact accuracies of Oracle IRM."""
    model = train_oracle(seed, latent, **settings)
    return pd.DataFrame([_world(latent, seed, settings).score_one_hot(model.predict)])


def shares(
    seed: int, metric: str, latent: Sequence[float], steps: int, **learner: float
) -> pd.DataFrame:
    """One metric for the twelve features, scaled to sum to one."""
    if metric == "irm_gradient":
        settings = {"penalty": 0, "l1": 0, "steps": 20_000, "noise": learner.get("noise", NOISE)}
        converged = train_oracle(seed, latent, min(steps, 10**6), **settings)
        size = abs(converged.penalty_gradient_)
    else:
        size = train_online(
            seed, latent, steps, _BUFFER if metric == "v_iid" else None, **learner
        ).v_
    return pd.DataFrame({"feature": range(12), "share": size / size.sum()})
