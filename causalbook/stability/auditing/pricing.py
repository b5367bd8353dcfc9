"""Each column's ``cost`` in the report, and the date from which a model has paid it."""

from collections.abc import Hashable

from causalbook.stability.auditing import verdicts
from causalbook.stability.auditing.costs import MARGIN
from causalbook.stability.auditing.models import Watched
from causalbook.stability.auditing.timeline import Timeline
from causalbook.stability.auditing.verdicts import Judgement


def _lost(found: dict[Hashable, Judgement], watched: Watched) -> dict[Hashable, float]:
    """The worth that each column lost. The accused come first, and others get what is left."""
    costs = watched.costing()
    lost = costs.lost([name for name in found if name in watched.explained[0].contributions])
    explained = max((lost[name] for name in lost if found[name].is_accused), default=0)
    for name in lost:
        if not found[name].is_accused:
            lost[name] = min(lost[name], max(0, costs.rise() - explained))
        # With no rise in the loss, a stable column's worth has moved only by chance.
        if found[name].verdict == "stable" and watched.periods.rise is None:
            lost[name] = 0
    return lost


def add_costs(
    found: dict[Hashable, Judgement],
    level: Judgement,
    watched: Watched,
    timeline: Timeline,
    alpha: float,
) -> None:
    """A column's cost is its lost worth or, if it is unstable, what refitting it would gain."""
    costs = watched.costing()
    lost = _lost(found, watched)
    for name, judgement in found.items():
        if judgement.verdict == "untestable" and not lost.get(name):
            continue
        cost = lost.get(name, 0)
        if judgement.verdict == "unstable":
            cost = max(cost, costs.misweighted(name, beyond_earlier=watched.is_deployed))
        judgement.entries["cost"] = cost
        if cost > MARGIN and watched.is_deployed:
            verdicts.add_fall(judgement, watched.fall_in_worth(name, alpha / len(found)), timeline)
    spoilt = [lost[name] for name in lost if found[name].verdict == "broken"]
    level.entries["cost"] = costs.of_level(max(spoilt, default=0))
