import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from causalbook.worlds.mnist import load_digits

ROOT = Path(__file__).parents[1]
OUTPUTS = ROOT / "outputs" / "quick"
EXECUTION = pytest.StashKey[subprocess.Popen]()
collect_ignore = ["released/format1", "released/format2"]

settings.register_profile("seeded", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """A cache of their own, so that no earlier run can pass the tests for this one."""
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ.update(CAUSALBOOK_CACHE=cache.name, CAUSALBOOK_PROFILE="quick")
    # The chapters keep every core busy, and on a busy machine threads mostly wait for each other.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "outputs" in getattr(item, "fixturenames", []))


def pytest_collection_finish(session):
    """The chapters run in the background while the tests that do not need them go first."""
    is_needed = any("outputs" in getattr(item, "fixturenames", []) for item in session.items)
    if is_needed and not session.config.option.collectonly:
        shutil.rmtree(OUTPUTS, ignore_errors=True)
        command = [sys.executable, "-m", "causalbook.chapter.execute", ROOT / "book", OUTPUTS]
        command = ["nice", "-n", "5", *command]  # the tests run in one process, which needs a core
        session.config.stash[EXECUTION] = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
        )


def pytest_sessionfinish(session):
    if (execution := session.config.stash.get(EXECUTION, None)) and execution.poll() is None:
        os.killpg(execution.pid, signal.SIGINT)


@pytest.fixture(scope="session")
def outputs(pytestconfig):
    """The folder, empty before, in which each chapter has run once under papermill."""
    execution = pytestconfig.stash[EXECUTION]
    log = execution.communicate()[0]
    if execution.returncode:
        pytest.fail(log, pytrace=False)
    return OUTPUTS


@pytest.fixture(scope="session")
def lacking():
    """Call this when something that a test needs is missing. In CI, that is a failure."""
    return lambda reason: (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def digits():
    """Training and held-out images of the sample, which needs no data folder."""
    return load_digits("sample")
