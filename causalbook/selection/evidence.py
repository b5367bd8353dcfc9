"""What our gate rules have found about each feature, and the report that is made of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

Evidence = dict[str, np.ndarray]  # a number for each feature, by the name of its column


def column(evidence: Evidence, name: str, features: int) -> np.ndarray:
    """A copy of one column, which is blank if nothing has been found yet."""
    return evidence.get(name, np.full(features, np.nan)).copy()


def updated(evidence: Evidence, found: dict[str, Any], which: np.ndarray) -> Evidence:
    """New evidence, in which the features that ``which`` flags have what was just ``found``."""
    new = {
        name: np.where(which, values, column(evidence, name, len(which)))
        for name, values in found.items()
    }
    return evidence | new


def report(evidence: Evidence, is_shut: np.ndarray, further: Sequence[str]) -> pd.DataFrame:
    """A row for each feature, with its verdict. ``further`` names a rule's own columns."""
    names = ["v", "v_iid", "shut_at", "price", "ratio", "threshold", *further]
    table = pd.DataFrame({name: column(evidence, name, len(is_shut)) for name in names})
    verdicts = {
        "shut": is_shut,
        "untested": table.v.isna(),
        "cannot tell": column(evidence, "is_restless", len(is_shut)) == 1,
    }
    verdict = np.select(list(verdicts.values()), list(verdicts), "no drift found")
    table.insert(names.index("shut_at"), "verdict", verdict)
    return table.astype({"shut_at": "Int64"})
