"""False alarms and power of the audit, of raw v, and of a drift detector on each feature."""

from collections.abc import Sequence

import pandas as pd

from causalbook.experiments._jobs.audits import on_simulated
from causalbook.runs import Runner, grid
from causalbook.worlds.tables import CHANGE, NO_CHANGE


def _rates(
    runner: Runner, cases: list[dict], seed: int, runs: int, detectors: Sequence[str]
) -> pd.DataFrame:
    seeded = [case | {"seed": each} for each in range(seed, seed + runs) for case in cases]
    table = runner.run(on_simulated, seeded, detectors=detectors)
    groups = table.groupby(["scenario", "rows", "detector"], sort=False)
    return (100 * groups[["any", "first", "alone"]].mean()).assign(runs=runs).reset_index()


def _with_selector(runner: Runner, cases: list[dict], seed: int, runs: int) -> pd.DataFrame:
    """The selector runs the same test, so a fifth as many runs are enough to check it."""
    counts = {"audit": runs, "selector": max(1, runs // 5)}
    rates = [_rates(runner, cases, seed, count, [name]) for name, count in counts.items()]
    return pd.concat(rates).sort_index(kind="stable").reset_index(drop=True)


def false_alarms(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """Percent of ``runs`` with an alarm, on 10,000 rows in which no relation changes."""
    return _with_selector(runner, grid(scenario=NO_CHANGE, rows=[10_000]), seed, runs)


def power(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """Percent of ``runs`` that find the change: in 50,000 steps of the MDP, or 30,000 rows."""
    cases = [{"scenario": name, "rows": 50_000 if name == "mdp" else 30_000} for name in CHANGE]
    return _with_selector(runner, cases, seed, runs)


def against_length(runner: Runner, seed: int, runs: int, lengths: Sequence[int]) -> pd.DataFrame:
    """The three detectors on ever longer tables, with and without a real change."""
    cases = grid(scenario=["stationary", "covariate shift", "abrupt", "mdp"], rows=lengths)
    return _rates(runner, cases, seed, runs, ["audit", "raw_v", "adwin"])
