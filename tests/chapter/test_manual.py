"""The manual's code runs as it is printed, and its pages have what they promise."""

import doctest
import inspect
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from causalbook.experiments import zeng_table1
from causalbook.parameters import CHAPTERS

BOOK = Path(__file__).parents[2] / "book"
API = re.findall(r"auto(?:class|function):: (\S+)", (BOOK / "api.md").read_text())


def run_page(name):
    names = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", (BOOK / name).read_text(), re.S):
        exec(block, names)
    return names


@pytest.mark.chapters
def test_group_dro_gets_into_the_table_as_the_page_says(tmp_path, monkeypatch):
    (tmp_path / "data").write_text("a file, so that the sample of MNIST is used")
    monkeypatch.setenv("CAUSALBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    for setting, steps in {"warm_up_steps": 100, "penalty_steps": 5}.items():
        monkeypatch.setitem(zeng_table1.RECIPE, setting, steps)
    record = (BOOK / "recorded" / "zeng_table1.csv").read_bytes()
    names = run_page("extending.md")
    table, method = names["table"], names["GroupDRO"]
    assert list(table.index[:2]) == ["GroupDRO", "GroupDRO, without test data"]
    assert float(table.iloc[0, 0]) > 75 and table.loc["IRM", ("recorded", "test")]
    assert (BOOK / "recorded" / "zeng_table1.csv").read_bytes() == record
    assert names["by_seed"].train[0] == pytest.approx(float(table.iloc[0, 0]), abs=0.05)
    assert names["chosen"].penalty_weight == 300

    model = clone(method(0.5, width=7, warm_up_steps=100).set_params(penalty_steps=0))
    assert (model.step_size, model.width, model.penalty_steps) == (0.5, 7, 0)
    site = np.arange(400) % 2  # the second site's labels are noise, so it is the worst
    model.fit(X := names["X"][:400], np.where(site, names["site"][:400], X[:, 0] > 0), site)
    assert model.log_q_.exp()[1] > 0.5


@pytest.fixture
def clone_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".venv").symlink_to(sys.prefix)
    Path("book").symlink_to(BOOK)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": pd.date_range("2020", periods=600), "x": rng.normal(size=600)})
    table["customer"] = rng.integers(200, size=600)
    table["y"] = np.where(table.index < 300, table.x, -table.x) + rng.normal(size=600)
    table.to_csv("my.csv", index=False)


@pytest.mark.chapters
def test_every_papermill_command_runs_as_pasted_into_a_fresh_shell(clone_with_a_table):
    """The other commands are make's and pip's, or name a cluster."""
    pages = [page.read_text() for page in [*BOOK.glob("*.md"), BOOK.parent / "README.md"]]
    pages += [c.source for path in BOOK.glob("*.ipynb") for c in nbformat.read(path, 4).cells]
    blocks = set(re.findall(r"```sh\n(.*?)```", "\n".join(pages), re.S))
    kept = "HOME", "CAUSALBOOK_CACHE", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"
    fresh = {"PATH": os.defpath} | {name: os.environ[name] for name in kept}
    for block in sorted(blocks):
        if "papermill book/" in block and "HOST" not in block:
            subprocess.run(["sh", "-ec", block], env=fresh, check=True, capture_output=True)
    verdicts = pd.read_csv("outputs/your_data/audit.csv", index_col="column").verdict
    assert verdicts["x"] == "unstable"
    assert pd.read_csv("wide/figure4.csv").seed.nunique() == 2
    table = run_page("running.md")["table"]
    assert table.index.tolist() == [0.1, 0.25] and (table.v > table.v_iid).all()


def test_the_audit_pages_example(clone_with_a_table):
    assert run_page("audit_reference.md")["report"].unstable == ["x"]


def test_no_command_needs_the_environment_on_the_path_and_no_chapter_a_bibliography():
    for page in [*BOOK.glob("*.md"), BOOK.parent / "README.md"]:
        assert not re.search(r"^ *(papermill|dask|jupyter-book) ", page.read_text(), re.M), page
    assert not [path for path in BOOK.glob("*.ipynb") if "{cite" in path.read_text()]


def test_the_tracking_pages_example():
    assert run_page("tracking_reference.md")["model"].pace_.index[0] == "x0"


@pytest.mark.parametrize("name", API)
def test_the_api_describes_every_parameter_and_its_examples_import_what_they_use(name):
    thing = pkgutil.resolve_name(name)
    examples = doctest.DocTestParser().get_examples(thing.__doc__)
    text = thing.__doc__.split(">>>")[0]
    assert not [p for p in inspect.signature(thing).parameters if not re.search(rf"\b{p}\b", text)]
    code = "".join(example.source for example in examples)
    for used in {*re.findall(rf"\b(?:np|pd)(?=\.)|\b{thing.__name__}(?=\()", code)}:
        assert re.search(rf"import .*\b{used}\b", code), used


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_says_what_it_needs_and_has_a_scaffold_and_labelled_solutions(name):
    cells = nbformat.read(BOOK / f"{name}.ipynb", 4).cells
    assert any(
        "running.md" in cell.source for cell in (cells if name == "scorecard" else cells[:1])
    )
    exercises = "\n".join(cell.source for cell in cells).partition("## Exercises")[2]
    assert re.search(r"```python[^`]*\.\.\.", exercises)
    count = len(re.findall(r"^\*\*\d\.\*\*", exercises, re.M))
    assert exercises.count("{admonition} Solution") == exercises.count("# Solution\n") == count
    solutions = [cell for cell in cells if cell.source.startswith("# Solution")]
    assert all("solution" in cell.metadata.mystnb.code_prompt_show for cell in solutions)
