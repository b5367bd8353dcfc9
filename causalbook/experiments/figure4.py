"""Figure 4 of Javed et al.: which features do v, v_iid and IRM's gradient accuse?"""

from collections.abc import Sequence

import pandas as pd

from causalbook.experiments._jobs.linear import shares
from causalbook.runs import Runner, grid


def figure4(runner: Runner, seeds: Sequence[int], **settings: object) -> pd.DataFrame:
    """A row for each seed, metric and feature. ``settings``: the stream's and the learner's."""
    return runner.run(shares, grid(seed=seeds, metric=["v", "v_iid", "irm_gradient"]), **settings)


def ablation(runner: Runner, seeds: Sequence[int], **stream: object) -> pd.DataFrame:
    """The same with α and β exchanged, and with a learning rate too small to track the latent."""
    changes = {
        "α = 0.999, β = 0.9999": {"alpha": 0.999, "beta": 0.9999},
        "α = 0.9999, β = 0.999": {"alpha": 0.9999, "beta": 0.999},
        "learning rate 1e-5": {"learning_rate": 1e-5},
    }
    cases = [
        (case | {"setting": name}, stream | case | change)
        for name, change in changes.items()
        for case in grid(seed=seeds, metric=["v", "v_iid"])
    ]
    return runner.run_labelled(shares, cases)


def colour_summary(table: pd.DataFrame, by: Sequence[str] = ("metric",)) -> pd.DataFrame:
    """For each seed, the colours' joint share, and 100 if they are the top two features, else 0."""
    wide = table.pivot_table("share", [*by, "seed"], "feature", sort=False)
    colours, digits = wide[[10, 11]], wide[list(range(10))]
    top_two = colours.min(axis=1) > digits.max(axis=1)
    return pd.DataFrame(
        {"colour_share": colours.sum(axis=1), "top_two": 100.0 * top_two}
    ).reset_index()
