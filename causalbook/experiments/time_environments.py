"""Zeng et al.'s methods on Javed et al.'s stream, with three kinds of environment."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalbook.experiments import online_pwb, table3
from causalbook.experiments.image_irm_runs import on_stream
from causalbook.runs import Runner, grid

RECIPE = {"width": 50, "warm_up_steps": 1000, **table3.IRM_RECIPE}
METHODS: dict[str, dict[str, Any]] = {
    "irm": {"estimator": "IRM", "penalty_weight": 1e3},
    "vrex": {"estimator": "VREx", "penalty_weight": 3e2},
    "robust_nn": {"estimator": "RobustNN", "penalty_weight": 1e4, "penalty_steps": 400},
}


def time_environments(
    runner: Runner,
    seeds: Sequence[int],
    source: str,
    latent: Sequence[float],
    steps: int,
    rounds: int,
) -> pd.DataFrame:
    """A method has the same settings whatever its environments. Online PwB needs none."""
    cases = grid(environments=["oracle", "time", "random"], seed=seeds)
    fixed = {"source": source, "latent": latent, "steps": steps, **RECIPE}
    tables = [
        runner.run(on_stream, cases, **(fixed | settings)).assign(method=name)
        for name, settings in METHODS.items()
    ]
    courses = online_pwb.online_pwb(runner, seeds, source, latent, rounds, ["pwb"])
    table = pd.concat([*tables, table3.results(courses).assign(environments="none")])
    return table[["method", "environments", "seed", "seen", "unseen"]].reset_index(drop=True)
