"""The comparison of Zeng et al.'s Table 2 on the Open Bandit logs."""

import pandas as pd

from causalbook.experiments._jobs.clicks import METHODS, logged
from causalbook.experiments.zeng_table2 import RECIPE, click_metrics
from causalbook.runs import Runner
from causalbook.worlds import open_bandit


def real_clicks(
    runner: Runner,
    seed: int,
    folder: str | None,
    penalty_weight: float,
    resamples: int,
    device: str = "cpu",
) -> pd.DataFrame | None:
    """Each metric with 95% bootstrap intervals, for itself and for its gap to the mixture.

    ``None`` if no ``folder`` is given and the data folder has no logs.
    """
    place = open_bandit.locate(folder)
    if (checksum := open_bandit.checksum(place)) is None:
        if folder:
            raise FileNotFoundError(f"{place} has no bts/men/men.csv and random/men/men.csv.")
        return None
    logs = {"folder": str(place), "checksum": checksum, "resamples": resamples}
    model = RECIPE | {"penalty_weight": penalty_weight, "device": device}
    draws = runner.run(logged, [{"seed": seed}], metrics=click_metrics, **logs, **model)
    rows = []
    for metric in ("auc", "rig", "prediction_error"):
        wide = draws.pivot(index="resample", columns="method", values=metric)
        for method in METHODS:
            low, high = wide[method][1:].quantile([0.025, 0.975])
            gap = (wide[method] - wide.mixture)[1:].quantile([0.025, 0.975])
            rows.append((metric, method, wide[method][0], low, high, *gap))
    columns = ["metric", "method", "value", "low", "high", "gap_low", "gap_high"]
    return pd.DataFrame(rows, columns=columns).assign(test_clicks=draws.test_clicks[0])
