"""Perturbations with backtracking: a random search for features whose weights hold still."""

from causalbook.pwb.evaluators import BlockEvaluator, OracleEvaluator, TrackingEvaluator
from causalbook.pwb.network import Network
from causalbook.pwb.search import PRINTED, Recipe, Search

__all__ = [
    "PRINTED",
    "BlockEvaluator",
    "Network",
    "OracleEvaluator",
    "Recipe",
    "Search",
    "TrackingEvaluator",
]
