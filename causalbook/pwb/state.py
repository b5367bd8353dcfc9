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
# Every kind of move starts as if one of four tries had been kept, so that none is ever ruled out.
_PRIOR_KEPT = 1
_PRIOR_TRIED = 4
_MEMORY = 0.95  # picked by hand: old rounds fade by half in 14, as the network changes
_TINY = 1e-12  # keeps odds finite when every size is 0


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
        self._chances = np.array(chances)
        self._adapt = adapt
        self._kept = np.zeros(len(chances))
        self._tried = np.zeros(len(chances))

    def choose(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw ``n`` kinds, by their chances; if it adapts, times (kept + 1) / (tried + 4)."""
        odds = self._chances
        if self._adapt:
            success_rate = (self._kept + _PRIOR_KEPT) / (self._tried + _PRIOR_TRIED)
            odds = odds * success_rate
        return rng.choice(len(odds), n, p=odds / odds.sum())

    def learn(self, kinds: np.ndarray, kept: np.ndarray) -> None:
        """Add a round's moves, and whether each was ``kept``, to counts that fade exponentially."""
        n_kinds = len(self._chances)
        self._kept = _MEMORY * self._kept + np.bincount(kinds[kept], minlength=n_kinds)
        self._tried = _MEMORY * self._tried + np.bincount(kinds, minlength=n_kinds)


def _lifted(values: np.ndarray) -> np.ndarray:
    """|values| plus half their mean, so that odds in proportion leave no feature alone for ever."""
    sizes = np.abs(values)
    floor = sizes.mean() / 2 + _TINY
    return sizes + floor


class SearchState(ABC):
    """The incumbent ``network`` and its latest ``score``. A subclass says what a round does."""

    def __init__(
        self, evaluator: Evaluator, shape: tuple[int, ...], recipe: Recipe, seed: int
    ) -> None:
        self.evaluator = evaluator
        self.shape = shape
        self.recipe = recipe
        self.rng = np.random.default_rng([seed, Substream.SEARCH])
        self.network = self.random_network()
        self.score = Score(v=np.nan, loss=np.nan, v_by_feature=np.ones(recipe.n_features))
        self.weights = np.ones(recipe.n_features)  # of the latest readout
        self.converged: bool | None = None
        self.round = 0
        self.proposals = 0
        self.conv_proposals = 0
        equal_chances = [1.0 for _ in moves.FEATURE_MOVES]
        self.feature_odds = Odds(equal_chances, recipe.adapt)

    @abstractmethod
    def take_round(self, windows: list[Window]) -> None:
        """Perturb the network, score on ``windows``, and keep or undo."""

    def random_network(self) -> Network:
        """A network of the recipe's size, to start from (Algorithm 3, line 2)."""
        recipe = self.recipe
        network = Network.random(
            self.shape, self.rng, recipe.n_features, recipe.n_filters, recipe.density
        )
        if recipe.curriculum:
            network.conv[1:] = 0  # only the first filter is on
        return network

    def note(self, score: Score, limit: float = ALARM) -> bool:
        """Keep the incumbent's score, and say whether v is more than ``limit`` sds above noise."""
        is_real = bool(score.v > score.noise_mean + limit * score.noise_sd)
        self.score = score
        if score.noise_sd:
            self.converged = not is_real
        else:
            self.converged = None
        return is_real

    def _slots_to_mutate(self, count: int) -> np.ndarray:
        """``count`` features' numbers: each in turn, or drawn by the recipe's ``aim``."""
        n_features = self.network.n_features
        shuffled = self.rng.permutation(n_features)
        if self.recipe.aim is None:
            return np.resize(shuffled, count)
        if self.recipe.aim == "high_v":
            odds = _lifted(self.score.v_by_feature)
        else:
            odds = 1 / _lifted(self.weights)
        return self.rng.choice(n_features, count, p=odds / odds.sum())

    def mutants(self, count: int) -> tuple[Network, np.ndarray, np.ndarray]:
        """The network with ``count`` mutants appended, whose copy each is, and its kind of move."""
        slots = self._slots_to_mutate(count)
        kinds = self.feature_odds.choose(count, self.rng)
        wide = moves.mutate_features(self.network, slots, kinds, self.recipe.density, self.rng)
        return wide, slots, kinds

    def keep(self, wide: Network, chosen: np.ndarray, kinds: np.ndarray) -> None:
        """Make the ``chosen`` of the features and their mutants the incumbent."""
        self.network = replace(wide, fc=wide.fc[..., chosen])
        mutants = np.arange(len(chosen), wide.n_features)
        self.feature_odds.learn(kinds, kept=np.isin(mutants, chosen))
        self.proposals += len(kinds)
