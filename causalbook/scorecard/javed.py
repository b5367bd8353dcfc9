"""The claims of Javed, White and Bengio (2020), under the chapter that holds their evidence."""

from collections.abc import Iterator
from functools import partial

from causalbook import results
from causalbook.experiments.table4 import FAILS_BELOW, decisive_knobs
from causalbook.scorecard.claims import FORMS, ONLINE, Claim, Evidence, beats, mean_text, recorded

_GATING = {form: f"variance_gating_{form}".removesuffix("_working") for form in FORMS}


def spurious_features(points: float) -> Iterator[Claim]:
    claims = {
        "v": "v singles out the two colour features",
        "irm_gradient": "Oracle IRM's gradient singles them out too",
        "v_iid": "On shuffled examples v no longer finds them",
    }
    for metric, claim in claims.items():
        rows = recorded("figure4_summary", metric=metric)
        rate, finds = rows.top_two.mean(), metric != "v_iid"
        reason = (
            f"They rank first and second in {rate:.0f}% of seeds, where the claim needs "
            f"{'at least 80' if finds else 'at most 20'}%."
        )
        share = f"share {mean_text(rows, ['colour_share'], 2)}"
        found = Evidence(share, rate >= 80 if finds else rate <= 20)
        yield Claim("Figure 4", claim, "a plot", found, reason=reason)
    shares = recorded("figure4").pivot(index=["seed", "feature"], columns="metric", values="share")
    r = shares.groupby("seed").apply(lambda one: one.v.corr(one.irm_gradient)).to_frame("r")
    yield Claim(
        "Section 3.1.3",
        "v carries the same information as IRM's gradient",
        "a plot",
        Evidence(f"r = {mean_text(r, ['r'], 2)}", r.r.mean() >= 0.9),
        reason=f"Over the twelve features their shares correlate {r.r.mean():.2f}; we ask for 0.9.",
    )


def feature_selection(points: float) -> Iterator[Claim]:
    figures = partial(Claim.of_figures, points)
    yield figures("Table 1", "Online learning", "table1", "online", printed="online")
    irm = {"printed": "oracle_irm_printed", "working": "oracle_irm"}
    aside = "the printed 1,000 steps end before the penalty starts"
    yield figures("Table 1", "Oracle IRM", "table1", "oracle_irm", aside, **irm)
    yield figures("Table 1", "Online IRM", "table1", "online_irm", printed="online_irm")
    yield figures("Table 1", "Variance gating", "table1", "variance_gating", **_GATING)
    softmax = {"printed": "variance_gating_printed_softmax"}
    aside = "a softmax of tiny numbers closes all gates alike"
    claim = figures("Section 3.1.2", "", "table1", "variance_gating", aside, **softmax)
    yield claim._replace(claim="A softmax rule for the gates would do as well")

    def needs_drift(method: str) -> Evidence:
        drifting, steady = (recorded("table1", method=method + end) for end in ("", "_control"))
        text = f"{mean_text(drifting, ONLINE)}; steady {mean_text(steady, ONLINE)}"
        return Evidence(text, drifting.unseen.mean() > 50 + points and steady.unseen.mean() < 50)

    claim_text = "Gating shuts colour because it drifts"
    reason = f"Unseen accuracy must pass {50 + points}, and stay under 50 with a steady latent."
    yield Claim.tested("Table 1", claim_text, "no control", reason, needs_drift, **_GATING)
    for size in ("100000", "500000"):
        name = f"Online IRM with a buffer of {int(size):,}"
        yield figures("Table 2", name, "table2", size, printed=size)


def feature_discovery(points: float) -> Iterator[Claim]:
    figures, aside = partial(Claim.of_figures, points), "the training schedule is ours"
    for version in ("v1", "v2"):
        row = f"oracle_irm_{version}"
        yield figures("Table 3", f"Oracle IRM {version}", "table3", row, aside, working=row)
    pwb = {"printed": "pwb_star_printed", "released": "pwb_star_released", "working": "pwb_star"}
    yield figures("Table 3", "PwB*", "table3", "pwb_star", **pwb)
    control = "pwb_star_control"
    yield figures("Table 3", "PwB* with a steady latent", "table3", control, working=control)
    reason = (
        f"A form passes if both accuracies are above {50 + points}; colour alone gives 10 unseen."
    )

    def blind(method: str) -> Evidence:
        rows = recorded("table3", method=method)
        return Evidence(mean_text(rows, ONLINE), rows[ONLINE].mean().min() > 50 + points)

    yield Claim.tested("Table 3", "PwB* learns to ignore colour", "it does", reason, blind, **pwb)
    claim = "Oracle IRM learns to ignore colour"
    yield Claim.tested("Table 3", claim, "it does", reason, blind, working="oracle_irm_v1")
    irm = recorded("table3", method="oracle_irm_v1").unseen.mean()
    yield Claim.tested(
        "Table 3",
        "PwB* beats Oracle IRM where colour is reversed",
        "it does",
        f"The bar is our Oracle IRM v1's {irm:.1f}, and every form gets the same 50,000 examples.",
        beats("table3", "unseen", irm),
        **pwb | {"working": "pwb_star_equal_data"},
    )
    runs = [recorded("backtracking", method=f"released{end}") for end in ("", "_no_backtracking")]
    with_it, without = (rows[ONLINE].mean().min() for rows in runs)
    text = " with it; ".join(mean_text(rows, ONLINE) for rows in runs) + " without"
    yield Claim(
        "Section 4.1",
        "Backtracking is crucial",
        "not shown",
        released=Evidence(text, with_it > without + points),
        reason=f"Without it, the lower accuracy goes from {with_it:.1f} to {without:.1f}.",
    )


def online_discovery(points: float) -> Iterator[Claim]:
    for quantity, r in results.published("agreement").r.items():
        theirs, own = (
            recorded("agreement", form=form, quantity=quantity).iloc[0]
            for form in ("printed", "working")
        )
        yield Claim(
            "Section 4.3",
            f"The online and the offline {quantity} correlate",
            f"r = {r:g}",
            Evidence(f"{theirs.r:.2f} ({theirs.low:.2f} to {theirs.high:.2f})", theirs.high >= r),
            reason=f"With the paper's evaluators the 95% interval must reach {r:g}; ours give "
            f"{own.r:.2f}, but are another method.",
        )
    bar = results.published("table3").unseen["pwb_star"] - points
    found = beats("papers_v", "unseen", bar)("pwb_papers_v")
    control = recorded("papers_v", method="pwb_papers_v_control").unseen.mean()
    yield Claim(
        "Appendix B",
        "With its online v, PwB would give results similar to PwB*",
        "never run",
        beats("online_pwb", "unseen", bar)("pwb_printed"),
        Evidence(f"{found.text}; control {control:.1f}", found.holds and control < 50),
        reason=f"With the paper's v, on far fewer than 40,000 proposals, unseen accuracy must pass "
        f"{bar:.1f}, and stay under 50 with a steady latent, or v was not what removed colour.",
    )


def grids(points: float) -> Iterator[Claim]:
    failures = recorded("table4_failures").groupby("method").failures.mean()
    limits, knobs = (
        results.published("table4_failures").failures,
        decisive_knobs(recorded("table4")),
    )
    printed = "variance_gating_printed_algorithm2"
    for name, limit, forms in [
        ("Oracle IRM", limits["oracle_irm"], {"working": "oracle_irm"}),
        ("Gating", limits[printed], _GATING | {"printed": printed}),
    ]:

        def count(method: str, limit: float = limit) -> Evidence:
            return Evidence(f"{failures[method]:g} fail", failures[method] <= limit + points)

        best = min(forms, key=lambda form: failures[forms[form]])
        reason = (
            f"At best {failures[forms[best]]:g} fail ({FORMS[best]}), with {limit + points:g} "
            f"allowed, and `{knobs[forms[best]]}` matters most."
        )
        claim = f"{name} fails in few of 36 settings"
        yield Claim.tested("Table 4", claim, f"{limit:g} fail", reason, count, **forms)
    sweep = recorded("wide_sweep")
    good = sweep[ONLINE].min(axis=1) >= FAILS_BELOW
    yield Claim(
        "Appendix A",
        "No setting lets an online baseline ignore colour",
        "none does",
        Evidence(f"{good.sum()} of {len(good)} do", not good.any()),
        reason=f"A setting counts if both its accuracies reach {FAILS_BELOW}.",
    )
    at_chance = (sweep[ONLINE] - 50).abs().max(axis=1) <= points
    uses_colour = ~at_chance & ((sweep.seen - sweep.unseen).abs() > points)
    neither = sweep[~at_chance & ~uses_colour]
    yield Claim(
        "Section 3.1.3",
        "Every failed baseline sits near 50% or uses colour",
        "every one",
        Evidence(f"{at_chance.sum()} near 50, {uses_colour.sum()} use colour", neither.empty),
        reason=f"{len(neither)} of {len(sweep)} settings are over {points} points from 50 with "
        "seen and unseen accuracy alike, as when only a few digits are learnt.",
    )
    irm = recorded("table5").assign(worse=lambda rows: rows[ONLINE].min(axis=1))
    best = irm.groupby("architecture").worse.max()
    yield Claim(
        "Appendix B.1",
        "Convolutional and fully connected networks do alike under IRM",
        "not shown",
        working=Evidence(f"{best.conv:.1f} and {best.fc:.1f}", abs(best.conv - best.fc) <= points),
        reason=f"Their best settings are {abs(best.conv - best.fc):.1f} points apart.",
    )
    pwb_sd, irm_sd = recorded("table6")[ONLINE].min(axis=1).std(), irm.worse.std()
    yield Claim(
        "Tables 5, 6",
        "PwB* is less sensitive to its settings than IRM",
        "not shown",
        working=Evidence(f"sd {pwb_sd:.1f} against {irm_sd:.1f}", pwb_sd < irm_sd),
        reason="We compare the lower accuracy's spread, though PwB*'s grid has gentler knobs.",
    )
