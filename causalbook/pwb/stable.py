"""The default search: mutate features, judged by a readout that avoids restless directions."""

from dataclasses import replace

import numpy as np

from causalbook.pwb.evaluators import Score, Window
from causalbook.pwb.network import Network
from causalbook.pwb.readout import Readout, best_swaps
from causalbook.pwb.state import SearchState


class StableSearch(SearchState):
    """A mutant takes its feature's place if that lowers the loss of such a readout."""

    def random_network(self) -> Network:
        return replace(super().random_network(), stable_readout=self.recipe.use_v)

    def take_round(self, windows: list[Window]) -> None:
        ridge = self.evaluator.ridge
        # Features are worked out 64 at a time, so beside 100 the last 50 mutants cost little.
        wide, slots, kinds = self.mutants(3 * self.network.n_features // 2)
        view = self.evaluator._stable_view(wide, windows, self.recipe.use_v)
        chosen = best_swaps(view.products, slots, ridge, self.recipe.margin, view.forbidden)
        self.keep(wide, chosen, kinds)

        before, after = view.only(np.arange(len(chosen))), view.only(chosen)
        readout = Readout.fit(after.products, ridge, after.forbidden)
        # A readout has no v on the window that it was fitted to, so the last one is measured here.
        v, noise_sd = (
            before.variation(self.weights) if self.round else after.variation(readout.weights)
        )
        by_feature = np.sum((after.forbidden * readout.weights) ** 2, axis=0)
        self.note(Score(v, readout.loss, by_feature, 0.0, noise_sd))
        self.weights = readout.weights
