"""The runner, driven as users drive it: from other processes, with real files and real workers."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import causalbook
from causalbook.experiments import figure4, linear_runs
from causalbook.runs import Runner, grid

JOBS = """
import os, pathlib, time
import pandas as pd
from method import SCALE

def job(seed, pause=0):
    with open(pathlib.Path(__file__).with_name("calls"), "a") as log:
        print(seed, os.getpid(), file=log)
    time.sleep(pause)
    return pd.DataFrame({"value": [SCALE * seed]})
"""
RUN = """
from causalbook.runs import Runner, grid
import jobs
print(Runner(1, {scheduler!r}).run(jobs.job, grid(seed=range({n})), pause={pause}).value.tolist())
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {
            "CAUSALBOOK_CACHE": str(folder / "cache"),
            "PYTHONPATH": str(folder),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        for name, text in {
            "jobs.py": JOBS,
            "method.py": "SCALE = 2",
            "plot.py": "",
            "calls": "",
        }.items():
            (folder / name).write_text(text)

    def spawn(self, *arguments):
        return subprocess.Popen(
            [sys.executable, *arguments],
            env=self.env,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            text=True,
        )

    def start(self, n=3, pause=0, scheduler=None):
        return self.spawn("-c", RUN.format(n=n, pause=pause, scheduler=scheduler))

    def run(self, **options):
        return output(self.start(**options))

    def calls(self):
        return [
            tuple(map(int, line.split()))
            for line in (self.folder / "calls").read_text().splitlines()
        ]

    def entries(self):
        return sorted((self.folder / "cache" / "results").glob("*.gz"))


def output(process):
    text = process.communicate(timeout=300)[0].strip()
    assert process.returncode == 0
    return text


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("gave up waiting")


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_only_edits_to_the_method_and_damage_discard_results(project):
    assert project.run() == "[0, 2, 4]"
    (project.folder / "plot.py").write_text("COLOUR = 'red'")
    (project.folder / "method.py").write_text('"""Now documented."""\nSCALE = 2  # twice')
    cut, flipped, _ = project.entries()
    cut.write_bytes(cut.read_bytes()[:40])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    assert (project.run(), len(project.calls())) == ("[0, 2, 4]", 5)
    (project.folder / "method.py").write_text("SCALE = 3")
    assert project.run() == "[0, 3, 6]"


def test_a_killed_run_resumes(project):
    process = project.start(n=6, pause=0.3)
    wait_until(lambda: len(project.entries()) >= 2)
    process.kill()
    process.communicate()
    finished, started = len(project.entries()), len(project.calls())
    assert project.run(n=6, pause=0.3) == "[0, 2, 4, 6, 8, 10]"
    assert len(project.calls()) - started == 6 - finished


def test_two_runs_at_once_agree(project):
    both = [project.start(n=30, pause=0.02) for _ in range(2)]
    assert {output(process) for process in both} == {str(list(range(0, 60, 2)))}
    assert [path.suffix for path in (project.folder / "cache" / "results").iterdir()] == [
        ".gz"
    ] * 30


def test_the_number_of_workers_changes_nothing(tmp_path, monkeypatch):
    tables = []
    for n_jobs in (1, 2):
        monkeypatch.setattr("causalbook.runs.cache_dir", lambda n=n_jobs: tmp_path / str(n))
        tables.append(
            Runner(n_jobs).run(
                figure4.shares, grid(seed=[0, 1], metric=["v"]), latent=[0.8, 0.9], steps=20_000
            )
        )
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_function_typed_into_a_notebook_is_never_served_stale():
    for scale in (1, 2):
        table = Runner(1).run(lambda seed, k=scale: pd.DataFrame({"x": [k * seed]}), grid(seed=[5]))
        assert table.x.item() == 5 * scale


@pytest.mark.chapters
def test_a_read_only_install_compiles_into_the_cache_and_notices_edits(project):
    package = project.folder / "causalbook"
    shutil.copytree(
        Path(causalbook.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    files = set(package.rglob("*"))
    script = (
        "from causalbook.selection import OnlineLearner as L; print(L().fit([[1]], [1]).u_[0] > 0)"
    )
    subprocess.run(["chmod", "-R", "a-w", package], check=True)
    try:
        assert output(project.spawn("-c", script)) == "True"
    finally:
        subprocess.run(["chmod", "-R", "u+w", package], check=True)
    assert set(package.rglob("*")) == files  # root may write anywhere, so look as well
    tracker = package / "variance.py"  # numba alone would miss an edit to a callee's file
    tracker.write_text(tracker.read_text().replace("+ (1 - alpha) * weight", "- weight"))
    assert output(project.spawn("-c", script)) == "False"


def test_a_damaged_numba_cache_is_compiled_again(project):
    script = "from causalbook.worlds.mdp import ColoredMDP; print(ColoredMDP().draw(9).digit)"
    first = output(project.spawn("-c", script))
    compiled = list((project.folder / "cache").rglob("*.nb?"))
    for path in compiled:
        path.write_bytes(b"damaged")
    assert compiled
    assert output(project.spawn("-c", script)) == first


@pytest.mark.chapters
def test_a_cluster_gives_the_local_results_and_survives_a_lost_worker(project, monkeypatch):
    address = free_address()
    dask = ["-m", "dask"]
    cluster = [
        project.spawn(
            *dask,
            "scheduler",
            "--host",
            address,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )
    ]
    worker = [
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        "1",
        "--no-nanny",
        "--no-dashboard",
    ]
    cluster += [project.spawn(*dask, *worker) for _ in range(2)]
    try:
        from distributed import Client

        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        tables = []
        for scheduler in (address, None):
            monkeypatch.setattr(
                "causalbook.runs.cache_dir", lambda s=scheduler: project.folder / str(bool(s))
            )
            tables.append(
                Runner(1, scheduler).run(
                    linear_runs.oracle,
                    grid(seed=[0, 1]),
                    latent=[0.8, 0.9],
                    examples=500,
                    steps=900,
                )
            )
        pd.testing.assert_frame_equal(*tables, check_exact=True)

        process = project.start(n=10, pause=0.4, scheduler=address)
        wait_until(lambda: cluster[1].pid in [pid for _, pid in project.calls()])
        cluster[1].send_signal(signal.SIGKILL)
        assert output(process) == str(list(range(0, 20, 2)))
        assert {pid for _, pid in project.calls()} == {cluster[1].pid, cluster[2].pid}
    finally:
        for process in cluster:
            process.kill()
            process.communicate()


def test_an_address_that_does_not_answer_is_named():
    address = free_address()
    with pytest.raises(ConnectionError, match=address):
        Runner(scheduler=address).check_connection()


def test_importing_the_package_loads_neither_torch_nor_dask(project):
    script = "from causalbook import audit; import sys; print({'torch', 'dask'} & {*sys.modules})"
    assert output(project.spawn("-c", script)) == "set()"
