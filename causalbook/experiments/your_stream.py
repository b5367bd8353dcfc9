"""The working gates on the benchmark of streams, and on harder forms of the paper's own."""

from collections.abc import Sequence

import pandas as pd

from causalbook.experiments._jobs import linear
from causalbook.runs import Runner, grid
from causalbook.worlds.streams import KEPT_APART


def streams(runner: Runner, seeds: Sequence[int], names: Sequence[str], steps: int) -> pd.DataFrame:
    """A row for each stream, seed and method. The oracle is not given the drifting features."""
    table = runner.run(linear.on_stream, grid(stream=names, seed=seeds), steps=steps)
    return table.assign(kept_apart=table.stream.isin(KEPT_APART))


def at_home(runner: Runner, seeds: Sequence[int]) -> pd.DataFrame:
    """Accuracies on the one-hot MDP: in a short stream, with a small swing, and with less noise."""
    worlds: dict = {
        "150,000 steps": {"steps": 150_000},
        "latents 0.84 and 0.86": {"latent": [0.84, 0.86]},
        "10% label noise": {"noise": 0.1},
    }
    usual = {"gate_rule": "working", "latent": [0.8, 0.9], "steps": 1_000_000}
    table = runner.run_methods(linear.online, worlds, seeds, **usual)
    return table.rename(columns={"method": "world"})
