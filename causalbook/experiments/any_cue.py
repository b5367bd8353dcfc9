"""Every method on every cue, and the places where they stop working."""

from collections.abc import Sequence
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

_DATA = {"mnist": "mnist", "sample": "mnist", "fashion": "fashion_mnist"}  # by source of images
_COLUMNS = ["data", "cue", "method", "seed", "seen", "unseen", "steps", "converged", "start_unseen"]
# As in the chapter on time as the environment, where they were tuned on colour.
_NETWORKS: dict[str, dict[str, Any]] = {
    "erm": RECIPE | {"estimator": "ERM", "environments": "none", "penalty_steps": 0},
    "vrex_time": RECIPE | METHODS["vrex"] | {"environments": "time"},
}
_MEAN_LATENT = 0.85  # at which Javed et al.'s control holds it (section 4.3)
# The sweeps are round numbers, set by hand.
_SHORTENINGS = (1, 4, 12, 30, 100)  # what the stream's length is divided by
_FEWEST_STEPS = 1000  # that any chapter accepts
_SWITCHES = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2]  # about the paper's 1e-4
_SWINGS = [0.02, 0.05, 0.1, 0.2]  # about the paper's 0.1, from 0.8 to 0.9
_SOUND_SWINGS = [0.0, 0.01, 0.02, 0.05, 0.1]
_STEADY_STEPS = [10_000, 100_000]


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
    """The networks, the readout and the searches on each cue. ``world``: latent, switch and noise.

    The searches, which cost most, run on the first of ``sources`` alone. Columns: ``data``,
    ``cue``, ``method``, ``seed``, ``seen``, ``unseen`` and ``steps``; and for a search, whether it
    ``converged``, and ``start_unseen``, the unseen accuracy of the network that it began with.
    """
    searches: list[Case] = []
    networks: list[Case] = []
    linear: list[Case] = []
    for source, cue in product(sources, cues):
        label = {"data": _DATA[source], "cue": cue}
        stream = {"source": source, **world}
        networks += method_cases(
            _NETWORKS, network_seeds, label, cue=cue, steps=steps, device=device, **stream
        )
        painted: dict = {"stable_readout": {"cues": [cue]}, "no_cue": {"cues": []}}
        linear += method_cases(painted, seeds, label, steps=steps, features=features, **stream)
        if source == sources[0]:
            settings = stream | {"rounds": rounds}
            # Colour is the default, and leaving it unsaid shares the earlier chapters' runs.
            if cue != "colour":
                settings["cue"] = cue
            online = {"pwb": {"evaluator": "blocks"}}
            oracle = {"pwb_star": {"evaluator": "oracle_wide"}}
            searches += method_cases(online, search_seeds, label, **settings)
            searches += method_cases(oracle, oracle_seeds, label, **settings)
    searched, trained, fitted = runner.run_together(
        (search, searches), (on_stream, networks), (readouts.on_images, linear)
    )
    parts = [trained.assign(steps=steps), fitted, searched[searched.final]]
    return pd.concat(parts, ignore_index=True)[_COLUMNS]


def by_cue(table: pd.DataFrame) -> pd.DataFrame:
    """Mean "seen / unseen" accuracy as text: a row a data set and cue, and a column a method."""
    means = table.groupby(["data", "cue", "method"], sort=False)[["seen", "unseen"]].mean()
    text = means.map("{:.1f}".format)
    pairs = text.seen + "\N{NO-BREAK SPACE}/\N{NO-BREAK SPACE}" + text.unseen
    return pairs.unstack(sort=False).fillna("")


def budgets(table: pd.DataFrame) -> str:
    """A sentence for a caption, with each method's number of seeds and its longest stream."""
    each = table.groupby("method", sort=False).agg({"seed": "nunique", "steps": "max"})
    parts = [f"{readable(name)}, {seeds} × {steps:,}" for name, seeds, steps in each.itertuples()]
    return f"Seeds × steps: {'; '.join(parts)}."


def ingredients(
    runner: Runner, seeds: Sequence[int], few_seeds: Sequence[int], **stream: Any
) -> pd.DataFrame:
    """The readout on one to three cues, with and without its balancing, and its two controls.

    ``stream``: source, latent, steps, features, switch and noise. Columns: ``method``, ``seed``,
    ``seen``, ``unseen``, ``steps``, and how many directions were ``removed``.
    """
    two_cues = ["colour", "mark"]
    variants: list[tuple[str, dict[str, Any], Sequence[int]]] = [
        ("three cues", {"cues": [*two_cues, "stripes"]}, few_seeds),
        ("two cues", {"cues": two_cues}, seeds),
        ("two cues, not balanced", {"cues": two_cues, "balance": False}, few_seeds),
        ("colour", {}, seeds),
        ("colour, not balanced", {"balance": False}, few_seeds),
        ("colour, steady latent", {"latent": [_MEAN_LATENT]}, seeds),
        ("colour, shuffled", {"shuffled": True}, seeds),
    ]
    cases = []
    for name, settings, own_seeds in variants:
        cases += method_cases({name: settings}, own_seeds, **stream)
    return runner.run_labelled(readouts.on_images, cases)


def stream_length(runner: Runner, seeds: Sequence[int], steps: int, **stream: Any) -> pd.DataFrame:
    """The readout on colour, with ever less of the stream.

    Columns: ``steps``, ``seed``, ``seen``, ``unseen``, ``removed`` and ``method``.
    """
    lengths = [max(_FEWEST_STEPS, steps // divisor) for divisor in _SHORTENINGS]
    table = runner.run(readouts.on_images, grid(steps=lengths, seed=seeds), **stream)
    return table.assign(method="stable_readout")


def switch_and_swing(
    runner: Runner, seeds: Sequence[int], steps: int, method: str = "stable_readout"
) -> pd.DataFrame:
    """The readout, or gating, on one-hot worlds whose latent takes the values 0.85 ± swing / 2.

    Columns: ``method``, ``switch`` (its chance at each step), ``swing``, ``seed``, ``seen``,
    ``unseen`` and ``removed``.
    """
    cases = []
    for switch, swing, seed in product(_SWITCHES, _SWINGS, seeds):
        label = {"method": method, "switch": switch, "swing": swing, "seed": seed}
        latent = [_MEAN_LATENT - swing / 2, _MEAN_LATENT + swing / 2]
        world = {"switch": switch, "seed": seed, "latent": latent, "steps": steps}
        cases.append((label, {"method": method, **world}))
    return runner.run_labelled(readouts.on_one_hot, cases)


def steady_streams(runner: Runner, seed: int, runs: int) -> pd.DataFrame:
    """The readout's false alarms on the one-hot world, when its latent never moves.

    Columns: ``steps``, and the ``percent`` of ``runs`` in which it removed a direction.
    """
    cases = grid(steps=_STEADY_STEPS, seed=range(seed, seed + runs))
    table = runner.run(readouts.on_one_hot, cases, method="stable_readout", latent=[_MEAN_LATENT])
    has_removed = table.removed > 0
    percent = 100 * has_removed.groupby(table.steps).mean()
    return percent.rename("percent").reset_index().assign(runs=runs)


def sound_drift(runner: Runner, seeds: Sequence[int], steps: int) -> pd.DataFrame:
    """The readout when it is the digit's own tie to the label that drifts.

    Columns: ``swing``, ``seed``, ``accuracy`` and ``removed``.
    """
    return runner.run(readouts.sound_drift, grid(swing=_SOUND_SWINGS, seed=seeds), steps=steps)


def linear_tests(runner: Runner, seeds: Sequence[int]) -> pd.DataFrame:
    """The four classification problems of Aubin et al. (2021), with 3 environments and with 6.

    Columns: ``problem``, ``environments``, ``seed``, ``method`` and test ``error``.
    """
    cases = grid(problem=PROBLEMS, environments=[3, 6], seed=seeds)
    return runner.run(readouts.linear_test, cases)
