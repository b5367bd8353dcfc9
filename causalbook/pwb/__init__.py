"""Perturbations with backtracking: a random search for features whose weights hold still."""

from causalbook.pwb.evaluators import BlockEvaluator, OracleEvaluator, TrackingEvaluator
from causalbook.pwb.network import Network
from causalbook.pwb.recipes import PRINTED, PRUNING, Recipe
from causalbook.pwb.search import Search
