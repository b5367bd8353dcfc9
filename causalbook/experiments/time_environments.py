"""Zeng et al.'s methods on Javed et al.'s stream, with three kinds of environment."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalbook.experiments import table3
from causalbook.experiments._jobs.networks import on_stream
from causalbook.experiments._jobs.searches import search
from causalbook.runs import Runner, grid, method_cases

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
    device: str = "cpu",
    **chances: float,
) -> pd.DataFrame:
    """A method has the same settings whatever its environments. Online PwB needs none."""
    images = {"source": source, "latent": latent, **chances}
    networks = [
        (
            {"method": name, **case},
            images | RECIPE | settings | case | {"steps": steps, "device": device},
        )
        for name, settings in METHODS.items()
        for case in grid(environments=["oracle", "time", "random"], seed=seeds)
    ]
    pwb = method_cases({"pwb": {}}, seeds, evaluator="blocks", rounds=rounds, **images)
    searches, trained = runner.run_together((search, pwb), (on_stream, networks))
    table = pd.concat([trained, table3.results(searches).assign(environments="none")])
    return table[["method", "environments", "seed", "seen", "unseen"]].reset_index(drop=True)
