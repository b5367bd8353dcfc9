"""Zeng et al.'s methods on Javed et al.'s stream, with three kinds of environment."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalbook.experiments import table3
from causalbook.experiments._jobs.networks import on_stream
from causalbook.experiments._jobs.searches import search
from causalbook.runs import Runner, grid, method_cases

# Oracle IRM's schedule, at the least width and the longest warm-up of Javed et al.'s Table 5.
RECIPE = {"width": 50, "warm_up_steps": 1000, **table3.IRM_RECIPE}
# Each penalty was set by trial, on colour.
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
    """Each method with environments from the latent, from time and at random, beside online PwB.

    A method has the same settings whatever its environments, and PwB needs none. Columns:
    ``method``, ``environments``, ``seed``, ``seen`` and ``unseen``.
    """
    images = {"source": source, "latent": latent, **chances}
    shared = images | RECIPE | {"steps": steps, "device": device}
    networks = []
    for method, own in METHODS.items():
        for case in grid(environments=["oracle", "time", "random"], seed=seeds):
            label = {"method": method, **case}
            networks.append((label, shared | own | case))
    pwb = method_cases({"pwb": {}}, seeds, evaluator="blocks", rounds=rounds, **images)
    trajectories, trained = runner.run_together((search, pwb), (on_stream, networks))
    searched = table3.results(trajectories).assign(environments="none")
    table = pd.concat([trained, searched], ignore_index=True)
    return table[["method", "environments", "seed", "seen", "unseen"]]
