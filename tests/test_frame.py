"""Parameters, outputs, selection rules and the record, without running a notebook."""

from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

from causalbook import parameters, results
from causalbook.chapter import Chapter
from causalbook.experiments import real_clicks, zeng_table1, zeng_table2
from causalbook.runs import Runner
from causalbook.scorecard import Claim, Evidence, scorecard

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", parameters.CHAPTERS)
def test_a_notebook_declares_its_parameters_and_holds_no_outputs(name):
    cells = nbformat.read(ROOT / "book" / f"{name}.ipynb", 4).cells
    [cell] = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    declared = {}
    exec(cell.source, {}, declared)
    assert declared == dict.fromkeys(parameters.names(name))
    assert not any(cell.get("outputs") for cell in cells)


@pytest.mark.parametrize(
    "given",
    [
        {"alpha": 2},
        {"steps": 10.5},
        {"latent": "high"},
        {"latent": [0.8, 1.1]},
        {"n_jobs": 0},
        {"profile": "fast"},
        {"n_seeds": True},
    ],
)
def test_an_impossible_parameter_is_named(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        Chapter("spurious_features", given)


def test_profiles_fill_what_is_not_given(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSALBOOK_PROFILE", "paper")
    chapter = Chapter(
        "spurious_features",
        {"out_dir": str(tmp_path), "seed": 5, "latent": "[0.7, 0.9]", "steps": 1e5},
    )
    assert (chapter.seeds, chapter.settings.latent, chapter.settings.steps) == (
        list(range(5, 25)),
        [0.7, 0.9],
        100_000,
    )


def test_nothing_is_written_before_the_end(tmp_path):
    chapter = Chapter("introduction", {"out_dir": str(tmp_path)})
    chapter.save("table", pd.DataFrame({"a": [1]}))
    assert not list(tmp_path.iterdir())
    chapter.finish()
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", "introduction_settings.json"}


def test_the_rule_without_test_data_ignores_them(rng):
    tuning = results.recorded("zeng_grid").query("method == 'vrex'")
    chosen = zeng_table1.choose_without_test_data(tuning)
    scrambled = zeng_table1.choose_without_test_data(tuning.assign(test=rng.random(len(tuning))))
    assert chosen.penalty_weight == scrambled.penalty_weight > 100


def test_click_metrics_on_a_tiny_case():
    scores = zeng_table2.click_metrics(np.array([1, 0, 1, 0]), np.array([0.8, 0.6, 0.5, 0.5]))
    rig = 1 + np.log2([0.8, 0.4, 0.5, 0.5]).mean()
    assert scores == pytest.approx({"auc": 0.625, "rig": rig, "prediction_error": 20})


def test_missing_click_logs_are_an_error_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSALBOOK_DATA", str(tmp_path))
    assert real_clicks.real_clicks(Runner(1), 0, None, 1.0, 10) is None
    with pytest.raises(FileNotFoundError, match="bts"):
        real_clicks.real_clicks(Runner(1), 0, str(tmp_path), 1.0, 10)


def test_verdicts_follow_the_stated_rule():
    yes, no = Evidence("", True), Evidence("", False)
    verdicts = [
        Claim("", "", "", *forms).verdict
        for forms in [(yes, no), (no, yes), (no, None), (None, None)]
    ]
    assert verdicts == [
        "replicated",
        "replicated with changes",
        "not replicated",
        "not reproducible",
    ]
    assert "nan" not in scorecard().to_csv()


def test_the_readme_quotes_the_record():
    lines = [line for line in (ROOT / "README.md").read_text().splitlines() if "<!-- " in line]
    assert lines
    for line in lines:
        table, *methods = line.split("<!-- ")[1].split(" -->")[0].split()
        rows = results.recorded(table)
        values = ["train", "test"] if "test" in rows else ["seen", "unseen"]
        for method in methods:
            assert "{:.1f} / {:.1f}".format(*rows[rows.method == method][values].mean()) in line
