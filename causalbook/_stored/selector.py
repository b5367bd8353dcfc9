"""The state of a ``StableFeatureSelector`` of an earlier format."""

from typing import Any

_FORMAT_2_SETTINGS = None, "trees", 0.04  # its task, model and min_effect


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The same state as it is stored today."""
    if "sample_" not in state:
        return state
    sample = {"labels": None} | state["sample_"]
    # A report that was made with format 2's settings is filed under its alpha alone.
    sample["reports"] = {
        key if isinstance(key, tuple) else (key, *_FORMAT_2_SETTINGS): report
        for key, report in sample["reports"].items()
    }
    if "format" not in state:  # formats 1 and 2 kept every feature while the rows were too few
        state = state | {"report_": None}
    return state | {"sample_": sample}
