"""What all plots share: the labels of axes and series, the ceiling and the legend."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from causalbook._support.style import series
from causalbook.names import look, readable

Tables = Mapping[str, pd.DataFrame]
_LABELS = {
    "seen": "Seen accuracy (%)",
    "unseen": "Unseen accuracy (%)",
    "accuracy": "Accuracy (%)",
    "worst_group": "Worst group's accuracy (%)",
    "train": "Training accuracy (%)",
    "test": "Test accuracy (%)",
    "w": "Weight w",
    "v": "Variance v",
    "gate": "Gate",
    "e": "e, the chance of a flipped colour",
    "auc": "AUC",
    "rig": "RIG",
    "prediction_error": "Prediction error (%)",
    "change": "Size of the policy change",
    "predicted": "Predicted click rate",
    "observed": "Observed click rate",
    "penalty_weight": "Penalty weight λ",
    "l1": "Strength of ℓ₁",
    "p": "p",
    "K": "K, the steps that the gradient goes back",
    "percent_failed": "Settings that fail (%)",
    "percent": "Percent of runs",
    "final": "The weight in the future",
    "loss": "Loss, frozen",
    "loss_arriving": "Loss, with labels arriving",
    "gap": "Men's log income less women's",
}
ACCURACIES = ("seen", "unseen", "accuracy", "train", "test")
CEILING = 75.0  # the best accuracy without the cue, when a quarter of the labels are flipped


def axis_label(column: str) -> str:
    """What an axis that shows this column is called."""
    return _LABELS.get(column, column.replace("_", " ").capitalize())


def set_title(axis: Any, title: Any) -> None:
    """Title a panel, in type small enough for three panels across."""
    axis.set_title(title, fontsize=10)


def look_of(name: Any, number: int) -> dict[str, Any]:
    """A method's own label and look; for anything else, the ``number``-th look."""
    return series(look(name, number)) | {"label": readable(name)}


def mark_ceiling(draw_line: Any, ceiling: float) -> None:
    """A dashed line at the ceiling. ``draw_line`` is a panel's ``axhline`` or ``axvline``."""
    draw_line(ceiling, color="black", linewidth=0.7, dashes=(6, 3), label=f"Ceiling, {ceiling:g}%")


def legend(figure: Figure, axes: Sequence[Any], columns: int = 3) -> None:
    """One legend above all the panels, with each label once."""
    handle_of: dict[str, Any] = {}
    for axis in axes:
        handles, labels = axis.get_legend_handles_labels()
        handle_of.update(zip(labels, handles, strict=True))
    figure.legend(
        handle_of.values(),
        handle_of.keys(),
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        fontsize=9,
    )
