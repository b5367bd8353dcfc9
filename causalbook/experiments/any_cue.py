"""Every method on every cue, and the places where they stop working."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from causalbook.experiments._jobs import readouts
from causalbook.experiments._jobs.networks import on_stream
from causalbook.experiments._jobs.searches import search
from causalbook.experiments.time_environments import METHODS, RECIPE
from causalbook.names import readable
from causalbook.runs import Case, Runner, grid, method_cases
from causalbook.worlds.linear_tests import PROBLEMS

_DATA = {"mnist": "mnist", "sample": "mnist", "fashion": "fashion_mnist"}
_COLUMNS = ["data", "cue", "method", "seed", "seen", "unseen", "steps", "converged", "start_unseen"]
# As in the chapter on time as the environment, where they were tuned on colour.
_NETWORKS: dict[str, dict[str, Any]] = {
    "erm": RECIPE | {"estimator": "ERM", "environments": "none", "penalty_steps": 0},
    "vrex_time": RECIPE | METHODS["vrex"] | {"environments": "time"},
}


def cue_table(
    runner: Runner,
    sources: Sequence[str],
    cues: Sequence[str],
    *,
    seeds: Sequence[int],
    search_seeds: Sequence[int],
    oracle_seeds: Sequence[int],
    network_seeds: Sequence[int],
    steps: int,
    features: int,
    rounds: int,
    device: str = "cpu",
    **world: Any,
) -> pd.DataFrame:
    """A row for each data set, cue, method and seed. ``world``: latent, switch and noise.

    The searches, which cost most, run on the first of ``sources`` alone.
    """
    searches: list[Case] = []
    networks: list[Case] = []
    linear: list[Case] = []
    for source, cue in product(sources, cues):
        cases = partial(method_cases, label={"data": _DATA[source], "cue": cue})
        shared = {"source": source, **world}
        networks += cases(_NETWORKS, network_seeds, cue=cue, steps=steps, device=device, **shared)
        painted: dict = {"stable_readout": {"cues": [cue]}, "no_cue": {"cues": []}}
        linear += cases(painted, seeds, steps=steps, features=features, **shared)
        if source == sources[0]:
            # Colour is the default, and leaving it unsaid shares the earlier chapters' runs.
            shared |= {"rounds": rounds} | ({} if cue == "colour" else {"cue": cue})
            searches += cases({"pwb": {"evaluator": "blocks"}}, search_seeds, **shared)
            searches += cases({"pwb_star": {"evaluator": "oracle_wide"}}, oracle_seeds, **shared)
    searched, trained, fitted = runner.run_together(
        (search, searches), (on_stream, networks), (readouts.on_images, linear)
    )
    parts = [trained.assign(steps=steps), fitted, searched[searched.final]]
    return pd.concat(parts, ignore_index=True)[_COLUMNS]


def by_cue(table: pd.DataFrame) -> pd.DataFrame:
    """Mean seen / unseen accuracy as text, with a column for each method."""
    means = table.groupby(["data", "cue", "method"], sort=False)[["seen", "unseen"]].mean()
    pairs = means.seen.map("{:.1f}".format) + "\xa0/\xa0" + means.unseen.map("{:.1f}".format)
    return pairs.unstack(sort=False).fillna("")


def budgets(table: pd.DataFrame) -> str:
    """Each method's seeds and steps, in words."""
    each = table.groupby("method", sort=False).agg({"seed": "nunique", "steps": "max"})
    parts = [f"{readable(name)}, {seeds} × {steps:,}" for name, seeds, steps in each.itertuples()]
    return f"Seeds × steps: {'; '.join(parts)}."


def ingredients(
    runner: Runner, seeds: Sequence[int], few_seeds: Sequence[int], **stream: Any
) -> pd.DataFrame:
    """The readout on one to three cues, with and without its balancing, and its two controls.

    ``stream``: source, latent, steps, features, switch and noise.
    """
    two, three = ["colour", "mark"], ["colour", "mark", "stripes"]
    settings: dict[str, dict[str, Any]] = {
        "three cues": {"cues": three},
        "two cues": {"cues": two},
        "two cues, not balanced": {"cues": two, "balance": False},
        "colour": {},
        "colour, not balanced": {"balance": False},
        "colour, steady latent": {"latent": [0.85]},
        "colour, shuffled": {"shuffled": True},
    }
    cases = []
    for name, own in settings.items():
        is_aside = "not balanced" in name or name == "three cues"
        cases += method_cases({name: own}, few_seeds if is_aside else seeds, **stream)
    return runner.run_labelled(readouts.on_images, cases)


def stream_length(runner: Runner, seeds: Sequence[int], steps: int, **stream: Any) -> pd.DataFrame:
    """The readout on colour, with ever less of the stream."""
    cases = grid(steps=[max(1000, steps // part) for part in (1, 4, 12, 30, 100)], seed=seeds)
    table = runner.run(readouts.on_images, cases, **stream)
    return table.assign(method="stable_readout")


def switch_and_swing(
    runner: Runner, seeds: Sequence[int], steps: int, method: str = "stable_readout"
) -> pd.DataFrame:
    """The readout, or gating, on the one-hot world, whose latent swings about 0.85."""
    cases = []
    for case in grid(
        method=[method],
        switch=[1e-6, 1e-5, 1e-4, 1e-3, 1e-2],
        swing=[0.02, 0.05, 0.1, 0.2],
        seed=seeds,
    ):
        latent = [0.85 - case["swing"] / 2, 0.85 + case["swing"] / 2]
        settings = {name: case[name] for name in ("method", "switch", "seed")}
        cases.append((case, settings | {"latent": latent, "steps": steps}))
    return runner.run_labelled(readouts.on_one_hot, cases)


def steady_streams(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """How often a direction is removed from the one-hot world when its latent never moves."""
    cases = grid(steps=[10_000, 100_000], seed=range(seed, seed + runs))
    table = runner.run(readouts.on_one_hot, cases, method="stable_readout", latent=[0.85])
    rates = 100 * (table.removed > 0).groupby(table.steps).mean()
    return rates.rename("percent").reset_index().assign(runs=runs)


def sound_drift(runner: Runner, seeds: Sequence[int], steps: int) -> pd.DataFrame:
    """The readout when it is the digit's own tie to the label that drifts."""
    cases = grid(swing=[0.0, 0.01, 0.02, 0.05, 0.1], seed=seeds)
    return runner.run(readouts.sound_drift, cases, steps=steps)


def linear_tests(runner: Runner, seeds: Sequence[int]) -> pd.DataFrame:
    """Aubin et al.'s four classification problems, with 3 environments and with 6."""
    cases = grid(problem=PROBLEMS, environments=[3, 6], seed=seeds)
    return runner.run(readouts.linear_test, cases)
