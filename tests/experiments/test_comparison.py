"""The numbers behind the tables that set a reader's own method beside ours."""

from typing import ClassVar

import numpy as np
import pytest

from causalbook.experiments import comparison, table1
from causalbook.invariance import ERM
from causalbook.runs import Runner


class _Reader(ERM):
    """Learns nothing. It always names class 1, or else reads the label from the colour."""

    grid: ClassVar[dict] = {"reads": ["nothing", "colour"]}

    def __init__(self, reads="nothing", **settings):
        super().__init__(**settings)
        self.reads = reads

    def fit(self, X, y, environment):
        self.green_means_ = round(y[X[:, 1].any(axis=(1, 2))].mean())
        return self

    def predict(self, X):
        if self.reads == "nothing":
            return np.ones(len(X), int)
        is_green = X[:, 1].any(axis=(1, 2))
        return np.where(is_green, self.green_means_, 1 - self.green_means_)


class _DigitReader:
    def partial_fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 5:10].any(axis=1)


@pytest.fixture
def on_the_sample(monkeypatch):
    monkeypatch.setattr(comparison, "find_source", lambda allow_sample: "sample")


def test_each_seed_and_the_chosen_setting_are_those_behind_the_table(on_the_sample):
    rows = comparison.evaluate(_Reader, [3, 4], Runner(1))
    assert list(rows) == ["method", "seed", "train", "test", "reads"]
    assert list(rows.method) == 2 * ["_Reader"] + 2 * ["_Reader_no_test_data"]
    assert list(rows.seed) == [3, 4, 3, 4]
    assert set(rows.reads) == {"colour"}  # as the other setting has collapsed
    assert rows.train.to_numpy() == pytest.approx(85, abs=2)
    assert rows.test.to_numpy() == pytest.approx(10, abs=2)
    assert rows.train[0] != rows.train[1]

    shown = comparison.compare(_Reader, [3, 4], Runner(1)).iloc[0]
    assert shown["this run, on 5,000 images", "train"].startswith(f"{rows.train.mean():.1f}")


def test_each_rule_reports_the_setting_that_it_chose(on_the_sample, monkeypatch):
    rules = {"_last": lambda tuning: tuning.iloc[-1], "_first": lambda tuning: tuning.iloc[0]}
    monkeypatch.setattr(comparison, "RULES", rules)
    rows = comparison.evaluate(_Reader, [0], Runner(1)).set_index("method")
    assert rows.reads.to_dict() == {"_Reader_last": "colour", "_Reader_first": "nothing"}
    assert rows.train.to_numpy() == pytest.approx([85, 50], abs=3)


def test_an_online_learners_seeds_come_with_their_controls():
    rows = table1.evaluate(_DigitReader(), [3, 4], Runner(1), steps=100)
    assert list(rows) == ["method", "seed", "seen", "unseen"]
    assert list(rows.method) == 2 * ["_DigitReader"] + 2 * ["_DigitReader_control"]
    assert list(rows.seed) == [3, 4, 3, 4]
    assert rows[["seen", "unseen"]].to_numpy() == pytest.approx(75)
