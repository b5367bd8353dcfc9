"""Figure 4 of Javed et al.: which features do v, v_iid and IRM's gradient accuse?"""

from collections.abc import Sequence

import pandas as pd

from causalbook.experiments._jobs.linear import DIGITS, shares
from causalbook.runs import Runner, grid

_ABLATIONS = {
    "α = 0.999, β = 0.9999": {"alpha": 0.999, "beta": 0.9999},  # the paper's numbers
    "α = 0.9999, β = 0.999": {"alpha": 0.9999, "beta": 0.999},  # its condition, that β < α
    "learning rate 1e-5": {"learning_rate": 1e-5},  # the least of its Table 4
}


def figure4(runner: Runner, seeds: Sequence[int], **settings: object) -> pd.DataFrame:
    """Each feature's share of three metrics. ``settings``: the stream's and the learner's.

    Columns: ``seed``, ``metric``, ``feature`` (0–9 are digits, and 10–11 colours) and ``share``.
    """
    cases = grid(seed=seeds, metric=["v", "v_iid", "irm_gradient"])
    return runner.run(shares, cases, **settings)


def ablation(runner: Runner, seeds: Sequence[int], **stream: object) -> pd.DataFrame:
    """The shares of v and v_iid with α and β exchanged, and with a rate too small to track.

    Columns: ``seed``, ``metric``, ``setting``, ``feature`` and ``share``.
    """
    cases = []
    for name, change in _ABLATIONS.items():
        for case in grid(seed=seeds, metric=["v", "v_iid"]):
            label = case | {"setting": name}
            cases.append((label, stream | case | change))
    return runner.run_labelled(shares, cases)


def colour_summary(table: pd.DataFrame, by: Sequence[str] = ("metric",)) -> pd.DataFrame:
    """How clearly a table of shares accuses colour, for each seed in each group.

    Columns: those in ``by``; ``seed``; the two colours' joint ``colour_share``; and ``top_two``,
    which is 100 if each has more than any digit and otherwise 0, so that its mean is a percent.
    """
    by_feature = table.pivot_table("share", index=[*by, "seed"], columns="feature", sort=False)
    digits = by_feature[list(range(DIGITS))]
    colours = by_feature[[DIGITS, DIGITS + 1]]
    are_top_two = colours.min(axis=1) > digits.max(axis=1)
    summary = {"colour_share": colours.sum(axis=1), "top_two": 100 * are_top_two.astype(float)}
    return pd.DataFrame(summary).reset_index()
