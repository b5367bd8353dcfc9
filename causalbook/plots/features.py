"""Plots of features, images and weights."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from causalbook._support.style import BLUE, GREEN, GREY, ORANGE, panels
from causalbook.names import readable
from causalbook.plots.labels import axis_label, legend
from causalbook.worlds.mdp import FEATURE_NAMES

_LOOKS = {10: (ORANGE, "--", 1.8, "red"), 11: (GREEN, "-", 1.8, "green")}


def one_hot(features: np.ndarray, labels: np.ndarray) -> Figure:
    """The twelve features and the label over a few steps; a dark cell is a 1."""
    figure, [axis] = panels(height=3.2)
    axis.pcolormesh(
        np.c_[features, labels].T, cmap="Greys", vmin=-0.08, vmax=1.1, edgecolors="white"
    )
    axis.set_yticks(np.arange(13) + 0.5, [*FEATURE_NAMES, "label"])
    axis.axhline(10, color="black")
    axis.axhline(12, color="black")
    axis.set(xlabel="Step", ylabel="Feature")
    axis.invert_yaxis()
    return figure


def history(
    table: pd.DataFrame, quantities: Sequence[str], latent: pd.Series | None = None
) -> Figure:
    """A learner's ``history_`` on the MDP, a panel a quantity, under the latent if it is given."""
    figure, axes = panels(len(quantities) + (latent is not None), 1, 1.8, sharex=True)
    if latent is not None:
        axes[0].plot(latent.index, latent, color="black", drawstyle="steps-post")
        axes[0].set_ylabel("Latent")
    for axis, quantity in zip(axes[latent is not None :], quantities, strict=True):
        for feature, rows in table.groupby("feature"):
            colour, dash, width, label = _LOOKS.get(feature, (GREY, "-", 0.5, "digits"))
            axis.plot(rows.step, rows[quantity], dash, color=colour, linewidth=width, label=label)
        axis.set_ylabel(axis_label(quantity))
    axes[-1].set_xlabel("Step")
    axes[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    if quantities:
        legend(figure, axes)
    return figure


def figure4(table: pd.DataFrame) -> Figure:
    """Each feature's share of each metric: a bar for the mean and a dot for every seed."""
    titles = {"v": "v, in time order"} | {m: readable(m) for m in ("v_iid", "irm_gradient")}
    figure, axes = panels(3, sharey=True)
    for axis, (metric, title) in zip(axes, titles.items(), strict=True):
        rows = table[table.metric == metric]
        means = rows.groupby("feature").share.mean()
        axis.bar(means.index[:10], means.iloc[:10], color=GREY, alpha=0.5)
        axis.bar(means.index[10:], means.iloc[10:], color=[ORANGE, GREEN], alpha=0.7, hatch="//")
        axis.plot(rows.feature, rows.share, ".", color="black", markersize=2.5)
        axis.set_xticks(range(12), FEATURE_NAMES)
        axis.set(title=title, xlabel="Feature")
        for tick in axis.get_xticklabels()[10:]:
            tick.set_rotation(90)
    axes[0].set_ylabel("Share of the metric")
    return figure


def flags(table: pd.DataFrame) -> Figure:
    """A strip for each column of 0s and 1s, shaded at the steps at which it is 1."""
    figure, axes = panels(table.shape[1], 1, 1.2, sharex=True)
    for axis, (title, flag) in zip(axes, table.items(), strict=True):
        axis.fill_between(table.index, flag, step="post", color=BLUE, alpha=0.6, linewidth=0)
        axis.set_yticks([0, 1], ["no", "yes"])
        axis.set_title(title, fontsize=10)
    axes[-1].set_xlabel("Step")
    return figure


def kernels(convs: Mapping[str, np.ndarray]) -> Figure:
    """Each network's red and green kernels, filter by filter; a dark cell is a tap that is on."""
    figure, axes = panels(len(convs), height=2.0)
    for axis, (title, conv) in zip(axes, convs.items(), strict=True):
        padded = np.pad(
            conv.astype(float), [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan
        )
        sheet = padded.transpose(1, 2, 0, 3).reshape(4 * conv.shape[1], -1)
        axis.pcolormesh(
            sheet, cmap="Greys", vmin=-0.15, vmax=1.1, edgecolors="white", linewidth=0.5
        )
        axis.set_xticks(4 * np.arange(len(conv)) + 1.5, range(1, len(conv) + 1))
        axis.set_yticks([1.5, 5.5], FEATURE_NAMES[10:])
        axis.set(title=title, xlabel="Filter", aspect="equal")
        axis.invert_yaxis()
        axis.spines[:].set_visible(False)
    return figure


def digits(rows: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """A titled strip of two-channel images for each (images, labels), captioned with the colour."""
    figure, axes = panels(len(rows), 1, 1.45)
    for axis, (title, (images, labels)) in zip(axes, rows.items(), strict=True):
        strip = np.concatenate(images / images.max(), axis=-1)
        axis.imshow(np.tensordot(strip, [[1, 0.25, 0.1], [0.1, 1, 0.6]], (0, 0)))
        colours = np.where(images[:, 1].any(axis=(1, 2)), "green", "red")
        captions = [f"{colour}\ny = {label}" for colour, label in zip(colours, labels, strict=True)]
        axis.set_xticks(images.shape[-1] * (np.arange(len(images)) + 0.5), captions, fontsize=8)
        axis.set_yticks([])
        axis.set_title(title, fontsize=10)
    return figure


def cues(examples: Mapping[str, np.ndarray]) -> Figure:
    """A column for each cue, with one image under its two states."""
    figure, axes = panels(2 * len(examples), len(examples), 1.25)
    for number, (name, pair) in enumerate(examples.items()):
        for axis, image in zip(axes[number :: len(examples)], pair / 255, strict=True):
            colours = [[1, 1, 1]] if len(image) == 1 else [[1, 0, 0], [0, 1, 0]]
            axis.imshow(np.tensordot(image, colours, (0, 0)))
            axis.set(xticks=[], yticks=[])
        axes[number].set_title(name, fontsize=10)
    axes[0].set_ylabel("Cue off")
    axes[len(examples)].set_ylabel("Cue on")
    return figure
