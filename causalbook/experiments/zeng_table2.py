"""Table 2 of Zeng et al., rebuilt on the ads simulator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import entropy
from sklearn.metrics import log_loss, roc_auc_score

from causalbook.experiments._jobs import clicks
from causalbook.experiments.zeng_table1 import TUNING_SEEDS
from causalbook.runs import Runner, grid

RECIPE: dict[str, Any] = {
    "l2": 1e-5,
    "batch_size": 512,
    "learning_rate": 3e-3,
    "penalty_steps": 150,
    "penalty_batch_size": 5000,
    "penalty_learning_rate": 1e-3,
}
CHANGES = (0.0, 0.25, 0.5, 0.75, 1.0)
PENALTY_WEIGHTS = (1.0, 1e2, 1e4)
BLIND_BELOW = 0.9  # every published AUC is above this


def click_metrics(click: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """AUC, relative information gain, and the error of the overall click rate in percent."""
    rate = click.mean()
    return {
        "auc": roc_auc_score(click, predicted),
        "rig": 1 - log_loss(click, predicted) / entropy([rate, 1 - rate]),
        "prediction_error": 100 * abs(predicted.mean() - rate) / rate,
    }


def _run(runner: Runner, cases: list[dict], **fixed: Any) -> pd.DataFrame:
    return runner.run(clicks.simulated, cases, metrics=click_metrics, **RECIPE, **fixed)


def simulated(
    runner: Runner,
    seeds: Sequence[int],
    impressions: int,
    change: float,
    penalty_weight: float,
    world: str = "hidden_brand",
    device: str = "cpu",
) -> pd.DataFrame:
    """Every method and the ceiling, at ``change`` and along ``CHANGES``; a row for each decile."""
    cases = grid(method=[*clicks.METHODS, "true_probability"], seed=seeds)
    fixed = {"impressions": impressions, "penalty_weight": penalty_weight, "world": world}
    return _run(runner, cases, changes=sorted({*CHANGES, float(change)}), device=device, **fixed)


def metrics(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, seed and size of change."""
    columns = ["method", "seed", "change", "auc", "rig", "prediction_error"]
    return results.loc[results.decile == 0, columns].reset_index(drop=True)


def hidden_brand(
    runner: Runner, seeds: Sequence[int], impressions: int, device: str = "cpu"
) -> pd.DataFrame:
    """The world that breaks the paper's assumptions, under a harsh change and with its own λ."""
    change = 0.75
    table = metrics(simulated(runner, seeds, impressions, change, 100.0, device=device))
    return table[table.change == change].drop(columns="change")


def tuning_grid(runner: Runner, impressions: int, device: str = "cpu") -> pd.DataFrame:
    """The runs that choose the change and λ, in the world where every cause is logged."""
    penalised = ["robust_nn", "robust_nn_printed"]
    cases = grid(method=["mainstream"], penalty_weight=[0.0], seed=TUNING_SEEDS)
    cases += grid(method=penalised, penalty_weight=PENALTY_WEIGHTS, seed=TUNING_SEEDS)
    fixed = {"impressions": impressions, "changes": CHANGES, "world": "all_logged"}
    table = _run(runner, cases, device=device, **fixed)
    return table[table.decile == 0].drop(columns=["decile", "predicted", "observed"])


def choose_change(tuning: pd.DataFrame) -> float:
    """The largest change that blinds the mainstream model on no tuning seed. No penalty counts."""
    worst = tuning[tuning.method == "mainstream"].groupby("change").auc.min()
    return float(max(worst.index[worst >= BLIND_BELOW], default=0))
