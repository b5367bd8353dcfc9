"""What the audit found, as text, as a notebook table, as a figure and as a CSV file."""

import html
import textwrap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERDICTS = ("unstable", "broken", "inconclusive", "stable", "untestable")
COLUMNS = [
    *["verdict", "effect", "p_value", "v_share", "note", "bound", "change"],
    *["changed_at", "earliest", "latest", "ended_at", "before", "after", "cost"],
]
DATE_COLUMNS = ["column", "changed_at", "earliest", "latest", "before", "after"]
LEVEL_NAME = "(the level)"
_FORMATS = dict.fromkeys(("effect", "bound"), "{:.3g}".format) | {
    "p_value": "{:.2g}".format,
    "v_share": "{:.2f}".format,
    "cost": "{:.1%}".format,
}
_SHOWN = ["verdict", "effect", "bound", "p_value", "cost", "note"]
_MOST_PANELS = 24  # eight rows of three, which is a page
_LINE = 88  # characters, in the printed report
# MathJax, in JupyterLab and on the site, would set a name such as $x$ as mathematics.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


def _as_text(cell: object) -> object:
    """Text that a spreadsheet would run gets a leading ``'``."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in [*"=+-@"] else cell


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of :func:`causalbook.audit`.

    Attributes
    ----------
    table
        A row for each column, worst first. :doc:`audit_reference` says what each entry means.
    level
        The same row for the target's baseline.
    n_rows, n_dropped
        Rows used, and rows left out for want of a target or a time.
    alpha, units
        The chance of any false alarm that was asked for, and the units of a weight.
    weights
        For each tested column: its ``weight``, standard ``error`` and ``fitted`` change, by block.
    level_weights, records
        The same for the level; and each broken column's own ``mean`` and ``std``.
    reading
        How the target was read.
    changes
        For each unstable or broken column, a description of the change.
    dates
        A row for every change, as a column may have several, and for the level's.
    loss, loss_by_block
        When the model's loss rose, if it did, with its mean ``before`` and ``after``; and its mean
        in each block of time. The model is yours, if you gave one that was fitted.
    """

    table: pd.DataFrame
    n_rows: int
    n_dropped: int
    alpha: float
    units: str
    weights: dict[Hashable, pd.DataFrame]
    reading: str = ""
    changes: dict[Hashable, str] | None = None
    level: pd.Series = None
    level_weights: pd.DataFrame = None
    records: dict[Hashable, pd.DataFrame] | None = None
    dates: pd.DataFrame = None
    loss: pd.Series = None
    loss_by_block: pd.Series = None

    @property
    def unstable(self) -> list[Hashable]:
        """The names of the unstable columns, worst first."""
        return self.table.index[self.table.verdict == "unstable"].tolist()

    @property
    def broken(self) -> list[Hashable]:
        """The names of the columns that went dead or blank, or changed their units or labels."""
        return self.table.index[self.table.verdict == "broken"].tolist()

    def _summary(self) -> str:
        counts = self.table.verdict.value_counts().reindex(VERDICTS).dropna()
        meaning = "the sd over time" if self.level is None else "half the swing"
        tally = ", ".join(f"{n:.0f} {verdict}" for verdict, n in counts.items())
        return (
            f"{tally or 'The level alone'}, at alpha = "
            f"{self.alpha}. {self.n_rows:,} rows used; {self.n_dropped:,} dropped for a blank "
            f"target or time. {self.reading and f'{self.reading} '}The effect is {meaning} of a "
            f"column's weight, in {self.units} per local sd of the column. "
            "Stable does not mean causal."
        )

    def _paragraphs(self) -> list[str]:
        return [self._summary()] if self.loss is None else [self._summary(), self.loss.note]

    def _shown(self) -> pd.DataFrame:
        if self.level is None:
            return self.table
        level = pd.DataFrame([self.level[_SHOWN].tolist()], [LEVEL_NAME], _SHOWN)
        return pd.concat([self.table[_SHOWN], level]).rename_axis("column")

    def __repr__(self) -> str:
        shown = self._shown()
        table = shown.drop(columns="note").to_string(formatters=_FORMATS, na_rep="")
        notes = [
            textwrap.fill(f"{name}: {note}", _LINE, subsequent_indent="  ")
            for name, note in shown.note.items()
            if note
        ]
        paragraphs = [textwrap.fill(text, _LINE) for text in self._paragraphs()]
        parts = [*paragraphs, table, "\n".join(notes)]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        table = self._shown().reset_index().to_html(formatters=_FORMATS, na_rep="", index=False)
        paragraphs = "".join(f"<p>{html.escape(text)}</p>" for text in self._paragraphs())
        markup = f"{paragraphs}{table}".replace("$", "<span>$</span>")
        return f'<div class="{_NO_MATHS}">{markup}</div>'

    def to_csv(self) -> str:
        """The table as CSV. Text that a spreadsheet would run gets a leading ``'``."""
        names = pd.Index([_as_text(str(name)) for name in self.table.index], name="column")
        return self.table.map(_as_text).set_axis(names).to_csv()

    def plot(self, columns: Sequence[Hashable] | None = None, loss: bool | None = None) -> "Figure":
        """Each weight over time with a 95% band, or a broken column's own values, and any date.

        By default it shows the worst 24 columns, after the loss if that rose, and the level if that
        is unstable. ``loss`` says whether to show the loss, whatever the ``columns``.
        """
        from causalbook.stability.drawing import Panel, figure_of

        blocks = self.weights | (self.records or {})
        tested = [name for name in self.table.index if name in blocks]
        names = tested[:_MOST_PANELS] if columns is None else list(columns)
        untested = [name for name in names if name not in tested]
        if untested:
            raise ValueError(f"{untested[0]!r} was not tested, so it has no weights to plot.")
        rows = dict(self.table.iterrows())
        shown = [Panel(str(name), blocks[name], rows[name]) for name in names]
        if columns is None and self.level is not None and self.level.verdict == "unstable":
            shown.insert(0, Panel("The level", self.level_weights, self.level))
        has_risen = self.loss is not None and pd.notna(self.loss.changed_at)
        if loss is None:
            loss = columns is None and has_risen
        if loss and self.loss is not None:
            blocks = self.loss_by_block.to_frame("loss").assign(units=self.loss_by_block.name)
            finding = pd.concat([self.loss, pd.Series({"verdict": "rose" if has_risen else ""})])
            shown.insert(0, Panel("The model's loss", blocks, finding))
        return figure_of(shown, self.units)
