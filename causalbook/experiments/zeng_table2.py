"""Table 2 of Zeng et al., rebuilt on the ads simulator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import entropy
from sklearn.metrics import log_loss, roc_auc_score

from causalbook import invariance
from causalbook.runs import Runner, grid
from causalbook.worlds.ads import simulate

CHANGES = (0.0, 0.25, 0.5, 0.75, 1.0)
RECIPE: dict[str, Any] = {
    "l2": 1e-5,
    "batch_size": 512,
    "learning_rate": 3e-3,
    "penalty_steps": 150,
    "penalty_batch_size": 5000,
    "penalty_learning_rate": 1e-3,
}
# Each method's estimator, and the policies (0 mainstream, None randomized) that it learns from.
METHODS: dict[str, tuple[str, list[float | None]]] = {
    "mainstream": ("ERM", [0.0]),
    "randomized": ("ERM", [None]),
    "mixture": ("ERM", [0.0, None]),
    "robust_nn": ("RobustNN", [0.0, None]),
    "robust_nn_printed": ("RobustNNPrinted", [0.0, None]),
}
_TEST_IMPRESSIONS = 100_000


def click_metrics(click: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """AUC, relative information gain, and the error of the overall click rate in percent."""
    rate = click.mean()
    return {
        "auc": roc_auc_score(click, predicted),
        "rig": 1 - log_loss(click, predicted) / entropy([rate, 1 - rate]),
        "prediction_error": 100 * abs(predicted.mean() - rate) / rate,
    }


def run(
    seed: int, method: str, impressions: int, changes: Sequence[float], penalty_weight: float
) -> pd.DataFrame:
    """Train once and test under each policy: its metrics, and its calibration by decile."""
    if method != "true_probability":
        estimator, policies = METHODS[method]
        size = impressions // len(policies)
        logs = [simulate(size, policy, [seed, policy is None]) for policy in policies]
        X, y = pd.concat(log.features for log in logs), np.concatenate([log.click for log in logs])
        model = getattr(invariance, estimator)(penalty_weight, seed=seed, **RECIPE)
        model.fit(X, y, np.arange(len(y)) // size)
    tables = []
    for change in changes:
        test = simulate(_TEST_IMPRESSIONS, change, [seed, 2])
        is_ceiling = method == "true_probability"
        predicted = test.probability if is_ceiling else model.predict_proba(test.features)[:, 1]
        decile = pd.Index(predicted.argsort().argsort() * 10 // len(predicted), name="decile")
        bins = pd.DataFrame({"predicted": predicted, "observed": test.click}).groupby(decile).mean()
        tables.append(
            bins.reset_index().assign(change=change, **click_metrics(test.click, predicted))
        )
    return pd.concat(tables)


def simulated(
    runner: Runner, seeds: Sequence[int], impressions: int, change: float, penalty_weight: float
) -> pd.DataFrame:
    """Every method and the ceiling, at ``change`` and along ``CHANGES``; a row for each decile."""
    cases = grid(method=[*METHODS, "true_probability"], seed=seeds)
    changes = sorted({*CHANGES, float(change)})
    return runner.run(
        run, cases, impressions=impressions, changes=changes, penalty_weight=penalty_weight
    )


def metrics(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, seed and size of change."""
    columns = ["method", "seed", "change", "auc", "rig", "prediction_error"]
    return results.loc[results.decile == 0, columns].reset_index(drop=True)
