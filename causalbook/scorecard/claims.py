"""A claim, its evidence in each form of a method, and the verdict that follows."""

from collections.abc import Callable
from typing import NamedTuple, Self

import pandas as pd

from causalbook.scorecard.rule import Outcome

# The forms of a method, from the most faithful to the least, and their columns in the scorecard.
FORMS = {"printed": "as printed", "released": "as released", "working": "working"}
# The verdict on a claim, by the most faithful form in which it holds.
_VERDICTS = {
    "printed": "replicated",
    "released": "replicated as released",
    "working": "replicated with changes",
}
_CONCLUSIONS = {Outcome.FAILS: "falls", Outcome.UNCLEAR: "is open", Outcome.HOLDS: "stands"}
# The two halves of a sentence such as "As printed, it fails".
_IN_FORM = {"printed": "As printed", "released": "As released", "working": "In our working form"}
_ENDS = {Outcome.FAILS: "it fails", Outcome.UNCLEAR: "we cannot tell", Outcome.HOLDS: "it holds"}


class Evidence(NamedTuple):
    """What we measured, as the scorecard shows it, whether the claim holds by it, and why."""

    text: str
    outcome: Outcome
    why: str = ""


Test = Callable[[str], Evidence]  # takes the name of a method in the record


class Claim(NamedTuple):
    """A claim at ``where`` in a paper, with the evidence from each form of the method that we ran.

    ``published`` is the paper's own evidence, and ``remark`` what else a reader needs to know.
    ``moral`` judges what the paper concludes from the claim, if that can outlive the claim itself.
    ``figures`` has a row for each published accuracy, and each of ours.
    """

    where: str
    claim: str
    published: str
    printed: Evidence | None = None
    working: Evidence | None = None
    released: Evidence | None = None
    remark: str = ""
    moral: Outcome | None = None
    figures: pd.DataFrame | None = None

    @property
    def forms(self) -> dict[str, Evidence]:
        """The evidence that there is, from the most faithful form to the least."""
        every = {form: getattr(self, form) for form in FORMS}
        return {form: evidence for form, evidence in every.items() if evidence is not None}

    @property
    def outcome(self) -> Outcome:
        """The best outcome of any form. With no evidence, it is unclear."""
        outcomes = [evidence.outcome for evidence in self.forms.values()]
        return max(outcomes, default=Outcome.UNCLEAR)

    @property
    def verdict(self) -> str:
        """The first form in which the claim holds, or else why there is none, in words."""
        if not self.forms:
            return "not reproducible"
        for form, evidence in self.forms.items():
            if evidence.outcome == Outcome.HOLDS:
                return _VERDICTS[form]
        return "not replicated" if self.outcome == Outcome.FAILS else "inconclusive"

    @property
    def reason(self) -> str:
        """Why the claim has its verdict: a sentence for each form, and then the remark."""
        sentences = [
            f"{_IN_FORM[form]}, {_ENDS[evidence.outcome]}: {evidence.why}."
            for form, evidence in self.forms.items()
        ]
        return " ".join([*sentences, self.remark]).strip()

    @property
    def conclusion(self) -> str:
        """Whether the paper's conclusion stands: by the ``moral``, or else by the claim itself."""
        outcome = self.outcome if self.moral is None else self.moral
        return _CONCLUSIONS[outcome]

    @classmethod
    def tested(
        cls, where: str, claim: str, published: str, remark: str, test: Test, **forms: str
    ) -> Self:
        """Put the same ``test`` to the method that stands for each form, as ``printed="irm"``."""
        evidence: dict = {form: test(method) for form, method in forms.items()}
        return cls(where, claim, published, remark=remark, **evidence)
