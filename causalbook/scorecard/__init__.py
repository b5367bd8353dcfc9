"""Every table, figure and testable claim of the two papers, judged from the record."""

from collections.abc import Callable

import pandas as pd

from causalbook.scorecard import javed, zeng
from causalbook.scorecard.claims import FORMS, Claim

POINTS = 3  # of accuracy: how far a figure of ours may be from the published one; our choice
# The chapters, in order, and the heading that holds the evidence for each part of a paper.
_CHAPTERS = {
    javed.spurious_features: {"Figure 4": "figure-4", "Section 3.1.3": "figure-4"},
    javed.feature_selection: {
        "Table 1": "table-1",
        "Section 3.1.2": "table-1",
        "Table 2": "table-2-does-replay-rescue-online-irm",
        "Section 4": "why-not-follow-the-gradient-of-v",
    },
    javed.feature_discovery: {
        "Table 3": "table-3",
        "Section 4.1": "is-backtracking-crucial",
        "Appendix B.1": "two-more-checks",
    },
    javed.online_discovery: {
        "Section 4.3": "do-online-and-offline-measurements-agree",
        "Appendix B": "with-the-papers-own-v",
    },
    javed.grids: {
        "Table 4": "table-4-thirty-six-settings-each",
        "Appendix A": "the-wide-sweep-for-the-online-baselines",
        "Tables 5, 6": "tables-5-and-6-on-images",
    },
    zeng.robust_networks: {"Section 4.1": "cows-camels-and-environments", "Table 1": "table-1"},
    zeng.click_prediction: {"Table 2": "table-2-rebuilt"},
}


def scorecard() -> pd.DataFrame:
    """A row for each claim: the published value, ours in each form, a verdict and its reason."""
    rows = []
    for chapter, headings in _CHAPTERS.items():
        for claim in chapter(POINTS):
            rows.append(_row(claim, chapter, headings[claim.where]))
    return pd.DataFrame(rows)


def _row(claim: Claim, chapter: Callable, heading: str) -> dict[str, str]:
    """One row of the scorecard. ``chapter`` is the function that made the claim."""
    evidence = dict.fromkeys(FORMS.values(), "")
    for form, found in claim.forms.items():
        evidence[FORMS[form]] = found.text
    return {
        "paper": "Zeng et al." if chapter.__module__ == zeng.__name__ else "Javed et al.",
        "where": claim.where,
        "claim": claim.claim,
        "published": claim.published,
        **evidence,
        "verdict": claim.verdict,
        "conclusion": claim.conclusion,
        "reason": claim.reason,
        "chapter": chapter.__name__,
        "heading": heading,
    }


def figures() -> pd.DataFrame:
    """Each published accuracy with the range that we allow, and each of ours with its interval."""
    parts = []
    for chapter in _CHAPTERS:
        for claim in chapter(POINTS):
            if claim.figures is not None:
                parts.append(claim.figures.assign(where=claim.where))
    return pd.concat(parts, ignore_index=True)


def as_markdown(card: pd.DataFrame) -> str:
    """Rows of the scorecard as a table whose claims link to their evidence."""
    lines = ["| Claim and verdict | Evidence |", "|---|---|"]
    escaped = card.replace(r"\*", r"\\*", regex=True)  # or the star of PwB* would start italics
    for row in escaped.to_dict("records"):
        forms = [name for name in ("published", *FORMS.values()) if row[name]]
        evidence = "<br>".join(f"*{name}:* {row[name]}" for name in forms)
        link = f"[{row['where']}]({row['chapter']}.ipynb#{row['heading']})"
        verdict = f"**{row['verdict'].capitalize()}; the conclusion {row['conclusion']}.**"
        lines.append(f"| {row['claim']} ({link})<br>{verdict} {row['reason']} | {evidence} |")
    return "\n".join(lines)
