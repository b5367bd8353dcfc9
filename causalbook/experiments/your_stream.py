"""The working gates on the benchmark of streams, and on harder forms of the paper's own."""

from collections.abc import Sequence

import pandas as pd

from causalbook.experiments._jobs import linear
from causalbook.runs import Runner, grid
from causalbook.worlds.streams import LATER_STREAMS

# The stream of Javed et al.'s Table 1, and three changes to it, each made alone.
_USUAL = {"gate_rule": "working", "latent": [0.8, 0.9], "steps": 1_000_000}
_HARDER: dict[str, dict] = {
    "150,000 steps": {"steps": 150_000},
    "latents 0.84 and 0.86": {"latent": [0.84, 0.86]},
    "10% label noise": {"noise": 0.1},
}


def streams(runner: Runner, seeds: Sequence[int], names: Sequence[str], steps: int) -> pd.DataFrame:
    """A plain learner, the gates, and an oracle that is given no drifting feature, on each stream.

    Columns: ``stream``, ``seed``, ``method``, ``spurious``, ``shut_rightly``, ``shut_wrongly``,
    ``loss`` and ``kept_apart``. The last is only a label: every stream is a development set.
    """
    table = runner.run(linear.on_stream, grid(stream=names, seed=seeds), steps=steps)
    return table.assign(kept_apart=table.stream.isin(LATER_STREAMS))


def at_home(runner: Runner, seeds: Sequence[int]) -> pd.DataFrame:
    """The gates on the one-hot MDP: in a short stream, with a small swing, and with less noise.

    Columns: ``world``, ``seed``, ``seen``, ``unseen``, and the closed gates of each kind.
    """
    table = runner.run_methods(linear.online, _HARDER, seeds, **_USUAL)
    return table.rename(columns={"method": "world"})
