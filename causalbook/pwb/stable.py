"""The default search: mutate features, judged by a readout that avoids restless directions.

It is our own method, and not the paper's: see book/departures.md.
"""

from dataclasses import replace

import numpy as np

from causalbook.pwb.evaluators import Score, Window
from causalbook.pwb.network import Network
from causalbook.pwb.readout import Readout, best_swaps
from causalbook.pwb.state import SearchState

# Features are worked out 64 at a time, so beside 100 features the last 50 mutants cost little.
_MUTANTS_A_FEATURE = 1.5


class StableSearch(SearchState):
    """A mutant takes its feature's place if that lowers the loss of such a readout."""

    def random_network(self) -> Network:
        """A random network that is marked as needing such a readout, unless this is the control."""
        return replace(super().random_network(), stable_readout=self.recipe.use_v)

    def take_round(self, windows: list[Window]) -> None:
        """Find the restless directions of features and mutants together, and swap in the best."""
        ridge = self.evaluator.ridge
        n_features = self.network.n_features
        wide, slots, kinds = self.mutants(int(_MUTANTS_A_FEATURE * n_features))
        view = self.evaluator._stable_view(wide, windows, self.recipe.use_v)
        chosen = best_swaps(view.products, slots, ridge, self.recipe.margin, view.forbidden)
        self.keep(wide, chosen, kinds)

        after = view.only(chosen)
        readout = Readout.fit(after.products, ridge, after.forbidden)
        if self.round == 0:
            v, noise_sd = after.variation(readout.weights)
        else:
            # A readout has no v on the window that it was fitted to, so measure the last round's.
            before = view.only(np.arange(n_features))
            v, noise_sd = before.variation(self.weights)
        # Feature i's part in the forbidden directions d is Σ (d[i] · w[i])².
        v_by_feature = np.sum((after.forbidden * readout.weights) ** 2, axis=0)
        self.note(Score(v, readout.loss, v_by_feature, noise_mean=0.0, noise_sd=noise_sd))
        self.weights = readout.weights
