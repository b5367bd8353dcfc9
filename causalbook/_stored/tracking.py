"""The state of a tracking model of format 2."""

from typing import Any

import numpy as np

from causalbook.stability.tracking.drift import BlockSums, Filters
from causalbook.stability.tracking.tracker import Tracker

State = dict[str, Any]


def _tracker(old: State) -> State:
    """Format 2 has every closed block's sums. They are filtered, and its results are kept."""
    new: State = {"is_log": False, "count_unit": 1.0} | old
    del new["least"], new["column"]
    forecast = new.pop("forecast")
    weights = forecast["pooled"] + forecast["shrinkage"] * forecast["change"]
    new["benefit"] = forecast["benefit"]
    new["correction"] = old["unit"] * (weights - old["first_pooled"])
    new["trajectory"] = old["unit"] * (new.pop("lasting") - old["first_pooled"])
    new["stored_steps"] = old["unit"] ** 2 * new.pop("variances")["step"]
    new["open"] = old["open"] | {"weight": np.ones(len(old["open"]["y"]))}
    new["history"] = []
    filters = Filters.start(len(Tracker.memories), len(weights))
    memories = Tracker.memories.repeat([1, len(weights) - 1], axis=1)
    end = 0
    for block in new.pop("closed"):
        end += block["rows"]
        filters = filters.later(block["rows"] / (old["block_rows"] * memories) ** 2)
        filters = filters.updated(BlockSums(block["hessian"], block["linear"], block["rows"]))
        new["history"].append((end, filters.means))
    new["filters"] = tuple(filters)
    return new


def upgraded(state: State) -> State:
    """The same state as it is stored today."""
    trackers = state.get("_trackers", [])
    if not any(isinstance(each, dict) and "closed" in each for each in trackers):
        return state
    return state | {"_trackers": [_tracker(each) for each in trackers]}
