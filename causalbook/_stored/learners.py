"""The state of a variance tracker or a network of format 1 or 2."""

from typing import Any

import numpy as np

State = dict[str, Any]


def variance_tracker(state: State) -> State:
    """Formats 1 and 2 counted no steps, so they go on with no correction for their start."""
    return {"_seen": np.full(state["u"].shape, np.inf)} | state


def network(state: State) -> State:
    """Format 1 scaled no input: its centre is 0 and its spread 1."""
    return {"_scaling": (0.0, 1.0)} | state if "network_" in state else state
