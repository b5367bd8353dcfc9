"""Progress of long work: a bar in a terminal, and a few plain lines anywhere else.

A bar redraws itself many times a second, and a log would keep every drawing.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sized
from time import monotonic
from typing import TypeVar

from tqdm import tqdm

# A round figure, below which a step of work on a table is too short to need watching.
_LARGE_CELLS = 20_000_000
# Outside a terminal, the first line waits this long, so that quick work writes nothing.
_FIRST_LINE_SECONDS = 3
# Each later line waits until the time spent has grown by this factor: 21 lines in three hours.
_LINE_SPACING = 1.5

_Step = TypeVar("_Step")


def progress(
    steps: Iterable[_Step], doing: str, cells: int | None = None, total: int | None = None
) -> Iterable[_Step]:
    """``steps``, with their progress shown on stderr under the title ``doing``.

    ``cells`` is the size of the work, if it is known; small work shows nothing. ``total`` is the
    number of steps, for those that have no length. Setting ``TQDM_DISABLE`` silences it all.
    """
    is_small = cells is not None and cells < _LARGE_CELLS
    if is_small or sys.stderr is None or os.environ.get("TQDM_DISABLE"):
        return steps
    if sys.stderr.isatty():
        return tqdm(steps, desc=doing, total=total, leave=False)
    if isinstance(steps, Sized):
        total = len(steps)
    return _with_lines(steps, doing, total)


def _with_lines(steps: Iterable[_Step], doing: str, total: int | None) -> Iterator[_Step]:
    """Yield the steps, and print how far they have come at ever longer intervals."""
    started = monotonic()
    next_line = float(_FIRST_LINE_SECONDS)
    of_total = "" if total is None else f" of {total}"
    for done, step in enumerate(steps, start=1):
        yield step
        seconds = monotonic() - started
        if seconds >= next_line:
            spent = tqdm.format_interval(seconds)
            print(f"{doing}: {done}{of_total} done in {spent}", file=sys.stderr, flush=True)
            next_line = seconds * _LINE_SPACING
