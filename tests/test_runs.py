"""The runner, driven as users drive it: from other processes, with real files and real workers."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalbook
from causalbook._support import cache, workers
from causalbook._support.fingerprint import module_dependencies
from causalbook.experiments._jobs import audits, linear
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
            "PYTHONPATH": os.pathsep.join([str(folder), str(Path(causalbook.__file__).parents[1])]),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        for name, text in {
            "jobs.py": JOBS,
            "method.py": "SCALE = 2",
            "plot.py": "",
            "calls": "",
        }.items():
            (folder / name).write_text(text)
            os.utime(folder / name, (0, 0))  # saved well before any process starts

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


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("first_run", ["", "run()"])
def test_a_module_that_is_edited_while_it_is_loaded_runs_as_saved(project, n_jobs, first_run):
    script = f"""
import jobs, pathlib
from causalbook.runs import Runner, grid
run = lambda: Runner({n_jobs}).run(jobs.job, grid(seed=range(3)), pause=0).value.tolist()
{first_run}
pathlib.Path("method.py").write_text("SCALE = 70")
print(run())
"""
    assert output(project.spawn("-c", script)) == "[0, 70, 140]"
    calls = project.calls()
    assert (project.run(), project.calls()) == ("[0, 70, 140]", calls)


def read_first(files):
    return pd.DataFrame({"text": [Path(np.ravel(files["names"])[0]).expanduser().read_text()]})


@pytest.mark.parametrize("spell", [str, lambda name: [name], np.array, lambda name: f"~/{name}"])
def test_an_edited_file_is_read_again_however_its_path_is_given(tmp_path, monkeypatch, spell):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for text in "ab":
        (tmp_path / "in.txt").write_text(text)
        assert Runner(1).run(read_first, [{}], files={"names": spell("in.txt")}).text[0] == text


def rewrite(path):
    Path(path).write_text("changed")
    return pd.DataFrame({"text": [Path(path).read_text()]})


def test_a_result_is_not_cached_under_a_file_that_changed_as_it_ran(tmp_path):
    (path := tmp_path / "in.txt").write_text("first")
    entry = entry_for(rewrite, {"path": path})
    Runner(1).run(rewrite, [{}], path=path)
    assert not entry.exists()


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
        monkeypatch.setattr(
            "causalbook._support.cache.cache_dir", lambda n=n_jobs: tmp_path / str(n)
        )
        tables.append(
            Runner(n_jobs).run(
                linear.shares, grid(seed=[0, 1], metric=["v"]), latent=[0.8, 0.9], steps=20_000
            )
        )
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_function_typed_into_a_notebook_is_never_served_stale():
    for scale in (1, 2):
        table = Runner(1).run(lambda seed, k=scale: pd.DataFrame({"x": [k * seed]}), grid(seed=[5]))
        assert table.x.item() == 5 * scale


def entry_for(job, settings):
    return cache.entry_for(job, settings, cache.saved_code())


def echo(**settings):
    return pd.DataFrame({"got": [repr(settings)] * 2, "when": time.time_ns()})


@pytest.mark.parametrize(
    ("value", "label"),
    [
        ([0.8, 0.9], (0.8, 0.9)),
        ([[1], [2, 3], []], ((1,), (2, 3), ())),
        (np.array([0.8, 0.9]), (0.8, 0.9)),
        (np.int64(3), 3),
        (Path("absent.csv"), Path("absent.csv")),
        ({"a": 1}, {"a": 1}),
    ],
)
def test_a_setting_reaches_the_job_labels_every_row_and_is_cached(value, label):
    first, again = (Runner(1).run(partial(echo, k=1), grid(x=[value])) for _ in range(2))
    assert first.x.tolist() == [label] * 2
    assert first.got[0] == repr({"k": 1, "x": value})
    assert first.when[0] == again.when[0]


def test_whatever_could_change_a_result_changes_its_key(tmp_path, monkeypatch):
    path = tmp_path / "table.csv"
    settings = [{"x": x} for x in ([1], np.array([1]), np.array([1.0]), np.array([[1]]), path)]
    keys = [entry_for(echo, each) for each in settings]
    for text in "ab":
        path.write_text(text)
        keys += [entry_for(echo, {"x": path}), entry_for(partial(echo, k=text), {})]
    assert None not in keys and len(set(keys)) == len(keys)
    assert entry_for(echo, {"x": object()}) is entry_for(echo, {"x": tmp_path}) is None

    def both():
        return [entry_for(job, {}) for job in (audits.on_simulated, linear.online)]

    before, versions = both(), cache._versions
    monkeypatch.setattr(cache, "_versions", lambda n: ["0"] if n == "river" else versions(n))
    assert [a == b for a, b in zip(before, both(), strict=True)] == [False, True]
    assert "causalbook._support.style" not in module_dependencies(audits.__name__).modules


def test_tables_that_share_the_workers_stay_apart_and_equal_cases_run_once():
    cases = [({"name": "a"}, {"x": -1}), ({"name": "b"}, {"x": -1})]
    first, second = Runner(1).run_together((echo, cases), (echo, [({"n": 1}, {"x": -2})]))
    assert (first.name.tolist(), first.when.nunique()) == (list("aabb"), 1)
    assert second.got.tolist() == ["{'x': -2}"] * 2


@pytest.mark.parametrize(
    ("action", "error"), [(lambda: 1 / 0, ZeroDivisionError), (lambda: os._exit(1), RuntimeError)]
)
def test_a_job_that_fails_or_kills_its_process_is_named(action, error):
    def job(seed):
        return action() if seed == 7 else pd.DataFrame()

    with pytest.raises(error, match=r"job\(seed=7\)"):
        Runner(2).run(job, grid(seed=[7]))


FULL_DISK = """
import io, resource, sys, threadpoolctl
sys.stderr = io.StringIO()  # pytest made it a file
from causalbook.runs import Runner
threadpoolctl.threadpool_info()  # starts OpenMP, whose shared memory the limit would hit too
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
from causalbook.worlds.mdp import ColoredMDP
import jobs
print(len(ColoredMDP().draw(9).digit), Runner(1).run(jobs.job, [{"seed": 4}]).value.item())
assert "not being cached" in sys.stderr.getvalue()
"""


def test_a_full_cache_stops_nothing(project):
    assert output(project.spawn("-c", FULL_DISK)) == "9 8"
    assert not project.entries()


@pytest.mark.chapters
def test_a_read_only_install_compiles_into_the_cache_and_notices_edits(project):
    package = project.folder / "causalbook"
    shutil.copytree(
        Path(causalbook.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    decorators = "from causalbook._support.compiler import compiled, inlined\n"
    callee = package / "callee.py"
    callee.write_text(f"{decorators}@inlined\ndef once(x): return x")
    (package / "caller.py").write_text(
        f"{decorators}from causalbook.callee import once\n@compiled\ndef twice(x): return 2*once(x)"
    )
    files = set(package.rglob("*"))
    script = "from causalbook.caller import twice; print(twice(1) > 0)"
    subprocess.run(["chmod", "-R", "a-w", package], check=True)
    try:
        assert output(project.spawn("-c", script)) == "True"
    finally:
        subprocess.run(["chmod", "-R", "u+w", package], check=True)
    assert set(package.rglob("*")) == files  # root may write anywhere, so look as well
    assert list((project.folder / "cache").rglob("caller.twice*.nbi"))
    # numba alone would miss an edit to a callee's file.
    callee.write_text(callee.read_text().replace("return x", "return -x"))
    assert output(project.spawn("-c", script)) == "False"


def test_numbas_own_folder_is_used_and_a_damaged_one_is_compiled_again(project):
    script = "from causalbook.worlds.mdp import ColoredMDP; print(ColoredMDP().draw(9).digit)"
    project.env["NUMBA_CACHE_DIR"] = str(project.folder / "chosen")
    first = output(project.spawn("-c", script))
    compiled = list((project.folder / "chosen").rglob("*.nb?"))
    for path in compiled:
        path.write_bytes(b"damaged")
    assert compiled and not (project.folder / "cache").exists()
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
                "causalbook._support.cache.cache_dir",
                lambda s=scheduler: project.folder / str(bool(s)),
            )
            tables.append(
                Runner(1, scheduler).run(
                    linear.oracle,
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

        # One worker is left. It is used, and when a job kills it too the run ends.
        runner = Runner(1, address)
        where = runner.run(lambda: pd.DataFrame({"pid": [os.getpid()]}), [{}])
        assert where.pid.item() == cluster[2].pid
        monkeypatch.setattr(workers, "NO_WORKER_SECONDS", 1)
        with pytest.raises(RuntimeError, match=r"no workers.*seed=7"):
            runner.run(lambda seed: os._exit(1), grid(seed=[7, 8]))
    finally:
        for process in cluster:
            process.kill()
            process.communicate()


@pytest.mark.chapters
def test_a_job_that_kills_each_new_worker_is_named():
    import dask
    from distributed import LocalCluster

    def job(seed):
        return os._exit(1) if seed == 7 else pd.DataFrame({"x": [seed]})

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, **options) as cluster,
        pytest.raises(RuntimeError, match=r"died while running test_runs.job\(seed=7\)\. "),
    ):
        Runner(scheduler=cluster.scheduler_address).run(job, grid(seed=[6, 7, 8]))


@pytest.mark.chapters
def test_an_adaptive_cluster_with_no_worker_yet_starts():
    from distributed import LocalCluster

    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=0, threads_per_worker=1, protocol="tcp://", **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        runner = Runner(scheduler=cluster.scheduler_address)
        table = runner.run(lambda seed: pd.DataFrame({"x": [seed]}), grid(seed=[1, 2]))
    assert table.x.tolist() == [1, 2]


def test_an_address_that_does_not_answer_is_named():
    address = free_address()
    with pytest.raises(ConnectionError, match=address):
        Runner(scheduler=address).check_connection()


def test_importing_the_package_loads_neither_torch_nor_dask(project):
    script = "from causalbook import audit; import sys; print({'torch', 'dask'} & {*sys.modules})"
    assert output(project.spawn("-c", script)) == "set()"
