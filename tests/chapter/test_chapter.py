"""A chapter's parameters, without running a notebook."""

import os
from pathlib import Path

import nbformat
import pytest

from causalbook import parameters
from causalbook.chapter import Chapter

ROOT = Path(__file__).parents[2]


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
