"""A model that is already fitted is audited as it is, on the rows as the user holds them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from causalbook import StableFeatureSelector, audit
from causalbook._support.style import render
from causalbook.stability import forward_test
from causalbook.worlds.deployments import FAULTS

N, ONSET = 3000, 2000
NAMES = ["angle", "load", "Site"]


def plant(seed):
    """A target with a hump in one column, a line in a neighbour of it, and a site's own level."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 360, N)
    load = 50 + 3 * np.sin(np.radians(angle)) + rng.normal(0, 5, N)
    site = rng.choice(["Ayr", "Bute", "Coll"], N)
    y = 2 * np.cos(np.radians(angle)) + 0.2 * load + (site == "Ayr") + rng.normal(size=N)
    return pd.DataFrame({"angle": angle, "load": load, "Site": site, "y": y})


def pipeline(last):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["Site"]), remainder="passthrough"), last
    )


PAST = plant(0)
TREES = pipeline(HistGradientBoostingRegressor(max_iter=40)).fit(PAST[NAMES], PAST.y)


def spoilt(fault, column="angle"):
    rows = plant(1)
    rows.loc[ONSET:, column] = FAULTS[fault](rows.loc[ONSET:, column], np.random.default_rng(0))
    return rows


@pytest.mark.parametrize("fault", [name for name in FAULTS if name != "mirrored"])
def test_the_spoilt_column_comes_first_with_its_date_and_its_share_of_the_loss(fault):
    rows = spoilt(fault)
    report = audit(rows, model=FrozenEstimator(TREES))
    errors = (rows.y - TREES.predict(rows[NAMES])) ** 2
    before, after = errors[:ONSET].mean(), errors[ONSET:].mean()
    assert [report.loss.before, report.loss.after] == pytest.approx([before, after], rel=0.1)
    assert report.unstable + report.broken == [report.table.index[0]] == ["angle"]
    assert report.table.cost["angle"] == pytest.approx(1 - before / after, abs=0.12)
    assert [report.table.changed_at["angle"], report.loss.changed_at] == pytest.approx(
        [ONSET] * 2, abs=0.03 * N
    )


def test_a_sound_model_costs_nothing_and_its_loss_holds():
    report = audit(plant(1), model=TREES)
    assert set(report.table.verdict) == {"stable"} and (report.table.cost == 0).all()
    assert "shows no change" in report.loss.note and report.dates.empty


def test_a_fitted_model_is_used_as_it_is_and_its_clone_is_fitted_anew():
    rows = spoilt("stuck", "load")[["angle", "load", "y"]]
    ridge = Ridge().fit(PAST[["angle", "load"]], PAST.y)
    frozen, fitted, fresh = (
        audit(rows, model=each) for each in (FrozenEstimator(ridge), ridge, clone(ridge))
    )
    assert frozen.to_csv() == fitted.to_csv() != fresh.to_csv()
    assert fitted.loss.note.startswith("Your") and fresh.loss.note.startswith("The audit's")


@pytest.mark.parametrize("how", [{}, {"sep": ";", "decimal": ","}])
def test_a_file_gives_the_model_what_pandas_would(how, tmp_path):
    rows = spoilt("wrapped round").round(3).assign(t=range(N))
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False, **how)
    from_file = audit(tmp_path / "rows.csv", time="t", model=TREES)
    np.testing.assert_allclose(from_file.table.cost, audit(rows, time="t", model=TREES).table.cost)
    assert render(from_file.plot(), "png")


@pytest.mark.parametrize("last", [LogisticRegression(max_iter=500), LinearSVC()])
@pytest.mark.parametrize("labels", [[False, True], ["No", "Yes"], [7, 3, 5]])
def test_a_classifier_is_matched_to_the_target_by_its_labels(labels, last):
    def classes(rows):
        return np.take(labels, pd.qcut(rows.y, len(labels), labels=False))

    model = clone(pipeline(last)).fit(PAST[NAMES], classes(PAST))
    rows = spoilt("mirrored", "load")
    assert audit(rows.assign(y=classes(rows)), model=model).table.index[0] == "load"


def test_an_effect_that_grew_costs_what_the_old_weight_misses(rng):
    X = rng.normal(size=(N, 2))
    model = Ridge().fit(X, X.sum(1))  # on an array, so it names no column
    y = X[:, 0] + np.where(np.arange(N) < ONSET, 1, 2) * X[:, 1] + rng.normal(size=N)
    report = audit(pd.DataFrame(X).assign(y=y), model=model)
    assert report.unstable == [1] and report.table.cost[1] == pytest.approx(1 / 2, abs=0.1)
    assert StableFeatureSelector(model=model).fit(X, y).get_support().tolist() == [True, False]


def test_a_shift_of_the_level_is_charged_to_the_level():
    rows = plant(1)
    report = audit(rows.assign(y=rows.y + 1.0 * (rows.index >= ONSET)), model=TREES)
    assert report.level.cost == pytest.approx(0.47, abs=0.1) and report.table.cost.max() < 0.1


def test_a_model_of_counts_is_judged_by_its_squared_error(rng):
    X = pd.DataFrame(rng.normal(size=(N, 2)), columns=["a", "b"])
    y = rng.poisson(10 * np.exp(0.5 * X.a + 0.3 * X.b))
    model = PoissonRegressor(alpha=0).fit(X, y)
    X.loc[ONSET:, "b"] *= -1
    report = audit(X.assign(y=y), model=model)
    assert report.unstable == ["b"] and report.loss_by_block.name == "squared error"
    assert report.loss.before == pytest.approx(y.mean(), rel=0.15)


def test_the_forward_test_takes_a_fitted_model():
    past, _ = forward_test(spoilt("wrapped round"), past_share=0.9, model=TREES)
    assert past.unstable == ["angle"]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda rows: rows.drop(columns="load"), {}, "input 'load' is not a column"),
        (lambda rows: rows.assign(Site="Mull"), {}, "cannot predict these rows.*Mull"),
        (lambda rows: rows.assign(y=rows.y > 10), {"task": "binary"}, "is no classifier"),
    ],
)
def test_rows_that_do_not_suit_the_model_are_refused_with_the_cause(change, options, cause):
    with pytest.raises(ValueError, match=cause):
        audit(change(plant(1)), model=TREES, **options)


def test_a_class_that_the_model_never_saw_is_named(rng):
    X = rng.normal(size=(N, 1))
    y = np.where(rng.random(N) < expit(X[:, 0]), "up", "down")
    with pytest.raises(ValueError, match="holds fall, but the model's classes are down, up"):
        audit(
            pd.DataFrame(X).assign(y=np.char.replace(y, "down", "fall")),
            model=LogisticRegression().fit(X, y),
        )


def test_a_column_in_another_letter_case_keeps_its_cost():
    report = audit(spoilt("stuck").rename(columns=str.upper), "Y", model=TREES)
    assert report.table.index[0] == "ANGLE" and report.table.cost["ANGLE"] > 0.5
