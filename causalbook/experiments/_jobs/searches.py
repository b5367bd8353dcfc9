"""Single runs of PwB* and online PwB."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from causalbook import pwb
from causalbook._support.substreams import Substream
from causalbook.pwb import PRINTED, Network, Recipe, Search, moves
from causalbook.pwb.evaluators import Evaluator, FixedSampleEvaluator
from causalbook.pwb.released import ReleasedSearch
from causalbook.worlds.cues import CuedWorld
from causalbook.worlds.mdp import ShuffledImageStream
from causalbook.worlds.mnist import load_digits

EXAMPLES = 50_000  # in the paper's sample, for PwB* and for Oracle IRM


def make_evaluator(kind: str, world: CuedWorld, ridge: float = 1e-3, seed: int = 0) -> Evaluator:
    """Of the kind oracle, oracle_printed, oracle_wide, blocks, blocks_shuffled or tracking."""
    if kind.startswith("oracle"):
        space = "weights" if kind == "oracle_printed" else "predictions"
        # Balancing leaves two fifths of a window, so the stable rule takes as much as online PwB.
        window = 2**17 if kind == "oracle_wide" else EXAMPLES
        return pwb.OracleEvaluator(world.conditioned(), space=space, window=window, ridge=ridge)
    if kind == "blocks_shuffled":
        shuffled = ShuffledImageStream(world.world, world.digits, seed=seed)
        return pwb.BlockEvaluator(shuffled, ridge=ridge)
    return (pwb.TrackingEvaluator if kind == "tracking" else pwb.BlockEvaluator)(world, ridge=ridge)


def _checkpoints(
    run: Search | ReleasedSearch, rounds: int, first: int, count: int
) -> Iterator[dict[str, Any]]:
    """A search's progress at ``count`` rounds, which are evenly spaced on a log scale."""
    chosen = set(np.geomspace(min(first, rounds), rounds, count).round())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the table has v
        yield from (each._asdict() for each in run.rounds(rounds) if each.round in chosen)


def search(
    seed: int,
    source: str,
    rounds: int,
    evaluator: str,
    recipe: Mapping[str, Any] | None = None,
    ridge: float = 1e-3,
    cue: str = "colour",
    **stream: Any,
) -> pd.DataFrame:
    """A search's trajectory, a row a checkpoint; the row marked ``final`` is its result.

    ``stream``: latent, switch and noise. Earlier checkpoints fit their readouts on a stream of
    their own, so watching changes nothing. Under the stable rule, ``start_unseen`` and
    ``end_unseen`` give the first and the last network the same stable readout.
    """
    train, held_out = load_digits(source)
    world = CuedWorld(train, cue, seed=seed, **stream)
    other_world = CuedWorld(train, cue, seed=[seed, Substream.OBSERVER], **stream)
    judge, observer = (make_evaluator(evaluator, w, ridge, seed) for w in (world, other_world))
    run = Search(judge, world.pool.shape, Recipe(**recipe or {}), seed)
    start, rows = run.network, []
    for progress in _checkpoints(run, rounds, first=1, count=8):
        final = progress["round"] == rounds
        scores = world.score((judge if final else observer).classifier(run.network), held_out)
        state = {"steps": judge.steps, "final": final, "converged": run.converged}
        rows.append(progress | scores | state)
    if run.rule == "stable":
        for name, network in {"start_unseen": start, "end_unseen": run.network}.items():
            predict = observer.classifier(replace(network, stable_readout=True))
            rows[-1][name] = world.score(predict, held_out)["unseen"]
    return pd.DataFrame(rows)


def on_one_sample(
    seed: int,
    source: str,
    rounds: int,
    recipe: Mapping[str, Any] | None = None,
    backtrack: bool = True,
    **stream: Any,
) -> pd.DataFrame:
    """The same for PwB* on Oracle IRM's sample. With no ``recipe``, it is the released search."""
    train, held_out = load_digits(source)
    world = CuedWorld(train, seed=seed, **stream)
    chosen = None if recipe is None else Recipe(**recipe)
    space = "weights" if chosen in (None, PRINTED) else "predictions"
    judge = FixedSampleEvaluator(world.conditioned(), space=space, window=EXAMPLES)
    shape = world.pool.shape
    run = Search(judge, shape, chosen, seed) if chosen else ReleasedSearch(judge, seed, backtrack)
    rows = []
    for progress in _checkpoints(run, rounds, first=10, count=16):
        predict = judge.classifier(run.network) if isinstance(run, Search) else run.classifier()
        state = {"taps": int(run.network.conv.sum()), "final": progress["round"] == rounds}
        rows.append(progress | world.score(predict, held_out) | state)
    return pd.DataFrame(rows)


def agreement(seed: int, source: str, perturbations: int, **stream: Any) -> pd.DataFrame:
    """Score perturbations of one random network by every evaluator, each on a window of its own."""
    world = CuedWorld(load_digits(source)[0], seed=seed, **stream)
    rng = np.random.default_rng([seed, Substream.PERTURBATIONS])
    start = Network.random(world.pool.shape, rng)
    kinds = ("oracle_printed", "tracking", "oracle", "blocks")
    judges = {kind: make_evaluator(kind, world) for kind in kinds}
    windows = {kind: judge.draw() for kind, judge in judges.items()}
    rows = []
    for number in range(perturbations):
        network = start
        for kind in rng.choice(moves.CONV_MOVES, rng.integers(1, 5), p=moves.CONV_CHANCES):
            network = moves.conv_move(network, kind, rng)
        rows += [(number, k, *judges[k].score(network, windows[k])[:2]) for k in kinds]
    return pd.DataFrame(rows, columns=["perturbation", "evaluator", "v", "loss"])
