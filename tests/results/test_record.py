"""The record, and what is said of it."""

import json
import platform
import re
from pathlib import Path

import pandas as pd
import pytest

from causalbook import results
from causalbook.chapter import Chapter, record

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("digests", [{}, {"code": {"causalbook.variance": "3a01f0f745cebb286845"}}])
def test_a_record_is_flagged_for_other_settings_alone(tmp_path, monkeypatch, digests):
    """A record of the release 0.3 holds digests of its code, which are ignored."""
    monkeypatch.setattr(results, "RECORD_DIR", tmp_path)
    facts = {"tables": ["figure4"], "commit": "abc", "settings": {"steps": 9, "n_seeds": 20}}
    (tmp_path / "chapter.json").write_text(json.dumps(facts | digests))
    assert results.caveats("figure4", {"steps": 9, "n_seeds": 1}) == []
    assert results.caveats("figure4", {"steps": 8}) == [
        "The record has other settings: steps 9 (here 8)."
    ]
    assert results.provenance().commit.tolist() == ["abc"]


def test_a_new_record_names_the_model_of_its_processor():
    _, processor, _ = record._hardware().split(", ")
    assert re.search("[A-Za-z]{3}", processor) and processor != platform.machine()


def test_every_recorded_table_has_one_provenance():
    tables = results.provenance().tables.explode()
    assert sorted(tables) == sorted(path.stem for path in results.RECORD_DIR.glob("*.csv"))


def test_a_caption_promises_no_interval_that_is_not_there():
    table = pd.DataFrame({"method": ["a", "a", "b"], "seed": [0, 1, 0]})
    assert "1 to 2 seeds" in results.count_seeds(table, ["method"])
    assert "no interval" in results.count_seeds(table[1:], ["method"])


def test_the_recorded_working_gates_solve_every_one_of_40_seeds():
    rows = results.recorded("table1").query("method == 'variance_gating'")
    assert len(rows) == 40 and (rows[["seen", "unseen"]] == 75).all(axis=None)


def test_the_readme_quotes_the_record():
    lines = [line for line in (ROOT / "README.md").read_text().splitlines() if "<!-- " in line]
    assert lines
    for line in lines:
        table, *methods = line.split("<!-- ")[1].split(" -->")[0].split()
        rows = results.recorded(table)
        values = ["train", "test"] if "test" in rows else ["seen", "unseen"]
        for name in methods:
            method, _, environments = name.partition(":")
            own = rows[rows.method == method]
            if environments:
                own = own[own.environments == environments]
            assert "{:.1f} / {:.1f}".format(*own[values].mean()) in line


def test_a_study_that_is_left_out_keeps_its_table_and_its_provenance(tmp_path, monkeypatch):
    for module in (record, results):
        monkeypatch.setattr(module, "RECORD_DIR", tmp_path / "recorded")
    for commit, tables in {"first": ["table1", "truncation"], "second": ["table1"]}.items():
        chapter = Chapter("feature_selection", {"out_dir": tmp_path / "out"})
        for table in tables:
            chapter.save(table, pd.DataFrame({"made_by": [commit]}))
        chapter.finish()
        record._copy_to_record("feature_selection", tmp_path / "out", commit)
    made = results.provenance().explode("tables").set_index("tables")
    assert made.commit.to_dict() == {"table1": "second", "truncation": "first"}
    assert results.recorded("table1").to_dict("list") == {"made_by": ["second"]}
    assert results.recorded("truncation").to_dict("list") == {"made_by": ["first"]}
