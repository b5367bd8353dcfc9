import gc
import os
import shutil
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
collect_ignore = ["released/format1", "released/format2", "released/format3"]

settings.register_profile("seeded", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """A cache of their own, so that no earlier run can pass the tests for this one."""
    if not hasattr(config, "workerinput"):  # pytest-xdist's workers inherit it
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ.update(CAUSALBOOK_CACHE=cache.name, CAUSALBOOK_PROFILE="quick")
    # The chapters keep every core busy, and on a busy machine threads mostly wait for each other.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1)
    gc.set_threshold(100_000)  # as for the chapters


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the marks
def pytest_collection_modifyitems(items):
    """One worker runs the chapters and the tests of their outputs, while another does the rest."""
    for item in items:
        if "outputs" in getattr(item, "fixturenames", []):
            item.add_marker(pytest.mark.xdist_group("outputs"))
    # Tests that mostly wait go first, while the chapters use the cores and compile for the rest.
    items.sort(key=lambda item: item.path.name not in ("test_runs.py", "test_install.py"))


@pytest.fixture(scope="session")
def outputs():
    """The folder, empty before, in which each chapter has run once under papermill."""
    shutil.rmtree(OUTPUTS, ignore_errors=True)
    command = [sys.executable, "-m", "causalbook.chapter.execute", ROOT / "book", OUTPUTS]
    execution = subprocess.run(command, capture_output=True, text=True)
    if execution.returncode:
        pytest.fail(execution.stdout + execution.stderr, pytrace=False)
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
