"""What every search keeps from round to round, and the mutants that two of them propose."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalbook._support.substreams import Substream
from causalbook.pwb import moves
from causalbook.pwb.evaluators import Evaluator, Score, Window
from causalbook.pwb.network import Network
from causalbook.pwb.recipes import Recipe

ALARM = 5.0  # sds above its noise at which v counts as real; so many, as a search looks often


class Progress(NamedTuple):
    """The state after a round. ``v`` and ``loss`` are the latest that were measured."""

    round: int
    proposals: int
    conv_proposals: int
    steps: int
    v: float
    loss: float


class Odds:
    """Chooses among kinds of move; if it adapts, in proportion to their recent success."""

    def __init__(self, chances: Sequence[float], adapt: bool) -> None:
        self._chances, self._adapt = np.array(chances), adapt
        self._kept, self._tried = np.zeros(len(chances)), np.zeros(len(chances))

    def choose(self, n: int, rng: np.random.Generator) -> np.ndarray:
        # Every kind starts as if one of four tries had been kept, so that none is ever ruled out.
        odds = self._chances * ((self._kept + 1) / (self._tried + 4) if self._adapt else 1)
        return rng.choice(len(odds), n, p=odds / odds.sum())

    def learn(self, kinds: np.ndarray, kept: np.ndarray) -> None:
        """Count a round's moves. Old rounds fade, by half in 14, as the network changes."""
        self._kept = 0.95 * self._kept + np.bincount(kinds, kept, len(self._kept))
        self._tried = 0.95 * self._tried + np.bincount(kinds, minlength=len(self._tried))


class SearchState(ABC):
    """The incumbent ``network`` and its latest ``score``. A subclass says what a round does."""

    def __init__(
        self, evaluator: Evaluator, shape: tuple[int, ...], recipe: Recipe, seed: int
    ) -> None:
        self.evaluator, self.shape, self.recipe = evaluator, shape, recipe
        self.rng = np.random.default_rng([seed, Substream.SEARCH])
        self.network = self.random_network()
        self.score = Score(np.nan, np.nan, np.ones(recipe.n_features))
        self.weights = np.ones(recipe.n_features)  # of the latest readout
        self.converged: bool | None = None
        self.round = self.proposals = self.conv_proposals = 0
        self.feature_odds = Odds([1.0] * len(moves.FEATURE_MOVES), recipe.adapt)

    @abstractmethod
    def take_round(self, windows: list[Window]) -> None:
        """Perturb the network, score on ``windows``, and keep or undo."""

    def random_network(self) -> Network:
        recipe = self.recipe
        network = Network.random(
            self.shape, self.rng, recipe.n_features, recipe.n_filters, recipe.density
        )
        if recipe.curriculum:
            network.conv[1:] = 0
        return network

    def note(self, score: Score, limit: float = ALARM) -> bool:
        """Keep the incumbent's score, and say whether v is more than ``limit`` sds above noise."""
        is_real = bool(score.v > score.noise_mean + limit * score.noise_sd)
        self.score, self.converged = score, not is_real if score.noise_sd else None
        return is_real

    def mutants(self, count: int) -> tuple[Network, np.ndarray, np.ndarray]:
        """The network with ``count`` mutated features appended, their slots, and their moves."""
        n, aim = self.network.n_features, self.recipe.aim
        slots = np.resize(self.rng.permutation(n), count)
        if aim:
            size = np.abs(self.score.v_by_feature if aim == "high_v" else self.weights)
            size += size.mean() / 2 + 1e-12  # so that no feature is left alone for ever
            odds = size if aim == "high_v" else 1 / size
            slots = self.rng.choice(n, count, p=odds / odds.sum())
        kinds = self.feature_odds.choose(count, self.rng)
        wide = moves.mutate_features(self.network, slots, kinds, self.recipe.density, self.rng)
        return wide, slots, kinds

    def keep(self, wide: Network, chosen: np.ndarray, kinds: np.ndarray) -> None:
        """Make the ``chosen`` of the features and their mutants the incumbent."""
        self.network = replace(wide, fc=wide.fc[..., chosen])
        self.feature_odds.learn(kinds, np.isin(len(chosen) + np.arange(len(kinds)), chosen))
        self.proposals += len(kinds)
