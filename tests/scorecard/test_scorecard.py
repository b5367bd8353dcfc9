"""The verdicts."""

from causalbook import parameters
from causalbook.scorecard import scorecard
from causalbook.scorecard.claims import Claim, Evidence


def test_verdicts_follow_the_stated_rule():
    yes, no = Evidence("", True), Evidence("", False)
    verdicts = [
        Claim("", "", "", *forms).verdict
        for forms in [(yes, no), (no, yes), (no, yes, yes), (no, None), (None, None)]
    ]
    assert verdicts == [
        "replicated",
        "replicated with changes",
        "replicated as released",
        "not replicated",
        "not reproducible",
    ]
    card = scorecard()
    assert "nan" not in card.to_csv() and card.reason.str.endswith(".").all()
    assert set(card.chapter) <= set(parameters.CHAPTERS)


def test_a_published_margin_counts_and_a_different_figure_does_not():
    verdicts = scorecard().set_index("claim").verdict
    assert verdicts["PwB* with a steady latent has the published accuracies"] != "not replicated"
    assert verdicts["Robust NN has the published accuracies"] == "not replicated"


def test_the_margin_can_be_changed_as_the_exercise_does(monkeypatch):
    strict = scorecard().verdict
    monkeypatch.setattr("causalbook.scorecard.POINTS", 6)
    assert (scorecard().verdict != strict).any()
