"""The sums by cell, and the running totals, against the same equations worked on the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from causalbook.stability.auditing import glm, noise, scan
from causalbook.stability.auditing.basis import Basis, Curves
from causalbook.stability.auditing.design import build
from causalbook.stability.auditing.evidence import CellEvidence, of_series
from causalbook.stability.auditing.fitting import Regression
from causalbook.stability.auditing.timeline import Timeline
from causalbook.stability.regression import LOGISTIC

SEEDS = st.integers(0, 1000)


def straight_regression(X, y, family):
    """The audit's regression with no bends, fitted; and its terms."""
    design = build(pd.DataFrame(X))
    timeline = Timeline(pd.Series(np.arange(len(y))))
    basis = Basis(design, Curves(design, 0, False), timeline.cell, False, np.empty((len(y), 0)))
    regression = Regression(basis, design.matrix, y, family, timeline)
    regression.fit([])
    return regression, design.matrix


def random_evidence(seed, cells):
    rng = np.random.default_rng(seed)
    information = rng.uniform(1, 9, cells)
    score = rng.normal(size=cells) * np.sqrt(information)
    squares = information * rng.uniform(0.5, 2, cells)
    evidence = CellEvidence(score, np.diag(information), information, squares, 1000)
    return evidence.given(np.vstack([np.ones(cells), rng.normal(size=cells)]))


@given(SEEDS, st.integers(8, 60), st.integers(0, 2))
def test_running_totals_give_each_windows_chi2(seed, cells, scale):
    evidence = random_evidence(seed, cells)
    S, C, information, squares, _ = evidence
    windows, slow = scan.windows(cells, scale), []
    for start, cut, stop in zip(*windows, strict=True):
        f = np.zeros(cells)
        f[start:cut] = -1 / information[start:cut].sum()
        f[cut:stop] = 1 / information[cut:stop].sum()
        slow.append((f @ S) ** 2 / (f @ C @ f) / max(1, f**2 @ squares / (f**2 @ information)))
    np.testing.assert_allclose(scan.Wavelets(evidence).chi2(windows), slow, rtol=1e-2, atol=1e-4)


@given(SEEDS, st.integers(4, 60))
def test_running_totals_give_each_steps_sums(seed, cells):
    evidence, F = random_evidence(seed, cells), noise.steps(cells)
    U, V = noise.step_sums(evidence)
    np.testing.assert_allclose(U, F @ evidence.score, atol=1e-6)
    np.testing.assert_allclose(V, np.diag(F @ evidence.covariance @ F.T), atol=1e-5)


@settings(max_examples=4)
@given(SEEDS, st.integers(20, 180))
def test_freeing_a_change_in_the_sums_equals_fitting_it_to_the_rows(seed, cut):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (3000, 2))
    y = rng.binomial(1, expit(X[:, 0] + X[:, 1] * (1 + (np.arange(3000) > 1500)))).astype(float)
    regression, terms = straight_regression(X, y, LOGISTIC)
    shape = 1.0 * (np.arange(200) >= cut)
    step = regression.change(shape[None], [2])
    regression.fit([step])
    cell = regression.timeline.cell
    rows = np.c_[terms, regression.segments.loadings[:, cell, 0].T, terms[:, 1] * shape[cell]]
    plain = LogisticRegression(C=4, tol=1e-8, max_iter=1000).fit(rows, y)
    solved = regression.given([regression.segments, step]).solution
    assert solved[[1, 2, -1]] == pytest.approx(plain.coef_[0, [0, 1, -1]], abs=5e-3)


@settings(max_examples=5)
@given(SEEDS)
def test_the_small_model_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 3))
    y = rng.binomial(1, expit(X.sum(1))).astype(float)
    theirs = LogisticRegression(C=4, fit_intercept=False, tol=1e-8).fit(X, y).coef_[0]
    assert glm.fit(X, y, LOGISTIC) == pytest.approx(theirs, abs=0.02)


def p_value(series):
    evidence, _ = of_series(series, np.linspace(0, len(series), 201).astype(int))
    return scan.scan(evidence, noise.measure(evidence), 0.05).p_value


@pytest.mark.parametrize("memory", [0, 0.9])
def test_noise_raises_no_more_alarms_than_alpha(memory, rng):
    runs = [p_value(lfilter([1], [1, -memory], rng.normal(size=10_000))) for _ in range(200)]
    assert np.mean(np.array(runs) < 0.5) > 0 and np.mean(np.array(runs) < 0.05) <= 0.06


@given(SEEDS, st.floats(0.5, 1e4), st.integers(1, 6))
def test_no_change_is_so_large_that_it_hides_itself(seed, size, steps):
    rng = np.random.default_rng(seed)
    cuts = np.sort(rng.choice(np.arange(400, 3601, 400), steps, replace=False)) + 7
    assert p_value(size * (np.digitize(np.arange(4000), cuts) % 2) + rng.normal(size=4000)) < 1e-3
