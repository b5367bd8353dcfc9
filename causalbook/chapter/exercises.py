"""Checks of a student's answers, which say what is wrong and do not give the answer away."""

from typing import Any

import numpy as np

_MOST_SHOWN = 12  # numbers of a wrong answer, which then fit on a line or two


class NotYetRight(AssertionError):
    """An answer is missing or wrong."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback, which would quote the right answer."""
        return [f"Not yet: {self}"]


def _has_blank(answer: Any) -> bool:
    """Whether a scaffold's ``...`` is still in an answer, or in any of its parts."""
    if isinstance(answer, dict):
        return _has_blank(list(answer.values()))
    if isinstance(answer, list | tuple):
        return any(_has_blank(part) for part in answer)
    return answer is ... or answer is None  # a function that returns nothing gives None


def answered(answer: Any) -> Any:
    """The ``answer`` itself, for a check to work on, unless it is still blank."""
    if _has_blank(answer):
        raise NotYetRight("a part of your answer is still blank. Fill in each `...`.")
    return answer


def _compare_numbers(what: str, answer: Any, right: Any, within: float) -> None:
    """Raise unless the ``answer`` has the right shape, and no number is off by over ``within``."""
    try:
        given = np.asarray(answer, dtype=float)
    except (TypeError, ValueError):
        raise NotYetRight(f"{what} should be in numbers, but is {answer!r:.60}.") from None
    if given.shape != np.shape(right):
        raise NotYetRight(f"{what} should have the shape {np.shape(right)}, not {given.shape}.")
    if not np.allclose(given, right, rtol=0, atol=within):
        shown = np.array2string(np.asarray(answer), precision=4, threshold=_MOST_SHOWN)
        raise NotYetRight(f"{what} should not be {shown}.")


def expect(what: str, answer: Any, right: Any, within: float = 0) -> None:
    """Say that the ``answer`` is right, or raise. ``what`` names it, for the student.

    A ``right`` answer that is a text or a set must be equalled. Any other is a flag, a number or an
    array of them, and may be missed by ``within``.
    """
    answered(answer)
    if not isinstance(right, str | set):
        _compare_numbers(what, answer, right, within)
    elif not isinstance(answer, type(right)) or answer != right:
        raise NotYetRight(f"{what} should not be {answer!r:.200}.")
    print(f"Right: {what}.")
