"""The state of an ``OnlineLearner`` of format 1, 2 or 3."""

from typing import Any

from causalbook.selection import loop
from causalbook.selection.algorithm2 import G, W
from causalbook.selection.watch import Watch

# Every format's state begins with the rows W to G. Only format 3's has these too.
_AVERAGE = 7
_SCALES = slice(8, 12)
_SQUARES = 10  # in the bias's column, the mean square of the recent errors
_RETIRED = (
    "steps_",
    "squared_errors_",
    "_settings",
    "_checked",
    "_blocks",
    "_copied_at",
    "_block_rows",
)


def upgrade(learner: Any) -> None:
    """Give a learner that has just been opened today's attributes."""
    old = dict(vars(learner))
    if "state_" not in old or "_scales" in old:
        return
    for name in _RETIRED:
        vars(learner).pop(name, None)
    learner._start()
    learner._records = tuple(old.get("_records", ()))
    state = learner.state_[0]
    state[: G + 1] = old["state_"][: G + 1]
    state[loop.AVERAGE] = old["state_"][W]
    state[loop.TOTALS, loop.STEPS] = old["steps_"]
    state[loop.TOTALS, loop.SQUARED_ERRORS] = old.get("squared_errors_", 0)
    if "_sums" in old:
        _upgrade_format_3(learner, old)


def _upgrade_format_3(learner: Any, old: dict[str, Any]) -> None:
    n = learner.n_features_in_
    state = learner.state_[0]
    state[loop.AVERAGE] = old["state_"][_AVERAGE]
    state[loop.TOTALS, loop.USUAL_SQUARE] = old["state_"][_SQUARES, n]
    learner._scales = old["state_"][_SCALES, :n].copy()

    evidence = dict(zip(("v", "v_iid", "is_restless", "shut_at"), old["_evidence"], strict=True))
    learner._evidence = evidence
    if old["_block_rows"]:  # its blocks lack the gain's sums, so a new copy starts on new ones
        learner._freeze_a_copy(Watch(learner.steps_, old["_block_rows"]))
