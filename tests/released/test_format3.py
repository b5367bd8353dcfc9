"""What the release 0.3 (68dae3e) stored still opens. Its folder stays as that release made it."""

import gzip
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).with_name("format3")
STORED = pickle.loads(gzip.decompress((FOLDER / "objects.pickle.gz").read_bytes()))
MAKER = runpy.run_path(FOLDER / "make.py")
pytestmark = pytest.mark.filterwarnings("ignore:gate_rule has not moved")


def opened(stored, again):
    """The stored object; ``again`` stores it once more in today's format, and opens that."""
    found = pickle.loads(stored["pickle"])
    return pickle.loads(pickle.dumps(found)) if again else found


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("name", STORED["models"])
def test_a_model_predicts_and_shows_what_it_did(name, again):
    stored = STORED["models"][name]
    model = opened(stored, again)
    predicted = MAKER["predictions"](model, stored["rows"].get("X"))
    np.testing.assert_allclose(predicted, stored["before"], atol=1e-4)
    if name == "selector, partial_fit":  # it held rows and no report, so today's audit judges them
        return
    shown = MAKER["shown"](model)
    for table_name, table in stored["shown"].items():
        # The two colours tie as a readout's main features, so rounding decides their order.
        then = pd.DataFrame(table).drop(columns="main_features", errors="ignore")
        now = pd.DataFrame(shown[table_name])[then.columns]
        pd.testing.assert_frame_equal(now, then, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("name", [n for n, s in STORED["models"].items() if s["after"] is not None])
def test_a_model_goes_on_learning(name, again):
    stored = STORED["models"][name]
    taught = MAKER["taught"](opened(stored, again), stored["rows"])
    predicted = MAKER["predictions"](taught, stored["rows"].get("X"))
    np.testing.assert_allclose(predicted, stored["after"], atol=1e-3)


@pytest.mark.parametrize("again", [False, True])
def test_a_report_shows_what_it_showed(again):
    stored = STORED["report"]
    report = opened(stored, again)
    assert report.to_csv() == stored["csv"]
    assert (report.unstable, report.broken) == (["x0"], ["stuck"])
    assert len(report.plot().axes) >= 2
    assert "x0" in repr(report) and "x0" in report._repr_html_()


def test_stored_advice_keeps_its_table_and_its_code_runs():
    stored = STORED["advice"]
    advice = opened(stored, again=False)
    assert advice.table.to_csv() == stored["csv"]
    names = {"data": stored["data"]}
    exec(advice.code, names)
    assert names["model"].score(names["X"][-200:], names["y"][-200:]) > 0.3
