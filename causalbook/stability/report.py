"""What the audit found, as text, as a notebook table, as a figure and as a CSV file."""

import html
import textwrap
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERDICTS = ("unstable", "stable", "untestable")
_FORMATS = {"effect": "{:.3g}".format, "p_value": "{:.2g}".format, "v_share": "{:.2f}".format}
_MOST_PANELS = 24
# MathJax, in JupyterLab and on the site, would set a name such as $x$ as mathematics.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


def _is_legible(text: str) -> bool:
    """Does matplotlib's font have these letters, in a script that runs from left to right?"""
    from matplotlib import font_manager

    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return all(
        font.get_char_index(ord(letter)) and unicodedata.bidirectional(letter) not in ("R", "AL")
        for letter in "".join(text.split())
    )


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of :func:`causalbook.audit`.

    Attributes
    ----------
    table
        Indexed by column, worst first. ``effect`` is the sd over time of the column's weight, with
        chance taken out, in ``units`` per sd of the column within a period. ``p_value`` is
        corrected for the number of columns.
        ``v_share`` is the column's share of the paper's v. ``note`` says what changed, or why the
        column was not tested, and points out odd cells and near-copies.
    n_rows, n_dropped
        Rows used, and rows left out for want of a target or a time.
    alpha, units
        The chance of any false alarm that was asked for, and the units of a weight.
    weights
        For each tested column, its ``weight`` and standard ``error`` in each block of time.
    reading
        How the target was read.
    changes
        For each column that changed by ``min_effect`` or more, a description of the change. That
        includes an untestable one, whose change other columns' blanks may explain.
    """

    table: pd.DataFrame
    n_rows: int
    n_dropped: int
    alpha: float
    units: str
    weights: dict[Hashable, pd.DataFrame]
    reading: str = ""
    changes: dict[Hashable, str] | None = None  # a report of format 1 or 2 has none

    @property
    def unstable(self) -> list[Hashable]:
        """The names of the unstable columns, worst first."""
        return self.table.index[self.table.verdict == "unstable"].tolist()

    def _summary(self) -> str:
        counts = ", ".join(f"{(self.table.verdict == v).sum()} {v}" for v in VERDICTS)
        return (
            f"{counts}, at alpha = {self.alpha}. {self.n_rows:,} rows used; {self.n_dropped:,} "
            f"dropped for a blank target or time. {self.reading and f'{self.reading} '}"
            f"The effect is the sd over time of a column's weight, in {self.units} per local sd of "
            "the column. Stable does not mean causal."
        )

    def __repr__(self) -> str:
        table = self.table.drop(columns="note").to_string(formatters=_FORMATS, na_rep="")
        notes = [
            textwrap.fill(f"{name}: {note}", 88, subsequent_indent="  ")
            for name, note in self.table.note.items()
            if note
        ]
        parts = [textwrap.fill(self._summary(), 88), table, "\n".join(notes)]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        table = self.table.reset_index().to_html(formatters=_FORMATS, na_rep="", index=False)
        markup = f"<p>{html.escape(self._summary())}</p>{table}".replace("$", "<span>$</span>")
        return f'<div class="{_NO_MATHS}">{markup}</div>'

    def to_csv(self) -> str:
        """The table as CSV. A name that a spreadsheet would run gets a leading ``'``."""
        names = [f"'{n}" if str(n).lstrip()[:1] in [*"=+-@"] else str(n) for n in self.table.index]
        return self.table.set_axis(pd.Index(names, name="column")).to_csv()

    def plot(self, columns: Sequence[Hashable] | None = None) -> "Figure":
        """Each column's weight over time, with a 95% band. By default, the worst 24.

        A name that the font cannot draw is numbered, and the key is printed.
        """
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        from causalbook._support.style import BLUE, ORANGE, panels

        tested = [name for name in self.table.index if name in self.weights]
        names = tested[:_MOST_PANELS] if columns is None else list(columns)
        if untested := [name for name in names if name not in tested]:
            raise ValueError(f"{untested[0]!r} was not tested, so it has no weights to plot.")
        figure, axes = panels(max(1, len(names)), across=3, height=2.1)
        key: list[str] = []
        for axis, name in zip(axes, names, strict=False):
            blocks, verdict = self.weights[name], self.table.verdict[name]
            when = blocks.index
            if isinstance(when, pd.PeriodIndex):
                when = when.to_timestamp()
            elif isinstance(when, pd.CategoricalIndex):
                ends = [str(label) for label in when[[0, -1]]]
                when = pd.Index(when.codes, name=when.name)
                axis.set_xticks(when[[0, -1]], ends, parse_math=False)
            elif isinstance(when, pd.TimedeltaIndex):
                when = (when / pd.Timedelta(hours=1)).rename(f"{when.name} (hours)")
            colour, band = ORANGE if verdict == "unstable" else BLUE, 1.96 * blocks.error
            axis.fill_between(
                when,
                blocks.weight - band,
                blocks.weight + band,
                color=colour,
                alpha=0.25,
                linewidth=0,
            )
            axis.plot(when, blocks.weight, color=colour)
            title = f"{name} = {blocks.level.iloc[0]}" if blocks.level.iloc[0] else str(name)
            if not _is_legible(title):
                key.append(f"#{len(key) + 1}: {title}")
                title = f"#{len(key)}"
            axis.set_title(
                f"{textwrap.fill(title, 30, max_lines=2)}\n{verdict}", parse_math=False, fontsize=10
            )
            if isinstance(when, pd.DatetimeIndex):
                ticks = AutoDateLocator(minticks=2, maxticks=5)
                axis.xaxis.set(major_locator=ticks, major_formatter=ConciseDateFormatter(ticks))
            elif not isinstance(blocks.index, pd.CategoricalIndex):
                axis.locator_params("x", nbins=4)
            label = str(when.name) if _is_legible(str(when.name)) else "time"
            figure.supxlabel(label, parse_math=False, fontsize="medium")
        if not names:
            axes[0].set_title("No column could be tested")
        if key:
            print("Key to the plot:", *key, sep="\n")
        label = f"Weight ({self.units})" if _is_legible(self.units) else "Weight"
        figure.supylabel(
            textwrap.fill(label, 30 * axes[0].get_gridspec().nrows),
            parse_math=False,
            fontsize="medium",
        )
        return figure
