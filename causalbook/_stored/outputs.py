"""A chapter's output folder as formats 1 and 2 left it, with no checksums in its summary."""

from collections.abc import Iterable, Mapping
from typing import Any


def lacks_checksums(summary: Mapping[str, Any]) -> bool:
    """Whether the summary is of format 1 or 2, so that an edit to its files cannot be seen."""
    return "sha256" not in summary


def listed_files(summary: Mapping[str, Any], expected: Iterable[str]) -> list[str]:
    """The names of the files that such a run may have written.

    Format 2 lists them. Format 1 lists only its tables, so all that is ``expected`` of the chapter
    counts too. A summary with no tables is none of ours, and raises ``KeyError``.
    """
    tables = [f"{table}.csv" for table in summary["tables"]]
    return summary.get("files", [*expected, *tables])
