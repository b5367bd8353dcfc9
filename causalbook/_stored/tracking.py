"""The state of a tracking model or a ``TableModel`` of format 2 or 3, brought up to date.

A state here is labelled dicts, as ``_support.pickling`` stores them and ``retired`` opens them.
"""

from typing import Any

import numpy as np
import pandas as pd

from causalbook._stored import encoder
from causalbook._support.pickling import LABEL, Parts
from causalbook.stability.tracking.blocks import ScoredRows
from causalbook.stability.tracking.clock import as_sortable
from causalbook.stability.tracking.drift import BlockSums, Filters
from causalbook.stability.tracking.schema import MIXED, NUMBERS, TEXT, ColumnType
from causalbook.stability.tracking.tracker import PastBlock, Tracker

State = dict[str, Any]
_FASTEST = 3  # the filter with the shortest memory, whose means are nearly each block's own


class StoredTracker(Tracker):
    """One of format 2, which shows the paces that it had estimated until it learns again."""

    stored_steps: np.ndarray | None

    def learn(self, new: ScoredRows) -> None:
        """Take more rows, after which the paces are today's."""
        super().learn(new)
        self.stored_steps = None

    def step_variances(self, trajectory: np.ndarray) -> np.ndarray:
        """The stored variances, while they hold."""
        if self.stored_steps is None:
            return super().step_variances(trajectory)
        return self.stored_steps


def parts() -> Parts:
    """The classes that only a stored model has, by their labels."""
    return {
        "levels": encoder.StoredLevels,
        "number": encoder.StoredNumber,
        "stored encoding": encoder.StoredEncoding,
        "stored table wrapped": encoder.StoredTableWrapped,
        "stored tracker": StoredTracker,
        "stored wrapped": encoder.StoredWrapped,
    }


def _tracker_of_format_2(old: State) -> State:
    """As in format 3. Its closed blocks' sums are filtered, and its results are kept."""
    new: State = {"is_log": False, "count_unit": 1.0} | old
    forecast = old["forecast"]
    weights = forecast["pooled"] + forecast["shrinkage"] * forecast["change"]
    new["benefit"] = forecast["benefit"]
    new["correction"] = old["unit"] * (weights - old["first_pooled"])
    new["trajectory"] = old["unit"] * (old["lasting"] - old["first_pooled"])
    new["stored_steps"] = old["unit"] ** 2 * old["variances"]["step"]
    new["open"] = old["open"] | {"weight": np.ones(len(old["open"]["y"]))}
    new["history"] = []
    filters = Filters.start(len(Tracker.memories), len(weights))
    memories = Tracker.memories.repeat([1, len(weights) - 1], axis=1)
    end = 0
    for block in old["closed"]:
        end += block["rows"]
        filters = filters.later(block["rows"] / (old["block_rows"] * memories) ** 2)
        filters = filters.updated(BlockSums(block["hessian"], block["linear"], block["rows"]))
        new["history"].append((end, filters.means))
    new["filters"] = tuple(filters)
    return new


def _closed_blocks(old: State, starts: np.ndarray) -> list[PastBlock]:
    """Format 3 kept no block's sums, which labels that come late are now filtered among.

    The pooled filter knows the total of the Hessians, which is shared out by rows. A block's linear
    part then follows from its own weights.
    """
    ends = [end for end, _ in old["history"]]
    pooled_covariance = Filters(*old["filters"]).covariances[0]
    total = np.linalg.inv(pooled_covariance) - np.eye(len(pooled_covariance))
    blocks = []
    for start, rows, (_, means) in zip(starts, np.diff([0, *ends]), old["history"], strict=False):
        hessian = total * rows / ends[-1]
        blocks.append(PastBlock(start, BlockSums(hessian, hessian @ means[_FASTEST], rows), means))
    return blocks


def _link(old: State) -> str:
    if old["logistic"]:
        return "logit"
    return "log" if old["is_log"] else "identity"


def _tracker(old: State, first_correction: np.ndarray, clock: State) -> State:
    if "closed" in old:
        old = _tracker_of_format_2(old)
    edges = old["edges"]
    latest = clock["rows"] - 1 if clock["last"] is None else clock["last"]
    times = as_sortable(pd.Series([*(clock["starts"][row] for row in edges[:-1]), latest]))
    starts = times[:-1]
    rows = old["open"]
    # The open rows' own times were not kept: only the first and the last are known.
    open_times = np.full(len(rows["y"]), times[-1])
    open_times[:1] = starts[-1]
    is_untimed = np.full(len(open_times), clock["last"] is None)
    kept = "unit count_unit block_rows first_pooled benefit correction trajectory stored_steps"
    return {name: old[name] for name in kept.split()} | {
        LABEL: "stored tracker",
        "link": _link(old),
        "is_frozen": False,
        "filters": Filters(*old["filters"]),
        "closed": _closed_blocks(old, starts),
        "closed_until": starts[-1] if len(open_times) else times[-1],
        "open": ScoredRows(
            rows["terms"], rows["y"], rows["offset"], rows["weight"], open_times, is_untimed
        ),
        "first_correction": first_correction,
        "starts": starts,
        "lengths": np.diff(edges),
    }


def _encoding(old: State, places: Any, form: str = "terms") -> State:
    columns = {place: old["columns"][place] for place in places}
    return {LABEL: "stored encoding", "names": old["names"], "columns": columns, "form": form}


def _wrapped(old: State | None, label: str = "stored wrapped") -> State | None:
    if old is None:
        return None
    steps = []
    if old["form"] != "given":
        steps = [("encode", _encoding(old["encoding"], old["encoding"]["columns"], old["form"]))]
    return {
        LABEL: label,
        "model": old["model"],
        "classes": old["classes"],
        "steps": steps,
        "last_period": old["last_period"],
        "margin_scale": old.get("scale", 1.0),
    }


def _types(old: State) -> list[ColumnType]:
    """As much of each column's type as can be told from what was learnt of it."""
    columns = old["encoding"]["columns"]
    types = []
    for place in range(len(old["encoding"]["names"])):
        column = columns.get(place, {})
        column_type = ColumnType(MIXED, np.dtype(object), is_categorical=False, has_blanks=True)
        if column.get(LABEL) == "number":
            column_type = column_type._replace(kind=NUMBERS, dtype=np.dtype(float))
            if old.get("kinds") and old["kinds"][place] == "O":
                column_type = column_type._replace(dtype=np.dtype(object))
        elif "categories" in column and column["categories"].inferred_type == "string":
            # Whether it was a categorical is not known, so text is left in the dtype it comes in.
            spelt = ColumnType.of(column["categories"].to_series())
            column_type = spelt._replace(kind=TEXT, is_categorical=None, blank_word=None)
        types.append(column_type._replace(has_blanks=True))
    return types


def _tracking_model(old: State) -> State:
    model = old["_model"]
    pairs = zip(old["_trackers"], old["_first_corrections"], strict=True)
    trackers = [_tracker(tracker, first, old["_clock"]) for tracker, first in pairs]
    gone = "_places _sizes _layout _trackers _slopes _first_corrections _is_waiting"
    new = {name: value for name, value in old.items() if name not in gone.split()}
    new["_clock"] = {"spelt": None, "levels": ()} | old["_clock"]
    del new["_clock"]["starts"]
    new["_model"] = _wrapped(model)
    new["_timed"] = _wrapped(old["_timed"])
    new["_types"] = _types(model)
    new["_terms"] = _encoding(model["encoding"], old["_places"])
    new["_usual_weight"] = old.get("_usual_weight", 1.0)
    new["_correction"] = {
        LABEL: "correction",
        "link": trackers[0]["link"],
        "sizes": old["_sizes"],
        "slopes": [slopes["weights"] for slopes in old["_slopes"]],
        "trackers": trackers,
    }
    if model["classes"] is None:
        return new | {"_stays_positive": False}
    has_one_class = old.get("_is_waiting", False)
    return new | {"_threshold": model.get("threshold", 0.0), "_has_one_class": has_one_class}


def upgraded(state: State) -> State:
    """The same state as it is stored today."""
    if "_model" not in state or "_types" in state:  # it is not fitted, or is of today's format
        return state
    if "_trackers" in state:
        return _tracking_model(state)
    model = state["_model"]
    return state | {
        "_model": _wrapped(model, "stored table wrapped"),
        "_types": _types(model),
        "estimator_": model["model"],
    }
