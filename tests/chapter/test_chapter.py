"""A chapter's parameters, without running a notebook."""

import os
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest

from causalbook import parameters, plots
from causalbook.chapter import Chapter

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", parameters.CHAPTERS)
def test_a_notebook_declares_its_parameters_and_holds_no_outputs(name):
    cells = nbformat.read(ROOT / "book" / f"{name}.ipynb", 4).cells
    declared = papermill.inspect_notebook(ROOT / "book" / f"{name}.ipynb")
    assert set(declared) == set(parameters.names(name))
    for each in declared.values():
        assert each["default"] == "None" and each["help"] and each["inferred_type_name"] != "None"
    page = [cell.source for cell in nbformat.read(ROOT / "book" / "parameters.ipynb", 4).cells]
    title = cells[0].source.splitlines()[0]
    assert page[page.index(f'show("{name}")') - 1] == f"#{title}"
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


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("benchmark", {"steps": 1e9}, "memory"),
        ("time_as_environment", {"steps": 1e8}, "memory"),
        ("introduction", {"out_dir": 1.1}, "-r"),
        ("introduction", {"out_dir": f"{os.devnull}/outputs"}, "cannot be written"),
        ("grids", {"device": "abacus"}, "device 'abacus'"),
        ("speed", {"studies": "cost"}, "'costs'"),
    ],
)
def test_what_cannot_end_well_is_refused_at_the_start(name, given, cause):
    with pytest.raises((ValueError, OSError), match=cause):
        Chapter(name, given)


@pytest.mark.parametrize(
    ("given", "studies"),
    [
        ({}, []),
        ({"studies": "ideas"}, ["ideas"]),
        ({"study_rounds": 3}, ["papers_v", "ideas"]),
        ({"profile": "paper"}, ["papers_v", "ideas"]),
        ({"profile": "paper", "studies": False}, []),
    ],
)
def test_side_studies_run_only_when_asked(given, studies):
    assert (
        parameters.resolve("online_discovery", {"profile": "quick"} | given)["studies"] == studies
    )


def test_outputs_carry_their_settings_and_suit_a_journal(tmp_path):
    chapter = Chapter("feature_selection", {"out_dir": str(tmp_path), "noise": 0.2})
    table = pd.DataFrame({"method": "50%_a", "seed": [0, 1], "seen": [1.0, 2], "unseen": 3.0})
    chapter.compare("table1", table)
    chapter.figure("gates", plots.dots({"": table}))
    chapter.finish()
    assert pd.read_csv(tmp_path / "table1.csv").setting_noise.tolist() == [0.2, 0.2]
    assert r"50\%\_a & 1.5~$\pm$~6.4" in (tmp_path / "table1.tex").read_text()
    assert b"/Type3" not in (tmp_path / "gates.pdf").read_bytes()


def test_a_page_says_once_that_the_record_has_other_settings(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr("causalbook.chapter.display", lambda each: shown.append(each.data))
    chapter = Chapter("feature_selection", {"out_dir": str(tmp_path), "noise": 0.2})
    for name in ("table1", "table2"):
        chapter.with_record(name, pd.DataFrame({"seed": [0]}))
    assert "".join(shown).count("The record has other settings") == 1
