"""The grids of Javed et al.'s appendix A."""

from collections.abc import Sequence

import pandas as pd

from causalbook.experiments.linear_runs import online, oracle
from causalbook.runs import Runner, grid

FAILS_BELOW = 74


def table4(
    runner: Runner, seeds: Sequence[int], latent: Sequence[float], steps: int
) -> pd.DataFrame:
    """Table 4's 36 settings for each method; ``p`` is the mask rate or IRM's penalty weight."""
    shared = {"learning_rate": [1e-3, 1e-4, 1e-5], "l1": [1e-2, 1e-3, 1e-4], "seed": seeds}
    gated = grid(gate_rate=[1e-3, 1e-4, 1e-5, 1e-6], **shared)
    fixed = {"latent": latent, "steps": steps, "warm_up": 3 * steps // 5}
    rules = {
        "variance_gating": "working",
        "variance_gating_printed_algorithm2": "printed_algorithm2",
    }
    tables = {
        name: runner.run(online, gated, gate_rule=rule, **fixed) for name, rule in rules.items()
    }
    penalised = grid(penalty=[1e3, 1e4, 1e5, 1e6], **shared)
    for case in penalised:  # a slow learning rate needs longer to converge
        case["steps"] = max(50_000, round(steps * 1e-6 / case["learning_rate"]))
    tables["oracle_irm"] = runner.run(oracle, penalised, latent=latent, examples=10**6)
    table = pd.concat(
        part.rename(columns={"gate_rate": "p", "penalty": "p"}).assign(method=name)
        for name, part in tables.items()
    )
    columns = ["method", "seed", "learning_rate", "l1", "p", "seen", "unseen"]
    return table[columns].assign(failed=lambda rows: rows.unseen < FAILS_BELOW)


def wide_sweep(
    runner: Runner, seed: int, latent: Sequence[float], steps: int, stride: int = 1
) -> pd.DataFrame:
    """Online baselines, with rates and penalties from 1e2 to 1e-7 (each ``stride``-th power)."""
    values = [10.0**power for power in range(2, -8, -stride)]
    shrinkage = grid(l1=values, l2=[0.0]) + grid(l1=[0.0], l2=values)
    others = grid(irm_penalty=[0.0, 1.0, 1e4], learning_rate=values)
    cases = [one | other for one in others for other in shrinkage]
    table = runner.run(online, cases, seed=seed, latent=latent, steps=steps)
    names = {0.0: "online", 1.0: "online_irm", 1e4: "online_irm_heavy"}
    return table.drop(columns="closed_digit_gates").assign(
        method=table.irm_penalty.map(names), seed=seed
    )


def failures(table: pd.DataFrame) -> pd.DataFrame:
    """How many of Table 4's settings fail, for each method and seed."""
    counts = table.groupby(["method", "seed"], sort=False).failed.sum()
    return counts.rename("failures").reset_index()
