"""Single runs of Perturbations with Backtracking (Javed et al., section 4): PwB* and online PwB.

A job's ``stream`` is the world's latent, switch and noise.
"""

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
# Balancing leaves two fifths of a window, so the stable rule takes as much as online PwB.
_WIDE_WINDOW = 2**17
_RIDGE = 1e-3  # the middle of Table 6's values
# How often a search is scored. These only set the points on its curve.
_CHECKPOINTS = 8
_CHECKPOINTS_ON_ONE_SAMPLE = 16  # as those searches take up to tens of thousands of rounds
_FIRST_ON_ONE_SAMPLE = 10
_MOST_MOVES = 4  # in one perturbation of the study of agreement; arbitrary


def make_evaluator(kind: str, world: CuedWorld, ridge: float = _RIDGE, seed: int = 0) -> Evaluator:
    """What measures a network's v and loss. ``kind`` is one of these.

    - ``"oracle_printed"``: section 4.3's offline v, between the weights for each latent value.
    - ``"oracle"``: the same between their predictions. ``"oracle_wide"`` has a larger sample.
    - ``"tracking"``: the paper's online v, from a readout that follows the stream.
    - ``"blocks"``: our online v, from blocks of it. ``"blocks_shuffled"`` is its control.
    """
    if kind.startswith("oracle"):
        space = "weights" if kind == "oracle_printed" else "predictions"
        window = _WIDE_WINDOW if kind == "oracle_wide" else EXAMPLES
        return pwb.OracleEvaluator(world.conditioned(), space=space, window=window, ridge=ridge)
    if kind == "tracking":
        return pwb.TrackingEvaluator(world, ridge=ridge)
    if kind == "blocks_shuffled":
        shuffled = ShuffledImageStream(world.world, world.digits, seed=seed)
        return pwb.BlockEvaluator(shuffled, ridge=ridge)
    return pwb.BlockEvaluator(world, ridge=ridge)


def _checkpoints(
    run: Search | ReleasedSearch, rounds: int, first: int, count: int
) -> Iterator[dict[str, Any]]:
    """Run a search, and pause with its progress at ``count`` rounds, even on a log scale."""
    chosen = set(np.geomspace(min(first, rounds), rounds, count).round())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the table has v
        for progress in run.rounds(rounds):
            if progress.round in chosen:
                yield progress._asdict()


def search(
    seed: int,
    source: str,
    rounds: int,
    evaluator: str,
    recipe: Mapping[str, Any] | None = None,
    ridge: float = _RIDGE,
    cue: str = "colour",
    **stream: Any,
) -> pd.DataFrame:
    """A search on fresh examples, with a row for each checkpoint. The ``final`` one is its result.

    Columns: ``round``, ``proposals``, ``conv_proposals``, ``steps``, ``v``, ``loss``, ``seen``,
    ``unseen``, ``final`` and ``converged``. Under the stable rule, the last row's ``start_unseen``
    and ``end_unseen`` score the first and the last network with the same stable readout.
    """
    train, held_out = load_digits(source)
    world = CuedWorld(train, cue, seed=seed, **stream)
    judge = make_evaluator(evaluator, world, ridge, seed)
    # Earlier checkpoints fit their readouts on a stream of their own, so watching changes nothing.
    other_world = CuedWorld(train, cue, seed=[seed, Substream.OBSERVER], **stream)
    observer = make_evaluator(evaluator, other_world, ridge, seed)

    run = Search(judge, world.pool.shape, Recipe(**(recipe or {})), seed)
    start = run.network
    rows = []
    for progress in _checkpoints(run, rounds, first=1, count=_CHECKPOINTS):
        is_final = progress["round"] == rounds
        scorer = judge if is_final else observer
        scores = world.score(scorer.classifier(run.network), held_out)
        state = {"steps": judge.steps, "final": is_final, "converged": run.converged}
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
    """PwB* on one fixed sample, as Oracle IRM has. With no ``recipe``, it is the released search.

    A row for each checkpoint: the search's progress, ``seen``, ``unseen``, the ``taps`` that are
    on in its filters, and whether the row is the ``final`` one.
    """
    train, held_out = load_digits(source)
    world = CuedWorld(train, seed=seed, **stream)
    is_the_authors = recipe is None or Recipe(**recipe) == PRINTED
    space = "weights" if is_the_authors else "predictions"  # in which v is measured
    judge = FixedSampleEvaluator(world.conditioned(), space=space, window=EXAMPLES)
    run: Search | ReleasedSearch
    if recipe is None:
        run = ReleasedSearch(judge, seed, backtrack)
    else:
        run = Search(judge, world.pool.shape, Recipe(**recipe), seed)
    rows = []
    for progress in _checkpoints(run, rounds, _FIRST_ON_ONE_SAMPLE, _CHECKPOINTS_ON_ONE_SAMPLE):
        predict = judge.classifier(run.network) if isinstance(run, Search) else run.classifier()
        scores = world.score(predict, held_out)
        state = {"taps": int(run.network.conv.sum()), "final": progress["round"] == rounds}
        rows.append(progress | scores | state)
    return pd.DataFrame(rows)


def _perturbed(network: Network, rng: np.random.Generator) -> Network:
    """The network after a few random moves on its filters."""
    n_moves = rng.integers(1, _MOST_MOVES + 1)
    for move in rng.choice(moves.CONV_MOVES, n_moves, p=moves.CONV_CHANCES):
        network = moves.conv_move(network, move, rng)
    return network


def agreement(seed: int, source: str, perturbations: int, **stream: Any) -> pd.DataFrame:
    """Score perturbations of one random network by offline and online evaluators (section 4.3).

    Each evaluator keeps one window of its own. Columns: ``perturbation``, ``evaluator``, ``v`` and
    ``loss``.
    """
    train, _ = load_digits(source)
    world = CuedWorld(train, seed=seed, **stream)
    rng = np.random.default_rng([seed, Substream.PERTURBATIONS])
    start = Network.random(world.pool.shape, rng)
    kinds = ("oracle_printed", "tracking", "oracle", "blocks")
    judges = {kind: make_evaluator(kind, world) for kind in kinds}
    windows = {kind: judge.draw() for kind, judge in judges.items()}
    rows = []
    for number in range(perturbations):
        network = _perturbed(start, rng)
        for kind, judge in judges.items():
            score = judge.score(network, windows[kind])
            rows.append((number, kind, score.v, score.loss))
    return pd.DataFrame(rows, columns=["perturbation", "evaluator", "v", "loss"])
