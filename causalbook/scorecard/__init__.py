"""Every table, figure and testable claim of the two papers, judged from the record."""

import pandas as pd

from causalbook.scorecard import javed, zeng
from causalbook.scorecard.claims import FORMS

POINTS = 3  # of accuracy: how far a figure of ours may be from the published one
# Our chapters follow Zeng et al.'s order, but not quite the first paper's, which is this.
_FIRST_PAPERS_ORDER = (
    *("Section 3.1.2", "Figure 4", "Table 1", "Section 3.1.3", "Table 2"),
    *("Section 4.1", "Table 3", "Section 4.3"),
    *("Table 4", "Appendix A", "Appendix B", "Appendix B.1", "Tables 5, 6"),
)
_CHAPTERS = {
    "Javed et al.": [
        javed.spurious_features,
        javed.feature_selection,
        javed.feature_discovery,
        javed.online_discovery,
        javed.grids,
    ],
    "Zeng et al.": [zeng.robust_networks, zeng.click_prediction],
}


def scorecard() -> pd.DataFrame:
    """A row for each claim: the published value, ours in each form, a verdict and its reason."""
    rows = [
        {"paper": paper, "where": claim.where, "claim": claim.claim, "published": claim.published}
        | {
            name: claim.forms[form].text if form in claim.forms else ""
            for form, name in FORMS.items()
        }
        | {"verdict": claim.verdict, "reason": claim.reason, "chapter": chapter.__name__}
        for paper, chapters in _CHAPTERS.items()
        for chapter in chapters
        for claim in chapter(POINTS)
    ]
    card = pd.DataFrame(rows)
    place = card["where"][card.paper == "Javed et al."].map(_FIRST_PAPERS_ORDER.index)
    return (
        card.assign(place=place)
        .sort_values("place", kind="stable", ignore_index=True)
        .drop(columns="place")
    )


def as_markdown(card: pd.DataFrame) -> str:
    """Rows of the scorecard as a table whose claims link to their chapters."""
    lines = ["| Claim and verdict | Evidence |", "|---|---|"]
    for row in card.replace(r"\*", r"\\*", regex=True).to_dict("records"):
        forms = [name for name in ("published", *FORMS.values()) if row[name]]
        evidence = "<br>".join(f"*{name}:* {row[name]}" for name in forms)
        claim = f"{row['claim']} ([{row['where']}]({row['chapter']}.ipynb))"
        lines.append(
            f"| {claim}<br>**{row['verdict'].capitalize()}.** {row['reason']} | {evidence} |"
        )
    return "\n".join(lines)
