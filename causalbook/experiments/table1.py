"""Tables 1 and 2 of Javed et al., and the stationary control."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalbook.experiments._jobs.linear import online, oracle
from causalbook.runs import Runner, grid, method_cases
from causalbook.worlds.mdp import NOISE

RELEASED_GATING_STEPS = 10_000
ONLINE_METHODS: dict[str, dict[str, Any]] = {
    "online": {},
    "online_irm": {"irm_penalty": 1.0, "learning_rate": 1e-4},
    "variance_gating": {"gate_rule": "working"},
    "variance_gating_printed": {"gate_rule": "printed"},
    "variance_gating_printed_softmax": {"gate_rule": "printed_softmax"},
    "variance_gating_printed_algorithm2": {"gate_rule": "printed_algorithm2"},
}
ORACLE_METHODS: dict[str, dict[str, Any]] = {
    "oracle_irm": {},
    "oracle_irm_printed": {"steps": 1000},
}
_COLUMNS = ["method", "seed", "seen", "unseen"]


def table1(
    runner: Runner, seeds: Sequence[int], latent: Sequence[float], steps: int, **learner: float
) -> pd.DataFrame:
    """Every method on every seed. Gates start to move halfway through.

    The released schedule is its own: a warm-up of five times ``steps``, then a short burst.
    """
    shared = {"latent": latent, "steps": steps, "warm_up": steps // 2, **learner}
    released = {"gate_rule": "released", "learning_rate": 1e-4, "warm_up": 5 * steps}
    methods = ONLINE_METHODS | {
        "variance_gating_released": released | {"steps": 5 * steps + RELEASED_GATING_STEPS}
    }
    sample = {"latent": latent, "examples": min(steps, 10**6), "noise": learner.get("noise", NOISE)}
    tables = runner.run_together(
        (online, method_cases(methods, seeds, **shared)),
        (oracle, method_cases(ORACLE_METHODS, seeds, **sample)),
    )
    return pd.concat(tables, ignore_index=True)[_COLUMNS]


def table2(runner: Runner, seeds: Sequence[int], **stream: Any) -> pd.DataFrame:
    """Online IRM fed from replay buffers of two sizes."""
    cases = grid(buffer=[100_000, 500_000], seed=seeds)
    table = runner.run(online, cases, **stream, **ONLINE_METHODS["online_irm"])
    return table[["buffer", *_COLUMNS[1:]]]


def stationary_control(
    runner: Runner, seeds: Sequence[int], latent: Sequence[float], steps: int, **learner: float
) -> pd.DataFrame:
    """The working gates in a world whose latent is held at its mean, so nothing is spurious."""
    fixed = {"latent": [sum(latent) / len(latent)], "steps": steps, "warm_up": steps // 2}
    table = runner.run(online, grid(seed=seeds), gate_rule="working", **fixed, **learner)
    return table.assign(method="variance_gating_control")
