"""Single runs of the audit, and of established detectors of change to compare it with."""

import subprocess
from collections.abc import Hashable, Sequence
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing import assess, audit, basis
from causalbook.stability.auditing.design import build
from causalbook.stability.reading.table import load
from causalbook.stability.report import VERDICTS
from causalbook.stability.selector import StableFeatureSelector
from causalbook.stability.table import Table
from causalbook.worlds import documented, real_tables
from causalbook.worlds.awkward_tables import trap
from causalbook.worlds.tables import simulate

_MOST_ROWS = 8000  # of a real table, each of which is audited many times
_MOST_ROWS_IN_R = 1500  # as its time and memory grow with their square
# The number of breaks is chosen by BIC. It prints each one's row between the ends of its interval.
_BREAKPOINTS = """
found <- strucchange::breakpoints(y ~ ., data = read.csv(file("stdin")), h = 0.1)
at <- found$breakpoints
if (!anyNA(at)) {rows <- tryCatch(confint(found)$confint, error = function(e) cbind(at, at, at))
cat(t(ifelse(is.na(rows), at, rows)))}
"""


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


def _shifted(table: Table) -> list[Hashable]:
    """The columns, and the target as the level, whose distribution differs about some tenth of the
    rows. It is Kolmogorov and Smirnov's test, corrected for the cuts and the columns.
    """
    cuts = {table.nearest_date(tenth * len(table.y) / 10) for tenth in range(1, 10)}
    chances = {}
    for name, column in [*table.columns.items(), (documented.LEVEL, table.y)]:
        ranks = pd.factorize(column, sort=True)[0]  # in which a blank is a value
        chances[name] = min(
            stats.ks_2samp(ranks[:c], ranks[c:], method="asymp").pvalue for c in cuts
        )
    level = 0.05 / len(cuts) / len(chances)
    return sorted((name for name in chances if chances[name] < level), key=chances.__getitem__)


def _outcome(detector: str, event: documented.Event, found: bool, intervals: list[tuple]) -> dict:
    """In a control, whatever is ``found`` is a false alarm."""
    holds = [a <= event.between[1] and event.between[0] <= b for a, b in intervals if event.subject]
    return {
        "detector": detector,
        "is_control": not event.subject,
        "found": found,
        "dated": found and any(holds),
    }


def on_documented(table: str) -> pd.DataFrame:
    """Whether the audit, and a test of each column's distribution, name what changed."""
    (frame, keywords), event = documented.load(table), documented.EVENTS[table]
    typed = load(frame, "y", columns=None, **keywords)
    report, shifted = assess(typed, 0.05), _shifted(typed)
    rows = dict(report.table.iterrows()) | {documented.LEVEL: report.level}
    flagged = [name for name, row in rows.items() if row.verdict in ("unstable", "broken")]
    row = rows.get(event.subject, report.level)
    intervals = [(row.earliest, row.latest)] if pd.notna(row.changed_at) else []
    found, seen = (
        event.subject in each if event.subject else bool(each) for each in (flagged, shifted)
    )
    said = f"{row.verdict}: {row.note}" if event.subject else ", ".join(map(str, flagged))
    ours = _outcome("audit", event, found, intervals) | {"said": said}
    return pd.DataFrame([ours, _outcome("distributions", event, seen, [])])


def breakpoints(table: str) -> pd.DataFrame:
    """Bai and Perron's breaks, from R's strucchange. It names no column, so any break counts."""
    (frame, keywords), event = documented.load(table), documented.EVENTS[table]
    typed = load(frame, "y", columns=None, **keywords)
    typed = typed.rows(evenly_spaced(len(typed.y), _MOST_ROWS_IN_R))
    terms = pd.DataFrame(build(typed.columns, typed.dates).matrix).add_prefix("x").assign(y=typed.y)
    printed = subprocess.check_output(
        ["Rscript", "-e", _BREAKPOINTS], input=terms.to_csv(index=False), text=True
    )
    rows = np.array(printed.split(), int).reshape(-1, 3).clip(1, len(terms) - 1)
    intervals = [tuple(typed.when.iloc[[first - 1, last]]) for first, _, last in rows]
    return pd.DataFrame([_outcome("breakpoints", event, bool(intervals), intervals)])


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
    """Whether each detector accused any column, and the altered one first; and what is stable.

    ``stable`` is the altered column's verdict, or else the share of the sound, testable ones.
    """
    frame, altered = real_tables.version(table, version, seed, _MOST_ROWS)
    typed, records = load(frame, columns=None, **real_tables.arguments(table)), []
    reports = {"audit": assess(typed, 0.05)}
    if version in ("unchanging", "planted"):
        reports["linear_audit"] = assess(typed, 0.05, model="linear")
        with patch.object(basis, "_MOST_CLOCKS", 0):
            reports["audit_no_clocks"] = assess(typed, 0.05)
        shifted = [name for name in _shifted(typed) if name != documented.LEVEL]
        records.append(("distributions", bool(shifted), shifted[:1] == [altered], np.nan))
    for name, report in reports.items():
        verdicts = report.table.verdict
        judged = verdicts[[altered] if altered else ~verdicts.isin(["broken", "untestable"])]
        is_right = altered in (
            report.broken if version in ("units", "dead") else report.unstable[:1]
        )
        records.append((name, bool(report.unstable), is_right, np.mean(judged == "stable")))
    return pd.DataFrame(records, columns=["detector", "any", "first", "stable"])


def as_it_is(table: str) -> pd.DataFrame:
    """The verdicts on a whole real table, its worst change, and its broken columns."""
    report = audit(real_tables.load(table), **real_tables.arguments(table))
    counts = report.table.verdict.value_counts().reindex(VERDICTS, fill_value=0)
    notes = report.table.note
    faults = " ".join(
        f"{name}: {notes[name].partition('. ')[0].rstrip('.')}." for name in report.broken
    )
    worst = " ".join(notes[report.unstable[:1]])
    return pd.DataFrame([{"rows": report.n_rows, **counts, "worst": worst, "faults": faults}])


def on_trap(kind: str, reversal: bool, seed: int) -> pd.DataFrame:
    frame, keywords = trap(kind, seed, reversal)
    report = audit(frame, **keywords)
    found = {"any": bool(report.unstable), "found": "b" in report.unstable}
    return pd.DataFrame([found | {"stable": np.mean(report.table.verdict == "stable")}])
