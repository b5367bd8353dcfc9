"""PwB as printed: Algorithm 3 and sections 4.1 and 4.3 of Javed et al. (2020)."""

import math
from dataclasses import replace

import numpy as np

from causalbook.pwb import moves
from causalbook.pwb.evaluators import Score, Window
from causalbook.pwb.readout import Readout
from causalbook.pwb.state import SearchState

_ONE_REPLACED_IN = 20  # features, in each round of generate and test; picked by hand


class PrintedSearch(SearchState):
    """Each round resets a few weights, and undoes that unless v or the loss, by turns, falls."""

    def take_round(self, windows: list[Window]) -> None:
        """Algorithm 3, lines 4 to 15: even rounds work on v, and odd ones on the loss."""
        self.note(self.evaluator.score(self.network, windows))
        self.try_reset(windows, on_v=self.round % 2 == 0)

    def try_reset(self, windows: list[Window], on_v: bool) -> None:
        """Propose one printed move, and keep it if the recipe's rule says so."""
        layers = self._layers_to_move(on_v)
        rival = moves.printed_move(self.network, layers, self.rng)
        never_undoes = self.recipe.rule == "always"
        if never_undoes or self._is_better(self.evaluator.score(rival, windows), on_v):
            self.network = rival  # a rival is a copy, so to undo a move is to forget it
        self.proposals += 1
        if layers == "conv":
            self.conv_proposals += 1

    def _layers_to_move(self, on_v: bool) -> str:
        """In section 4.3, v's turn belongs to the filters and the loss's to the second layer."""
        if self.recipe.rule != "by_layer":
            return "both"
        return "conv" if on_v else "fc"

    def _is_better(self, rival: Score, on_v: bool) -> bool:
        """Whether a rival's score beats the incumbent's, under the recipe's rule."""
        fall_in_v = self.score.v - rival.v
        fall_in_loss = self.score.loss - rival.loss
        if self.recipe.rule == "either":  # section 4.1
            return fall_in_v > 0 or fall_in_loss > 0
        if self.recipe.rule == "weighted":
            return fall_in_loss + self.recipe.v_weight * fall_in_v > 0
        if on_v:  # Algorithm 3 and section 4.3
            return fall_in_v > 0
        return fall_in_loss > 0


class GenerateAndTest(SearchState):
    """Generate and test (Mahmood and Sutton, 2013): the rival to PwB that never backtracks."""

    def take_round(self, windows: list[Window]) -> None:
        """Draw afresh the twentieth of the features whose readout weights are smallest."""
        self.note(self.evaluator.score(self.network, windows))
        products = self.evaluator.products(self.network, windows).sum(0)
        weights = Readout.fit(products, self.evaluator.ridge).weights
        n_replaced = math.ceil(len(weights) / _ONE_REPLACED_IN)
        weakest = np.argsort(np.abs(weights))[:n_replaced]

        fc = self.network.fc.copy()
        fc[..., weakest] = self.random_network().fc[..., weakest]
        self.network = replace(self.network, fc=fc)
        self.proposals += n_replaced
