"""How the release fad8882 made objects.pickle.gz. The tests use only the two functions."""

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
    asked = ("predict_proba", "decision_function", "predict", "transform")
    return np.asarray(
        next(getattr(model, name) for name in asked if hasattr(model, name))(X), float
    )


def taught(model, rows):
    """A copy that has gone on learning, or None if it has no way to."""
    learn = getattr(model := deepcopy(model), "partial_fit", getattr(model, "update", None))
    return learn and learn(**rows)


if __name__ == "__main__":
    from sklearn.linear_model import LogisticRegression, Ridge

    import causalbook
    from causalbook import invariance
    from causalbook.linear_irm import OracleIRM
    from causalbook.selection import GATE_RULES, OnlineLearner
    from causalbook.stability import advise
    from causalbook.variance import VarianceTracker
    from causalbook.worlds.drifting import drifting
    from causalbook.worlds.mdp import ColoredMDP

    steps = ColoredMDP((0.6, 0.99), switch=1e-3).draw(60_200)
    X, y, site = steps.one_hot(), steps.label, steps.latent
    past, later = slice(60_000), {"X": X[60_000:], "y": y[60_000:]}
    cases = {
        f"learner {rule}": (
            OnlineLearner(rule, warm_up=1000, record_every=30_000).fit(X[past], y[past]),
            later,
        )
        for rule in GATE_RULES
    }
    weights = np.random.default_rng(0).normal(size=(60, 3))
    cases["variance"] = (
        VarianceTracker(3, 0.9, 0.95).update(weights[:50]),
        {"weights": weights[50:]},
    )
    halves = [(X[site == value], y[site == value]) for value in (0.6, 0.99)]
    cases["oracle"] = OracleIRM(steps=3000).fit(halves), later
    cases["readout"] = causalbook.StableReadout().fit(X[:9000], y[:9000]), later
    cases["readout by environment"] = (
        causalbook.StableReadout().fit(X[:3000], y[:3000], site[:3000]),
        later | {"environment": site[60_000:]},
    )
    for name in ("ERM", *(n for n in invariance.__all__ if n[0].isupper() and n != "Batch")):
        model = getattr(invariance, name)(1.0, width=4, warm_up_steps=20, penalty_steps=2)
        cases[name] = model.fit(X[:3000], y[:3000], site[:3000]), later

    table = drifting("step", rows=800, width=2).round(2)
    X, y = table.drop(columns="y"), table.y
    cases["selector"] = (
        causalbook.StableFeatureSelector(max_rows=1000).fit(X[:700], y[:700]),
        {"X": X[700:], "y": y[700:]},
    )
    X = X.assign(shop=np.resize(["north", "south", None], 800))
    day = pd.Series(pd.date_range("2024-01-01", periods=200).repeat(4), name="day")
    trees = causalbook.TrackingRegressor()._default(max_iter=5, random_state=0)
    for name, model, target in [
        ("tracked ridge", causalbook.TrackingRegressor(Ridge()), y),
        ("tracked trees", causalbook.TrackingRegressor(trees), y),
        ("tracked two classes", causalbook.TrackingClassifier(LogisticRegression()), y > 0),
        (
            "tracked three classes",
            causalbook.TrackingClassifier(LogisticRegression()),
            pd.qcut(y, 3, ["low", "middle", "high"]).astype(str),
        ),
    ]:
        rows = {"X": X[700:], "y": target[700:], "time": day[700:]}
        cases[name] = model.fit(X[:700], target[:700], day[:700]), rows

    stored = {"models": {}}
    for name, (model, rows) in cases.items():
        after = taught(model, rows)
        stored["models"][name] = {
            "model": model,
            "rows": rows,
            "before": predictions(model, rows.get("X")),
            "after": after and predictions(after, rows.get("X")),
        }
    report, advice = causalbook.audit(table.assign(day=day), time="day"), advise(table)
    stored["report"] = report, {"csv": report.to_csv(), "unstable": report.unstable}
    stored["advice"] = advice, {"table": advice.table.to_csv(), "data": table}
    Path(__file__).with_name("objects.pickle.gz").write_bytes(gzip.compress(pickle.dumps(stored)))
