"""The state of an ``OnlineLearner`` of format 1 or 2."""

from typing import Any

from causalbook.selection.algorithm2 import AVERAGE, G, W


def upgrade(learner: Any, state: dict[str, Any]) -> None:
    """Their state stops at the row G. The later rows start afresh."""
    if "state_" not in state or "_sums" in state:
        return
    learner._start()
    rows = learner.state_
    rows[: G + 1] = state["state_"][: G + 1]
    rows[AVERAGE] = state["state_"][W]
    vars(learner).update(state, state_=rows)
