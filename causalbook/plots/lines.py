"""Plots of one quantity against another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from causalbook._support.style import GREY, panels
from causalbook.names import readable
from causalbook.plots import labels
from causalbook.plots.labels import CEILING, Tables, axis_label, legend

_MOST_MARKS = 25


def _log_ticks(axis: Any) -> None:
    low, high = axis.get_xlim()
    axis.xaxis.set(
        major_locator=LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=99),
        major_formatter=EngFormatter(sep=""),
        minor_formatter=NullFormatter(),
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
    figure, axes = panels(count, across, 3.7 if count <= across else 2.9, sharey=len(ys) == 1)
    names = list(dict.fromkeys(name for table in tables.values() for name in table[by]))
    cases = [(y, title, table) for y in ys for title, table in tables.items()]
    for axis, (y, title, table) in zip(axes, cases, strict=True):
        for name, rows in table.groupby(by, sort=False):
            points, style = rows.groupby(along or x), labels.look_of(name, names.index(name))
            style |= {"marker": ""} if len(points) > _MOST_MARKS else {}
            style |= {"linewidth": 6, "markersize": 10, "alpha": 0.45} if name == wide else {}
            axis.plot(points[x].mean(), points[y].mean(), **style)
            band = points[x].mean(), points[y].min(), points[y].max()
            axis.fill_between(*band, color=style["color"], alpha=0.12, linewidth=0)
        if y in labels.ACCURACIES:
            labels.mark_ceiling(axis.axhline, ceiling)
        axis.set(xlabel=axis_label(x), ylabel=axis_label(y), xscale=x_scale)
        axis.set_title(title, fontsize=10)
        if x_scale == "symlog":
            axis.set_xlim(left=-0.3)
        elif x_scale == "log" and table[x].min() >= 1:
            _log_ticks(axis)
    legend(figure, axes)
    return figure


def each_beside(table: pd.DataFrame, baseline: str, ceiling: float = CEILING) -> Figure:
    """A panel for each kind of search, with its unseen accuracy beside the ``baseline``'s."""
    table = table.assign(search=np.where(table.method == baseline, "With none", "With it"))
    others = [name for name in table.method.unique() if name != baseline]
    tables = {name: table[table.method.isin([baseline, name])] for name in others}
    return curves(tables, "proposals", ["unseen"], "search", "round", "log", ceiling)


def failure_rates(table: pd.DataFrame) -> Figure:
    """A panel for each knob of Table 4, and a row for each kind of method: how often it fails."""
    is_irm = table.method == "oracle_irm"
    figure, axes = panels(6, 3, 2.5, sharey=True)
    names, free = list(table.method.unique()), iter(axes)
    for title, rows in {"Gating": table[~is_irm], "Oracle IRM": table[is_irm]}.items():
        for knob, by_knob in rows.groupby("knob", sort=False):
            axis = next(free)
            for name, points in by_knob.groupby("method", sort=False):
                axis.plot(
                    points.value, points.percent_failed, **labels.look_of(name, names.index(name))
                )
            axis.set(xlabel=axis_label(knob), xscale="log", ylim=(-5, 105))
            axis.set_title(title, fontsize=10)
    for axis in axes[::3]:
        axis.set_ylabel("Settings that fail (%)")
    legend(figure, axes, 2)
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
    figure, axes = panels(len(tables), 2, 3.3)
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        for number, (name, rows) in enumerate(table.groupby(by) if by else [("", table)]):
            axis.plot(
                rows[x], rows[y], **labels.look_of(name, number) | {"linestyle": ""}, alpha=0.65
            )
        axis.set(xlabel=axis_label(x), ylabel=axis_label(y))
        axis.set_title(title, fontsize=10)
        axis.locator_params(nbins=5)
        for name, draw_line in ((x, axis.axvline), (y, axis.axhline)):
            if name in labels.ACCURACIES:
                labels.mark_ceiling(draw_line, ceiling)
    if by:
        legend(figure, axes)
    return figure


def switch_and_swing(tables: Tables) -> Figure:
    """Mean unseen accuracy for each switching chance and swing, a panel a method and table."""
    cases = [
        (title, name, rows)
        for title, table in tables.items()
        for name, rows in table.groupby("method")
    ]
    figure, axes = panels(len(cases), 2, 3.0)
    for axis, (title, method, rows) in zip(axes, cases, strict=True):
        means = rows.pivot_table("unseen", "swing", "switch")
        axis.pcolormesh(means, cmap="Blues", vmin=0, vmax=130, edgecolors="white")
        for (row, column), value in np.ndenumerate(means):
            axis.text(column + 0.5, row + 0.5, f"{value:.0f}", ha="center", va="center")
        axis.set_xticks(np.arange(means.shape[1]) + 0.5, [f"{x:.0e}" for x in means.columns])
        axis.set_yticks(np.arange(len(means)) + 0.5, means.index)
        axis.set(xlabel="Chance of a switch, each step", ylabel="Swing of the latent")
        axis.set_title(f"{readable(method)}\n{title}", fontsize=10)
    return figure
