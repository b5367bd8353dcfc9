"""Single runs of the audit, and of established detectors of change to compare it with."""

import subprocess
from collections.abc import Hashable, Sequence
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats

from causalbook._support.thinning import evenly_spaced
from causalbook.stability.auditing import assess, audit, basis, own_model
from causalbook.stability.auditing.design import build, left_out
from causalbook.stability.reading.table import load
from causalbook.stability.report import VERDICTS
from causalbook.stability.selector import StableFeatureSelector
from causalbook.stability.table import Table
from causalbook.stability.terms import LevelTerms
from causalbook.worlds import documented, real_tables
from causalbook.worlds.awkward_tables import trap
from causalbook.worlds.tables import simulate

_ALPHA = 0.05  # every detector's chance of a false alarm; the audit's default
_MOST_ROWS = 8000  # of a real table, each of which is audited many times
_MOST_ROWS_IN_R = 1500  # as its time and memory grow with their square
_PARTS = 10  # the test of distributions may cut after each tenth of the rows; a round number
# The number of breaks is chosen by BIC. It prints each one's row between the ends of its interval.
_BREAKPOINTS = """
found <- strucchange::breakpoints(y ~ ., data = read.csv(file("stdin")), h = 0.1)
at <- found$breakpoints
if (!anyNA(at)) {rows <- tryCatch(confint(found)$confint, error = function(e) cbind(at, at, at))
cat(t(ifelse(is.na(rows), at, rows)))}
"""


def adwin(features: pd.DataFrame, y: pd.Series) -> list[str]:
    """The features on which River's ADWIN (adaptive windowing) raises an alarm, earliest first.

    It watches each feature's agreement with the target: 1 in a row where both lie on the same
    side of their means, and 0 otherwise.
    """
    from river.drift import ADWIN

    features = features.astype(float)
    feature_is_high = features.gt(features.mean())
    target_is_high = y > y.mean()
    agreement = feature_is_high.eq(target_is_high, axis=0).astype(float)
    first_alarm = {}
    for name, column in agreement.items():
        detector = ADWIN()
        for step, value in enumerate(column.tolist()):
            detector.update(value)
            if detector.drift_detected:
                first_alarm[name] = step
                break
    return sorted(first_alarm, key=lambda name: first_alarm[name])


def _shifted(table: Table) -> list[Hashable]:
    """The columns whose distribution changes, smallest p-value first. The target is the level.

    The two-sample Kolmogorov–Smirnov test compares the rows before and after each cut, with
    Bonferroni's correction for the number of cuts and of columns.
    """
    cuts = {table.nearest_date(part * len(table.y) / _PARTS) for part in range(1, _PARTS)}
    p_values = {}
    for name, column in [*table.columns.items(), (documented.LEVEL, table.y)]:
        ranks = pd.factorize(column, sort=True)[0]  # in which a blank is a value
        tests = [stats.ks_2samp(ranks[:cut], ranks[cut:], method="asymp") for cut in cuts]
        p_values[name] = min(test.pvalue for test in tests)
    corrected_alpha = _ALPHA / len(cuts) / len(p_values)
    shifted = [name for name in p_values if p_values[name] < corrected_alpha]
    return sorted(shifted, key=lambda name: p_values[name])


def _documented_table(name: str) -> Table:
    frame, keywords = documented.load(name)
    return load(frame, "y", columns=None, **keywords)


def _is_found(event: documented.Event, accused: list) -> bool:
    """Whether the event's subject is accused; or, in a control, which has none, anything at all."""
    if event.subject:
        return event.subject in accused
    return bool(accused)


def _outcome(detector: str, event: documented.Event, found: bool, intervals: list[tuple]) -> dict:
    """One detector's row. In a control, whatever is ``found`` is a false alarm.

    A change is ``dated`` if it is found, and one of ``intervals`` overlaps the documented one.
    """
    is_control = not event.subject
    dated = False
    if found and not is_control:
        earliest, latest = event.between
        dated = any(start <= latest and earliest <= end for start, end in intervals)
    return {"detector": detector, "is_control": is_control, "found": found, "dated": dated}


def on_documented(table: str) -> pd.DataFrame:
    """Whether the audit, and a test of each column's distribution, name a documented change.

    Columns: ``detector``, ``is_control``, ``found``, ``dated``, and what the audit ``said``.
    """
    event = documented.EVENTS[table]
    typed = _documented_table(table)
    report = assess(typed, _ALPHA)
    findings = dict(report.table.iterrows())
    findings[documented.LEVEL] = report.level
    flagged = [name for name, row in findings.items() if row.verdict in ("unstable", "broken")]
    finding = findings.get(event.subject, report.level)
    intervals = []
    if pd.notna(finding.changed_at):
        intervals.append((finding.earliest, finding.latest))

    by_audit = _outcome("audit", event, _is_found(event, flagged), intervals)
    if event.subject:
        by_audit["said"] = f"{finding.verdict}: {finding.note}"
    else:
        by_audit["said"] = ", ".join(map(str, flagged))
    by_distributions = _outcome("distributions", event, _is_found(event, _shifted(typed)), [])
    return pd.DataFrame([by_audit, by_distributions])


def breakpoints(table: str) -> pd.DataFrame:
    """Bai and Perron's (2003) breaks in a linear regression, from R's strucchange.

    It names no column, so any break counts. Columns: ``detector``, ``is_control``, ``found``
    and ``dated``.
    """
    typed = _documented_table(table)
    typed = typed.rows(evenly_spaced(len(typed.y), _MOST_ROWS_IN_R))
    design = build(typed.columns.drop(columns=list(left_out(typed))))
    # A column's first level is left out, as the others and the intercept imply it.
    implied = [p.places[0] for p in design.parts.values() if isinstance(p.terms, LevelTerms)]
    terms = pd.DataFrame(design.matrix).drop(columns=implied).add_prefix("x").assign(y=typed.y)
    printed = subprocess.check_output(
        ["Rscript", "-e", _BREAKPOINTS], input=terms.to_csv(index=False), text=True
    )
    breaks = np.array(printed.split(), int).reshape(-1, 3)  # first, best and last row of each
    breaks = breaks.clip(1, len(terms) - 1)
    # R counts from 1, and names the last row before a break.
    intervals = [tuple(typed.when.iloc[[first - 1, last]]) for first, _, last in breaks]
    outcome = _outcome("breakpoints", documented.EVENTS[table], bool(intervals), intervals)
    return pd.DataFrame([outcome])


def on_simulated(scenario: str, rows: int, seed: int, detectors: Sequence[str]) -> pd.DataFrame:
    """What each detector accuses in a simulated table, where any change is in ``x0``.

    Columns: ``detector``, and whether it accused ``any`` column, ``x0`` ``first``, and ``x0``
    ``alone``. The detector ``raw_v`` is read from the audit's report, so it needs ``audit`` too.
    """
    table = simulate(scenario, rows, seed)
    features = table.drop(columns="y")
    accused: dict[str, list] = {}
    if "audit" in detectors:
        report = audit(table)
        accused["audit"] = report.unstable
        # Javed et al.'s gates close on every feature whose v is above the mean.
        shares = report.table.v_share.sort_values(ascending=False)
        accused["raw_v"] = list(shares.index[shares > shares.mean()])
    if "adwin" in detectors:
        accused["adwin"] = adwin(features, table.y)
    if "selector" in detectors:
        X = pd.get_dummies(features)
        is_kept = StableFeatureSelector().fit(X, table.y).get_support()
        accused["selector"] = list(X.columns[~is_kept])
    records = []
    for detector in detectors:
        names = accused[detector]
        records.append((detector, bool(names), names[:1] == ["x0"], names == ["x0"]))
    return pd.DataFrame(records, columns=["detector", "any", "first", "alone"])


def on_real_table(table: str, version: str, seed: int) -> pd.DataFrame:
    """What each detector accuses in a version of a real table, in which one column may be altered.

    Columns: ``detector``; whether it accused ``any`` column; whether the altered one came
    ``first`` (or, if its record was spoilt, was called broken); and ``stable``, which is 1 if the
    altered column was called stable. With none altered, it is the share of the sound, testable
    columns that were.
    """
    frame, altered = real_tables.version(table, version, seed, _MOST_ROWS)
    typed = load(frame, columns=None, **real_tables.arguments(table))
    records = []
    reports = {"audit": assess(typed, _ALPHA)}
    if version in ("unchanging", "planted"):  # the rivals run on these two alone
        reports["linear_audit"] = assess(typed, _ALPHA, model="linear")
        with patch.object(basis, "_MOST_CLOCKS", 0):
            reports["audit_no_clocks"] = assess(typed, _ALPHA)
        with patch.object(own_model, "_WORTH_KEEPING", 1):
            reports["audit_no_trees"] = assess(typed, _ALPHA)
        shifted = [name for name in _shifted(typed) if name != documented.LEVEL]
        records.append(("distributions", bool(shifted), shifted[:1] == [altered], np.nan))
    for detector, report in reports.items():
        verdicts = report.table.verdict
        if altered:
            judged = verdicts[[altered]]
        else:
            judged = verdicts[~verdicts.isin(["broken", "untestable"])]
        if version in ("units", "dead"):
            is_right = altered in report.broken
        else:
            is_right = altered in report.unstable[:1]
        records.append((detector, bool(report.unstable), is_right, np.mean(judged == "stable")))
    return pd.DataFrame(records, columns=["detector", "any", "first", "stable"])


def as_it_is(table: str) -> pd.DataFrame:
    """The audit of a whole, unaltered real table, as one row.

    Columns: ``rows``, a count for each verdict, the note on the ``worst`` unstable column, and
    ``faults``, the first sentence of the note on each broken one.
    """
    report = audit(real_tables.load(table), **real_tables.arguments(table))
    counts = report.table.verdict.value_counts().reindex(VERDICTS, fill_value=0)
    notes = report.table.note
    faults = []
    for name in report.broken:
        first_sentence = notes[name].partition(". ")[0].rstrip(".")
        faults.append(f"{name}: {first_sentence}.")
    worst = " ".join(notes[report.unstable[:1]])  # empty if nothing is unstable
    row = {"rows": report.n_rows, **counts, "worst": worst, "faults": " ".join(faults)}
    return pd.DataFrame([row])


def on_trap(kind: str, reversal: bool, seed: int) -> pd.DataFrame:
    """The audit of a table built to mislead it, with or without a ``reversal`` of b's weight.

    Columns: whether ``any`` column is unstable, whether b is (``found``), and the share that is
    ``stable``.
    """
    frame, keywords = trap(kind, seed, reversal)
    report = audit(frame, **keywords)
    row = {
        "any": bool(report.unstable),
        "found": "b" in report.unstable,
        "stable": np.mean(report.table.verdict == "stable"),
    }
    return pd.DataFrame([row])
