"""A column's terms are learnt once, apply to later rows, and name nothing rare."""

import pickle

import numpy as np
import pandas as pd
import pytest

from causalbook.stability.terms import learn_terms


def test_a_number_is_standardised_without_its_codes_blanks_and_typos():
    values = np.random.default_rng(0).normal(50, 5, 2000)
    values[:40] = -9999
    values[40:60] = np.nan
    values[60] = 5e6
    column = pd.Series(values, name="heat")
    learnt = learn_terms(column)
    terms = learnt.of(column)
    assert learnt.names == ["heat", "heat is blank"]
    assert learnt.scale == pytest.approx(5, rel=0.05)
    assert (terms[:60] == [0, 1]).all()
    assert 3 < terms[60, 0] < 5
    np.testing.assert_allclose(terms.mean(0), learnt.means, atol=1e-5)
    np.testing.assert_allclose(terms.std(0), learnt.sds, atol=1e-4)
    np.testing.assert_array_equal(learnt.of(column[30:70]), terms[30:70])


def test_a_rare_flag_keeps_its_two_values():
    column = pd.Series(np.arange(1000) < 3, name="flag")
    learnt = learn_terms(column)
    assert np.ptp(learnt.of(column)) * learnt.scale == pytest.approx(1)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_rare_levels_are_pooled_and_never_named(dtype):
    cells = ["Ayr"] * 600 + ["Bath"] * 300 + [None] * 91 + ["secret"] * 9
    learnt = learn_terms(pd.Series(cells, name="town", dtype=dtype))
    assert learnt.names == ["town=Ayr", "town=Bath", "town=(blank)", "town=(other)"]
    assert b"secret" not in pickle.dumps(learnt)
    later = pd.Series(["Bath", None, "Cork", "Ayr"], dtype=dtype)
    assert learnt.of(later).argmax(1).tolist() == [1, 2, 3, 0]
