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

# A policy is the size of its change from the mainstream one, or None if it ranks at random.
_MAINSTREAM = 0.0
_RANDOMIZED = None
# The methods of Zeng et al.'s Table 2: each one's estimator, and the policies that it learns from.
METHODS: dict[str, tuple[str, list[float | None]]] = {
    "mainstream": ("ERM", [_MAINSTREAM]),
    "randomized": ("ERM", [_RANDOMIZED]),
    "mixture": ("ERM", [_MAINSTREAM, _RANDOMIZED]),
    "robust_nn": ("RobustNN", [_MAINSTREAM, _RANDOMIZED]),
    "robust_nn_printed": ("RobustNNPrinted", [_MAINSTREAM, _RANDOMIZED]),
}
_LOGS = {_MAINSTREAM: Substream.MAINSTREAM_LOGS, _RANDOMIZED: Substream.RANDOMIZED_LOGS}
_TEST_IMPRESSIONS = 100_000  # a round number
_DECILES = 10
_MOST_ROWS = 500_000  # of the real logs, in training and in the test; a round number
_PAST_SHARE = 0.6  # clicks are rare, so the future needs much
_L2_TIMES_CLICKS = 0.05  # for the same reason, ℓ₂ is set against their number; set by hand
Metrics = Callable[[np.ndarray, np.ndarray], dict[str, float]]  # of the clicks and predictions


def _trained(seed: int, method: str, impressions: int, world: str, **settings: Any) -> Any:
    """A method's model, fitted to equal simulated logs of its policies, each an environment."""
    estimator, policies = METHODS[method]
    size = impressions // len(policies)
    logs = [simulate(size, policy, [seed, _LOGS[policy]], world=world) for policy in policies]
    X = pd.concat(log.features for log in logs)
    y = np.concatenate([log.click for log in logs])
    environment = np.arange(len(y)) // size
    model = getattr(invariance, estimator)(seed=seed, **settings)
    return model.fit(X, y, environment)


def _calibration(click: np.ndarray, predicted: np.ndarray) -> pd.DataFrame:
    """The mean ``predicted`` and ``observed`` click rate in each ``decile`` of the predictions."""
    rank = predicted.argsort().argsort()
    decile = pd.Index(rank * _DECILES // len(predicted), name="decile")
    rates = pd.DataFrame({"predicted": predicted, "observed": click})
    return rates.groupby(decile).mean().reset_index()


def simulated(
    seed: int,
    method: str,
    impressions: int,
    changes: Sequence[float],
    world: str,
    metrics: Metrics,
    **settings: Any,
) -> pd.DataFrame:
    """Train once on simulated logs, and test under each of the ``changes`` of policy.

    The method ``true_probability`` is the ceiling: it reads the simulator's own chance of a click.
    Columns: ``decile``, ``predicted``, ``observed``, ``change``, and the ``metrics``, which are the
    same in every decile.
    """
    is_ceiling = method == "true_probability"
    if not is_ceiling:
        model = _trained(seed, method, impressions, world, **settings)
    tables = []
    for change in changes:
        test = simulate(_TEST_IMPRESSIONS, change, [seed, Substream.TEST_LOGS], world=world)
        predicted = test.probability if is_ceiling else model.predict_proba(test.features)[:, 1]
        scores = metrics(test.click, predicted)
        tables.append(_calibration(test.click, predicted).assign(change=change, **scores))
    return pd.concat(tables)


def _thin(rows: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
    """At most ``size`` of the rows, drawn without replacement."""
    return rows.sample(min(size, len(rows)), random_state=seed)


def _features(logs: pd.DataFrame) -> pd.DataFrame:
    """What a model may see of the real logs, with a 0/1 column for each category."""
    return pd.get_dummies(logs.drop(columns=["timestamp", "click", "policy"]), dtype=np.float32)


def _bootstrap(
    click: np.ndarray,
    predictions: dict[str, np.ndarray],
    metrics: Metrics,
    resamples: int,
    seed: int,
) -> pd.DataFrame:
    """A paired bootstrap: each ``method``'s metrics on the same draws of the rows.

    ``resample`` 0 is the rows as they are.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for resample in range(resamples + 1):
        drawn = rng.integers(len(click), size=len(click)) if resample else slice(None)
        for method, predicted in predictions.items():
            scores = metrics(click[drawn], predicted[drawn])
            rows.append({"method": method, "resample": resample} | scores)
    return pd.DataFrame(rows)


def logged(
    seed: int, folder: str, checksum: str, resamples: int, metrics: Metrics, **settings: Any
) -> pd.DataFrame:
    """Train each method on the past of the Open Bandit logs, and score it on their future.

    The logs are those of Saito et al. (2020), whose Thompson sampling (``bts``) is our mainstream
    policy. Columns: ``method``, ``resample`` (0 is the future as it was logged), the ``metrics``,
    and the number of ``test_clicks``.
    """
    if open_bandit.checksum(Path(folder)) != checksum:
        raise FileNotFoundError(f"A worker does not have the same Open Bandit logs in {folder}.")
    logs = open_bandit.load(Path(folder))
    cut = int(_PAST_SHARE * len(logs))
    past = logs.iloc[:cut]
    future = _thin(logs.iloc[cut:], _MOST_ROWS, seed)
    by_policy = {
        _MAINSTREAM: past[past.policy == "bts"],
        _RANDOMIZED: past[past.policy == "random"],
    }
    # Every method trains on the same number of rows.
    size = min(_MOST_ROWS, len(by_policy[_MAINSTREAM]), len(by_policy[_RANDOMIZED]))

    predictions = {}
    for method, (estimator, policies) in METHODS.items():
        size_each = size // len(policies)
        train = pd.concat(_thin(by_policy[policy], size_each, seed) for policy in policies)
        settings["l2"] = _L2_TIMES_CLICKS / train.click.sum()
        model = getattr(invariance, estimator)(seed=seed, **settings)
        model.fit(_features(train), train.click, train.policy)
        predictions[method] = model.predict_proba(_features(future))[:, 1]
    click = future.click.to_numpy()
    scores = _bootstrap(click, predictions, metrics, resamples, seed)
    return scores.assign(test_clicks=click.sum())
