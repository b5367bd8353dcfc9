"""Single runs of the audit, and of two established detectors of change to compare it with."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import linalg, stats

from causalbook.stability import StableFeatureSelector
from causalbook.stability.auditing import assess, audit
from causalbook.stability.auditing.design import build
from causalbook.stability.reading.table import load
from causalbook.worlds import real_tables
from causalbook.worlds.awkward_tables import trap
from causalbook.worlds.tables import simulate

_FEWEST_ROWS = 30  # of a level, for Hansen's test, as for the audit
_MOST_ROWS = 20_000  # of a real table, each of which is audited 60 times


def adwin(features: pd.DataFrame, y: pd.Series) -> list[str]:
    """River's ADWIN on each feature's agreement with the target; the earliest alarm comes first."""
    from river.drift import ADWIN

    features = features.astype(float)
    agreement = features.gt(features.mean()).eq(y > y.mean(), axis=0).astype(float)
    alarms = {}
    for name, column in agreement.items():
        detector = ADWIN()
        for step, value in enumerate(column.tolist()):
            detector.update(value)
            if detector.drift_detected:
                alarms[name] = step
                break
    return sorted(alarms, key=alarms.__getitem__)


def hansen_critical_value(regressors: int) -> float:
    """The 5% point, of which statsmodels lists only four.

    Each regressor, and the variance, adds an independent term of mean 1/6 and variance 1/45 to
    the statistic. This is the gamma distribution with those moments.
    """
    mean, variance = (regressors + 1) / 6, (regressors + 1) / 45
    return stats.gamma.isf(0.05, mean**2 / variance, scale=variance / mean)


def hansen(X: np.ndarray, y: np.ndarray) -> bool:
    """Hansen's joint test that a least-squares fit holds still. It names no column."""
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.diagnostic import breaks_hansen

    # It cannot take a level with a row or two, nor indicators that sum to one.
    common = X[:, np.count_nonzero(X, axis=0) >= _FEWEST_ROWS]
    regressors = linalg.orth(np.c_[np.ones(len(y)), common], rcond=1e-6)
    statistic, _ = breaks_hansen(OLS(y, regressors).fit())
    return bool(statistic > hansen_critical_value(regressors.shape[1]))


def on_simulated(scenario: str, rows: int, seed: int, detectors: Sequence[str]) -> pd.DataFrame:
    """Whether each detector accused any column, ``x0`` first, and ``x0`` alone."""
    table, accused = simulate(scenario, rows, seed), {}
    if "audit" in detectors:
        report = audit(table)
        shares = report.table.v_share.sort_values(ascending=False)
        # The paper's gates close on every feature whose v is above the mean.
        accused = {"audit": report.unstable, "raw_v": [*shares.index[shares > shares.mean()]]}
    if "adwin" in detectors:
        accused["adwin"] = adwin(table.drop(columns="y"), table.y)
    if "selector" in detectors:
        X = pd.get_dummies(table.drop(columns="y"))
        accused["selector"] = [*X.columns[~StableFeatureSelector().fit(X, table.y).get_support()]]
    records = [
        (k, bool(accused[k]), accused[k][:1] == ["x0"], accused[k] == ["x0"]) for k in detectors
    ]
    return pd.DataFrame(records, columns=["detector", "any", "first", "alone"])


def on_real_table(table: str, version: str, seed: int) -> pd.DataFrame:
    """Whether each detector raised any alarm, and whether it put the planted column first."""
    frame, planted = real_tables.version(table, version, seed, _MOST_ROWS)
    typed = load(frame, columns=None, **real_tables.arguments(table))
    design, report = build(typed.columns), assess(typed, alpha=0.05)
    columns = [name for name, place in design.terms.items() for _ in np.r_[place]]
    terms = pd.DataFrame(design.matrix[:, : len(columns)])
    accused = {
        "audit": report.unstable,
        "audit_without_rule": sorted(report.changes or {}, key=lambda n: -report.table.effect[n]),
        "linear_audit": assess(typed, alpha=0.05, model="linear").unstable,
        "adwin": [columns[int(term)] for term in adwin(terms, pd.Series(typed.y))],
    }
    records = [
        (name, bool(found), float(found[:1] == [planted]) if planted else np.nan)
        for name, found in accused.items()
    ]
    records.append(("hansen", hansen(design.matrix, typed.y), np.nan))
    return pd.DataFrame(records, columns=["detector", "any", "first"])


def as_it_is(table: str) -> pd.DataFrame:
    """The verdicts on a whole real table, and the change in its worst column."""
    report = audit(real_tables.load(table), **real_tables.arguments(table))
    counts = {v: (report.table.verdict == v).sum() for v in ("unstable", "stable", "untestable")}
    worst = report.changes[report.unstable[0]] if report.changes and report.unstable else ""
    return pd.DataFrame([{"rows": report.n_rows, **counts, "worst": worst}])


def on_trap(kind: str, reversal: bool, seed: int) -> pd.DataFrame:
    frame, keywords = trap(kind, seed, reversal)
    report = audit(frame, **keywords)
    found = {"any": bool(report.unstable), "found": "b" in report.unstable}
    return pd.DataFrame([found | {"untestable": np.mean(report.table.verdict == "untestable")}])
