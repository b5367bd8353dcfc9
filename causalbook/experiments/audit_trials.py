"""The audit on real tables whose truth is known, and on tables that were built to trap it."""

from typing import Any

import numpy as np
import pandas as pd

from causalbook._support.cache import Job
from causalbook.experiments._jobs import audits, deployed
from causalbook.runs import Runner, grid
from causalbook.worlds import deployments, documented, real_tables
from causalbook.worlds.awkward_tables import TRAPS

_STEADY_RUNS_FOR_EACH_REVERSAL = 4  # as a rare false alarm takes more runs to measure


def documented_changes(runner: Runner, job: Job = audits.on_documented) -> pd.DataFrame:
    """Whether each documented change is found and dated, or a control raises an alarm.

    Columns: ``table``, ``detector``, ``is_control``, ``found``, ``dated``, what the audit ``said``,
    and ``role``. That is only a label in the output files: every table is a development set.
    """
    table = runner.run(job, grid(table=documented.EVENTS))
    role = np.where(table.table.isin(documented.LATER_EVENTS), "kept apart", "development")
    return table.assign(role=role)


def breakpoints(runner: Runner) -> pd.DataFrame:
    """:func:`documented_changes` by Bai and Perron's method. It needs R's package strucchange."""
    return documented_changes(runner, audits.breakpoints)


def real_alarms(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """The detectors on versions of each real table in which the truth is known.

    Columns: ``role``, ``table``, ``version``, ``detector``; the percent of ``runs`` with ``any``
    alarm, and with the altered column ``first``; and the percent of verdicts that are ``stable``.
    """
    versions = [version for version in real_tables.VERSIONS if version != "real"]
    versions += real_tables.NETWORK_VERSIONS
    cases = grid(table=deployments.TABLES, version=versions, seed=range(seed, seed + runs))
    table = runner.run(audits.on_real_table, cases)
    later = [*real_tables.AUDITED_LATER, *real_tables.LATER_QUESTIONS]
    table["role"] = real_tables.roles(table.table, later)
    groups = table.groupby(["role", "table", "version", "detector"], sort=False)
    percent = 100 * groups[["any", "first", "stable"]].mean()
    return percent.assign(runs=runs).reset_index()


def deployed_faults(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """Each fault of one column, under each deployed model, on each real table where it does harm.

    Columns: ``table``, ``model``, ``fault``, ``seed``, ``detector``; the factor by which the fault
    raised the loss (``harm``); and whether that column came ``first``, was ``dated``, and was
    called ``stable``.
    """
    cases = grid(
        table=deployments.TABLES,
        model=deployments.MODELS,
        fault=deployments.FAULTS,
        seed=range(seed, seed + runs),
    )
    return runner.run(deployed.on_deployment, cases)


def real_changes(runner: Runner) -> pd.DataFrame:
    """The audit of each real table as it is.

    Columns: ``table``, ``rows``, a count for each verdict, and the notes on the ``worst`` change
    and on the ``faults`` of broken columns.
    """
    return runner.run(audits.as_it_is, grid(table=real_tables.QUESTIONS))


def traps(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """The audit on each ``kind`` of table that was built to mislead it.

    With no change: the percent of ``runs`` with a ``false_alarm``, and of columns called
    ``stable``. With a weight reversed: ``reversal_found``, in percent of ``reversal_runs``.
    """

    def outcomes_by_kind(reversal: bool, count: int) -> Any:
        cases = grid(kind=TRAPS, seed=range(seed, seed + count))
        outcomes = runner.run(audits.on_trap, cases, reversal=reversal)
        return outcomes.groupby("kind", sort=False)

    steady = outcomes_by_kind(reversal=False, count=runs)
    reversal_runs = max(1, runs // _STEADY_RUNS_FOR_EACH_REVERSAL)
    planted = outcomes_by_kind(reversal=True, count=reversal_runs)
    columns = {
        "false_alarm": 100 * steady["any"].mean(),
        "stable": 100 * steady.stable.mean(),
        "runs": steady.size(),
        "reversal_found": 100 * planted.found.mean(),
        "reversal_runs": planted.size(),
    }
    return pd.DataFrame(columns).reset_index()
