"""The pruning search: move the filters while v is real, and otherwise improve the features."""

import warnings
from typing import Any

import numpy as np

from causalbook.pwb import moves
from causalbook.pwb.evaluators import Score, Window
from causalbook.pwb.network import Network
from causalbook.pwb.printed import PrintedSearch
from causalbook.pwb.readout import Readout, best_swaps, only
from causalbook.pwb.state import ALARM, Odds

_ALL_CLEAR = 2.0  # sds; lower than ALARM, so that work on v does not stop half done
_RIVALS = 6  # filter moves that share a window, and so the cost of scoring the incumbent
_LOSS_WINDOWS = 10  # between looks at v: feature moves alter it slowly, and a look costs a pass


class PruningSearch(PrintedSearch):
    """Three departures from the printed search. The ablation switches them on one at a time."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._conv_odds = Odds(moves.CONV_CHANCES, self.recipe.adapt)
        self._next_look, self._rounds_on_v, self._alarmed = 0, 0, False

    def take_round(self, windows: list[Window]) -> None:
        on_v = self._turn_of_v(windows)
        if on_v and self.recipe.local_conv_moves:
            self._try_conv_moves(windows)
        elif not on_v and self.recipe.feature_moves:
            self._try_feature_moves(windows)
        else:
            self.try_reset(windows, on_v)
        if self.recipe.patience and self._rounds_on_v > self.recipe.patience:
            self.network, self._rounds_on_v = self.random_network(), 0

    def _turn_of_v(self, windows: list[Window]) -> bool:
        """Measure the incumbent when due, and say whether this round works on v."""
        if self.round < self._next_look:
            return False
        score = self.evaluator.score(self.network, windows)
        is_real = self.note(score, _ALL_CLEAR if self._alarmed else ALARM)
        if not self.recipe.stop_at_noise:
            return self.round % 2 == 0
        if not self.round and not score.noise_sd:
            warnings.warn(
                "stop_at_noise needs v's noise level, which this evaluator does not give, so the "
                "search will never turn to the loss. Pass Recipe(stop_at_noise=False).",
                stacklevel=4,
            )
        self._alarmed, self._rounds_on_v = is_real, self._rounds_on_v + 1 if is_real else 0
        if self.recipe.feature_moves and not is_real:
            self._next_look = self.round + _LOSS_WINDOWS
        return is_real

    def _cost(self, network: Network, windows: list[Window], score: Score | None = None) -> float:
        """(v above its noise) · (taps that are on) ^ parsimony."""
        size = float(network.conv.sum()) ** self.recipe.parsimony
        if not self.recipe.use_v:
            return size
        score = score or self.evaluator.score(network, windows)
        return max(score.v - score.noise_mean, score.noise_sd / 2) * size

    def _try_conv_moves(self, windows: list[Window]) -> None:
        kinds = self._conv_odds.choose(_RIVALS, self.rng)
        rivals = [moves.conv_move(self.network, moves.CONV_MOVES[k], self.rng) for k in kinds]
        costs = np.array([self._cost(rival, windows) for rival in rivals])
        is_better = costs < self._cost(self.network, windows, self.score)
        if is_better.any():
            self.network = rivals[costs.argmin()]
        self._conv_odds.learn(kinds, is_better)
        self.proposals += len(rivals)
        self.conv_proposals += len(rivals)

    def _try_feature_moves(self, windows: list[Window]) -> None:
        wide, slots, kinds = self.mutants(self.network.n_features)
        products = self.evaluator.products(wide, windows).sum(0)
        chosen = best_swaps(products, slots, self.evaluator.ridge, self.recipe.margin)
        self.keep(wide, chosen, kinds)
        self.weights = Readout.fit(only(products, chosen), self.evaluator.ridge).weights
