"""The model that the report is about, whether it is the user's or the audit's own."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing import costs, own_model, wording
from causalbook.stability.auditing.contrasts import Contrast, as_quantity
from causalbook.stability.auditing.contributions import Explained
from causalbook.stability.auditing.course import Step
from causalbook.stability.auditing.deployed import Deployed, is_fitted
from causalbook.stability.auditing.design import SAMPLE_ROWS, Design
from causalbook.stability.auditing.series import follow
from causalbook.stability.auditing.timeline import Timeline, cut
from causalbook.stability.regression import LINEAR, LOGISTIC, POISSON
from causalbook.stability.table import Table

Model: TypeAlias = str | BaseEstimator
_NAMED = "curves", "trees", "linear"
# Contributions take time in rows × columns², so a wide table gets a shorter sample.
_SAMPLE_CELLS = 500_000
_BLOCKS = 50  # in which the loss is shown


def check_model(model: Any) -> None:
    """Refuse what is neither a model's name nor an estimator."""
    is_named = isinstance(model, str) and model in _NAMED
    if not is_named and (isinstance(model, type) or not hasattr(model, "predict")):
        raise ValueError(
            f"model must be 'curves', 'trees', 'linear' or a scikit-learn estimator, not {model!r}."
        )


class Watched:
    """A model's loss over time, and what it credits each column with.

    ``explained`` has an entry for each of the ``contrasts``. ``curved`` says whether the audit's
    regression may bend and interact: an unfitted estimator does that in its place.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        design: Design,
        contrasts: list[Contrast],
        alpha: float,
        seed: int,
    ) -> None:
        self._table = table
        self._design = design
        self._contrasts = contrasts
        self._trees: list[own_model.Interactions | None] = [None] * len(contrasts)
        self._timeline = Timeline(table.when)
        self._fold = own_model.folds(len(table.y), table.group, seed)
        self._deployed = Deployed(model, table) if is_fitted(model) else None
        self.is_deployed = self._deployed is not None
        self._learner = None if self._deployed or isinstance(model, str) else model
        self.curved = self._learner is None and model != "linear"
        if model == "trees":
            self._learner = own_model.boosted_trees(seed, early_stopping=True)

        rows = len(table.y)
        most = min(SAMPLE_ROWS, _SAMPLE_CELLS // max(1, table.columns.shape[1]))
        sample = evenly_spaced(rows, most)
        self._losses = np.full(rows, np.nan)
        if self._deployed:
            # A user's loss is their squared error, whatever link the audit's regression has.
            self._judged = [self._in_own_units(contrast) for contrast in contrasts]
            for each in self._judged:
                score = self._deployed.scores(self._deployed.outputs[each.rows], each)
                self._add_losses(each.rows, each.family.losses(score, each.y))
            self.periods = costs.periods(self._losses, self._timeline, alpha)
            self._deployed.take_columns_out(sample, evenly_spaced(self.periods.earlier, most))
            self.explained = [self._deployed.explain(each) for each in contrasts]
            self._costed = [self._deployed.explain(each) for each in self._judged]
        else:
            self._judged = contrasts
            fitted = [self._own(each, sample, seed) for each in contrasts]
            self.explained = self._costed = [explained for explained, _ in fitted]
            self._trees = [trees for _, trees in fitted]
            for each, own in zip(contrasts, self.explained, strict=True):
                self._add_losses(each.rows[own.rows], each.family.losses(own.score, own.y))
            self.periods = costs.periods(self._losses, self._timeline, alpha)

    def _in_own_units(self, contrast: Contrast) -> Contrast:
        if contrast.family is not POISSON:
            return contrast
        return as_quantity(contrast.y * np.exp(contrast.origin), self._table.target)

    def _add_losses(self, rows: np.ndarray, losses: np.ndarray) -> None:
        self._losses[rows] = np.nan_to_num(self._losses[rows]) + losses

    def _own(
        self, contrast: Contrast, sample: np.ndarray, seed: int
    ) -> tuple[Explained, own_model.Interactions | None]:
        rows = np.intersect1d(contrast.rows, sample, return_indices=True)[1]
        in_table = contrast.rows[rows]
        design = self._design.rows(in_table)
        cell = self._timeline.cell[in_table]
        fold = self._fold[in_table]
        return own_model.explain(
            contrast, rows, design, self._timeline, cell, fold, self.curved, seed
        )

    def scores(self, place: int, design: Design) -> np.ndarray:
        """What the model adds to the regression's basis: a standardised column of scores, or none.

        ``place`` is that of the contrast, and ``design`` is of its rows.
        """
        contrast = self._judged[place]
        fold = self._fold[contrast.rows]
        trees = self._trees[place]
        if self._deployed:
            outputs = self._deployed.outputs[contrast.rows]
            score = self._deployed.scores(outputs, self._contrasts[place])
        elif self._learner is not None and design.names:
            score = own_model.cross_fitted(self._learner, design, contrast, fold)
        elif trees:
            score = trees.score(design, fold)
        else:
            return np.empty((len(contrast.y), 0))
        return ((score - score.mean()) / (score.std() or 1))[:, None]

    def costing(self) -> costs.Costs:
        """What each column costs the model."""
        rows = [each.rows[m.rows] for each, m in zip(self._judged, self._costed, strict=True)]
        return costs.Costs(self._costed, rows, self._design, self.periods)

    def fall_in_worth(self, name: Hashable, alpha: float) -> Step | None:
        """When a column's worth to the model fell, if it did so at once."""
        worth = np.full(len(self._losses), np.nan)
        for contrast, model in zip(self._judged, self._costed, strict=True):
            rows = contrast.rows[model.rows]
            worth[rows] = np.nan_to_num(worth[rows]) + costs.worth(model, name)
        with_it = np.sqrt(self._losses.clip(0))
        without = np.sqrt((self._losses + worth).clip(0))
        return costs.sharpest_rise(follow(with_it - without, self._timeline, alpha))

    def _loss_units(self) -> tuple[str, float]:
        """The loss's usual name, and the factor that turns half a scaled deviance into it."""
        contrast = self._judged[0]
        if contrast.family is LOGISTIC:
            return "log loss", 1
        if contrast.family is LINEAR:
            return "squared error", 2 * contrast.unit**2
        return "Poisson deviance", 2 * np.exp(contrast.origin)

    def loss_by_block(self) -> pd.Series:
        """The mean loss in each block of time, under its name."""
        name, factor = self._loss_units()
        course = self.periods.course
        cuts = [self._timeline.edges[step.at] for step in course.main] if course else []
        edges = np.union1d(cut(self._timeline.edges, _BLOCKS), cuts).astype(int)
        block = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        means = pd.Series(factor * self._losses, name=name).groupby(block).mean()
        return means.set_axis(self._timeline.block_times(edges))

    def loss_finding(self) -> dict[str, Any]:
        """Whether and when the loss rose: the entries of ``report.loss``, with a ``note``."""
        name, factor = self._loss_units()
        periods = self.periods
        losses = pd.Series(factor * self._losses)
        whose = "Your model's" if self._deployed else "The audit's own model's"
        before = losses[: periods.earlier].mean()
        latest = losses[periods.latest :].mean()
        entries: dict[str, Any] = {"before": before, "after": latest}
        if periods.course and periods.rise:
            cells = [0, *(step.at for step in periods.course.main), self._timeline.cells]
            place = cells.index(periods.rise.at)
            first, at, last = self._timeline.edges[cells[place - 1 : place + 2]]
            entries = {"before": losses[first:at].mean(), "after": losses[at:last].mean()}
            entries |= wording.dated(periods.rise, self._timeline)
            said = f"rose from {entries['before']:.3g} to {entries['after']:.3g} "
            said += f"{wording.around(periods.rise, self._timeline)}. "
        else:
            said = "moved, but not in one sharp rise. " if periods.course else "shows no change. "
        said += f"It was {before:.3g} before {self._timeline.in_words(periods.earlier)}, and is "
        said += f"{latest:.3g} from {self._timeline.in_words(periods.latest)} on"
        return entries | {"note": f"{whose} {name} {said}."}
