"""The settings of a search, and the three recipes that have names."""

from dataclasses import dataclass

from causalbook._support.checks import check_choice, check_count, check_number
from causalbook.pwb.network import UNIFORM_DENSITY

# Limits of size, both arbitrary. Javed et al. (2020) use 4 filters and up to 200 features.
_MOST_FEATURES = 1000
_MOST_FILTERS = 64

_PRINTED_RULES = ("alternate", "either", "weighted", "always", "generate_and_test")
_BY_LAYER_ONLY = (
    "local_conv_moves",
    "feature_moves",
    "stop_at_noise",
    "patience",
    "parsimony",
    "curriculum",
)


@dataclass(frozen=True)
class Recipe:
    """How the search proposes and judges moves. The defaults are our own stable search.

    Parameters
    ----------
    rule
        ``"stable"``: a move must lower the loss of a readout that avoids the restless directions,
        so v judges every move. It mutates features, and leaves the filters alone.
        ``"by_layer"``: v judges conv moves and the loss judges the rest (section 4.3).
        ``None`` is ``"stable"``, unless the evaluator has a ``score`` of its own, which only
        ``"by_layer"`` would consult. Settings marked "by layer" are refused under ``"stable"``.
        The others need printed moves, and perturb all weights: ``"alternate"`` takes turns between
        v and the loss (Algorithm 3), ``"either"`` keeps what helps one of them (section 4.1),
        ``"weighted"`` lowers loss + ``v_weight`` · v, and ``"always"`` never backtracks.
        ``"generate_and_test"`` draws the features of least weight afresh, and never backtracks.
    local_conv_moves
        By layer: flip, swap, slide and switch-off moves, in place of the printed reset.
    feature_moves
        By layer: offer every feature a mutated copy in each window, in place of the printed reset.
    stop_at_noise
        By layer: work on v while it stands clear of its noise, and not in turns with the loss.
    patience
        By layer: start again from a random network if v is still real after this many rounds on it.
    margin
        A mutated feature must lower the loss by this many standard errors.
    parsimony
        By layer: local conv moves lower v · (taps that are on) to this power. Near its noise v is
        almost flat, and this drifts toward small kernels, where few moves remain to be tried.
    density
        The share of non-zero weights in the linear layer.
    aim
        Mutate some features more often: those of ``"low_weight"`` in the readout, or ``"high_v"``.
    adapt
        Favour the kinds of move that have been kept lately.
    curriculum
        By layer: start with one filter on, which is an easier problem.
    n_features, n_filters
        The size of the network.
    use_v
        ``False`` is a control. The stable rule then forbids nothing, and local conv moves are
        judged by their taps alone.
    """

    # The sizes are the paper's (appendix B.1). Patience, margin, parsimony and v_weight are our
    # own choices, of which book/departures.md explains the first three.
    rule: str | None = None
    local_conv_moves: bool = True
    feature_moves: bool = True
    stop_at_noise: bool = True
    patience: int | None = 25
    margin: float = 1.0
    parsimony: float = 4.0
    density: float = UNIFORM_DENSITY
    aim: str | None = None
    adapt: bool = False
    curriculum: bool = False
    n_features: int = 100
    n_filters: int = 4
    v_weight: float = 3.0
    use_v: bool = True

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, (None, "stable", "by_layer", *_PRINTED_RULES))
        check_number("density", self.density, 0, 1, strict=True)
        check_choice("aim", self.aim, (None, "low_weight", "high_v"))
        check_number("v_weight", self.v_weight)
        check_number("margin", self.margin)
        check_number("parsimony", self.parsimony)
        if self.patience is not None:
            check_count("patience", self.patience)
        check_count("n_features", self.n_features, 1, _MOST_FEATURES)
        check_count("n_filters", self.n_filters, 1, _MOST_FILTERS)
        self._check_combination()

    def _check_combination(self) -> None:
        """Refuse settings that the chosen rule would ignore."""
        if self.rule in _PRINTED_RULES and (self.local_conv_moves or self.feature_moves):
            raise ValueError(f"rule={self.rule!r} needs local_conv_moves and feature_moves off.")
        changed = [name for name in _BY_LAYER_ONLY if getattr(self, name) != getattr(Recipe, name)]
        if self.rule == "stable" and changed:
            raise ValueError(
                f'{changed[0]} belongs to another search: pass rule="by_layer" with it.'
            )
        if not (self.use_v or self.local_conv_moves):
            raise ValueError("use_v=False needs the stable rule, or local_conv_moves.")


# It removes colour by pruning the filters until red and green match, and removes no other cue.
# Its settings were found by trial on tuning seeds.
PRUNING = Recipe("by_layer", density=0.3, aim="low_weight", adapt=True)
# Section 4.3 of the paper, with none of our departures.
PRINTED = Recipe(
    "by_layer",
    local_conv_moves=False,
    feature_moves=False,
    stop_at_noise=False,
    patience=None,
    margin=0.0,
    parsimony=0.0,
)
