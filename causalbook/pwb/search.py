"""``Search``, which runs a search from ``printed``, ``pruning`` or ``stable``."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

from sklearn.exceptions import ConvergenceWarning

from causalbook._support.checks import check_count
from causalbook.pwb.evaluators import Evaluator
from causalbook.pwb.network import Network
from causalbook.pwb.printed import GenerateAndTest, PrintedSearch
from causalbook.pwb.pruning import PruningSearch
from causalbook.pwb.recipes import Recipe
from causalbook.pwb.stable import StableSearch
from causalbook.pwb.state import Progress, SearchState


def _algorithm(recipe: Recipe) -> type[SearchState]:
    """The class that runs this recipe, whose rule has been resolved."""
    if recipe.rule == "stable":
        return StableSearch
    if recipe.rule == "generate_and_test":
        return GenerateAndTest
    if recipe.local_conv_moves or recipe.feature_moves or recipe.stop_at_noise:
        return PruningSearch
    return PrintedSearch


class Search:
    """Perturb a network, keep what the evaluator says is better, and take back the rest.

    This is the loop of Algorithm 3 of Javed et al. (2020). The same search serves PwB* and online
    PwB; only the evaluator differs.

    Parameters
    ----------
    evaluator
        Draws the examples, and measures v and the loss on them.
    shape
        The images' (channels, height, width).
    recipe
        How moves are proposed and judged; by default, as in our own stable search.
    seed
        Seeds the starting network and the moves.

    Attributes
    ----------
    network
        The incumbent. ``evaluator.classifier(network)`` gives it a readout.
    rule
        The recipe's rule, with ``None`` resolved.
    converged
        Whether v was within its noise when last measured; ``None`` if that noise is unknown.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        shape: tuple[int, ...],
        recipe: Recipe | None = None,
        seed: int = 0,
    ) -> None:
        self.evaluator = evaluator
        self.recipe = recipe or Recipe()
        self.rule = self.recipe.rule or evaluator._default_rule()
        resolved = replace(self.recipe, rule=self.rule)  # which refuses another rule's settings
        algorithm = _algorithm(resolved)
        self._state = algorithm(evaluator, shape, resolved, seed)

    @property
    def network(self) -> Network:
        """The incumbent."""
        return self._state.network

    @network.setter
    def network(self, network: Network) -> None:
        self._state.network = network

    @property
    def converged(self) -> bool | None:
        """Whether v was within its noise when last measured; ``None`` if that noise is unknown."""
        return self._state.converged

    def rounds(self, n: int) -> Iterator[Progress]:
        """Search for ``n`` more rounds, one fresh window each, and report after every one.

        It warns if v still stands above its noise after the last.
        """
        check_count("rounds", n)
        state = self._state
        for _ in range(n):
            state.take_round(self.evaluator.draw())
            state.round += 1
            yield Progress(
                round=state.round,
                proposals=state.proposals,
                conv_proposals=state.conv_proposals,
                steps=self.evaluator.steps,
                v=state.score.v,
                loss=state.score.loss,
            )
        if self.converged is False:
            warnings.warn(
                "The search ended with v above its noise: its readout still leans on something "
                "that does not hold still.",
                ConvergenceWarning,
                stacklevel=2,
            )
