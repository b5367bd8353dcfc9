"""Single runs of a click model on the ads simulator, and on the Open Bandit logs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalbook import invariance
from causalbook._support.substreams import Substream
from causalbook.worlds import open_bandit
from causalbook.worlds.ads import simulate

# Each method's estimator, and the policies (0 mainstream, None randomized) that it learns from.
METHODS: dict[str, tuple[str, list[float | None]]] = {
    "mainstream": ("ERM", [0.0]),
    "randomized": ("ERM", [None]),
    "mixture": ("ERM", [0.0, None]),
    "robust_nn": ("RobustNN", [0.0, None]),
    "robust_nn_printed": ("RobustNNPrinted", [0.0, None]),
}
_LOGS = {0.0: Substream.MAINSTREAM_LOGS, None: Substream.RANDOMIZED_LOGS}
_TEST_IMPRESSIONS = 100_000
_MOST_ROWS = 500_000  # of the real logs
_PAST_SHARE = 0.6  # clicks are rare, so the future needs much
Metrics = Callable[[np.ndarray, np.ndarray], dict[str, float]]


def simulated(
    seed: int,
    method: str,
    impressions: int,
    changes: Sequence[float],
    world: str,
    metrics: Metrics,
    **settings: Any,
) -> pd.DataFrame:
    """Train once and test under each policy: its metrics, and its calibration by decile."""
    is_ceiling = method == "true_probability"
    if not is_ceiling:
        estimator, policies = METHODS[method]
        size = impressions // len(policies)
        logs = [simulate(size, policy, [seed, _LOGS[policy]], world=world) for policy in policies]
        X, y = pd.concat(log.features for log in logs), np.concatenate([log.click for log in logs])
        model = getattr(invariance, estimator)(seed=seed, **settings)
        model.fit(X, y, np.arange(len(y)) // size)
    tables = []
    for change in changes:
        test = simulate(_TEST_IMPRESSIONS, change, [seed, Substream.TEST_LOGS], world=world)
        predicted = test.probability if is_ceiling else model.predict_proba(test.features)[:, 1]
        decile = pd.Index(predicted.argsort().argsort() * 10 // len(predicted), name="decile")
        bins = pd.DataFrame({"predicted": predicted, "observed": test.click}).groupby(decile).mean()
        tables.append(bins.reset_index().assign(change=change, **metrics(test.click, predicted)))
    return pd.concat(tables)


def _thin(rows: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
    return rows.sample(min(size, len(rows)), random_state=seed)


def logged(
    seed: int, folder: str, checksum: str, resamples: int, metrics: Metrics, **settings: Any
) -> pd.DataFrame:
    """Train on the past and score on the future; resample 0 is the future as it was logged."""
    if open_bandit.checksum(Path(folder)) != checksum:
        raise FileNotFoundError(f"A worker does not have the same Open Bandit logs in {folder}.")
    logs = open_bandit.load(Path(folder))
    cut = int(_PAST_SHARE * len(logs))
    past, future = logs.iloc[:cut], _thin(logs.iloc[cut:], _MOST_ROWS, seed)
    by_policy = {0.0: past[past.policy == "bts"], None: past[past.policy == "random"]}
    size = min(_MOST_ROWS, *map(len, by_policy.values()))

    def features(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.get_dummies(rows.drop(columns=["timestamp", "click", "policy"]), dtype=np.float32)

    predictions = {}
    for method, (estimator, policies) in METHODS.items():
        train = pd.concat(
            _thin(by_policy[policy], size // len(policies), seed) for policy in policies
        )
        # Clicks are rare, so the penalty on the weights is set against their number.
        settings["l2"] = 0.05 / train.click.sum()
        model = getattr(invariance, estimator)(seed=seed, **settings)
        model.fit(features(train), train.click, train.policy)
        predictions[method] = model.predict_proba(features(future))[:, 1]
    rng, click, rows = np.random.default_rng(seed), future.click.to_numpy(), []
    for resample in range(resamples + 1):
        drawn = rng.integers(len(click), size=len(click)) if resample else slice(None)
        for method, predicted in predictions.items():
            scores = metrics(click[drawn], predicted[drawn])
            rows.append({"method": method, "resample": resample} | scores)
    return pd.DataFrame(rows).assign(test_clicks=click.sum())
