"""Leaving, dropping and tracking a drifting column: on real tables, and on simulated ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalbook.experiments._jobs.backtests import at_origin, on_ending, on_trajectory
from causalbook.runs import Runner, grid
from causalbook.stability.advice.backtest import ORIGINS, boosted_trees, linear_model
from causalbook.worlds import bank, drifting, real_tables

MODELS = {"linear": linear_model, "trees": boosted_trees}


def _on_tables(runner: Runner, tables: Sequence[str], origins: int, **fixed: Any) -> pd.DataFrame:
    if "bank" in tables and not bank.locate().is_file():
        raise FileNotFoundError(
            f"The bank table is not at {bank.locate()}. Save it there from the UCI repository's "
            "Bank Marketing set, or leave it out of the parameter table_names."
        )
    table = runner.run(
        at_origin, grid(table=tables, origin=ORIGINS[-origins:]), models=MODELS, **fixed
    )
    table["role"] = real_tables.roles(table.table)
    first = ["table", "model", "strategy", "origin"]
    return table[[*first, *table.columns.drop(first)]]


def on_real_tables(runner: Runner, tables: Sequence[str], origins: int, rows: int) -> pd.DataFrame:
    """The losses at the last few ``origins`` of each table, thinned evenly to ``rows``."""
    strategies = ["leave", "drop", "recent_rows", "time_column", "track_intercept", "vrex", "track"]
    return _on_tables(runner, tables, origins, rows=rows, strategies=strategies, arrivals=4)


def relative(table: pd.DataFrame, by: Sequence[str], loss: str = "loss") -> pd.DataFrame:
    """Geometric means of each strategy's loss, with the model left alone at 100."""
    logs = np.log(
        table.pivot_table(loss, ["role", "table", "model", "origin"], "strategy", sort=False)
    )
    return 100 * np.exp(logs.sub(logs["leave"], axis=0).groupby(list(by), sort=False).mean())


def ingredients(runner: Runner, tables: Sequence[str], origins: int, rows: int) -> pd.DataFrame:
    """Frozen losses of the filter with no time column, and with one more ingredient taken out."""
    strategies = ["leave", "filter_alone", "one_pace", "full_trust"]
    table = _on_tables(runner, tables, origins, rows=rows, strategies=strategies, arrivals=1)
    return table.drop(columns="loss_arriving")


def planted_courses(runner: Runner, seeds: Sequence[int], rows: int = 10_000) -> pd.DataFrame:
    cases = grid(
        course=drifting.TRAJECTORIES, model=MODELS, target=["quantity", "classes"], seed=seeds
    )
    return runner.run(on_trajectory, cases, rows=rows, models=MODELS)


def endings(runner: Runner, seeds: Sequence[int], rows: int = 10_000) -> pd.DataFrame:
    cases = grid(warning=["fade", "jump"], final=[1, 0.5, 0, -0.5, -1], seed=seeds)
    return runner.run(on_ending, cases, rows=rows)
