"""Is the target classes or a number?"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbook._support.checks import check_choice
from causalbook.stability.reading.extremes import listed, no_data_codes
from causalbook.stability.reading.values import YES_OR_NO
from causalbook.stability.table import MAX_LEVELS, NotEnoughData
from causalbook.stability.terms import COMMON_SHARE

TASKS = ("classification", "binary", "multiclass", "count", "regression", "number")
_FOR_NUMBERS = "count", "regression", "number"
FEWEST_IN_A_CLASS = 20
_MOST_NUMBERED_CLASSES = 10


class Target(NamedTuple):
    """``y`` is NaN in rows to leave out. For two classes, or named ones, it indexes ``classes``."""

    y: np.ndarray
    task: str
    classes: tuple[str, ...]
    remark: str


def _task_of(values: pd.Series, name: Hashable) -> str:
    """Classes, or a number, whose link the audit chooses by trial."""
    counts = values.value_counts()
    if len(counts) <= 2:
        return "classification"
    distinct = counts.index.to_numpy()
    # A row of totals must not quietly turn a 0/1 target into a count.
    has_strays = counts.iloc[2:].sum() <= 2 and len(values) > 100
    if has_strays and distinct[2:].max() > 10 * max(1, *abs(distinct[:2])):
        raise ValueError(
            f"The target {name!r} has two values, but beside {distinct[0]:g} and {distinct[1]:g} "
            f"it holds {distinct[2:].max():g}. If that is a row of totals, delete it; if not, name "
            "the task."
        )
    # A few whole numbers may be codes. As classes they are tested rightly whether they are or not.
    are_few = len(counts) <= _MOST_NUMBERED_CLASSES and not np.any(distinct % 1)
    are_common = counts.min() >= max(FEWEST_IN_A_CLASS, COMMON_SHARE * counts.sum())
    return "classification" if are_few and are_common else "number"


def _classes(values: pd.Series, name: Hashable, remark: str) -> Target:
    counts = values.value_counts()
    common = counts.index[(counts >= FEWEST_IN_A_CLASS) | (np.arange(len(counts)) < 2)]
    rare = counts.drop(common)
    if len(common) > MAX_LEVELS or rare.sum() > 0.2 * counts.sum():
        problem = ValueError if len(counts) > MAX_LEVELS else NotEnoughData
        raise problem(
            f"The target {name!r} has {len(counts):,} classes; the audit takes up to {MAX_LEVELS}, "
            f"of at least {FEWEST_IN_A_CLASS} rows each."
        )
    if len(rare):
        remark += f" Rows of rare classes are dropped: {rare.sum():,}."
    values, kept = values.where(values.isin(common)), sorted(common)
    if values.dtype == float and len(kept) > 2:
        return Target(values.to_numpy(), "classification", (), remark)
    y = values.map({label: place for place, label in enumerate(kept)}).to_numpy(float)
    names = tuple(label if isinstance(label, str) else f"{label:g}" for label in kept)
    return Target(y, "classification", names, remark)


def read_target(values: pd.Series, name: Hashable, task: str | None) -> Target:
    """Read a typed column as ``task`` says, or else as its values suggest."""
    check_choice("task", task, (None, *TASKS))
    if values.dtype.kind == "M":
        raise ValueError(f"The target {name!r} holds dates; it must be classes or numbers.")
    remark = ""
    if isinstance(values.dtype, pd.CategoricalDtype):
        labels, values = set(values.dropna().unique()), values.astype(object)
        if task in _FOR_NUMBERS:
            numbers = pd.to_numeric(values.replace(YES_OR_NO), errors="coerce").astype(float)
            if (words := values[numbers.isna()].dropna()).size:
                raise ValueError(f"The target {name!r} holds {words.iloc[0]!r}, not a number.")
            values = numbers
        elif len(labels) > 2 and labels <= set(YES_OR_NO):
            values = values.map(YES_OR_NO).map({0.0: "no", 1.0: "yes"})
        task = task or "classification"
    elif (codes := no_data_codes(values.to_numpy())).size:
        remark = f" Its far-off values ({listed(codes)}) count as blanks."
        values = values.mask(values.isin(codes))
    if values.nunique() < 2:
        raise NotEnoughData(
            f"The target {name!r} has only one value, so there is nothing to predict."
        )
    task = task or _task_of(values, name)
    if task == "binary" and values.nunique() > 2:
        raise ValueError(f"The target {name!r} has {values.nunique():,} values, not two.")
    if task == "count" and values.min() < 0:
        raise ValueError(f"The target {name!r} holds {values.min():g}, so it is not a count.")
    if task in _FOR_NUMBERS:
        return Target(values.to_numpy(float), task, (), remark)
    return _classes(values, name, remark)
