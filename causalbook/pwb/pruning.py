"""The pruning search: move the filters while v is real, and otherwise improve the features.

It is our working form of section 4.3 of Javed et al. (2020); book/departures.md gives the reasons.
v is *real* when it stands clear of what noise alone would give.
"""

import warnings
from typing import Any

import numpy as np

from causalbook.pwb import moves
from causalbook.pwb.evaluators import Score, Window
from causalbook.pwb.network import Network
from causalbook.pwb.printed import PrintedSearch
from causalbook.pwb.readout import Readout, best_swaps, only
from causalbook.pwb.state import ALARM, Odds

# All three were set by trial.
_ALL_CLEAR = 2.0  # sds; lower than ALARM, so that work on v does not stop half done
_RIVALS = 6  # filter moves that share a window, and so the cost of scoring the incumbent
_LOSS_WINDOWS = 10  # between looks at v: feature moves alter it slowly, and a look costs a pass
_USERS_FRAME = 4  # above _turn_of_v are take_round, Search.rounds, and then its caller


class PruningSearch(PrintedSearch):
    """Three departures from the printed search. The ablation switches them on one at a time.

    They are the recipe's ``local_conv_moves``, ``feature_moves`` and ``stop_at_noise``.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._conv_odds = Odds(moves.CONV_CHANCES, self.recipe.adapt)
        self._next_look = 0  # the round in which v is next measured
        self._rounds_on_v = 0  # in a row
        self._alarmed = False  # whether v was real at the last look

    def take_round(self, windows: list[Window]) -> None:
        """Work on v or on the loss, and start afresh if v has outlasted the recipe's patience."""
        on_v = self._turn_of_v(windows)
        if on_v and self.recipe.local_conv_moves:
            self._try_conv_moves(windows)
        elif not on_v and self.recipe.feature_moves:
            self._try_feature_moves(windows)
        else:
            self.try_reset(windows, on_v)
        if self.recipe.patience and self._rounds_on_v > self.recipe.patience:
            self.network = self.random_network()
            self._rounds_on_v = 0

    def _turn_of_v(self, windows: list[Window]) -> bool:
        """Measure the incumbent when due, and say whether this round works on v."""
        if self.round < self._next_look:
            return False
        score = self.evaluator.score(self.network, windows)
        limit = _ALL_CLEAR if self._alarmed else ALARM
        is_real = self.note(score, limit)
        if not self.recipe.stop_at_noise:
            return self.round % 2 == 0  # by turns, as printed
        if self.round == 0 and not score.noise_sd:
            warnings.warn(
                "stop_at_noise needs v's noise level, which this evaluator does not give, so the "
                "search will never turn to the loss. Pass Recipe(stop_at_noise=False).",
                stacklevel=_USERS_FRAME,
            )
        self._alarmed = is_real
        if is_real:
            self._rounds_on_v += 1
        else:
            self._rounds_on_v = 0
            if self.recipe.feature_moves:
                self._next_look = self.round + _LOSS_WINDOWS
        return is_real

    def _cost(self, network: Network, windows: list[Window], score: Score | None = None) -> float:
        """What a move on the filters must lower: (v above its noise) · (taps on) ^ parsimony.

        The first factor is at least half an sd of the noise, so that fewer taps always cost less.
        ``score`` is the network's, if that is known already.
        """
        size = float(network.conv.sum()) ** self.recipe.parsimony
        if not self.recipe.use_v:
            return size
        if score is None:
            score = self.evaluator.score(network, windows)
        v_above_noise = max(score.v - score.noise_mean, score.noise_sd / 2)
        return v_above_noise * size

    def _try_conv_moves(self, windows: list[Window]) -> None:
        """Propose a few moves on the filters, and keep the cheapest if it beats the incumbent."""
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
        """Propose as many mutants as there are features, and keep those that lower the loss."""
        ridge = self.evaluator.ridge
        wide, slots, kinds = self.mutants(self.network.n_features)
        products = self.evaluator.products(wide, windows).sum(0)
        chosen = best_swaps(products, slots, ridge, self.recipe.margin)
        self.keep(wide, chosen, kinds)
        self.weights = Readout.fit(only(products, chosen), ridge).weights
