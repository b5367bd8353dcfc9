"""PwB as printed: Algorithm 3 and sections 4.1 and 4.3 of Javed et al. (2020)."""

from dataclasses import replace

import numpy as np

from causalbook.pwb import moves
from causalbook.pwb.evaluators import Score, Window
from causalbook.pwb.readout import Readout
from causalbook.pwb.state import SearchState


class PrintedSearch(SearchState):
    """Each round resets a few weights, and undoes that unless v or the loss, by turns, falls."""

    def take_round(self, windows: list[Window]) -> None:
        self.note(self.evaluator.score(self.network, windows))
        self.try_reset(windows, on_v=self.round % 2 == 0)

    def try_reset(self, windows: list[Window], on_v: bool) -> None:
        # In section 4.3, v's turn belongs to the filters and the loss's to the second layer.
        layers = ("conv" if on_v else "fc") if self.recipe.rule == "by_layer" else "both"
        rival = moves.printed_move(self.network, layers, self.rng)
        never_undoes = self.recipe.rule == "always"
        if never_undoes or self._is_better(self.evaluator.score(rival, windows), on_v):
            self.network = rival  # a rival is a copy, so to undo a move is to forget it
        self.proposals += 1
        self.conv_proposals += layers == "conv"

    def _is_better(self, rival: Score, on_v: bool) -> bool:
        v_fall, loss_fall = self.score.v - rival.v, self.score.loss - rival.loss
        if self.recipe.rule == "either":  # section 4.1
            return v_fall > 0 or loss_fall > 0
        if self.recipe.rule == "weighted":
            return loss_fall + self.recipe.v_weight * v_fall > 0
        return (v_fall if on_v else loss_fall) > 0  # Algorithm 3 and section 4.3


class GenerateAndTest(SearchState):
    """Section 4.1's rival: the twentieth of the features that have least weight are drawn anew."""

    def take_round(self, windows: list[Window]) -> None:
        self.note(self.evaluator.score(self.network, windows))
        products = self.evaluator.products(self.network, windows).sum(0)
        weights = Readout.fit(products, self.evaluator.ridge).weights
        least, fc = np.argsort(np.abs(weights))[: -(-len(weights) // 20)], self.network.fc.copy()
        fc[..., least] = self.random_network().fc[..., least]
        self.network, self.proposals = replace(self.network, fc=fc), self.proposals + len(least)
