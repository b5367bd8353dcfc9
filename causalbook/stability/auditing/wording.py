"""Findings in the user's own times, as entries of the report and as sentences."""

from typing import Any

import numpy as np

from causalbook.stability.auditing.course import Course, Step
from causalbook.stability.auditing.records import Record
from causalbook.stability.auditing.timeline import Timeline

_MOST_DATES_SAID = 3  # a note names this many steps; report.dates has them all


def rows_of(step: Step, timeline: Timeline) -> dict[str, int]:
    """A step's first row, and its interval, which takes in the cell on either side."""
    edges = timeline.edges
    return {
        "changed_at": edges[step.at],
        "earliest": edges[step.earliest - 1],
        "latest": edges[step.latest + 1] - 1,
    }


def dated(step: Step, timeline: Timeline) -> dict[str, Any]:
    """The report's ``changed_at``, ``earliest`` and ``latest`` for a step."""
    return {key: timeline.time(row) for key, row in rows_of(step, timeline).items()}


def around(step: Step, timeline: Timeline) -> str:
    """A step's date, with its interval if that reads differently."""
    at, earliest, latest = map(timeline.in_words, rows_of(step, timeline).values())
    return f"around {at}" if earliest == latest else f"around {at} ({earliest} to {latest})"


def sides(step: Step, fitted: np.ndarray) -> tuple[float, float]:
    """The fitted values just before a step and just after it."""
    return fitted[step.earliest - 1], fitted[step.latest]


def ends(course: Course, fitted: np.ndarray, low_and_high: np.ndarray) -> tuple[float, float]:
    """The report's ``before`` and ``after``: about the clearest step, or of the whole course."""
    if course.kind == "irregular":
        return low_and_high[0], low_and_high[1]
    if course.kind == "drift":
        return fitted[0], fitted[-1]
    return sides(leading(course), fitted)


def leading(course: Course) -> Step:
    """The step that dates a course: a spell's start, or else the clearest of the main ones."""
    if course.kind == "spell":
        return course.main[0]
    return max(course.main, key=lambda step: step.chi2)


def timing(course: Course, timeline: Timeline) -> dict[str, Any]:
    """The report's ``change`` and its dates. With no main step, it has only the table's span."""
    entries = {"change": course.kind}
    if not course.main:
        return entries | {"earliest": timeline.time(0), "latest": timeline.time(timeline.edges[-1])}
    if course.kind == "spell":
        entries["ended_at"] = timeline.time(timeline.edges[course.main[1].at])
    return entries | dated(leading(course), timeline)


def story(course: Course, fitted: np.ndarray, low_and_high: np.ndarray, timeline: Timeline) -> str:
    """What a quantity with these ``fitted`` values did, to follow its name."""
    span = f"between {timeline.in_words(0)} and {timeline.in_words(timeline.edges[-1])}"
    if course.kind == "drift":
        return f"drifted from {fitted[0]:.3g} to {fitted[-1]:.3g} {span}"
    moves = []
    for step in course.main:
        before, after = sides(step, fitted)
        moves.append(f"from {before:.3g} to {after:.3g} {around(step, timeline)}")
    if course.kind != "irregular" and len(moves) <= _MOST_DATES_SAID:
        return f"stepped {', and then '.join(moves)}"
    low, high = low_and_high
    said = f"moved between a low of {low:.3g} and a high of {high:.3g}"
    if moves:
        said += f"; its clearest step was {moves[course.main.index(leading(course))]}"
    return said


def of_record(record: Record, subject: str, timeline: Timeline) -> tuple[str, dict[str, Any]]:
    """A sentence on an event in a column's record, and the report's entries if it is a fault."""
    start = timeline.in_words(timeline.edges[record.start])
    stop = timeline.in_words(timeline.edges[record.stop])
    span = f"from {start} on" if record.stop == timeline.cells else f"from {start} until {stop}"
    entries = {"verdict": "broken", "change": record.kind} | dated(record.steps[0], timeline)
    if len(record.steps) > 1:
        entries["ended_at"] = timeline.time(timeline.edges[record.stop])
    return f"{subject} {record.words} {span}.", entries if record.kind else {}
