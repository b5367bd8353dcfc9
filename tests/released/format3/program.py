"""A user's program that follows the manual of the release 0.3. Do not bring it up to date."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier

import causalbook
from causalbook.experiments import table1
from causalbook.invariance import ERM, VREx, choose_without_test_data, penalties
from causalbook.runs import Runner
from causalbook.selection import OnlineLearner
from causalbook.stability import TableModel, advise, forward_test, read_table
from causalbook.variance import VarianceTracker
from causalbook.worlds.drifting import drifting
from causalbook.worlds.mdp import ColoredMDP

table = drifting("step", rows=3000, width=3)
table["shop"] = np.resize(["north", "south", "east"], 3000)
table["customer"] = np.random.default_rng(0).integers(300, size=3000)
table["date"] = pd.date_range("2020", periods=1000).repeat(3)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "my.csv")
    table.assign(x2=table.x2.where(table.index < 2000)).to_csv(path, index=False, sep=";")
    report = causalbook.audit(
        path, "y", "date", group="customer", task="regression", min_effect=0.04, encoding="utf-8"
    )
    X, y, time = read_table(path, "y", "date", ["x0", "x1", "shop"])
first = report.table.loc["x0"]
print(report.unstable, report.broken, report.level.verdict != "untestable")
print(first.change, first.earliest <= first.changed_at <= first.latest, first.changed_at.year)
print(first.before > 0 > first.after, first.effect <= first.bound, 0 < first.cost <= 1)
print(report.table.loc["x2", "change"], report.n_rows, report.to_csv().splitlines()[1][:11])
print(len(report.plot(["x0"]).axes) > 0, [*report.weights["x0"][["weight", "error", "fitted"]]])
for model in ("linear", "curves", "trees", Ridge()):
    print(causalbook.audit(table, time="date", columns=["x0", "x1"], model=model).unstable)
print(X.shape, len(time), TableModel(Ridge(), time_column=True).fit(X, y).predict(X[:5]).shape)
past, scores = forward_test(table, "y", "date", ["x0", "x1"], past_share=0.8)
print(past.unstable, [*scores], scores.model.tolist())
advice = advise(table, "y", "date", columns=["x0", "x1"], estimator=Ridge(), most_rows=1000)
print([*advice.table], advice.table.loc["track", "loss"] < advice.table.loc["leave", "loss"])
names = {"data": table, "estimator": Ridge()}
exec(advice.code, names)
print(names["model"].predict(table[names["X"].columns]).shape)
selector = causalbook.StableFeatureSelector(max_rows=2000)
selector.fit(table[["x0", "x1"]], table.y, time=table.date, group=table.customer)
print(selector.get_support(), selector.report().unstable)

table = drifting("step", rows=4000, classes=True)
X, y, day = table.drop(columns="y"), table.y, table.index // 100
model = causalbook.TrackingClassifier(LogisticRegression(), columns=["x0", "x1"], time_column=False)
model.fit(X[:3000], y[:3000], time=day[:3000], sample_weight=np.ones(3000))
model.partial_fit(X[3000:3500], y[3000:3500], time=day[3000:3500])
print(model.predict_proba(X[3500:]).shape, model.pace_.index[0], "x0" in model.weights_)
print(type(model.estimator_).__name__, len(model.plot().axes) > 0)

world = ColoredMDP(seed=0)
steps = world.draw(300_000)
X, y = steps.one_hot(), steps.label
learner = OnlineLearner("working").fit(X, y)
print(world.score_one_hot(learner.predict), np.flatnonzero(learner.report().verdict == "shut"))
readout = causalbook.StableReadout(remove="all").fit(X[:200_000], y[:200_000])
print(world.score_one_hot(readout.predict), readout.directions_.shape, readout.readings(X).shape)
print(readout.balancing_weights(X[:999], y[:999]).mean().round(6), [*readout.extremes(X[:999])])
print(readout.transform(X[:5]).shape, isinstance(readout.explanation_, str))
print(VarianceTracker((2, 3)).update(np.ones((5, 2, 3))).v.max())
rival = SGDClassifier("log_loss", shuffle=False)
print(len(table1.compare(rival, seeds=[0], steps=5000, runner=Runner(1))) > 0)


class GroupDRO(ERM):
    def __init__(self, step_size=0.01, penalty_weight=1.0, **settings):
        super().__init__(penalty_weight, **settings)
        self.step_size = step_size

    def fit(self, X, y, environment=None):
        self.log_q_ = 0.0
        return super().fit(X, y, environment)

    def loss_terms(self, batch):
        risks = penalties.risks(*batch.by_environment())
        self.log_q_ = (self.log_q_ + self.step_size * risks.detach()).log_softmax(0)
        return self.log_q_.exp() @ risks - risks.mean(), 0.0


X, y, site = X[:2000], y[:2000], np.arange(2000) % 2
quick = {"warm_up_steps": 60, "penalty_steps": 2}
models = [GroupDRO(**quick).fit(X, y, site), VREx(1.0, **quick).fit(X, y, site)]
print(choose_without_test_data(models, X, y, site).score(X, y) > 0.7)
