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

# The paper gives no hyper-parameters, so these were found by trial.
RECIPE: dict[str, Any] = {
    "l2": 1e-5,
    "batch_size": 512,
    "learning_rate": 3e-3,
    "penalty_steps": 150,
    "penalty_batch_size": 5000,
    "penalty_learning_rate": 1e-3,
}
CHANGES = (0.0, 0.25, 0.5, 0.75, 1.0)  # of policy: from none, to ranking the worst ad first
PENALTY_WEIGHTS = (1.0, 1e2, 1e4)  # the grid for λ, set by hand
BLIND_BELOW = 0.9  # every published AUC is above this
_HARSH_CHANGE = 0.75  # which blinds the mainstream model where the brand is hidden
_HIDDEN_BRAND_WEIGHT = 100.0  # λ in that world; the middle of the grid


def _relative_information_gain(click: np.ndarray, predicted: np.ndarray) -> float:
    """RIG = 1 − log loss / H, where H is the entropy of the overall click rate.

    It is 0 for predicting that rate, and 1 at best. This is the usual definition; the one in the
    paper's footnote 6 is garbled.
    """
    rate = click.mean()
    return 1 - log_loss(click, predicted) / entropy([rate, 1 - rate])


def _prediction_error(click: np.ndarray, predicted: np.ndarray) -> float:
    """Footnote 6's cumulative error, in percent: 100 |predicted rate − click rate| / click rate."""
    rate = click.mean()
    return 100 * abs(predicted.mean() - rate) / rate


def click_metrics(click: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Table 2's ``auc``, ``rig`` and ``prediction_error``, from clicks and predicted chances."""
    return {
        "auc": roc_auc_score(click, predicted),
        "rig": _relative_information_gain(click, predicted),
        "prediction_error": _prediction_error(click, predicted),
    }


def _run(runner: Runner, cases: list[dict], **fixed: Any) -> pd.DataFrame:
    """Train and test each case on the simulator, with the shared recipe and metrics."""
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
    """Every method and the ceiling, tested at ``change`` and along ``CHANGES``.

    A row for each ``method``, ``seed``, ``change`` and ``decile`` of the predictions, with its
    ``predicted`` and ``observed`` click rates and the whole test's :func:`click_metrics`.
    """
    return _run(
        runner,
        grid(method=[*clicks.METHODS, "true_probability"], seed=seeds),
        impressions=impressions,
        changes=sorted({*CHANGES, float(change)}),
        world=world,
        penalty_weight=penalty_weight,
        device=device,
    )


def metrics(results: pd.DataFrame) -> pd.DataFrame:
    """The metrics alone from :func:`simulated`, a row for each method, seed and change."""
    columns = ["method", "seed", "change", "auc", "rig", "prediction_error"]
    return results.loc[results.decile == 0, columns].reset_index(drop=True)


def hidden_brand(
    runner: Runner, seeds: Sequence[int], impressions: int, device: str = "cpu"
) -> pd.DataFrame:
    """The world that breaks the paper's assumptions, under a harsh change and with its own λ.

    Columns: ``method``, ``seed``, ``auc``, ``rig`` and ``prediction_error``.
    """
    runs = simulated(runner, seeds, impressions, _HARSH_CHANGE, _HIDDEN_BRAND_WEIGHT, device=device)
    table = metrics(runs)
    return table[table.change == _HARSH_CHANGE].drop(columns="change")


def tuning_grid(runner: Runner, impressions: int, device: str = "cpu") -> pd.DataFrame:
    """The runs that choose the change and λ, in the world where every cause is logged.

    Columns: ``method``, ``penalty_weight``, ``seed``, ``change``, and the three metrics.
    """
    penalised = ["robust_nn", "robust_nn_printed"]
    cases = grid(method=["mainstream"], penalty_weight=[0.0], seed=TUNING_SEEDS)
    cases += grid(method=penalised, penalty_weight=PENALTY_WEIGHTS, seed=TUNING_SEEDS)
    runs = _run(
        runner, cases, impressions=impressions, changes=CHANGES, world="all_logged", device=device
    )
    # The metrics are the same in every decile.
    return runs[runs.decile == 0].drop(columns=["decile", "predicted", "observed"])


def choose_change(tuning: pd.DataFrame) -> float:
    """The largest change that blinds the mainstream model on no tuning seed. No penalty counts."""
    mainstream = tuning[tuning.method == "mainstream"]
    worst_auc = mainstream.groupby("change").auc.min()
    bearable = worst_auc.index[worst_auc >= BLIND_BELOW]
    return float(max(bearable, default=0))
