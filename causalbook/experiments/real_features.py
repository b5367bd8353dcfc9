"""``StableReadout`` and its rivals on real features: with a cue, and with harmless drift."""

from collections.abc import Sequence

import pandas as pd

from causalbook.experiments._jobs import group_rivals, readouts
from causalbook.runs import Runner, grid
from causalbook.worlds import real_features
from causalbook.worlds.real_tasks import ATTRIBUTES, HARMLESS, LATER_DATA

# Speech has only 3,000 clips, so its tasks have sizes of their own.
_CUED_SPEECH_ROWS = [1000]
_HARMLESS_SPEECH_ROWS = [2000]


def _every_other(sizes: Sequence[int]) -> Sequence[int]:
    """Half of the sizes, from the last down, which is enough for the controls."""
    return sizes[::-2]


def benchmark(
    runner: Runner, sets: Sequence[str], rows: Sequence[int], seeds: Sequence[int], runs: int
) -> pd.DataFrame:
    """The readout on every task of each set, and its rivals on the tasks with a plain cue.

    The harmless tasks, which have no cue, get ``runs`` seeds. Columns: ``data``, ``task``,
    ``rows``, ``seed``, ``method``, ``accuracy``, ``worst_group``, ``removed`` and ``kept_apart``.
    The last is only a label: every set is a development set.
    """
    harmless_seeds = range(seeds[0], seeds[0] + runs)
    cued = []
    controls = []
    for data in sets:
        _, facts = real_features.load(data)  # once, before the workers all want it
        cued_rows = _CUED_SPEECH_ROWS if data == "speech" else rows
        harmless_rows = _HARMLESS_SPEECH_ROWS if data == "speech" else _every_other(rows)
        has_many_classes = "kind" in facts
        harmless = [task for task in HARMLESS if has_many_classes or "classes" not in task]
        with_offsets = [f"{attribute}, with offsets" for attribute in ATTRIBUTES[data]]
        cued += grid(data=[data], task=ATTRIBUTES[data], rows=cued_rows, seed=seeds)
        controls += grid(data=[data], task=with_offsets, rows=_every_other(cued_rows), seed=seeds)
        controls += grid(data=[data], task=harmless, rows=harmless_rows, seed=harmless_seeds)
    ours = runner.run(readouts.on_real_features, cued + controls)
    rivals = runner.run(group_rivals.on_cued_task, cued)
    table = pd.concat([ours, rivals], ignore_index=True)
    return table.assign(kept_apart=table.data.isin(LATER_DATA))


def means(table: pd.DataFrame, value: str, methods: Sequence[str]) -> pd.DataFrame:
    """The mean ``value`` over seeds: a row for each set, task and size, and a column a method.

    A last column has the percent of runs in which the stable readout removed something.
    """
    by = ["data", "task", "rows"]
    by_method = table.pivot_table(value, index=by, columns="method", sort=False)
    shown = by_method[list(methods)].round(1)
    ours = table[table.method == "stable_readout"]
    shown["Removes (%)"] = ours.groupby(by).removed.agg(lambda counts: 100 * (counts > 0).mean())
    return shown
