"""What was written against a release still runs, and what a release stored still opens.

The folders are from the releases 0.1 (format 1), 0.2 (format 2) and 0.3 (format 3), and stay so.
"""

import copy
import gzip
import json
import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import papermill
import pytest

from causalbook import parameters, results
from causalbook.chapter import Chapter
from causalbook.worlds.mdp import ColoredMDP

FIRST, SECOND, THIRD = (Path(__file__).with_name(f"format{n}") for n in (1, 2, 3))
STORED = pickle.loads(gzip.decompress((SECOND / "objects.pickle.gz").read_bytes()))
WITH_NEW_RULES = "learner working", "readout", "readout by environment"
MAKER = runpy.run_path(SECOND / "make.py")


@pytest.mark.parametrize("release", [SECOND, THIRD])
def test_a_program_that_follows_the_manual_prints_what_it_did(capsys, release):
    runpy.run_path(release / "program.py")
    assert capsys.readouterr().out == (release / "program.txt").read_text()


@pytest.mark.parametrize("release", [FIRST, SECOND, THIRD])
def test_every_chapter_takes_the_parameters_that_it_did(release):
    for chapter, names in json.loads((release / "parameters.json").read_text()).items():
        assert set(names) <= set(parameters.names(chapter))


def test_pickles_of_format_1_open_and_give_what_they_gave():
    objects = pickle.loads((FIRST / "objects.pickle").read_bytes())
    expected = json.loads((FIRST / "objects.json").read_text())
    steps = ColoredMDP(seed=0).draw(40)
    for name, predictions in expected["predictions"].items():
        assert objects[name].predict(steps.one_hot()).tolist() == predictions
    report = objects["report"]
    assert (report.unstable, report.to_csv()) == (expected["unstable"], expected["report_csv"])
    assert len(report.plot().axes) == 2
    assert objects["selector"].get_support().tolist() == expected["support"]
    assert objects["learner"].partial_fit(steps.one_hot(), steps.label).steps_ == 2040
    more = pd.DataFrame({"x0": [0.0], "x1": [0.0]})
    assert objects["selector"].partial_fit(more, [1]).report().unstable == expected["unstable"]


@pytest.mark.parametrize("name", STORED["models"])
def test_a_model_of_format_2_predicts_as_it_did_and_goes_on_learning(name):
    model, rows, before, after = STORED["models"][name].values()
    predictions = MAKER["predictions"]
    np.testing.assert_allclose(predictions(model, rows.get("X")), before, atol=1e-5)
    if name.startswith("tracked"):  # it goes on with today's filters, from its stored sums
        assert model.pace_.index[0] == "x0" and len(model.weights_) > 20
        taught = MAKER["taught"](pickle.loads(pickle.dumps(model)), rows)
        assert np.abs(predictions(taught, rows["X"]) - after).mean() < 0.3 * np.std(after)
        assert not np.allclose(predictions(taught, rows["X"]), before)
    elif after is not None and name not in WITH_NEW_RULES:
        taught = MAKER["taught"](model, rows)
        np.testing.assert_allclose(predictions(taught, rows.get("X")), after, atol=1e-4)


@pytest.mark.parametrize("name", ["readout", "readout by environment"])
def test_a_readout_of_format_2_keeps_what_it_removed_and_goes_on(name):
    model, rows, *_ = STORED["models"][name].values()
    taught = MAKER["taught"](copy.deepcopy(model), rows)
    assert np.array_equal(taught.directions_[: len(model.directions_)], model.directions_)
    assert not np.array_equal(taught.coef_, model.coef_)


def test_a_readout_of_format_2_that_was_stored_in_mid_stream_shows_what_it_would_have():
    stream = runpy.run_path(SECOND / "make_readouts.py")["stream"]
    stored = pickle.loads(gzip.decompress((SECOND / "readouts.pickle.gz").read_bytes()))
    for (rows, classes, _), (model, chances, p_values, gaps, length) in stored.items():
        model = pickle.loads(pickle.dumps(pickle.loads(model)))
        X = stream(rows, classes)[0][:20]
        np.testing.assert_allclose(model.predict_proba(X), chances, atol=1e-5)
        np.testing.assert_allclose(model.p_values_, p_values, rtol=1e-3)
        np.testing.assert_allclose(model.courses().gap, gaps, atol=1e-4)
        assert (model.block_length_, len(p_values) > 0) == (length, rows > 300)


def test_a_gated_learner_of_format_2_keeps_its_gates_and_goes_on_under_the_working_rule():
    learner = copy.deepcopy(STORED["models"]["learner working"]["model"])
    gates, steps = learner.gates_, ColoredMDP(seed=1).draw(300_000)
    assert 0 < gates.min() < gates.max() < 1
    learner.partial_fit(steps.one_hot(), steps.label)
    assert np.array_equal(learner.gates_[:10], gates[:10])
    assert learner.report().verdict.tolist() == ["no drift found"] * 10 + ["shut"] * 2


def test_a_report_and_advice_of_format_2_show_what_they_showed():
    (report, shown), (advice, advised) = STORED["report"], STORED["advice"]
    assert (report.to_csv(), report.unstable) == (shown["csv"], shown["unstable"])
    assert len(report.plot().axes) == 2 and "x0" in repr(report)
    assert advice.table.to_csv() == advised["table"]
    names = {"data": advised["data"]}
    exec(advice.code, names)
    assert names["model"].score(names["X"][-200:], names["table"].y[-200:]) > 0.5


@pytest.mark.parametrize(("release", "seeds"), [(FIRST, 10), (SECOND, 5)])
def test_stored_outputs_can_be_compared_and_a_rerun_moves_them_aside(tmp_path, release, seeds):
    folder = shutil.copytree(release / "outputs", tmp_path / "outputs")
    table = pd.read_csv(folder / "table2.csv")
    shown = results.side_by_side("table2", table, ["buffer"], ["seen"])
    assert shown.loc["100000", ("this run", "seen")].startswith("85.0")
    settings = json.loads((folder / "feature_selection_settings.json").read_text())
    chapter = Chapter("feature_selection", settings | {"out_dir": folder})
    assert (chapter.settings.alpha, len(chapter.seeds)) == (settings["alpha"], seeds)
    chapter.save("table2", table[:1])
    chapter.finish()
    for name in ("table2.csv", "feature_selection_settings.json"):
        kept = folder / "feature_selection_earlier_1" / name
        assert kept.read_bytes() == (release / "outputs" / name).read_bytes()
    assert len(pd.read_csv(folder / "table2.csv")) == 1


def test_outputs_of_format_3_can_be_compared_and_a_rerun_knows_them_for_its_own(tmp_path):
    folder = shutil.copytree(THIRD / "outputs" / "feature_selection", tmp_path / "outputs")
    table = pd.read_csv(folder / "table2.csv")
    shown = results.side_by_side("table2", table, ["buffer"], ["seen"])
    assert shown.loc["100000", ("this run", "seen")].startswith("85.0")
    settings = json.loads((folder / "feature_selection_settings.json").read_text())
    chapter = Chapter("feature_selection", settings | {"out_dir": folder})
    assert chapter.settings.beta == settings["beta"]
    chapter.save("table2", table[:1])
    chapter.finish()
    assert len(pd.read_csv(folder / "table2.csv")) == 1
    assert not list(folder.glob("*_earlier_*"))


@pytest.mark.chapters
def test_a_downloaded_chapter_runs(tmp_path):
    given = {"n_seeds": 1, "n_jobs": 1, "steps": 20_000, "out_dir": str(tmp_path)}
    papermill.execute_notebook(FIRST / "chapter.ipynb", None, given, progress_bar=False)
    old, new = (pd.read_csv(place / "table2.csv") for place in (FIRST / "outputs", tmp_path))
    assert list(new.filter(regex="^(?!setting_)")) == list(old)
    assert "variance_gating" in pd.read_csv(tmp_path / "table1.csv").method.tolist()
