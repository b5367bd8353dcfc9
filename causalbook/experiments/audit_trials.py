"""The audit on real tables whose truth is known, and on tables that were built to trap it."""

from typing import Any

import pandas as pd

from causalbook.experiments._jobs.audits import as_it_is, on_real_table, on_trap
from causalbook.runs import Runner, grid
from causalbook.worlds import real_tables
from causalbook.worlds.awkward_tables import TRAPS


def real_alarms(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """Percent of ``runs`` with an alarm, and with the right column first, on each real table."""
    versions, seeds = ["shuffled", "unchanging", "planted"], range(seed, seed + runs)
    table = runner.run(
        on_real_table, grid(table=real_tables.QUESTIONS, version=versions, seed=seeds)
    )
    table["role"] = real_tables.roles(table.table)
    groups = table.groupby(["role", "table", "version", "detector"], sort=False)
    return (100 * groups[["any", "first"]].mean()).assign(runs=runs).reset_index()


def real_changes(runner: Runner) -> pd.DataFrame:
    return runner.run(as_it_is, grid(table=real_tables.QUESTIONS))


def traps(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """Percent of ``runs`` with a false alarm, and of a quarter as many that find a reversal."""

    def outcomes(reversal: bool, count: int) -> Any:
        cases = grid(kind=TRAPS, seed=range(seed, seed + count))
        return runner.run(on_trap, cases, reversal=reversal).groupby("kind", sort=False)

    steady, planted = outcomes(False, runs), outcomes(True, max(1, runs // 4))
    return pd.DataFrame(
        {
            "false_alarm": 100 * steady["any"].mean(),
            "untestable": 100 * steady.untestable.mean(),
            "runs": steady.size(),
            "reversal_found": 100 * planted.found.mean(),
            "reversal_runs": planted.size(),
        }
    ).reset_index()
