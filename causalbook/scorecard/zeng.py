"""The claims of Zeng et al. (2019), under the chapter that holds their evidence."""

from collections.abc import Iterator

from causalbook import results
from causalbook.names import readable
from causalbook.scorecard.claims import OFFLINE, Claim, Evidence, beats, mean_text, recorded


def robust_networks(points: float) -> Iterator[Claim]:
    table = "zeng_table1"
    by_digit, by_label = (
        Evidence(mean_text(rows, OFFLINE), rows.test.mean() < 50)
        for rows in (recorded("printed_colouring"), recorded(table, method="baseline"))
    )
    reason = "Test accuracy must fall below 50, which needs colour to follow the noisy label."
    claim = "Colour misleads the baseline"
    yield Claim("Section 4.1", claim, "it does", by_digit, by_label, reason=reason)
    memorised = "the published training accuracy is more than any rule earns on new examples"
    for row, name, aside in [
        ("baseline", "The baseline", memorised),
        ("greyscale", "The greyscale model", memorised),
        ("adversarial", "The adversarial network", memorised),
        ("posterior_matching", "Posterior matching", memorised),
        ("irm", "IRM", "the training schedule is ours"),
        ("robust_nn", "Robust NN", "the working form is another method, close to IRM"),
    ]:
        has_printed = row in ("posterior_matching", "robust_nn")
        forms = ({"printed": f"{row}_printed"} if has_printed else {}) | {"working": row}
        yield Claim.of_figures(points, "Table 1", name, table, row, aside, **forms)
    means = recorded(table).groupby("method")[OFFLINE].mean()
    rivals = means.test[["adversarial", "posterior_matching", "robust_nn"]]
    train = means.train[rivals.idxmax()]
    inverts = f" It gets that by inverting colour, and trains to {train:.1f}." if train < 50 else ""
    yield Claim.tested(
        "Section 4.1",
        "IRM has the best test accuracy of the four approaches",
        "it has",
        f"The best of the others is {readable(rivals.idxmax())}, {rivals.max():.1f}.{inverts}",
        beats(table, "test", rivals.max()),
        working="irm",
    )


def click_prediction(points: float) -> Iterator[Claim]:
    for row, figures in results.published_text("zeng_table2").iterrows():
        text = " / ".join(figures[["auc", "rig", "prediction_error"]])
        claim = f"{readable(row)} has the published AUC / RIG / prediction error"
        yield Claim("Table 2", claim, text, reason="The logs are private.")
    rivals = ["mainstream", "randomized", "mixture"]
    ours = recorded("zeng_table2").groupby("method").rig.mean()
    theirs = results.published("zeng_table2").rig
    lead, published_lead = (rig - rig[rivals].max() for rig in (ours, theirs))
    yield Claim.tested(
        "Section 4.2",
        "Robust NN predicts clicks best after a change of policy",
        "it does",
        "On our simulator, which meets the paper's assumptions, the lead in RIG is "
        f"{lead.robust_nn_printed:.5f} as printed and {lead.robust_nn:.5f} working, where the "
        f"published one is {published_lead.robust_nn:.4f}; any lead passes, however small.",
        beats("zeng_table2", "rig", ours[rivals].max(), 4),
        printed="robust_nn_printed",
        working="robust_nn",
    )
