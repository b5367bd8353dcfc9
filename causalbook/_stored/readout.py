"""Opens a ``StableReadout`` of any format."""

import math
from types import SimpleNamespace
from typing import Any

from causalbook._stored import readout_format2, readout_format3
from causalbook._support.pickling import Parts, unpacked
from causalbook.readout.restless import Blocks


def opened(state: dict[str, Any], parts: Parts) -> dict[str, Any]:
    """Today's attributes of a stored readout, whose private ``parts`` are labelled dicts."""
    if "tally_" not in state or "history" in state["tally_"]:
        return unpacked({"remove": "cues"} | state, parts)

    is_format_2 = "remove" not in state
    retired: dict[str, type] = {"tally": SimpleNamespace}
    if is_format_2:
        retired["solution"] = SimpleNamespace
    state = unpacked(state, {**parts, **retired})
    # Both formats made room for all their blocks in advance.
    old = state["tally_"]
    used = None if old.by_environment else math.ceil(old.rows / old.block_length)
    old.blocks = Blocks(old._blocks.counts[:used], old._blocks.sums[:used])
    return readout_format2.upgraded(state) if is_format_2 else readout_format3.upgraded(state)
