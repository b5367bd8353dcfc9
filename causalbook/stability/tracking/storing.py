"""The private parts of the tracking models, and the labels under which a pickle stores them."""

from typing import Any

from causalbook._support.pickling import Parts, packed, unpacked
from causalbook.stability.terms import LevelTerms, NumberTerms
from causalbook.stability.tracking.blocks import ScoredRows
from causalbook.stability.tracking.clock import Clock
from causalbook.stability.tracking.correction import Correction
from causalbook.stability.tracking.drift import BlockSums, Filters
from causalbook.stability.tracking.schema import ColumnType
from causalbook.stability.tracking.tracked_terms import TermGroup, TrackedTerms
from causalbook.stability.tracking.tracker import PastBlock, Tracker
from causalbook.stability.tracking.wrapped import Wrapped

_PARTS = {
    "past block": PastBlock,
    "block sums": BlockSums,
    "clock": Clock,
    "column type": ColumnType,
    "correction": Correction,
    "filters": Filters,
    "level terms": LevelTerms,
    "number terms": NumberTerms,
    "scored rows": ScoredRows,
    "term group": TermGroup,
    "tracked terms": TrackedTerms,
    "tracker": Tracker,
    "wrapped model": Wrapped,
}


def for_pickle(state: dict[str, Any], older_parts: Parts) -> dict[str, Any]:
    """An estimator's state, in which no private class is named."""
    return packed(state, _PARTS | dict(older_parts))


def from_pickle(state: dict[str, Any], older_parts: Parts) -> dict[str, Any]:
    """The reverse of :func:`for_pickle`."""
    return unpacked(state, _PARTS | dict(older_parts))
