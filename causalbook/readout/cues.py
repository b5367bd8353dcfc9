"""Which restless directions are cues. On real features, most drift is harmless."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causalbook.readout.discriminant import Moments
from causalbook.readout.fixed_model import FixedModel
from causalbook.readout.history import History
from causalbook.readout.restless import Drift, Restless, drifts

FIXED_MODEL = "the features themselves change, and a fixed model of the label could account for it"
NOTHING_ELSE = "nothing else is shown to predict the label"
# These were chosen on the benchmark of real features, with seeds from 100.
LEAST_SHARE = 0.5  # of a cue's move, which the weight must be shown to keep
STANDARD_ERRORS = 3  # by which; the direction was picked on the same rows, which flatters it
UNMISTAKABLE = 1e-10  # a p-value; a cue moves the features' scatter a little too


class Objections:
    """The reasons to leave a restless direction alone. ``alpha`` is the level of their test."""

    def __init__(self, history: History, moments: Moments, alpha: float) -> None:
        self.history = history
        self.moments = moments
        self.alpha = alpha

    @cached_property
    def _fixed_model(self) -> FixedModel:
        return FixedModel(self.history, self.moments)

    def to(self, drift: Drift) -> str | None:
        """Why a direction may not be a cue, or ``None`` if it is to be taken for one."""
        if self._could_be_a_fixed_model(drift):
            return FIXED_MODEL
        return NOTHING_ELSE if drift.is_all else None

    def _could_be_a_fixed_model(self, drift: Drift) -> bool:
        # A fixed model can move the gap only if the features that it is fed change. The test sees
        # every stride-th row, and the logarithm of a p-value grows with the rows.
        p_value = self._fixed_model.steady_features_p_value(drift)
        if p_value >= min(self.alpha, UNMISTAKABLE ** (1 / self.history.stride)):
            return False
        share = self._fixed_model.share_left(drift)
        # The fixed model has the benefit of the doubt only if the sample itself leaves none.
        doubt = STANDARD_ERRORS * share.error if p_value < UNMISTAKABLE else 0
        return share.value - doubt <= LEAST_SHARE


class Rule(NamedTuple):
    """``StableReadout``'s settings. ``objections`` makes an :class:`Objections`, if any are due."""

    alpha: float
    balance: bool
    objections: Callable[[History, Moments, float], Any] | None


def find_cues(
    history: History, moments: Moments, known: Restless, rule: Rule, caution: float = 1
) -> tuple[Restless, str | None]:
    """The ``known`` cues and further ones, up to the first direction that meets an objection.

    That objection is returned too. A direction must be restless at the level ``caution`` × alpha.
    """
    # A feature that was quiet in the chunks of the moments would be magnified, and hide all else.
    within = moments.within.copy()
    np.fill_diagonal(within, np.maximum(within.diagonal(), history.variances()))
    blocks = history.blocks.merged(history.persistence())
    objections = rule.objections(history, moments, rule.alpha) if rule.objections else None
    cues = known
    for drift in drifts(blocks, within, caution * rule.alpha, known):
        objection = objections.to(drift) if objections else None
        if objection:
            return cues, objection
        cues = cues.plus(drift)
    return cues, None
