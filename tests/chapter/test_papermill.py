"""A chapter as users run it from the command line, and stop it."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

from causalbook.parameters import CHAPTERS
from causalbook.worlds.tables import simulate
from tests.test_runs import wait_until

pytestmark = pytest.mark.chapters
BOOK = Path(__file__).parents[2] / "book"


def start(folder, notebook, *options):
    command = [Path(sys.executable).with_name("papermill"), notebook, "out.ipynb", *options]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def run(folder, notebook, *options):
    process = start(folder, notebook, *options)
    log = process.communicate()[1]
    return log if process.returncode else None


def frame_only(folder, last="chapter.finish()", tags=("parameters",)):
    """A chapter with nothing but its parameters, its Chapter line and a last cell."""
    cells = [
        nbformat.v4.new_code_cell("seed = out_dir = None", metadata={"tags": list(tags)}),
        nbformat.v4.new_code_cell(
            "from causalbook.chapter import Chapter\nchapter = Chapter('grids', globals())"
        ),
        nbformat.v4.new_code_cell(last),
    ]
    metadata = nbformat.read(BOOK / "grids.ipynb", 4).metadata
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), folder / "copy.ipynb")
    return "copy.ipynb"


def test_a_copy_without_its_tag_obeys_p_and_takes_injected_paths(tmp_path):
    options = "-p", "seed", "7", "-p", "out_dir", "2024", "--inject-paths"
    assert run(tmp_path, frame_only(tmp_path, tags=()), *options) is None
    assert json.loads((tmp_path / "2024" / "grids_settings.json").read_text())["seed"] == 7


def test_text_that_papermill_mangles_is_refused(tmp_path):
    log = run(tmp_path, frame_only(tmp_path), "-p", "out_dir", "2024_01_31")
    assert "Write -r out_dir 2024_01_31" in log
    assert not (tmp_path / "20240131").exists()


def test_a_bad_parameter_stops_the_run_and_spares_old_results(tmp_path):
    (tmp_path / "figure4.csv").write_text("good")
    options = "-p", "out_dir", ".", "-p", "step", "10"
    assert "no parameter 'step'" in run(tmp_path, BOOK / "spurious_features.ipynb", *options)
    assert (tmp_path / "figure4.csv").read_text() == "good"


def test_your_data_takes_a_relative_path_and_a_target_that_looks_like_a_number(tmp_path):
    table = simulate("abrupt", 15_000, width=3).rename(columns={"x0": "=1+1", "y": "007"})
    table.to_csv(tmp_path / "my.csv", sep=";", index=False)
    options = "-p", "path", "my.csv", "-r", "target", "007", "-p", "most_rows", "1000"
    assert run(tmp_path, BOOK / "your_data.ipynb", *options) is None
    verdicts = pd.read_csv(tmp_path / "outputs" / "your_data" / "audit.csv")
    assert verdicts.loc[0, ["column", "verdict"]].tolist() == ["'=1+1", "unstable"]
    assert (
        "read_table('my.csv', '007'"
        in (tmp_path / "outputs" / "your_data" / "advised_model.py").read_text()
    )


ENDLESS = """
import os, pathlib, time
def job(seed):
    pathlib.Path(f"{os.getpid()}.pid").touch()
    time.sleep(3600)
chapter.runner.run(job, [{"seed": 0}, {"seed": 1}])
"""


SLOW = """
import pandas as pd
from causalbook._support import progress
progress._FIRST_LINE_SECONDS = 0
chapter.runner.run(lambda seed: pd.DataFrame({"x": [seed]}), [{"seed": 0}, {"seed": 1}])
"""


def test_log_output_shows_a_jobs_progress_in_plain_lines(tmp_path, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    process = start(tmp_path, frame_only(tmp_path, SLOW), "-p", "n_jobs", "1", "--log-output")
    log = process.communicate()[1]
    assert "1 of 2 done" in log and "%|" not in log


def test_killing_papermill_stops_the_workers(tmp_path):
    process = start(tmp_path, frame_only(tmp_path, ENDLESS), "-p", "n_jobs", "2")
    wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    workers = [psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid")]

    def is_gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    process.kill()
    wait_until(lambda: all(map(is_gone, workers)))
    process.communicate()


def test_a_failed_chapter_stops_the_build_without_waiting_for_the_others(tmp_path):
    for name in CHAPTERS:
        code = "1 / 0" if name == "robust_networks" else "import time; time.sleep(3600)"
        notebook = nbformat.read(BOOK / f"{name}.ipynb", 4)
        notebook.cells[2:] = [nbformat.v4.new_code_cell(code)]
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
    command = [sys.executable, "-m", "causalbook.chapter.execute", tmp_path, tmp_path / "out"]
    build = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert build.returncode == 1 and "ZeroDivisionError" in build.stderr
    assert "The chapter robust_networks failed." in build.stderr
