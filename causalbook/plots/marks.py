"""Plots with a row for each case and a mark for every run, so that no failure hides in a mean."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from causalbook._support.style import GREY, panels
from causalbook.names import readable
from causalbook.plots import labels
from causalbook.plots.labels import CEILING, Tables, axis_label, legend

_DATA = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST"}


def _marks(
    tables: Tables,
    row: str,
    x: str,
    by: str,
    label: str,
    ceiling: float | None = None,
    ends: tuple[float, float] = (0, 100),
) -> Figure:
    """A panel for each table, a row for each value of ``row``, and a mark for each ``by``."""
    every = pd.concat(tables.values())
    names, kinds = list(every[row].unique()), list(every[by].unique())
    height = 1.6 + (0.22 + 0.045 * len(kinds)) * len(names)
    figure, axes = panels(len(tables), height=height, sharey=True)
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        for kind, runs in table.groupby(by, sort=False):
            number = kinds.index(kind)
            place = runs[row].map(names.index) + 0.8 * ((number + 0.5) / len(kinds) - 0.5)
            style = labels.look_of(kind, number) | {"linestyle": "", "alpha": 0.7, "clip_on": False}
            axis.plot(runs[x].clip(*ends), place, **style)
        if ceiling is not None:
            labels.mark_ceiling(axis.axvline, ceiling)
        axis.set(xlabel=label, xlim=ends)
        axis.set_title(title, fontsize=10)
        axis.hlines(np.arange(len(names)) + 0.5, *ends, color=GREY, linewidth=0.3)
        axis.grid(axis="x", alpha=0.3)
    axes[0].set_yticks(range(len(names)), [*map(readable, names)])
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    legend(figure, axes)
    return figure


def dots(
    tables: Tables,
    values: Sequence[str] = ("seen", "unseen"),
    by: str = "method",
    ceiling: float = CEILING,
) -> Figure:
    """A panel for each table, and a row of accuracies for each group."""
    long = {title: table.melt(by, values) for title, table in tables.items()}
    return _marks(long, by, "value", "variable", axis_label("accuracy"), ceiling)


def against_published(table: pd.DataFrame) -> Figure:
    """A row for each published pair of accuracies, with a band for it and a mark for each form."""
    is_offline = table.quantity.isin(["train", "test"])
    row = (
        np.where(is_offline, "Zeng ", "Javed ") + table["where"] + ": " + table.name.str.strip(",")
    )
    table = table.assign(place=pd.factorize(row)[0], is_home=table.quantity.isin(["seen", "train"]))
    figure, axes = panels(2, height=1.4 + 0.36 * row.nunique(), sharey=True)
    for axis, is_home in zip(axes, (True, False), strict=True):
        for number, form in enumerate(["published", "as printed", "as released", "working"]):
            rows = table[(table.is_home == is_home) & (table.form == form)]
            if number:
                style = labels.look_of(form.capitalize(), number - 1) | {
                    "linestyle": "",
                    "markersize": 4,
                }
                place = rows.place + (number - 2) / 4
                axis.plot(rows.value, place, **style)
                axis.hlines(place, rows.low, rows.high, color=style["color"])
            else:
                band = {"color": GREY, "alpha": 0.35, "label": "Published, with the margin allowed"}
                axis.barh(rows.place, rows.high - rows.low, 0.8, rows.low, **band)
        axis.set(xlim=(0, 100), xlabel=axis_label("accuracy"))
        axis.set_title("Where it learnt" if is_home else "Colour reversed", fontsize=10)
        axis.hlines(np.arange(row.nunique()) + 0.5, 0, 100, color=GREY, linewidth=0.3)
    axes[0].set_yticks(range(row.nunique()), [fill(name, 30) for name in row.unique()], fontsize=8)
    axes[0].set_ylim(row.nunique() - 0.5, -0.5)
    legend(figure, axes, 4)
    return figure


def by_cue(table: pd.DataFrame, ceiling: float = CEILING) -> Figure:
    """A panel for each data set, and a row for each cue."""
    tables = {_DATA.get(data, data): rows for data, rows in table.groupby("data", sort=False)}
    return _marks(tables, "cue", "unseen", "method", axis_label("unseen"), ceiling)


def _real_tables(rows: pd.DataFrame, panel: str, *what: Any, **options: Any) -> Figure:
    tables = {str(name).capitalize(): part for name, part in rows.groupby(panel, sort=False)}
    figure = _marks(tables, "table", *what, **options)
    figure.axes[0].set_ylabel("Table")
    return figure


def by_table(table: pd.DataFrame) -> Figure:
    """A panel for each version of the real tables, and a mark for each detector."""
    figure = _real_tables(table, "version", "percent", "detector", "False alarms (%)")
    figure.axes[list(table.version.unique()).index("planted")].set_xlabel("Right column first (%)")
    return figure


def by_strategy(losses: pd.DataFrame, ends: tuple[float, float] = (85, 110)) -> Figure:
    """A panel for each model, and a mark for each strategy's loss."""
    long = losses.drop(columns="leave").melt(var_name="strategy", ignore_index=False).reset_index()
    label = "Future loss (left alone: 100)"
    figure = _real_tables(long, "model", "value", "strategy", label, ends=ends)
    for axis in figure.axes:
        axis.axvline(100, color=GREY, linewidth=0.7)
    return figure
