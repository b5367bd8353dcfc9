"""Single runs on the one-hot MDP, which Figure 4 and Tables 1, 2 and 4 share."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalbook.linear_irm import OracleIRM
from causalbook.replay import replay
from causalbook.selection import OnlineLearner
from causalbook.worlds.mdp import ColoredMDP


def train_online(
    seed: int, latent: Sequence[float], steps: int, buffer: int | None = None, **settings: Any
) -> OnlineLearner:
    """One pass over the stream, or over draws from a replay ``buffer`` of it."""
    chunks = ColoredMDP(latent, seed=seed).chunks(steps)
    learner = OnlineLearner(**settings)
    for features, labels in replay(chunks, buffer, seed) if buffer else chunks:
        learner.partial_fit(features, labels)
    return learner


def train_oracle(seed: int, latent: Sequence[float], examples: int, **settings: Any) -> OracleIRM:
    """Oracle IRM on ``examples`` examples, split evenly over the latent's values."""
    worlds = ColoredMDP(latent, seed=seed).conditioned()
    samples = (world.draw(max(1, examples // len(worlds))) for world in worlds)
    return OracleIRM(**settings).fit([(steps.one_hot(), steps.label) for steps in samples])


def online(seed: int, latent: Sequence[float], **settings: Any) -> pd.DataFrame:
    """Exact accuracies of an online learner, and how many digit gates it has all but closed."""
    learner = train_online(seed, latent, **settings)
    closed = {"closed_digit_gates": int((learner.gates_[:10] < 0.1).sum())}
    return pd.DataFrame([ColoredMDP(latent).score_one_hot(learner.predict) | closed])


def oracle(seed: int, latent: Sequence[float], **settings: Any) -> pd.DataFrame:
    """Exact accuracies of Oracle IRM."""
    model = train_oracle(seed, latent, **settings)
    return pd.DataFrame([ColoredMDP(latent).score_one_hot(model.predict)])
