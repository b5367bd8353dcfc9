"""Each weight over time, or a broken column's own values, with the date of any change."""

import textwrap
import unicodedata
from typing import Any, NamedTuple

import pandas as pd
from matplotlib import font_manager
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from causalbook._support.style import BLUE, GREY, ORANGE, panels

_COLOURS = {"unstable": ORANGE, "broken": ORANGE, "inconclusive": GREY, "rose": "black"}
_NORMAL_95 = 1.96  # standard errors on either side of a 95% band


class Panel(NamedTuple):
    """``blocks`` is a weight's trajectory or a column's record, and ``row`` is the report's."""

    title: str
    blocks: pd.DataFrame
    row: pd.Series


def _is_legible(text: str) -> bool:
    """Does matplotlib's font have these letters, in a script that runs from left to right?"""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return all(
        font.get_char_index(ord(letter)) and unicodedata.bidirectional(letter) not in ("R", "AL")
        for letter in "".join(text.split())
    )


def _places(times: pd.Index) -> pd.Index:
    """Times of any kind, as matplotlib can place them."""
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    if isinstance(times, pd.TimedeltaIndex):
        return (times / pd.Timedelta(hours=1)).rename(f"{times.name} (hours)")
    return pd.Index(times.codes, name=times.name) if times.dtype == "category" else times


def _draw(axis: Any, blocks: pd.DataFrame, row: pd.Series) -> None:
    when = _places(blocks.index)
    colour = _COLOURS.get(row.verdict, BLUE)
    if "loss" in blocks:
        line = blocks.loss
        band = 0
        axis.set_ylabel(blocks.units.iloc[0].capitalize())
    elif "mean" in blocks:  # a column's record, whose blank stretch must show
        line = blocks["mean"]
        band = blocks["std"]
        axis.set(xlim=when[[0, -1]], ylabel="Own values, ± sd")
    else:
        line = blocks.weight
        band = _NORMAL_95 * blocks.get("error", 0)
    axis.fill_between(when, line - band, line + band, color=colour, alpha=0.25, linewidth=0)
    axis.plot(when, line, color=colour)
    if "fitted" in blocks and row.verdict == "unstable":
        axis.plot(when, blocks.fitted, color="black", linewidth=0.8)
    dates = row.reindex(["changed_at", "ended_at", "earliest", "latest"]).dropna()
    if "changed_at" in dates:
        *changes, earliest, latest = _places(pd.Index(dates.tolist(), dtype=blocks.index.dtype))
        axis.axvspan(earliest, latest, color=GREY, alpha=0.2, linewidth=0)
        for change in changes:
            axis.axvline(change, color="black", linestyle=":")
    if isinstance(when, pd.DatetimeIndex):
        ticks = AutoDateLocator(minticks=2, maxticks=5)
        axis.xaxis.set(major_locator=ticks, major_formatter=ConciseDateFormatter(ticks))
    elif blocks.index.dtype == "category":
        axis.set_xticks(when[[0, -1]], [*map(str, blocks.index[[0, -1]])], parse_math=False)
    else:
        axis.locator_params("x", nbins=4)


def figure_of(shown: list[Panel], units: str) -> Figure:
    """A name that the font cannot draw is numbered, and the key is printed."""
    figure, axes = panels(max(1, len(shown)), across=3, height=2.3)
    axes[0].set_title("No column could be tested")
    key: list[str] = []
    for axis, (name, blocks, row) in zip(axes, shown, strict=False):
        _draw(axis, blocks, row)
        level = blocks.level.iloc[0] if "level" in blocks else ""
        title = f"{name} = {level}" if level else name
        if not _is_legible(title):
            key.append(f"#{len(key) + 1}: {title}")
            title = f"#{len(key)}"
        date = row.get("changed_at")
        date = date.date() if isinstance(date, pd.Timestamp) else str(date).removesuffix(".0")
        verdict = f"{row.verdict}, {date}" if pd.notna(row.get("changed_at")) else row.verdict
        title = f"{textwrap.fill(title, 30, max_lines=2)}\n{verdict}".rstrip()
        axis.set_title(title, parse_math=False, fontsize=10)
        time = str(_places(blocks.index).name)
        figure.supxlabel(time if _is_legible(time) else "time", parse_math=False, fontsize="medium")
    if key:
        print("Key to the plot:", *key, sep="\n")
    label = f"Weight ({units})" if units and _is_legible(units) else "Weight"
    rows = axes[0].get_gridspec().nrows
    label = textwrap.fill(label, 30 * rows)
    if rows == 1 and len(shown) > 1 and "loss" in shown[0].blocks:  # which has a label of its own
        axes[1].set_ylabel(axes[1].get_ylabel() or label, parse_math=False)
    else:
        figure.supylabel(label, parse_math=False, fontsize="medium")
    return figure
