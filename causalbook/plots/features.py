"""Plots of features, images and weights."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from causalbook._support.style import BLUE, GREEN, GREY, ORANGE, panels
from causalbook.names import readable
from causalbook.plots.labels import axis_label, legend, set_title
from causalbook.worlds.mdp import FEATURE_NAMES

_DIGITS = 10  # the first features of the one-hot MDP; red and green come after them
_COLOUR_NAMES = FEATURE_NAMES[_DIGITS:]
_DIGIT_LINE = {"linestyle": "-", "color": GREY, "linewidth": 0.5, "label": "digits"}
_COLOUR_LINES = {
    _DIGITS: {"linestyle": "--", "color": ORANGE, "linewidth": 1.8, "label": "red"},
    _DIGITS + 1: {"linestyle": "-", "color": GREEN, "linewidth": 1.8, "label": "green"},
}
_KERNEL_CELLS = 4  # along each side of a drawn kernel: its three taps, and a gap
# What each channel of an image adds to the screen's red, green and blue.
_TINTS = [[1, 0.25, 0.1], [0.1, 1, 0.6]]  # a red and a green that differ in lightness too
_PURE_COLOURS = [[1, 0, 0], [0, 1, 0]]
_WHITE = [[1, 1, 1]]
_BRIGHTEST = 255  # of a pixel


def _on_screen(image: np.ndarray, tints: Sequence[Sequence[float]]) -> np.ndarray:
    """An image of (channels, height, width) as (height, width, 3), with a tint for each channel."""
    return np.tensordot(image, tints, axes=(0, 0))


def one_hot(features: np.ndarray, labels: np.ndarray) -> Figure:
    """The twelve features and the label over a few steps; a dark cell is a 1."""
    figure, [axis] = panels(height=3.2)
    cells = np.c_[features, labels].T
    # The scale runs a little past 0 and 1, so that an empty cell shows against the page.
    axis.pcolormesh(cells, cmap="Greys", vmin=-0.08, vmax=1.1, edgecolors="white")
    names = [*FEATURE_NAMES, "label"]
    axis.set_yticks(np.arange(len(names)) + 0.5, names)
    axis.axhline(_DIGITS, color="black")
    axis.axhline(len(FEATURE_NAMES), color="black")
    axis.set(xlabel="Step", ylabel="Feature")
    axis.invert_yaxis()
    return figure


def history(
    table: pd.DataFrame, quantities: Sequence[str], latent: pd.Series | None = None
) -> Figure:
    """A learner's ``history_`` on the MDP, a panel a quantity, under the latent if it is given."""
    latent_panels = 0 if latent is None else 1
    figure, axes = panels(latent_panels + len(quantities), across=1, height=1.8, sharex=True)
    if latent is not None:
        axes[0].plot(latent.index, latent, color="black", drawstyle="steps-post")
        axes[0].set_ylabel("Latent")
    for axis, quantity in zip(axes[latent_panels:], quantities, strict=True):
        for feature, rows in table.groupby("feature"):
            axis.plot(rows.step, rows[quantity], **_COLOUR_LINES.get(feature, _DIGIT_LINE))
        axis.set_ylabel(axis_label(quantity))
    axes[-1].set_xlabel("Step")
    axes[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    if quantities:
        legend(figure, axes)
    return figure


def figure4(table: pd.DataFrame) -> Figure:
    """Each feature's share of each metric: a bar for the mean and a dot for every seed."""
    titles = {
        "v": "v, in time order",
        "v_iid": r"$\mathrm{v_{iid}}$, with the order gone",
        "irm_gradient": readable("irm_gradient"),
    }
    figure, axes = panels(len(titles), sharey=True)
    for axis, (metric, title) in zip(axes, titles.items(), strict=True):
        rows = table[table.metric == metric]
        means = rows.groupby("feature").share.mean()
        of_digits = means.iloc[:_DIGITS]
        of_colours = means.iloc[_DIGITS:]
        axis.bar(of_digits.index, of_digits, color=GREY, alpha=0.5)
        axis.bar(of_colours.index, of_colours, color=[ORANGE, GREEN], alpha=0.7, hatch="//")
        axis.plot(rows.feature, rows.share, ".", color="black", markersize=2.5)
        axis.set_xticks(range(len(FEATURE_NAMES)), FEATURE_NAMES)
        axis.set(title=title, xlabel="Feature")
        for tick in axis.get_xticklabels()[_DIGITS:]:
            tick.set_rotation(90)
    axes[0].set_ylabel("Share of the metric")
    return figure


def flags(table: pd.DataFrame) -> Figure:
    """A strip for each column of 0s and 1s, shaded at the steps at which it is 1."""
    figure, axes = panels(len(table.columns), across=1, height=1.2, sharex=True)
    for axis, (title, flag) in zip(axes, table.items(), strict=True):
        axis.fill_between(table.index, flag, step="post", color=BLUE, alpha=0.6, linewidth=0)
        axis.set_yticks([0, 1], ["no", "yes"])
        set_title(axis, title)
    axes[-1].set_xlabel("Step")
    return figure


def _kernel_sheet(conv: np.ndarray) -> np.ndarray:
    """Kernels of (filters, channels, 3, 3) as one grid: channels go down, and filters across."""
    n_channels = conv.shape[1]
    gaps = [(0, 0), (0, 0), (0, 1), (0, 1)]  # below each kernel, and to its right
    padded = np.pad(conv.astype(float), gaps, constant_values=np.nan)
    return padded.transpose(1, 2, 0, 3).reshape(_KERNEL_CELLS * n_channels, -1)


def _kernel_centres(count: int) -> np.ndarray:
    """Where the middles of ``count`` kernels lie, along either side of a sheet."""
    return _KERNEL_CELLS * np.arange(count) + (_KERNEL_CELLS - 1) / 2


def kernels(convs: Mapping[str, np.ndarray]) -> Figure:
    """Each network's red and green kernels, filter by filter; a dark cell is a tap that is on."""
    figure, axes = panels(len(convs), height=2.0)
    for axis, (title, conv) in zip(axes, convs.items(), strict=True):
        sheet = _kernel_sheet(conv)
        axis.pcolormesh(
            sheet, cmap="Greys", vmin=-0.15, vmax=1.1, edgecolors="white", linewidth=0.5
        )
        axis.set_xticks(_kernel_centres(len(conv)), range(1, len(conv) + 1))
        axis.set_yticks(_kernel_centres(len(_COLOUR_NAMES)), _COLOUR_NAMES)
        axis.set(title=title, xlabel="Filter", aspect="equal")
        axis.invert_yaxis()
        axis.spines[:].set_visible(False)
    return figure


def digits(rows: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """A titled strip of two-channel images for each (images, labels), captioned with the colour."""
    figure, axes = panels(len(rows), across=1, height=1.45)
    for axis, (title, (images, labels)) in zip(axes, rows.items(), strict=True):
        strip = np.concatenate(images / images.max(), axis=-1)
        axis.imshow(_on_screen(strip, _TINTS))
        is_green = images[:, 1].any(axis=(1, 2))
        colours = np.where(is_green, "green", "red")
        captions = [f"{colour}\ny = {label}" for colour, label in zip(colours, labels, strict=True)]
        centres = images.shape[-1] * (np.arange(len(images)) + 0.5)
        axis.set_xticks(centres, captions, fontsize=8)
        axis.set_yticks([])
        set_title(axis, title)
    return figure


def cues(examples: Mapping[str, np.ndarray]) -> Figure:
    """A column for each cue, with one image under its two states."""
    n_cues = len(examples)
    figure, axes = panels(2 * n_cues, across=n_cues, height=1.25)
    top_row = axes[:n_cues]
    bottom_row = axes[n_cues:]
    for top, bottom, (name, pair) in zip(top_row, bottom_row, examples.items(), strict=True):
        for axis, image in zip((top, bottom), pair / _BRIGHTEST, strict=True):
            tints = _WHITE if len(image) == 1 else _PURE_COLOURS
            axis.imshow(_on_screen(image, tints))
            axis.set(xticks=[], yticks=[])
        set_title(top, name)
    top_row[0].set_ylabel("Cue off")
    bottom_row[0].set_ylabel("Cue on")
    return figure
