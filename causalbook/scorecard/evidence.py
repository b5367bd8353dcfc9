"""Reading the record, and the two kinds of claim that both papers make: a figure, and a lead."""

import pandas as pd

from causalbook import results
from causalbook.scorecard.claims import FORMS, Claim, Evidence, Test
from causalbook.scorecard.rule import Outcome, beats, interval, leads, lies

# The columns for accuracy where a method learnt, and where colour is reversed.
ONLINE = ["seen", "unseen"]  # in the tables of Javed et al.
OFFLINE = ["train", "test"]  # in those of Zeng et al.
CHANCE = 50  # percent: the accuracy of a coin toss


def recorded(table: str, **equal: object) -> pd.DataFrame:
    """The rows of a recorded table whose columns have the values in ``equal``, compared as text."""
    rows = results.recorded(table)
    if rows is None:
        raise FileNotFoundError(f"{table} has not been recorded; run `make paper`.")
    for column, value in equal.items():
        rows = rows[rows[column].astype(str) == str(value)]
    if rows.empty:
        raise LookupError(f"The recorded {table} has no row with {equal}; run `make paper`.")
    return rows


def mean_text(rows: pd.DataFrame, values: list[str], digits: int = 1) -> str:
    """The mean of each column ± half its 95% interval, as "75.0 ± 0.2 / 74.1 ± 0.3 (10 seeds)"."""
    one_group = rows.assign(all=0)
    means = results.summarise(one_group, ["all"], values, digits).iloc[0]
    seeds = "seeds" if len(rows) > 1 else "seed"
    return f"{' / '.join(means)} ({len(rows)} {seeds})"


def ahead(table: str, value: str, rivals: list[str], by: float = 0, digits: int = 1) -> Test:
    """A test of whether a method beats all the ``rivals``. Its text gives the narrowest lead."""

    def test(method: str) -> Evidence:
        own = recorded(table, method=method)
        over_each = [leads(own, recorded(table, method=rival), value) for rival in rivals]
        narrowest = min(over_each, key=pd.Series.mean)
        text = mean_text(narrowest.to_frame("lead"), ["lead"], digits)
        outcome = min(beats(lead, by) for lead in over_each)
        return Evidence(f"a lead of {text}", outcome)

    return test


def published_accuracies(
    points: float, where: str, name: str, table: str, row: str, aside: str = "", **forms: str
) -> Claim:
    """The claim that the method called ``name`` has the two accuracies in a ``row`` of a ``table``.

    Both of our intervals must lie within ``points`` of them, or within the paper's own margin if
    that is wider: an equivalence test. ``forms`` names the recorded method for each form, and
    ``aside`` is added to the reason.
    """
    values = OFFLINE if table.startswith("zeng") else ONLINE
    target = results.published(table).loc[row, values]
    margin = results.published(table, "margin").loc[row, values]
    allowed = margin.fillna(0).clip(lower=points)
    low = target - allowed
    high = target + allowed
    key = "buffer" if table == "table2" else "method"
    runs = {form: recorded(table, **{key: method}) for form, method in forms.items()}

    evidence: dict = {}
    figures = [("published", value, target[value], low[value], high[value]) for value in values]
    for form, ours in runs.items():
        outcome = min(lies(ours[value], low[value], high[value]) for value in values)
        evidence[form] = Evidence(mean_text(ours, values), outcome)
        for value in values:
            figures.append((FORMS[form], value, ours[value].mean(), *interval(ours[value])))
    shown = pd.DataFrame(figures, columns=["form", "quantity", "value", "low", "high"])

    gets_past_colour = target[values[1]] > CHANCE
    return Claim(
        where,
        f"{name} has the published accuracies",
        published=" / ".join(results.published_text(table).loc[row, values]),
        reason=_reason(allowed, aside, gets_past_colour),
        moral=max(_same_story(ours, values, gets_past_colour) for ours in runs.values()),
        figures=shown.assign(name=name),
        **evidence,
    )


def _same_story(runs: pd.DataFrame, values: list[str], gets_past_colour: bool) -> Outcome:
    """Do our runs learn, and land on the paper's side of chance where colour is reversed?"""
    where_learnt, where_reversed = values
    learns = lies(runs[where_learnt], above=CHANCE)
    if gets_past_colour:
        return min(learns, lies(runs[where_reversed], above=CHANCE))
    return min(learns, lies(runs[where_reversed], below=CHANCE))


def _reason(allowed: pd.Series, aside: str, gets_past_colour: bool) -> str:
    """The scorecard's words on how many points a pair of accuracies is allowed, and its moral."""
    points = " / ".join(f"{each:g}" for each in allowed)
    allowance = f"We allow {points} points"
    if aside:
        allowance += f"; {aside}"
    story = "gets past" if gets_past_colour else "is misled by"
    return f"{allowance}. The published figures say that it {story} colour."
