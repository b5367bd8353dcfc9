"""A claim, its evidence in each form of a method, and the rule that gives its verdict."""

from collections.abc import Callable
from typing import NamedTuple, Self

import pandas as pd

from causalbook import results

ONLINE, OFFLINE = ["seen", "unseen"], ["train", "test"]
FORMS = {"printed": "as printed", "released": "as released", "working": "working"}
_VERDICTS = {
    "printed": "replicated",
    "released": "replicated as released",
    "working": "replicated with changes",
}


class Evidence(NamedTuple):
    text: str
    holds: bool


Test = Callable[[str], Evidence]  # of the method that it is given the name of


class Claim(NamedTuple):
    """A claim, with the evidence from the paper's text, our form and the authors' code."""

    where: str
    claim: str
    published: str
    printed: Evidence | None = None
    working: Evidence | None = None
    released: Evidence | None = None
    reason: str = ""

    @property
    def forms(self) -> dict[str, Evidence]:
        """The evidence that there is, from the most faithful form to the least."""
        return {form: found for form in FORMS if (found := getattr(self, form))}

    @property
    def verdict(self) -> str:
        for form, evidence in self.forms.items():
            if evidence.holds:
                return _VERDICTS[form]
        return "not replicated" if self.forms else "not reproducible"

    @classmethod
    def tested(
        cls, where: str, claim: str, published: str, reason: str, test: Test, **forms: str
    ) -> Self:
        """Put the same ``test`` to the method that stands for each form."""
        found = {form: test(method) for form, method in forms.items()}
        return cls(where, claim, published, reason=reason, **found)

    @classmethod
    def of_figures(
        cls,
        points: float,
        where: str,
        name: str,
        table: str,
        row: str,
        aside: str = "",
        **forms: str,
    ) -> Self:
        """A published pair of accuracies: each mean must be within ``points`` or its own margin."""
        values = OFFLINE if table.startswith("zeng") else ONLINE
        target = results.published(table).loc[row, values]
        allowed = results.published(table, "margin").loc[row, values].fillna(0).clip(lower=points)
        key = "buffer" if table == "table2" else "method"
        rows = {method: recorded(table, **{key: method}) for method in forms.values()}
        gaps = {method: found[values].mean() - target for method, found in rows.items()}
        excess = {method: gap.abs() - allowed for method, gap in gaps.items()}

        def test(method: str) -> Evidence:
            return Evidence(mean_text(rows[method], values), excess[method].max() <= 0)

        # The reason speaks of the form that decides the verdict, or else of the nearest.
        form = min(forms, key=lambda form: max(0, excess[forms[form]].max()))
        value = excess[forms[form]].idxmax()
        gap = gaps[forms[form]][value]
        side = f"{abs(gap):.1f} points {'above' if gap > 0 else 'below'}"
        side = side if round(gap, 1) else "within 0.1 of"
        reason = (
            f"At worst, the {form} form's {value} accuracy is {side} the published one, with "
            f"{allowed[value]:g} allowed{f'; {aside}' if aside else ''}."
        )
        claim = f"{name} has the published accuracies"
        published = " / ".join(results.published_text(table).loc[row, values])
        return cls.tested(where, claim, published, reason, test, **forms)


def recorded(table: str, **equal: object) -> pd.DataFrame:
    rows = results.recorded(table)
    if rows is None:
        raise FileNotFoundError(f"{table} has not been recorded; run `make paper`.")
    for column, value in equal.items():
        rows = rows[rows[column].astype(str) == str(value)]
    if rows.empty:
        raise LookupError(f"The recorded {table} has no row with {equal}; run `make paper`.")
    return rows


def mean_text(rows: pd.DataFrame, values: list[str], digits: int = 1) -> str:
    means = " / ".join(results.summarise(rows.assign(all=0), ["all"], values, digits).iloc[0])
    return f"{means} ({len(rows)} seed{'s' if len(rows) > 1 else ''})"


def beats(table: str, value: str, bar: float, digits: int = 1) -> Test:
    def test(method: str) -> Evidence:
        rows = recorded(table, method=method)
        return Evidence(mean_text(rows, [value], digits), rows[value].mean() > bar)

    return test
