"""The grids of Javed et al.'s appendix A."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalbook.experiments._jobs.linear import online, oracle
from causalbook.experiments.table1 import RELEASED_GATING_STEPS
from causalbook.runs import Runner, grid
from causalbook.worlds.mdp import NOISE

FAILS_BELOW = 74  # a point under the ceiling
KNOBS = ("learning_rate", "l1", "p")


def table4(
    runner: Runner, seeds: Sequence[int], latent: Sequence[float], steps: int, **chances: float
) -> pd.DataFrame:
    """Table 4's 36 settings for each method. One fails if either accuracy is over a point below the
    ceiling, which is 75 at the paper's noise.

    ``p`` is the gates' rate, the released rule's margin, or IRM's penalty weight; the working
    rule has none. The released schedule takes all of ``steps`` as its warm-up.
    """
    shared = grid(learning_rate=[1e-3, 1e-4, 1e-5], l1=[1e-2, 1e-3, 1e-4], seed=seeds)
    world, schedule = {"latent": latent, **chances}, {"steps": steps, "warm_up": 3 * steps // 5}
    burst = {"steps": steps + RELEASED_GATING_STEPS, "warm_up": steps}
    methods: dict[str, dict[str, Any]] = {
        "variance_gating_printed_algorithm2": {"gate_rule": "printed_algorithm2", **schedule},
        "variance_gating_released": {"gate_rule": "released", **burst},
        "variance_gating": {"gate_rule": "working", "gate_rate": 0, **schedule},  # so it runs once
    }
    gated = [
        ({"method": name, "p": p, **case}, case | world | {"gate_rate": p} | own)
        for name, own in methods.items()
        for case in shared
        for p in (1e-3, 1e-4, 1e-5, 1e-6)
    ]
    penalised = []
    for p in (1e3, 1e4, 1e5, 1e6):
        for case in shared:
            enough = max(50_000, round(steps * 1e-6 / case["learning_rate"]))  # to converge
            settings = {"examples": 10**6, "penalty": p, "steps": enough}
            penalised.append(({"method": "oracle_irm", "p": p, **case}, case | settings | world))
    table = pd.concat(runner.run_together((online, gated), (oracle, penalised)), ignore_index=True)
    bar = FAILS_BELOW + 100 * (NOISE - chances.get("noise", NOISE))
    table["failed"] = table[["seen", "unseen"]].min(axis=1) < bar
    return table[["method", "seed", *KNOBS, "seen", "unseen", "failed", "closed_digit_gates"]]


def wide_sweep(
    runner: Runner, seed: int, latent: Sequence[float], steps: int, stride: int, **chances: float
) -> pd.DataFrame:
    """Online baselines, with rates and penalties from 1e2 to 1e-7 (each ``stride``-th power)."""
    values = [10.0**power for power in range(2, -8, -stride)]
    shrinkage = grid(l1=values, l2=[0.0]) + grid(l1=[0.0], l2=values)
    others = grid(irm_penalty=[0.0, 1.0, 1e4], learning_rate=values)
    cases = [one | other for one in others for other in shrinkage]
    table = runner.run(online, cases, seed=seed, latent=latent, steps=steps, **chances)
    names = {0.0: "online", 1.0: "online_irm", 1e4: "online_irm_heavy"}
    return table.drop(columns=["closed_digit_gates", "closed_colour_gates"]).assign(
        method=table.irm_penalty.map(names), seed=seed
    )


def failures(table: pd.DataFrame) -> pd.DataFrame:
    """How many of Table 4's settings fail, for each method and seed."""
    counts = table.groupby(["method", "seed"], sort=False).failed.sum()
    return counts.rename("failures").reset_index()


def failures_by_knob(table: pd.DataFrame) -> pd.DataFrame:
    """For each method and each value of each knob, the percentage of settings that fail."""
    long = table.melt(["method", "failed"], list(KNOBS), "knob", "value")
    rates = long.groupby(["method", "knob", "value"], sort=False).failed.mean()
    return (100 * rates).rename("percent_failed").reset_index()


def decisive_knobs(table: pd.DataFrame) -> pd.Series:
    """For each method, the knob whose best and worst values differ most in how often they fail."""
    rates = failures_by_knob(table).groupby(["method", "knob"], sort=False).percent_failed
    spread = (rates.max() - rates.min()).unstack()
    return spread.idxmax(axis=1).where(spread.any(axis=1), "none")
