"""Plots of one quantity against another."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from causalbook._support.style import GREY, panels
from causalbook.names import readable
from causalbook.plots import labels
from causalbook.plots.labels import CEILING, Tables, axis_label, legend, set_title

# All of these were set by eye.
_MOST_MARKS = 25  # on a line; one with more points is drawn bare
_BROAD_LINE = {"linewidth": 6, "markersize": 10, "alpha": 0.45}
_WIDEST_WITH_THREES = 300  # the ratio of a log axis's ends, up to which 3, 30, ... get ticks too
_DARKEST = 130  # the accuracy at the end of the colour scale, so that black text stays legible


def _log_ticks(axis: Any) -> None:
    """Label a logarithmic x axis as 1k, 3k, 10k, and not in powers of ten."""
    low, high = axis.get_xlim()
    multiples = (1, 3) if high < _WIDEST_WITH_THREES * low else (1,)
    axis.xaxis.set(
        major_locator=LogLocator(subs=multiples, numticks=99),  # so many that none is skipped
        major_formatter=EngFormatter(sep=""),
        minor_formatter=NullFormatter(),
    )


def _mean_and_range(axis: Any, points: Any, x: str, y: str, style: dict[str, Any]) -> None:
    """A line through the means of the grouped ``points``, in a band from least to greatest."""
    if len(points) > _MOST_MARKS:
        style = style | {"marker": ""}
    mean_x = points[x].mean()
    axis.plot(mean_x, points[y].mean(), **style)
    axis.fill_between(
        mean_x, points[y].min(), points[y].max(), color=style["color"], alpha=0.12, linewidth=0
    )


def curves(
    tables: Tables,
    x: str,
    ys: Sequence[str],
    by: str = "method",
    along: str | None = None,
    x_scale: str = "linear",
    ceiling: float = CEILING,
    wide: str | None = None,
) -> Figure:
    """A line for each group's mean and a band for its range over seeds.

    There is a column of panels for each table and a row for each of ``ys``. Seeds are matched on
    ``along``, which is ``x`` unless they reach different ``x`` at the same point. The group named
    ``wide`` gets a broad line, which others cannot hide.
    """
    count = len(tables) * len(ys)
    across = min(3, len(ys)) if len(tables) == 1 else min(2, len(tables))
    is_one_row = count <= across
    height = 3.7 if is_one_row else 2.9
    figure, axes = panels(count, across, height, sharey=len(ys) == 1)
    # A group has the same look in every panel.
    names = list(dict.fromkeys(name for table in tables.values() for name in table[by]))
    for axis, (y, title) in zip(axes, product(ys, tables), strict=True):
        table = tables[title]
        for name, rows in table.groupby(by, sort=False):
            style = labels.look_of(name, names.index(name))
            if name == wide:
                style |= _BROAD_LINE
            _mean_and_range(axis, rows.groupby(along or x), x, y, style)
        if y in labels.ACCURACIES:
            labels.mark_ceiling(axis.axhline, ceiling)
        axis.set(xlabel=axis_label(x), ylabel=axis_label(y), xscale=x_scale)
        set_title(axis, title)
        if x_scale == "symlog":
            axis.set_xlim(left=-0.3)  # just enough to show a mark at 0
        elif x_scale == "log" and table[x].min() >= 1:
            _log_ticks(axis)
    legend(figure, axes)
    return figure


def each_beside(table: pd.DataFrame, baseline: str, ceiling: float = CEILING) -> Figure:
    """A panel for each kind of search, with its unseen accuracy beside the ``baseline``'s."""
    table = table.assign(search=np.where(table.method == baseline, "With none", "With it"))
    others = [name for name in table.method.unique() if name != baseline]
    tables = {name: table[table.method.isin([baseline, name])] for name in others}
    return curves(
        tables, "proposals", ["unseen"], by="search", along="round", x_scale="log", ceiling=ceiling
    )


def failure_rates(table: pd.DataFrame) -> Figure:
    """A panel for each knob of Table 4, and a row for each kind of method: how often it fails."""
    is_irm = table.method == "oracle_irm"
    kinds = {"Gating": table[~is_irm], "Oracle IRM": table[is_irm]}
    n_knobs = 3
    figure, axes = panels(len(kinds) * n_knobs, across=n_knobs, height=2.5, sharey=True)
    names = list(table.method.unique())
    unused_axes = iter(axes)
    for title, rows in kinds.items():
        for knob, of_knob in rows.groupby("knob", sort=False):
            axis = next(unused_axes)
            for name, points in of_knob.groupby("method", sort=False):
                style = labels.look_of(name, names.index(name))
                axis.plot(points.value, points.percent_failed, **style)
            axis.set(xlabel=axis_label(knob), xscale="log", ylim=(-5, 105))
            set_title(axis, title)
    for first_in_row in axes[::n_knobs]:
        first_in_row.set_ylabel(axis_label("percent_failed"))
    legend(figure, axes, columns=2)
    return figure


def calibration(table: pd.DataFrame) -> Figure:
    """Observed against predicted click rate by decile; a calibrated model lies on the diagonal."""
    figure = curves({"": table}, "predicted", ["observed"], along="decile")
    figure.axes[0].axline((0, 0), slope=1, color=GREY, linewidth=0.7)
    return figure


def scatter(
    tables: Tables, x: str, y: str, by: str | None = None, ceiling: float = CEILING
) -> Figure:
    """A panel for each table, and a kind of mark for each group."""
    figure, axes = panels(len(tables), across=2, height=3.3)
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        groups = table.groupby(by) if by else [("", table)]
        for number, (name, rows) in enumerate(groups):
            style = labels.look_of(name, number) | {"linestyle": "", "alpha": 0.65}
            axis.plot(rows[x], rows[y], **style)
        axis.set(xlabel=axis_label(x), ylabel=axis_label(y))
        set_title(axis, title)
        axis.locator_params(nbins=5)
        if x in labels.ACCURACIES:
            labels.mark_ceiling(axis.axvline, ceiling)
        if y in labels.ACCURACIES:
            labels.mark_ceiling(axis.axhline, ceiling)
    if by:
        legend(figure, axes)
    return figure


def switch_and_swing(tables: Tables) -> Figure:
    """Mean unseen accuracy for each switching chance and swing, a panel a method and table."""
    cases = []
    for title, table in tables.items():
        for method, rows in table.groupby("method"):
            cases.append((f"{readable(method)}\n{title}", rows))
    figure, axes = panels(len(cases), across=2, height=3.0)
    for axis, (title, rows) in zip(axes, cases, strict=True):
        means = rows.pivot_table("unseen", index="swing", columns="switch")
        axis.pcolormesh(means, cmap="Blues", vmin=0, vmax=_DARKEST, edgecolors="white")
        for (row, column), value in np.ndenumerate(means):
            axis.text(column + 0.5, row + 0.5, f"{value:.0f}", ha="center", va="center")
        switches = [f"{switch:.0e}" for switch in means.columns]
        axis.set_xticks(np.arange(len(switches)) + 0.5, switches)
        axis.set_yticks(np.arange(len(means)) + 0.5, means.index)
        axis.set(xlabel="Chance of a switch, each step", ylabel="Swing of the latent")
        set_title(axis, title)
    return figure
