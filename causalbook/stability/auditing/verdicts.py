"""From the regressions' results, the records and the costs, to a verdict."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from causalbook.stability.auditing import wording
from causalbook.stability.auditing.costs import MARGIN
from causalbook.stability.auditing.course import Step
from causalbook.stability.auditing.examination import WeightResult
from causalbook.stability.auditing.records import Record
from causalbook.stability.auditing.timeline import Timeline


@dataclass
class Judgement:
    """A column's, or the level's, ``entries`` in the report, and the sentences of its note."""

    entries: dict[str, Any]
    notes: list[str]
    dates: list[dict[str, Any]] = field(default_factory=list)
    trajectory: pd.DataFrame | None = None
    gain: float = 0

    @property
    def verdict(self) -> str:
        """One of the report's five verdicts."""
        return self.entries["verdict"]

    @property
    def is_accused(self) -> bool:
        """Whether a change was found, in its weight or in its record."""
        return self.verdict in ("unstable", "broken")


def untestable(reason: str) -> Judgement:
    """The judgement of a column that has no weight to test."""
    return Judgement({"verdict": "untestable"}, [reason])


def of_weight(results: list[WeightResult], min_effect: float) -> Judgement:
    """A weight's verdict, from the regression in which it did worst."""
    unstable = [result for result in results if result.gain and result.reach >= min_effect]
    if unstable:
        worst = max(unstable, key=lambda result: result.gain)
        verdict = "unstable"
        note = worst.entries["note"]
    else:
        worst = max(results, key=lambda result: (result.reach >= min_effect, result.risk))
        risk = worst.risk / sum(result.loss for result in results)
        ruled_out = f"The rows rule out a step in {worst.limit}."
        verdict = "stable"
        if worst.gain:
            note = f"{worst.entries['note']} That is shown to be less than min_effect."
        elif worst.reach < min_effect:
            note = f"{ruled_out} A smaller one is less than min_effect."
        elif risk <= MARGIN:
            note = f"{ruled_out} A smaller one would add under {MARGIN:.0%} to the loss."
        elif not worst.is_slow:
            verdict = "inconclusive"
            note = f"No change was found, but the rows rule out only a step in {worst.limit}."
        else:
            note = "it hardly varies within a period of time, so it is in the model but not tested"
            return untestable(note)
    entries = worst.entries | {
        "verdict": verdict,
        "p_value": min(1, len(results) * min(result.entries["p_value"] for result in results)),
        "v_share": sum(result.trajectory.weight.var() for result in results),
    }
    dates = worst.dates if unstable else []
    return Judgement(entries, [note], dates, worst.trajectory, worst.gain)


def add_record(judgement: Judgement, record: Record, subject: str, timeline: Timeline) -> None:
    """A fault makes a column broken. But a changed weight outranks blanks that are over."""
    sentence, entries = wording.of_record(record, subject, timeline)
    is_over = record.stop < timeline.cells
    if not entries or (is_over and judgement.verdict == "unstable" and record.kind == "blank"):
        judgement.notes.append(sentence)
        return
    kept = judgement.notes if judgement.verdict == "unstable" else []
    judgement.notes = [sentence, *(f"Apart from that: {note}" for note in kept)]
    judgement.entries = entries | {"v_share": judgement.entries.get("v_share")}
    judgement.dates = [wording.dated(step, timeline) for step in record.steps] + judgement.dates


def add_fall(judgement: Judgement, fall: Step | None, timeline: Timeline) -> None:
    """A column that costs a user's model is not stable, and is dated by the ``fall`` in its worth.

    Of several changes, that is the one that the user came about.
    """
    if judgement.verdict == "stable":
        del judgement.notes[0]  # which says what is ruled out
    if not judgement.is_accused:
        judgement.entries["verdict"] = "inconclusive"
        judgement.notes.insert(0, "It costs the model more than it did.")
    if fall is None:
        return
    dates = wording.dated(fall, timeline)
    places = wording.rows_of(fall, timeline)
    near = timeline.when.iloc[places["earliest"] : places["latest"] + 1]
    if judgement.entries.get("changed_at") in set(near):
        return
    judgement.notes.append(f"Its worth to the model fell {wording.around(fall, timeline)}.")
    judgement.entries.pop("ended_at", None)
    judgement.entries |= dates
    judgement.dates = [*judgement.dates, dates]


def add_copies(judgements: dict[Hashable, Judgement], copies: dict[Hashable, list]) -> None:
    """A near-copy of an unstable column is unstable too, since a model would use it instead."""
    unstable = [name for name, each in judgements.items() if each.verdict == "unstable"]
    for name in unstable:
        first = judgements[name]
        passed = ("stable", "inconclusive")
        twins = [twin for twin in copies.get(name, []) if judgements[twin].verdict in passed]
        for twin in twins:
            own = judgements[twin]
            own.entries = first.entries | {"v_share": own.entries["v_share"]}
            own.notes[0] = f"It is a near-copy of {name}, whose figures these are."
            own.dates = first.dates
        if twins:
            first.notes.append(f"Its near-copies: {', '.join(map(str, twins))}.")
