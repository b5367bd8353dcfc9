"""The comparison of Zeng et al.'s Table 2 on the Open Bandit logs."""

import pandas as pd

from causalbook.experiments._jobs.clicks import METHODS, logged
from causalbook.experiments.zeng_table2 import RECIPE, click_metrics
from causalbook.runs import Runner
from causalbook.worlds import open_bandit

_INTERVAL = [0.025, 0.975]  # the quantiles that bound 95%


def _with_intervals(draws: pd.DataFrame) -> pd.DataFrame:
    """Each method's metrics as logged, with percentile intervals over the bootstrap's ``draws``."""
    rows = []
    for metric in ("auc", "rig", "prediction_error"):
        by_method = draws.pivot(index="resample", columns="method", values=metric)
        as_logged = by_method.loc[0]
        resampled = by_method.drop(index=0)
        for method in METHODS:
            low, high = resampled[method].quantile(_INTERVAL)
            gap = resampled[method] - resampled["mixture"]
            gap_low, gap_high = gap.quantile(_INTERVAL)
            rows.append((metric, method, as_logged[method], low, high, gap_low, gap_high))
    columns = ["metric", "method", "value", "low", "high", "gap_low", "gap_high"]
    return pd.DataFrame(rows, columns=columns)


def real_clicks(
    runner: Runner,
    seed: int,
    folder: str | None,
    penalty_weight: float,
    resamples: int,
    device: str = "cpu",
) -> pd.DataFrame | None:
    """Each click model, trained on the past of the logs and scored on their future.

    Columns: ``metric``, ``method``, ``value``; a 95% bootstrap interval for it (``low``, ``high``)
    and for its gap to the mixture (``gap_low``, ``gap_high``); and the number of ``test_clicks``.
    It is ``None`` if no ``folder`` is given and the data folder has no logs.
    """
    place = open_bandit.locate(folder)
    checksum = open_bandit.checksum(place)
    if checksum is None:
        if folder:
            raise FileNotFoundError(f"{place} has no bts/men/men.csv and random/men/men.csv.")
        return None
    logs = {"folder": str(place), "checksum": checksum, "resamples": resamples}
    model = RECIPE | {"penalty_weight": penalty_weight, "device": device}
    draws = runner.run(logged, [{"seed": seed}], metrics=click_metrics, **logs, **model)
    return _with_intervals(draws).assign(test_clicks=draws.test_clicks[0])
