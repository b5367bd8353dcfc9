"""False alarms and power of the audit, of raw v, and of a drift detector on each feature.

Every table has the columns ``scenario``, ``rows``, ``detector`` and ``runs``, and the percent of
runs that accused ``any`` column, the one that changed ``first``, and that one ``alone``.
"""

from collections.abc import Sequence

import pandas as pd

from causalbook.experiments._jobs.audits import on_simulated
from causalbook.runs import Runner, grid
from causalbook.worlds.tables import CHANGE, NO_CHANGE

# The tables' lengths are set by hand.
_STEADY_ROWS = 10_000
_CHANGING_ROWS = 30_000
_MDP_ROWS = 50_000  # in which the latent switches about five times
_AUDITS_FOR_EACH_SELECTOR = 5  # the selector runs the same test, so fewer runs can check it


def _rates(
    runner: Runner, cases: list[dict], seed: int, runs: int, detectors: Sequence[str]
) -> pd.DataFrame:
    """Each detector's rates in each case, over ``runs`` seeds from ``seed`` on."""
    seeded = [case | {"seed": each} for each in range(seed, seed + runs) for case in cases]
    table = runner.run(on_simulated, seeded, detectors=detectors)
    groups = table.groupby(["scenario", "rows", "detector"], sort=False)
    percent = 100 * groups[["any", "first", "alone"]].mean()
    return percent.assign(runs=runs).reset_index()


def _with_selector(runner: Runner, cases: list[dict], seed: int, runs: int) -> pd.DataFrame:
    """The audit's rates in each case, each followed by those of ``StableFeatureSelector``."""
    selector_runs = max(1, runs // _AUDITS_FOR_EACH_SELECTOR)
    of_audit = _rates(runner, cases, seed, runs, ["audit"])
    of_selector = _rates(runner, cases, seed, selector_runs, ["selector"])
    in_pairs = pd.concat([of_audit, of_selector]).sort_index(kind="stable")
    return in_pairs.reset_index(drop=True)


def false_alarms(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """The rates in simulated tables where no relation changes, so that any alarm is false."""
    return _with_selector(runner, grid(scenario=NO_CHANGE, rows=[_STEADY_ROWS]), seed, runs)


def power(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """The rates in simulated tables where one column's weight does change."""
    cases = []
    for scenario in CHANGE:
        rows = _MDP_ROWS if scenario == "mdp" else _CHANGING_ROWS
        cases.append({"scenario": scenario, "rows": rows})
    return _with_selector(runner, cases, seed, runs)


def against_length(runner: Runner, seed: int, runs: int, lengths: Sequence[int]) -> pd.DataFrame:
    """The three detectors' rates on ever longer tables, with and without a real change."""
    cases = grid(scenario=["stationary", "covariate shift", "abrupt", "mdp"], rows=lengths)
    return _rates(runner, cases, seed, runs, ["audit", "raw_v", "adwin"])
