"""How the release 0.3 (68dae3e) made objects.pickle.gz. The tests use only the functions."""

import gzip
import pickle
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd


def predictions(model, X):
    """What a stored object answers for the rows X, as numbers."""
    if hasattr(model, "update"):
        return np.c_[model.u, model.v]
    if getattr(model, "classes_", ()) is None:  # a TableModel of a quantity
        return model.predict(X)
    for name in ("predict_proba", "decision_function", "predict", "transform"):
        if hasattr(model, name):
            return np.asarray(getattr(model, name)(X), float)


def taught(model, rows):
    """A copy that has gone on learning, or None if it has no way to."""
    model = deepcopy(model)
    learn = getattr(model, "partial_fit", getattr(model, "update", None))
    return learn and learn(**rows)


def shown(model):
    """The tables that a stored object shows of itself."""
    tables = {name: getattr(model, name, None) for name in ("pace_", "weights_", "history_")}
    tables |= {name: getattr(model, name, lambda: None)() for name in ("report", "courses")}
    tables["report"] = getattr(tables["report"], "table", tables["report"])
    return {name: table for name, table in tables.items() if table is not None}


def stream_models():
    from causalbook import StableReadout, invariance
    from causalbook.linear_irm import OracleIRM
    from causalbook.selection import GATE_RULES, OnlineLearner
    from causalbook.variance import VarianceTracker
    from causalbook.worlds.mdp import ColoredMDP

    steps = ColoredMDP((0.6, 0.99), switch=1e-3).draw(100_200)
    X, y, site = steps.one_hot(), steps.label, steps.latent
    later = {"X": X[100_000:], "y": y[100_000:]}
    for rule in GATE_RULES:
        for how, rows in [("fit", 100_000), ("partial_fit", 12_345)]:
            learner = OnlineLearner(rule, warm_up=1000, record_every=10_000)
            yield f"learner {rule}, {how}", getattr(learner, how)(X[:rows], y[:rows]), later
    learner = OnlineLearner("working", loss="squared").partial_fit(X[:15_000], 30 + y[:15_000])
    yield "learner of a quantity", learner, later | {"y": 30 + later["y"]}

    weights = np.random.default_rng(0).normal(size=(60, 3))
    tracker = VarianceTracker(3, 0.9, 0.95).update(weights[:50])
    yield "variance", tracker, {"weights": weights[50:]}
    halves = [(X[site == value], y[site == value]) for value in (0.6, 0.99)]
    yield "oracle", OracleIRM(steps=3000).fit(halves), later

    by_site = later | {"environment": site[100_000:]}
    for how in ("fit", "partial_fit"):
        yield f"readout, {how}", getattr(StableReadout(), how)(X[:9000], y[:9000]), later
        model = getattr(StableReadout(), how)(X[:3000], y[:3000], environment=site[:3000])
        yield f"readout by environment, {how}", model, by_site
    yield "readout, past a chunk", StableReadout().partial_fit(X[:17_000], y[:17_000]), later

    short = {"width": 4, "warm_up_steps": 20, "penalty_steps": 2}
    for name in dir(invariance):
        if name[0].isupper() and name != "Batch":
            model = getattr(invariance, name)(1.0, **short)
            yield name, model.fit(X[:3000], y[:3000], site[:3000]), later
    images = X[:300].reshape(-1, 1, 3, 4)
    model = invariance.ERM(architecture="conv", **short).fit(images, y[:300])
    yield "ERM conv", model, {"X": images[:20]}
    from torch import nn

    readings = 100 + 15 * X[:300]
    model = invariance.ERM(backbone=nn.Linear(12, 4), **short).fit(readings, y[:300])
    yield "ERM backbone", model, {"X": readings[:20]}


def shop_table():
    from causalbook.worlds.drifting import drifting

    table = drifting("step", rows=800, width=2).round(2)
    table["shop"] = np.resize(["north", "south", None], 800)
    table["gappy"] = np.where(np.arange(800) % 7, np.arange(800) * 37 % 11, np.nan)
    table["day"] = pd.date_range("2024-01-01", periods=200).repeat(4)
    return table


def table_models():
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    from causalbook import StableFeatureSelector, TrackingClassifier, TrackingRegressor
    from causalbook.stability import TableModel

    table = shop_table()
    X, y, day = table.drop(columns=["y", "day"]), table.y, table.day
    numbers = X.drop(columns="shop")
    for how in ("fit", "partial_fit"):
        selector = getattr(StableFeatureSelector(max_rows=1000), how)(numbers[:700], y[:700])
        yield f"selector, {how}", selector, {"X": numbers[700:], "y": y[700:]}

    trees = HistGradientBoostingRegressor(max_iter=5, random_state=0)
    encoder = make_column_transformer(("passthrough", ["x0", "x1"]), (OneHotEncoder(), ["shop"]))
    thirds = pd.qcut(y, 3, ["low", "middle", "high"]).astype(str)
    for name, estimator, target in [
        ("ridge", Ridge(), y),
        ("trees", trees, y),
        ("pipeline", make_pipeline(encoder, Ridge()), y),
        ("counts", PoissonRegressor(), np.exp(y / 2).round()),
        ("two classes", LogisticRegression(), y > 0),
        ("margins", RidgeClassifier(), y > 0),
        ("three classes", LogisticRegression(), thirds),
    ]:
        Tracking = TrackingRegressor if target.dtype == float else TrackingClassifier
        rows = {"X": X[700:], "y": target[700:], "time": day[700:]}
        fitted = Tracking(estimator).fit(X[:600], target[:600], day[:600])
        yield f"tracked {name}, fit", fitted, rows
        fed = deepcopy(fitted).partial_fit(X[600:700], target[600:700], day[600:700])
        yield f"tracked {name}, partial_fit", fed, rows
        model = TableModel(estimator, time_column=name == "trees").fit(X[:700], target[:700])
        yield f"table model {name}", model, {"X": X[700:]}
    spelt = day.dt.strftime("%d/%m/%Y")
    model = TrackingRegressor(time_column=False).fit(X[:120], y[:120], spelt[:120])
    yield "tracked default, fit", model, {"X": X[700:], "y": y[700:], "time": spelt[700:]}


if __name__ == "__main__":
    from causalbook import audit
    from causalbook.stability import advise

    stored = {"models": {}}
    for name, model, rows in [*stream_models(), *table_models()]:
        after = taught(model, rows)
        stored["models"][name] = {
            "pickle": pickle.dumps(model),  # before anything is asked of it
            "rows": rows,
            "before": predictions(model, rows.get("X")),
            "after": after and predictions(after, rows.get("X")),
            "shown": shown(model),
        }
    table = shop_table()
    table["stuck"] = np.random.default_rng(0).normal(size=800).round(2) * (table.index < 500)
    report, advice = audit(table, time="day"), advise(table, time="day")
    stored["report"] = {"pickle": pickle.dumps(report), "csv": report.to_csv()}
    stored["report"] |= {"unstable": report.unstable, "broken": report.broken}
    stored["advice"] = {"pickle": pickle.dumps(advice), "csv": advice.table.to_csv(), "data": table}
    Path(__file__).with_name("objects.pickle.gz").write_bytes(gzip.compress(pickle.dumps(stored)))
