"""The package as the README installs it: in the same site-packages as all that it depends on."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import nbformat
import pytest
import yaml
from packaging.requirements import Requirement

from causalbook.chapter import downloads
from causalbook.chapter.repository import NOTEBOOK_BRANCH, Repository
from causalbook.worlds.tables import simulate

pytestmark = pytest.mark.chapters
ROOT = Path(__file__).parents[1]

TOUR = """
import sys
import causalbook
import numpy as np
from causalbook import plots, results
from causalbook.experiments.figure4 import figure4
from causalbook.invariance import IRM
from causalbook.runs import Runner
from causalbook.worlds.mdp import ColoredMDP

assert causalbook.__file__.startswith(sys.prefix) and len(results.recorded("table1"))
assert causalbook.audit("my.csv", target="y").unstable == ["x0"]
plots.figure4(figure4(Runner(1), [0], latent=[0.8, 0.9], steps=100_000)).savefig("figure4.png")
steps = ColoredMDP().draw(2000)
model = IRM(1.0, warm_up_steps=50, penalty_steps=2)
X, y = steps.one_hot(), steps.label
assert model.fit(X, y, np.arange(2000) % 2).score(X, y) > 0.7
"""
OWN_PROJECT = {
    "pyproject.toml": """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "my-study"
version = "1"
[tool.hatch.build]
include = ["my_jobs.py", "my_method.py"]
""",
    "my_method.py": "SCALE = 2",
    "my_jobs.py": """
import pandas as pd
from my_method import SCALE

def job(seed):
    print("ran")
    return pd.DataFrame({"value": [SCALE * seed]})
""",
}
OWN_RUN = """
import my_jobs
from causalbook._support.fingerprint import module_dependencies
from causalbook.runs import Runner
print(Runner(1).run(my_jobs.job, [{"seed": 5}]).value.item())
assert set(module_dependencies("my_jobs").modules) == {"my_jobs", "my_method"}
"""


class Environment:
    """A new venv, whose libraries are links to this one's in place of gigabytes of downloads."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        venv.create(folder / "venv", symlinks=True)
        [self.packages] = folder.glob("venv/lib/*/site-packages")
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if "causalbook" not in path.name and path.name != "__pycache__":
                (self.packages / path.name).symlink_to(path)

    def run(self, *arguments, **variables):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.python, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=env | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    def install(self, what):
        self.run("-m", "pip", "install", "--no-index", "--no-build-isolation", what)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


def test_a_wheel_works_read_only_without_a_home_and_under_a_downloaded_chapter(
    environment, tmp_path
):
    environment.run("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", ROOT)
    environment.install(*tmp_path.glob("*.whl"))
    simulate("abrupt", 30_000).to_csv(tmp_path / "my.csv", index=False)
    package = environment.packages / "causalbook"
    files = set(package.rglob("*"))
    subprocess.run(["chmod", "-R", "a-w", package], check=True)
    try:  # root may write anywhere but under a device, and so we also look
        nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], os.devnull)
        environment.run("-c", TOUR, CAUSALBOOK_CACHE="", **nowhere)
        shutil.copy(ROOT / "book" / "introduction.ipynb", tmp_path)  # as if downloaded
        environment.run("-m", "ipykernel", "install", "--sys-prefix")
        environment.run("-m", "papermill", "introduction.ipynb", "out.ipynb")
    finally:
        subprocess.run(["chmod", "-R", "u+w", package], check=True)
    assert set(package.rglob("*")) == files
    assert (tmp_path / "figure4.png").stat().st_size > 10_000
    assert (tmp_path / "outputs" / "introduction" / "figure1.png").exists()


def git(folder, *command):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    unsigned = ["-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *author, *unsigned, *command], cwd=folder, text=True)


def test_a_download_installs_from_a_git_url_and_a_users_own_installed_job_works(
    environment, tmp_path
):
    repository, project = tmp_path / "repository", tmp_path / "project"
    for folder in ("causalbook", "book/recorded"):
        shutil.copytree(ROOT / folder, repository / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, repository)
    for command in (["init"], ["add", "."], ["commit", "-m", "test"]):
        git(repository, *command)
    published = Repository(repository.as_uri(), git(repository, "rev-parse", "HEAD").strip())

    # This chapter needs images. It has no data folder, so they must come with the install.
    source = nbformat.read(ROOT / "book" / "benchmark.ipynb", 4)
    nbformat.write(downloads.readable(source, {}, published), tmp_path / "download.ipynb")
    environment.run("-m", "ipykernel", "install", "--sys-prefix")
    assert not list(environment.packages.glob("causalbook*"))
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # pip reads the 0 as "none"
    environment.run(
        "-m", "papermill", "download.ipynb", "out.ipynb", CAUSALBOOK_DATA=os.devnull, **offline
    )
    assert (environment.packages / "causalbook" / "recorded" / "table1.csv").exists()
    assert (environment.packages / "causalbook" / "plots" / "moving" / "gating.html").exists()
    assert (tmp_path / "outputs" / "benchmark" / "coloured_digits.png").exists()

    project.mkdir()
    for name, text in OWN_PROJECT.items():
        (project / name).write_text(text)
    environment.install(project)
    assert [environment.run("-c", OWN_RUN) for _ in range(2)] == [["ran", "10"], ["10"]]
    (environment.packages / "my_method.py").write_text("SCALE = 30")
    assert environment.run("-c", OWN_RUN) == ["ran", "150"]


def test_the_workflow_puts_the_downloads_where_the_colab_buttons_lead(tmp_path):
    jobs = yaml.safe_load((ROOT / ".github/workflows/book.yml").read_text())["jobs"]
    assert "CAUSALBOOK_REPOSITORY" in jobs["run"]["env"]
    git(tmp_path, "init", "--bare", "remote")
    for run in ("first", "second"):  # the second finds the branch already there
        clone = tmp_path / run
        git(tmp_path, "init", run)
        git(clone, "remote", "add", "origin", tmp_path / "remote")
        (clone / "README.md").touch()
        git(clone, "add", ".")
        git(clone, "commit", "-m", "test")
        (clone / "site/_sources/student").mkdir(parents=True)
        for file in (f"{run}.ipynb", f"student/{run}.ipynb", "parameters.ipynb", "index.md"):
            (clone / "site/_sources" / file).touch()
        script = jobs["notebooks"]["steps"][-1]["run"]
        subprocess.run(["bash", "-ec", script], cwd=clone, check=True, capture_output=True)
    files = git(tmp_path / "remote", "ls-tree", "-r", "--name-only", NOTEBOOK_BRANCH)
    assert files.split() == ["second.ipynb", "student/second.ipynb"]


def test_make_finds_conda_where_command_is_no_program(tmp_path):
    (tmp_path / "mamba").write_text("")
    (tmp_path / "mamba").chmod(0o755)
    command = [shutil.which("make"), "--dry-run", "--always-make", "env"]
    plan = subprocess.check_output(command, cwd=ROOT, env={"PATH": str(tmp_path)}, text=True)
    assert f'"{tmp_path / "mamba"}" env create' in plan


def test_the_books_environment_prefers_its_own_kernel(tmp_path):
    other = tmp_path / "kernels" / "python3"
    other.mkdir(parents=True)
    (other / "kernel.json").write_text('{"argv": ["false"], "display_name": "", "language": ""}')
    script = (
        "from jupyter_client.kernelspec import *; print(get_kernel_spec('python3').resource_dir)"
    )
    env = {"JUPYTER_DATA_DIR": str(tmp_path), "HOME": str(tmp_path)}
    found = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert found.startswith(sys.prefix)


def test_the_pins_are_exact_and_cover_all_that_the_project_asks_for():
    lines = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    assert all(re.fullmatch(r"[\w-]+==[\w.]+( ; python_full_version .*)?", line) for line in lines)
    pins = [Requirement(line) for line in lines]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [text for extra in project["optional-dependencies"].values() for text in extra]
    for asked in map(Requirement, [*project["dependencies"], *extras]):
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == asked.name.lower()]
        assert versions or asked.name == "causalbook", asked
        assert all(version in asked.specifier for version in versions), asked


@pytest.mark.parametrize("pins", ["constraints.txt", ""])
def test_both_routes_take_the_pins_unless_told_not_to(tmp_path, pins):
    for name in ("Makefile", "environment.yml", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    make = ["make", "env", f"PINS={pins}"]
    subprocess.run([*make, "CONDA=false"], cwd=tmp_path, capture_output=True)  # stops at conda
    specs = yaml.safe_load((tmp_path / ".venv.yml").read_text())["dependencies"]
    loose = [spec.split()[0] for spec in specs if "==" not in spec]
    assert loose == ["python", "pip"] if pins else len(loose) == len(specs)
    plan = subprocess.check_output([*make, "CONDA=", "--dry-run"], cwd=tmp_path, text=True)
    assert ("--constraint constraints.txt" in plan) == bool(pins)
