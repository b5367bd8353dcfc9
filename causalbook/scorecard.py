"""Every table, figure and testable claim of the two papers, judged from the record."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from causalbook import results
from causalbook.experiments.table4 import FAILS_BELOW

POINTS = 3
_ONLINE, _OFFLINE = ["seen", "unseen"], ["train", "test"]


class Evidence(NamedTuple):
    text: str
    holds: bool


class Claim(NamedTuple):
    """``printed`` is the evidence from the method as the paper gives it, ``working`` from ours."""

    where: str
    claim: str
    published: str
    printed: Evidence | None = None
    working: Evidence | None = None

    @property
    def verdict(self) -> str:
        if self.printed and self.printed.holds:
            return "replicated"
        if self.working and self.working.holds:
            return "replicated with changes"
        return "not replicated" if self.printed or self.working else "not reproducible"


def _record(table: str, **equal: object) -> pd.DataFrame:
    rows = results.recorded(table)
    if rows is None:
        raise FileNotFoundError(f"{table} has not been recorded; run `make paper`.")
    for column, value in equal.items():
        rows = rows[rows[column].astype(str) == str(value)]
    return rows


def _means(rows: pd.DataFrame, values: list[str], digits: int = 1) -> str:
    return " / ".join(results.summarise(rows.assign(all=0), ["all"], values, digits).iloc[0])


def _row(
    where: str, table: str, row: str, printed: str | None, working: str | None = None
) -> Claim:
    """A row of accuracies. A method that is meant to be invariant may also beat its paper."""
    values = _OFFLINE if table.startswith("zeng") else _ONLINE
    target = results.published(table).loc[row, values]

    def is_close(ours: pd.Series) -> bool:
        as_good = target.min() > 50 and ours.min() >= target.min() - POINTS
        return as_good or (ours - target).abs().max() <= POINTS

    def evidence(name: str | None) -> Evidence | None:
        if name is None:
            return None
        rows = _record(table, **{"buffer" if table == "table2" else "method": name})
        seeds = rows[values].apply(is_close, axis=1)
        text = f"{_means(rows, values)}; {seeds.sum()} of {len(seeds)} seeds hold"
        return Evidence(text, is_close(rows[values].mean()) or seeds.mean() >= 0.9)

    figures = " / ".join(f"{value:g}" for value in target)
    return Claim(
        where, f"{row}: {' / '.join(values)}", figures, evidence(printed), evidence(working)
    )


def _feature_selection() -> Iterator[Claim]:
    for metric, finds in {"v": True, "irm_gradient": True, "v_iid": False}.items():
        rows = _record("figure4_summary", metric=metric)
        rate = rows.top_two.mean()
        text = f"top two in {rate:.0f}% of seeds; share {_means(rows, ['colour_share'], 2)}"
        claim = f"{metric} {'ranks' if finds else 'does not rank'} colour first (in 80% of seeds)"
        yield Claim(
            "Figure 4", claim, "a plot", Evidence(text, rate >= 80 if finds else rate <= 20)
        )
    for name in ("online", "online_irm"):
        yield _row("Table 1", "table1", name, name)
    for name in ("oracle_irm", "variance_gating"):
        yield _row("Table 1", "table1", name, f"{name}_printed", name)
    softmax = _row("Section 3.1.2", "table1", "variance_gating", "variance_gating_printed_softmax")
    yield softmax._replace(claim="a softmax rule would do as well", published="not shown")
    for size in ("100000", "500000"):
        yield _row("Table 2", "table2", size, size)
    failures = _record("table4_failures").groupby("method").failures.mean()
    limits = results.published("table4_failures").failures

    def count(method: str, limit: float) -> Evidence:
        return Evidence(f"{failures[method]:g}", failures[method] <= limit + POINTS)

    limit = limits["oracle_irm"]
    yield Claim(
        "Table 4",
        "Oracle IRM fails in few of 36 settings",
        f"{limit:g}",
        None,
        count("oracle_irm", limit),
    )
    limit = limits[printed := "variance_gating_printed_algorithm2"]
    yield Claim(
        "Table 4",
        "gating fails in few of 36 settings",
        f"{limit:g}",
        count(printed, limit),
        count("variance_gating", limit),
    )
    good = _record("wide_sweep")[_ONLINE].min(axis=1) >= FAILS_BELOW
    sweep = Evidence(f"{good.sum()} of {len(good)} do", not good.any())
    yield Claim(
        "Appendix A", "no setting lets an online baseline ignore colour", "none does", sweep
    )


def _feature_discovery() -> Iterator[Claim]:
    for name in ("oracle_irm_v1", "oracle_irm_v2"):
        yield _row("Table 3", "table3", name, None, name)
    yield _row("Table 3", "table3", "pwb_star", "pwb_star_printed", "pwb_star")
    yield _row("Table 3", "table3", "pwb_star_control", None, "pwb_star_control")

    def beats(table: str, method: str, bar: float) -> Evidence:
        rows = _record(table, method=method)
        return Evidence(_means(rows, ["unseen"]), rows.unseen.mean() > bar)

    irm = _record("table3", method="oracle_irm_v1").unseen.mean()
    forms = (beats("table3", name, irm) for name in ("pwb_star_printed", "pwb_star"))
    yield Claim(
        "Table 3", f"PwB* beats Oracle IRM's unseen accuracy (ours: {irm:.1f})", "it does", *forms
    )
    bar = results.published("table3").unseen["pwb_star"] - POINTS
    forms = (beats("online_pwb", name, bar) for name in ("pwb_printed", "pwb"))
    yield Claim("Appendix B", "online PwB would match PwB*'s unseen accuracy", "never run", *forms)
    ablation = _record("ablation").groupby("method").unseen.mean()
    with_it, without = ablation["printed, section 4.3"], ablation["printed, no backtracking"]
    needed = Evidence(
        f"unseen {with_it:.1f} with, {without:.1f} without", with_it > without + POINTS
    )
    yield Claim("Section 4.1", "backtracking is crucial to the printed search", "not shown", needed)
    for quantity, r in results.published("agreement").r.items():
        found = (
            _record("agreement", form=form, quantity=quantity).iloc[0]
            for form in ("printed", "working")
        )
        forms = (
            Evidence(f"{row.r:.2f} ({row.low:.2f} to {row.high:.2f})", row.high >= r)
            for row in found
        )
        yield Claim(
            "Section 4.3",
            f"online and offline {quantity} correlate (interval reaches r)",
            f"{r:g}",
            *forms,
        )
    irm_grid = _record("table5").assign(worse=lambda rows: rows[_ONLINE].min(axis=1))
    spreads = _record("table6")[_ONLINE].min(axis=1).std(), irm_grid.worse.std()
    steadier = Evidence("sd {:.1f} against {:.1f}".format(*spreads), spreads[0] < spreads[1])
    yield Claim(
        "Tables 5, 6",
        "PwB* is less sensitive to its settings than IRM",
        "not shown",
        None,
        steadier,
    )
    best = irm_grid.groupby("architecture").worse.max()
    alike = Evidence(f"best {best.conv:.1f} and {best.fc:.1f}", abs(best.conv - best.fc) <= POINTS)
    yield Claim("Appendix B.1", "conv and FC networks do alike under IRM", "not shown", None, alike)


def _robust_networks() -> Iterator[Claim]:
    forms = [_record("printed_colouring"), _record("zeng_table1", method="baseline")]
    tempted = (Evidence(_means(rows, _OFFLINE), rows.test.mean() < 50) for rows in forms)
    yield Claim(
        "Section 4.1", "colour misleads the baseline (test below chance)", "it does", *tempted
    )
    for name in ("baseline", "greyscale", "adversarial", "irm"):
        yield _row("Table 1", "zeng_table1", name, None, name)
    for name in ("posterior_matching", "robust_nn"):
        yield _row("Table 1", "zeng_table1", name, f"{name}_printed", name)
    table = _record("zeng_table1")
    worse = table[_OFFLINE].min(axis=1).groupby(table.method).mean()
    best = worse[["adversarial", "posterior_matching", "irm", "robust_nn"]]
    leads = Evidence(
        f"{best.irm:.1f}; the next has {best.drop('irm').max():.1f}", best.idxmax() == "irm"
    )
    yield Claim(
        "Section 4.1",
        "IRM is the best of the four routes (by its lower accuracy)",
        "it has",
        None,
        leads,
    )
    for row, figures in results.published("zeng_table2").iterrows():
        text = " / ".join(f"{figures[name]:g}" for name in ("auc", "rig", "prediction_error"))
        yield Claim("Table 2", f"{row} on private logs: AUC / RIG / error", text)
    clicks = _record("zeng_table2")
    rivals = clicks[clicks.method.isin(["mainstream", "randomized", "mixture"])]
    bar = rivals.groupby("method").rig.mean().max()
    found = (_record("zeng_table2", method=name) for name in ("robust_nn_printed", "robust_nn"))
    wins = (Evidence(_means(rows, ["rig"], 3), rows.rig.mean() > bar) for rows in found)
    yield Claim(
        "Section 4.2",
        f"Robust NN has the best RIG (on our simulator; best rival {bar:.3f})",
        "it has",
        *wins,
    )


def scorecard() -> pd.DataFrame:
    """A row for each claim, with the published value, ours, and a verdict."""
    papers = {
        "Javed et al.": [*_feature_selection(), *_feature_discovery()],
        "Zeng et al.": [*_robust_networks()],
    }
    rows = [
        (
            paper,
            *claim[:3],
            *(form.text if form else "" for form in (claim.printed, claim.working)),
            claim.verdict,
        )
        for paper, claims in papers.items()
        for claim in claims
    ]
    return pd.DataFrame(
        rows, columns=["paper", "where", "claim", "published", "as printed", "working", "verdict"]
    )
